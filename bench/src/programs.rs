//! What an executable pays for confining itself, and a program for calling through a package.

use crate::Result;
use crate::lab::{DIRECT, Lab, find};
use crate::report::Target::{AtMost, Information};
use crate::report::{Baseline, MILLISECONDS, Row};
use crate::sample::{self, medians, timed};
use crate::startup::bubblewrap;
use std::fs;
use std::path::Path;

const ROUNDS: usize = 300;
const MOST_FOR_A_CALL: f64 = 0.002;

pub fn measure(lab: &Lab) -> Result<Vec<Row>> {
    let (project, program) = (lab.new_project("for-programs")?, find("true")?);
    let (own, policy) = (lab.copy("self", &program)?, lab.policy("self", DIRECT)?);
    sample::output(
        lab.sectool()
            .args(["embed", "--self"])
            .args([&policy, &own]),
    )?;
    let mut loaded = lab.loader();
    loaded.arg(&own);
    lab.settle()?;
    let subjects = [
        bubblewrap(lab, &project, &program)?,
        loaded,
        lab.command(&own),
    ];
    let [peer, loaded, direct] = medians(ROUNDS, subjects.map(timed))?;
    let mut rows = vec![Baseline::new("bubblewrap", peer, MILLISECONDS).row(
        "Programs: added by `embed --self`",
        direct - loaded,
        AtMost(0.25),
    )];

    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let languages = [
        (
            "Python",
            find("python3")?,
            "calls.py",
            "python/sandbox_load",
        ),
        ("Node", lab.peer("node"), "calls.js", "node"),
    ];
    for (language, interpreter, script, source) in languages {
        let dir = lab.path(language);
        fs::create_dir(&dir)?;
        sample::output(lab.command(find("cp")?).arg("-r").args([
            root.join("../bindings").join(source),
            dir.join("sandbox_load"),
        ]))?;
        fs::copy(
            lab.loader().get_program(),
            dir.join("sandbox_load/sandbox-load"),
        )?;
        fs::copy(root.join(script), dir.join(script))?;
        let printed = sample::output(
            lab.command(interpreter)
                .arg(dir.join(script))
                .arg(ROUNDS.to_string()),
        )?;
        let samples = printed
            .lines()
            .map(|line| line.split(' ').map(str::parse).collect());
        let samples: Vec<Vec<f64>> = samples.collect::<std::result::Result<_, _>>()?;
        let [plain, same, call, quiet] = [0, 1, 2, 3].map(|at| sample::median(samples[at].clone()));
        let (limit, plain) = (
            Baseline::new("the limit", MOST_FOR_A_CALL, MILLISECONDS),
            Baseline::new("the loader with grants alone", plain, MILLISECONDS),
        );
        rows.extend([
            limit.row(
                format!("Programs: added by {language}'s `run`"),
                call - same,
                AtMost(1.0),
            ),
            plain.row(
                format!("Programs: {language}'s whole `run`"),
                call,
                Information,
            ),
            plain.row("Programs: the same, with `explain` off", quiet, Information),
        ]);
    }
    Ok(rows)
}
