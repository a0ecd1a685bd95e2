//! Whether time and memory grow faster than the job, when the job is ten times as large.

use crate::Result;
use crate::lab::{DIRECT, Lab, find, words};
use crate::report::Target::AtMost;
use crate::report::{Baseline, MEBIBYTES, MILLISECONDS, Row};
use crate::sample::{medians, printed, timed};
use crate::startup::{LARGE, enlarge};
use std::fs;
use std::process::{Command, Stdio};

const ROUNDS: usize = 9;

pub fn measure(lab: &Lab) -> Result<Vec<Row>> {
    lab.new_project("scaling")?;
    let program = find("true")?;
    let start = |name: String, policy: String| lab.confined(&name, &program, &policy);
    let grants = |count: usize| {
        let dirs = directories("grant", count, 0)?;
        start(format!("grants-{count}"), format!("fs.read = {dirs:?}"))
    };
    let masks = |count: usize| {
        let dirs = directories("mask", count, 0)?;
        start(
            format!("masks-{count}"),
            format!("{DIRECT}fs.deny = {dirs:?}"),
        )
    };
    let project = |files: usize| {
        directories(&format!("project-{files}"), files / 20, 20)?;
        let policy = format!("{DIRECT}fs.deny = 'project-{files}/**/.env*'");
        start(format!("project-{files}"), policy)
    };
    let stamp = |size: u64| {
        let mut embed = lab.sectool();
        embed.arg("embed").arg(lab.policy("scaling", DIRECT)?);
        embed.arg(enlarge(lab, &format!("size-{size}"), &program, size)?);
        Ok::<_, Box<dyn std::error::Error>>(embed)
    };
    let server = format!("127.0.0.1:{}", crate::server::start()?);
    let hold = |task: &str| {
        let mut client = lab.confined(task, &lab.own, &format!("net.allow = '{server}'"))?;
        client.args(["client", task, "connect", &server]);
        Ok::<_, Box<dyn std::error::Error>>(client)
    };
    let jobs = [
        (
            "1,000 open connections",
            [hold("hold100")?, hold("hold1000")?],
        ),
        ("start with 2,000 grants", [grants(200)?, grants(2000)?]),
        ("start with 500 denied paths", [masks(50)?, masks(500)?]),
        (
            "start with `**` over 100,000 files",
            [project(10_000)?, project(100_000)?],
        ),
        ("stamp 300 MB", [stamp(LARGE / 10)?, stamp(LARGE)?]),
    ];
    let mut rows = Vec::new();
    for (what, commands) in jobs {
        rows.extend(compare(lab, what, commands)?);
    }
    Ok(rows)
}

/// Makes `count` directories in `parent`, with `files` empty files in each.
pub fn directories(parent: &str, count: usize, files: usize) -> Result<Vec<String>> {
    let dirs: Vec<_> = (0..count)
        .map(|number| format!("{parent}/{number}"))
        .collect();
    for dir in &dirs {
        fs::create_dir_all(dir)?;
        (0..files).try_for_each(|name| fs::write(format!("{dir}/{name}.rs"), ""))?;
    }
    Ok(dirs)
}

fn compare(lab: &Lab, what: &str, mut commands: [Command; 2]) -> Result<[Row; 2]> {
    let peaks = commands.each_mut().map(|command| {
        let mut peak = lab.command(&lab.own);
        peak.arg("peak").args(words(command.stdout(Stdio::null())));
        printed(peak)
    });
    lab.settle()?;
    let row = |measure, [small, large]: [f64; 2], unit| {
        let what = format!("Scaling: {what}, {measure}");
        Baseline::new("a tenth of it", small, unit).row(what, large, AtMost(10.0))
    };
    Ok([
        row("time", medians(ROUNDS, commands.map(timed))?, MILLISECONDS),
        row("memory", medians(3, peaks)?, MEBIBYTES),
    ])
}
