//! `sectool run`, with the default policy of a repository.

use crate::Result;
use crate::lab::{Lab, find};
use crate::report::Target::AtMost;
use crate::report::{Baseline, MILLISECONDS, Row};
use crate::sample::{self, medians, timed};
use crate::startup::bubblewrap;
use std::fs;

const ROUNDS: usize = 200;

pub fn measure(lab: &Lab) -> Result<Vec<Row>> {
    Ok(vec![
        start(lab, "`sectool run`", 10)?,
        start(lab, "`sectool run` in 300,000 files", 300_000)?,
    ])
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
