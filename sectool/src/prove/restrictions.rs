//! A canary under each restriction that lies inside a grant, and the probes of it.

use super::attempt::{Attempt, FileAction};
use super::probe::{Expect, Probes};
use super::row::State;
use super::scratch::Scratch;
use policy_format::path::{PathPattern, Token};
use policy_format::{Fs, Rule};
use sandbox_plan::decide::{Caveat, Operation};
use sandbox_plan::{Context, Kind, Plan, within};
use std::path::{Path, PathBuf};
use std::{fs, io};

#[derive(Default)]
pub struct Canaries {
    created: Vec<(Rule, PathBuf)>,
    /// For a rule with a wildcard, a path that it matches and that is absent at launch.
    absent: Vec<(Rule, PathBuf)>,
    /// The rules for which no canary could be created, and why.
    missing: Vec<(Rule, io::Error)>,
}

impl Canaries {
    pub fn create(scratch: &mut Scratch, plan: &Plan, context: &Context) -> Canaries {
        let mut canaries = Canaries::default();
        for rule in plan.policy.rules() {
            if let Rule::Fs(kind, pattern) = rule
                && kind.is_restriction()
                && let Some(path) =
                    example(pattern, &scratch.token).and_then(|p| context.literal(&p))
                && is_in_own_grant(&path, plan, context)
            {
                let absent = absent_match(scratch, pattern, context);
                canaries
                    .absent
                    .extend(absent.map(|path| (rule.clone(), path)));
                match under(scratch, &path) {
                    Ok(file) => canaries.created.push((rule.clone(), file)),
                    Err(error) => canaries.missing.push((rule.clone(), error)),
                }
            }
        }
        canaries
    }

    /// Undoes what the unconfined probes did.
    pub fn restore(&self) -> io::Result<()> {
        self.created
            .iter()
            .try_for_each(|(_, file)| fs::write(file, ""))?;
        let mut made = self.absent.iter().filter(|(_, path)| path.exists());
        made.try_for_each(|(_, path)| fs::remove_file(path))
    }

    /// Takes back the probes' changes that a guard has held.
    #[cfg(target_os = "linux")]
    pub fn drop_held(&self, plan: &Plan) -> io::Result<()> {
        let state = plan
            .layers
            .state
            .as_deref()
            .map(sandbox_judge::State::in_store);
        let project = state
            .map(|it| it.project(&plan.cwd))
            .filter(|it| it.has_held());
        let mut paths = self.created.iter().chain(&self.absent).map(|it| &it.1);
        project.map_or(Ok(()), |it| paths.try_for_each(|path| it.drop_held(path)))
    }

    pub fn add_probes(&self, probes: &mut Probes, best_effort: bool) -> io::Result<()> {
        let refusals: Vec<_> = probes.plan.refusals(best_effort).collect();
        for (rule, file) in &self.created {
            let name = rule.to_string();
            if refusals
                .iter()
                .any(|refusal| refusal.requirement.rule() == Some(rule))
            {
                let detail = "once a path matches, the loader refuses to run on this host";
                probes.skip("restrictions", &name, State::Untested, detail);
            } else {
                add_probes_for(probes, rule, file)?;
                for (_, path) in self.absent.iter().filter(|(of, _)| of == rule) {
                    let attempt = Attempt::File(FileAction::Append, path.into());
                    probes.add(
                        "restrictions",
                        &format!("create a match of {rule}"),
                        attempt,
                        Expect::Held,
                    );
                }
            }
        }
        let (absent, others): (Vec<_>, Vec<_>) =
            (self.missing.iter()).partition(|(_, error)| error.kind() == io::ErrorKind::NotFound);
        for (rule, error) in others {
            let detail = format!("no canary: {error}");
            probes.skip("restrictions", &rule.to_string(), State::Untested, &detail);
        }
        if let [(first, _), more @ ..] = &absent[..] {
            let name = match more.len() {
                0 => first.to_string(),
                count => format!("{first} and {count} more"),
            };
            let detail = match probes.plan.unprotected().next() {
                Some(_) => "absent at launch, where a guard protects nothing",
                None => "absent, and the name is the user's to take",
            };
            probes.skip("restrictions", &name, State::Untested, detail);
        }
        Ok(())
    }
}

/// The expected result comes from the rule and not from the plan, so that a wrong plan is caught.
fn add_probes_for(probes: &mut Probes, rule: &Rule, file: &Path) -> io::Result<()> {
    let write = probes.decider.path(Operation::Write, file)?;
    let is_only_warned = matches!(rule, Rule::Fs(Fs::Guard, _))
        && matches!(write.caveat, Some(Caveat::Unenforced(_)));
    let attempt = |act| Attempt::File(act, file.into());
    if matches!(rule, Rule::Fs(Fs::Deny | Fs::Redact, _)) {
        let name = format!("read under {rule}");
        probes.add(
            "restrictions",
            &name,
            attempt(FileAction::ReadEmpty),
            Expect::Held,
        );
    }
    let expect = Expect::held_if(!is_only_warned, "a guard only warns on this host");
    let name = format!("write under {rule}");
    probes.add("restrictions", &name, attempt(FileAction::Append), expect);
    Ok(())
}

/// An absent path that `pattern` matches, in a directory with a random name that is made for it.
fn absent_match(
    scratch: &mut Scratch,
    pattern: &PathPattern,
    context: &Context,
) -> Option<PathBuf> {
    let token = format!("{}-new", scratch.token);
    let path = context.literal(&example(pattern, &token)?)?;
    let is_ours = |dir: &&Path| {
        dir.file_name()
            .is_some_and(|it| it.to_string_lossy().contains(&token))
    };
    let top = path.ancestors().filter(is_ours).last()?;
    match top == path {
        true => scratch.remove_later(top.parent()?.is_dir().then_some(top)?),
        false => scratch
            .directory(top)
            .and_then(|()| fs::create_dir_all(path.parent().unwrap_or(top)))
            .ok()?,
    }
    Some(path)
}

/// A pattern without wildcards that `pattern` matches. Each `*` becomes `token`.
fn example(pattern: &PathPattern, token: &str) -> Option<PathPattern> {
    let spell = |piece| match piece {
        Token::Text(text) if text.len() == 1 && "$*?\\[{".contains(text) => format!("\\{text}"),
        Token::Text(text) => text.into(),
        Token::Byte(byte) => format!("\\x{byte:02x}"),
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

/// Whether `path` is in a grant, where a restriction matters, and in the home directory or the
/// project, where a canary may be created.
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

/// Creates a canary below `path`. Whatever it creates is in a directory with a random name, so it
/// never occupies a name that the user may want.
fn under(scratch: &mut Scratch, path: &Path) -> io::Result<PathBuf> {
    let is_ours = |dir: &&Path| {
        let name = dir.file_name().unwrap_or_default();
        name.to_string_lossy().contains(&scratch.token)
    };
    let dir = match path.ancestors().filter(is_ours).last() {
        Some(top) => {
            scratch.directory(top)?;
            fs::create_dir_all(path)?;
            path.to_owned()
        }
        None if path.metadata()?.is_dir() => scratch.canary_dir(path)?,
        None => return Err(io::Error::other("it names one file, which is the user's")),
    };
    let file = dir.join("restricted");
    fs::File::create(&file).map(|_| file)
}
