//! Canary files in home, in the project and in the host's temporary directory, and the probes of them.

use super::attempt::{Act, Attempt};
use super::probe::{Expect, Probes};
use super::report::State;
use super::stage::Stage;
use policy_format::Rule;
use sandbox_plan::Context;
use sandbox_plan::decide::Operation;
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
    /// Where there is none, and why.
    missing: Vec<(String, String)>,
}

impl Canaries {
    pub fn lay(stage: &mut Stage, context: &Context) -> Canaries {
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
        let is_promised =
            probes.plan.policy.has(&Rule::ProtectMetadata) || probes.plan.seatbelt.is_some();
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
