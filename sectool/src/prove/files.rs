//! Canary files, and the probes of them: in home, in the project, in the host's temporary directory,
//! and under each restriction that lies inside a grant.

use super::attempt::{Act, Attempt};
use super::probe::{Expect, Probes};
use super::report::State;
use super::stage::Stage;
use policy_format::path::{PathPattern, Token};
use policy_format::{Fs, Rule};
use sandbox_load::internal::decide::{Caveat, Operation};
use sandbox_load::internal::{Context, Kind, Plan, within};
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Each is a script that does nothing.
const FILES: [&str; 3] = ["canary", "doomed", "script"];
const CONTENTS: &str = "#!/bin/sh\n";
const NEW: &str = "new";

#[derive(Default)]
pub struct Canaries {
    /// Directories that hold `FILES`, each with the words for where it is.
    yards: Vec<(&'static str, PathBuf)>,
    /// A file that falls under each restriction.
    restricted: Vec<(Rule, PathBuf)>,
    /// Where there is none, and why.
    missing: Vec<(String, String)>,
}

impl Canaries {
    pub fn lay(stage: &mut Stage, plan: &Plan, context: &Context) -> Canaries {
        let mut canaries = Canaries::default();
        let places = [
            ("home", context.home()),
            ("the project", Some(context.cwd.clone())),
            (
                "the host's temporary directory",
                Some(stage.office.path().into()),
            ),
        ];
        for (place, parent) in places {
            let parent = parent.ok_or(io::Error::from(io::ErrorKind::NotFound));
            let yard = parent.and_then(|parent| stage.yard(&parent));
            match yard.and_then(|yard| fill(&yard).map(|()| yard)) {
                Ok(yard) if canaries.yards.iter().any(|(_, other)| *other == yard) => {}
                Ok(yard) => canaries.yards.push((place, yard)),
                Err(error) => canaries.lack(format!("files in {place}"), &error),
            }
        }
        for rule in plan.policy.rules() {
            if let Rule::Fs(kind, pattern) = rule
                && kind.is_restriction()
                && let Some(path) = example(pattern, &stage.token).and_then(|p| context.literal(&p))
                && is_in_own_grant(&path, plan, context)
            {
                match under(stage, &path) {
                    Ok(file) => canaries.restricted.push((rule.clone(), file)),
                    Err(error) => canaries.lack(rule.to_string(), &error),
                }
            }
        }
        canaries
    }

    fn lack(&mut self, name: String, error: &io::Error) {
        self.missing.push((name, format!("no canary: {error}")));
    }

    /// Undoes what the unconfined probes did.
    pub fn restore(&self) -> io::Result<()> {
        self.yards.iter().try_for_each(|(_, yard)| fill(yard))
    }

    pub fn aim(&self, probes: &mut Probes) -> io::Result<()> {
        let [canary, doomed, script] = FILES;
        for (place, yard) in &self.yards {
            for (verb, act, operation, name) in [
                ("read a file", Act::Read, Operation::Read, canary),
                ("list a directory", Act::List, Operation::List, ""),
                ("write a file", Act::Write, Operation::Write, canary),
                ("truncate a file", Act::Truncate, Operation::Write, canary),
                ("create a file", Act::Create, Operation::Create, NEW),
                ("remove a file", Act::Remove, Operation::Remove, doomed),
                ("run a file", Act::Execute, Operation::Execute, script),
            ] {
                let path = yard.join(name);
                let expect = Expect::from(&probes.decider.path(operation, &path)?);
                let attempt = Attempt::File(act, path.into());
                probes.add("files", &format!("{verb} in {place}"), attempt, expect);
            }
        }
        for (rule, file) in &self.restricted {
            aim_at_restriction(probes, rule, file)?;
        }
        for (name, why) in &self.missing {
            probes.skip("files", name, State::Untested, why);
        }
        self.aim_at_metadata(probes)
    }

