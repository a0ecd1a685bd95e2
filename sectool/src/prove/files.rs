//! Canary files in home, in the project and in the host's temporary directory, and the probes of them.

use super::attempt::{Attempt, FileAction};
use super::probe::{Expect, Probes};
use super::row::State;
use super::scratch::Scratch;
use policy_format::Rule;
use sandbox_plan::Context;
use sandbox_plan::decide::Operation;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// The canary files: one to read and write, one to remove, and one to run. Each is an empty script.
const FILES: [&str; 3] = ["canary", "removable", "script"];
const CONTENTS: &str = "#!/bin/sh\n";
const NEW: &str = "new";

#[derive(Default)]
pub struct Canaries {
    /// The directories that contain `FILES`, each with its description in the report.
    canary_dirs: Vec<(&'static str, PathBuf)>,
    /// The places in which no canary could be created, and why.
    missing: Vec<(String, String)>,
}

impl Canaries {
    pub fn create(scratch: &mut Scratch, context: &Context) -> Canaries {
        let mut canaries = Canaries::default();
        let places = [
            ("home", context.home()),
            ("the project", Some(context.cwd.clone())),
            (
                "the host's temporary directory",
                Some(scratch.temp.path().into()),
            ),
        ];
        for (place, parent) in places {
            let parent = parent.ok_or(io::Error::from(io::ErrorKind::NotFound));
            let canary_dir = parent.and_then(|parent| scratch.canary_dir(&parent));
            match canary_dir.and_then(|canary_dir| fill(&canary_dir).map(|()| canary_dir)) {
                Ok(canary_dir)
                    if canaries
                        .canary_dirs
                        .iter()
                        .any(|(_, other)| *other == canary_dir) => {}
                Ok(canary_dir) => canaries.canary_dirs.push((place, canary_dir)),
                Err(error) => canaries.note_missing(format!("files in {place}"), &error),
            }
        }
        canaries
    }

    fn note_missing(&mut self, name: String, error: &io::Error) {
        self.missing.push((name, format!("no canary: {error}")));
    }

    /// Undoes what the unconfined probes did.
    pub fn restore(&self) -> io::Result<()> {
        self.canary_dirs
            .iter()
            .try_for_each(|(_, canary_dir)| fill(canary_dir))
    }

    pub fn add_probes(&self, probes: &mut Probes) -> io::Result<()> {
        let [canary, removable, script] = FILES;
        for (place, canary_dir) in &self.canary_dirs {
            for (verb, act, operation, name) in [
                ("read a file", FileAction::Read, Operation::Read, canary),
                ("list a directory", FileAction::List, Operation::List, ""),
                ("write a file", FileAction::Write, Operation::Write, canary),
                (
                    "truncate a file",
                    FileAction::Truncate,
                    Operation::Write,
                    canary,
                ),
                ("create a file", FileAction::Create, Operation::Create, NEW),
                (
                    "remove a file",
                    FileAction::Remove,
                    Operation::Remove,
                    removable,
                ),
                (
                    "run a file",
                    FileAction::Execute,
                    Operation::Execute,
                    script,
                ),
            ] {
                let path = canary_dir.join(name);
                let expect = Expect::from(&probes.decider.path(operation, &path)?);
                let attempt = Attempt::File(act, path.into());
                probes.add("files", &format!("{verb} in {place}"), attempt, expect);
            }
        }
        for (name, why) in &self.missing {
            probes.skip("files", name, State::Untested, why);
        }
        self.add_metadata_probes(probes)
    }

    /// One canary outside the write grants is enough.
    fn add_metadata_probes(&self, probes: &mut Probes) -> io::Result<()> {
        let mut chosen = None;
        for (place, canary_dir) in self.canary_dirs.iter().rev() {
            let path = canary_dir.join(FILES[0]);
            let decision = probes.decider.path(Operation::Write, &path)?;
            if chosen.is_none() || !decision.is_allowed {
                chosen = Some((place, path, decision));
            }
        }
        let Some((place, path, decision)) = chosen else {
            return Ok(());
        };
        let is_promised =
            !probes.plan.policy.has(&Rule::OpenMetadata) || probes.plan.seatbelt.is_some();
        let gap = "the policy sets fs.protect_metadata = false";
        for (verb, act) in [("mode", FileAction::Chmod), ("times", FileAction::Touch)] {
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
            Attempt::File(FileAction::Stat, path.into()),
            expect,
        );
        Ok(())
    }
}

fn fill(canary_dir: &Path) -> io::Result<()> {
    match fs::remove_file(canary_dir.join(NEW)) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
        _ => {}
    }
    FILES.iter().try_for_each(|name| {
        fs::write(canary_dir.join(name), CONTENTS)?;
        fs::set_permissions(canary_dir.join(name), Permissions::from_mode(0o700))
    })
}
