//! `sectool run`, with the default policy of a repository, and what the repository's size does to a start.

use crate::Result;
use crate::lab::{Lab, PATTERN, find};
use crate::report::Target::AtMost;
use crate::report::{Baseline, MILLISECONDS, Row};
use crate::sample::{self, medians, timed};
use crate::startup::{CLAUDE_CODE, bubblewrap, with_key};
use std::fs;

const ROUNDS: usize = 200;
const LARGE: usize = 300_000;

pub fn measure(lab: &Lab) -> Result<Vec<Row>> {
    Ok(vec![
        start(lab, "`sectool run`", 1)?,
        start(lab, "`sectool run` in 300,000 files", LARGE)?,
        by_size(lab, "a `**` deny", "sized-pattern", PATTERN)?,
        by_size(lab, "Claude Code's presets", "sized-presets", CLAUDE_CODE)?,
    ])
}

/// The same start in both of the repositories that `start` has made.
fn by_size(lab: &Lab, what: &str, name: &str, policy: &str) -> Result<Row> {
    let in_project = |files| -> Result<_> {
        let mut command = lab.confined(&format!("{name}-{files}"), &find("true")?, policy)?;
        command.current_dir(format!("../everyday-{files}"));
        Ok(timed(with_key(command)))
    };
    let [small, large] = medians(ROUNDS, [in_project(1)?, in_project(LARGE)?])?;
    Ok(Baseline::new("in one", small, MILLISECONDS).row(
        format!("Start: {what} in 300,000 files"),
        large,
        AtMost(1.1),
    ))
}

fn start(lab: &Lab, what: &str, files: usize) -> Result<Row> {
    let project = lab.new_project(&format!("everyday-{files}"))?;
    for number in 0..files {
        let dir = format!("{}/{}", number / 3_000, number / 30 % 100);
        if number % 30 == 0 {
            fs::create_dir_all(&dir)?;
        }
        fs::write(format!("{dir}/{number}.c"), "")?;
    }
    let commit = "git init -q; git add -A; git -c gc.auto=0 -c user.name=A -c user.email=a@example.com commit -qm first";
    sample::output(lab.command(find("sh")?).args(["-ec", commit]))?;
    let (mut run, program) = (lab.sectool(), find("true")?);
    sample::output(run.arg("run").arg(&program))?;
    lab.settle()?;
    let [peer, own] = medians(
        ROUNDS,
        [bubblewrap(lab, &project, &program)?, run].map(timed),
    )?;
    Ok(Baseline::new("bubblewrap", peer, MILLISECONDS).row(
        format!("Start: {what}"),
        own,
        AtMost(3.0),
    ))
}