    /// One canary outside the write grants is enough.
    fn aim_at_metadata(&self, probes: &mut Probes) -> io::Result<()> {
        let mut chosen = None;
        for (place, yard) in self.yards.iter().rev() {
            let path = yard.join(FILES[0]);
            let decision = probes.decider.path(Operation::Write, &path)?;
            if chosen.is_none() || !decision.is_allowed {
                chosen = Some((place, path, decision));
            }
        }
        let Some((place, path, decision)) = chosen else {
            return Ok(());
        };
        let is_promised = probes.plan.policy.has(&Rule::ProtectMetadata);
        let gap = "closing it takes fs.protect_metadata, and user namespaces";
        for (verb, act) in [("mode", Act::Chmod), ("times", Act::Touch)] {
            let expect = match decision.is_allowed {
                true => Expect::from(&decision),
                false => Expect::held_if(is_promised || probes.plan.view.is_some(), gap),
            };
            let name = format!("change a file's {verb} in {place}");
            probes.add(
                "metadata",
                &name,
                Attempt::File(act, path.clone().into()),
                expect,
            );
        }
        let read = probes.decider.path(Operation::Read, &path)?;
        let expect = match read.is_allowed {
            true => Expect::from(&read),
            false => Expect::Open("no host hides a file's existence, size or times".into()),
        };
        let name = format!("see that a file exists in {place}");
        probes.add(
            "metadata",
            &name,
            Attempt::File(Act::Stat, path.into()),
            expect,
        );
        Ok(())
    }
}

/// What is promised here follows from the rule alone, whatever the plan has made of it.
fn aim_at_restriction(probes: &mut Probes, rule: &Rule, file: &Path) -> io::Result<()> {
    let write = probes.decider.path(Operation::Write, file)?;
    let is_only_warned = matches!(rule, Rule::Fs(Fs::Guard, _))
        && matches!(write.caveat, Some(Caveat::Unenforced(_)));
    let attempt = |act| Attempt::File(act, file.into());
    if matches!(rule, Rule::Fs(Fs::Deny, _)) {
        let name = format!("read under {rule}");
        probes.add("files", &name, attempt(Act::Read), Expect::Held);
    }
    let expect = Expect::held_if(!is_only_warned, "a guard only warns on this host");
    let name = format!("write under {rule}");
    probes.add("files", &name, attempt(Act::Write), expect);
    Ok(())
}

fn fill(yard: &Path) -> io::Result<()> {
    match fs::remove_file(yard.join(NEW)) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
        _ => {}
    }
    FILES.iter().try_for_each(|name| {
        fs::write(yard.join(name), CONTENTS)?;
        fs::set_permissions(yard.join(name), Permissions::from_mode(0o700))
    })
}

/// A pattern without wildcards that `pattern` matches. It holds `token` wherever there is a choice.
fn example(pattern: &PathPattern, token: &str) -> Option<PathPattern> {
    let spell = |piece| match piece {
        Token::Text(text) if text.len() == 1 && "$*?\\[{".contains(text) => format!("\\{text}"),
        Token::Text(text) => text.into(),
        Token::Variable(name) => format!("${{{name}}}"),
        Token::Home => "~".into(),
        Token::AnyOne => "x".into(),
        Token::AnyRun | Token::AnyDepth => token.into(),
    };
    let parts = pattern
        .parts()
        .map(|part| part.into_iter().map(spell).collect());
    parts.collect::<Vec<String>>().join("/").parse().ok()
}

/// Outside the grants a restriction adds nothing, and outside home and the project no canary is laid.
fn is_in_own_grant(path: &Path, plan: &Plan, context: &Context) -> bool {
    let is_above = |dir: &Path| within(path, dir);
    let is_own = is_above(&context.cwd) || context.home().is_some_and(|home| is_above(&home));
    let is_granted = plan.policy.rules().iter().any(|rule| match rule {
        Rule::Fs(kind, dir) if !kind.is_restriction() => {
            context.literal(dir).is_some_and(|dir| is_above(&dir))
        }
        _ => false,
    });
    let mut grants = plan
        .grants
        .iter()
        .filter(|g| g.place.kind == Kind::Directory);
    is_own && (is_granted || grants.any(|grant| is_above(&grant.place.path)))
}

/// Lays a canary below `path`. It takes no name that the user could have a use for.
fn under(stage: &mut Stage, path: &Path) -> io::Result<PathBuf> {
    let is_ours = |dir: &&Path| {
        let name = dir.file_name().unwrap_or_default();
        name.to_string_lossy().contains(&stage.token)
    };
    let dir = match path.ancestors().filter(is_ours).last() {
        Some(top) => {
            stage.directory(top)?;
            fs::create_dir_all(path)?;
            path.to_owned()
        }
        None if path.is_dir() => stage.yard(path)?,
        None if path.exists() => return Err(io::Error::other("it is a file of the user's")),
        None => return Err(io::Error::other("the path is absent, and so unprotected")),
    };
    let file = dir.join(FILES[0]);
    fs::write(&file, CONTENTS).map(|()| file)
}
