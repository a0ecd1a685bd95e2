//! What the record of a `sectool run` costs, beside the same policy without one.

use crate::lab::{Lab, find, words};
use crate::report::Target::AtMost;
use crate::report::{Baseline, MEBIBYTES, MILLISECONDS, Row};
use crate::sample::{self, medians, processor_time, timed};
use crate::{Result, brokered, memory};
use std::process::Stdio;
use std::{fs, io};

const ROUNDS: usize = 5;
const PACKAGES: usize = 60;
const FILES_OF_A_PACKAGE: usize = 40;

pub fn measure(lab: &Lab) -> Result<Vec<Row>> {
    let (project, shell) = (lab.new_project("recording")?, find("sh")?);
    brokered::write_sources()?;
    for package in 0..PACKAGES {
        fs::create_dir_all("package/lib")?;
        fs::write(
            "package/package.json",
            format!(r#"{{"name": "p{package}", "version": "1.0.0"}}"#),
        )?;
        (0..FILES_OF_A_PACKAGE).try_for_each(|it| {
            fs::write(
                format!("package/lib/{it}.js"),
                "exports.a = 1;\n".repeat(it * 20),
            )
        })?;
        sample::output(lab.command(find("tar")?).args([
            "-czf",
            &format!("p{package}.tgz"),
            "package",
        ]))?;
    }
    let prepare = "git init -q; echo {} >package.json; npm install --offline --silent ./*.tgz";
    sample::output(lab.command(&shell).args(["-ec", prepare]))?;
    sample::output(lab.sectool().arg("init"))?;
    let mut rows = Vec::new();
    for (what, script) in [
        ("compile 30 C files", brokered::COMPILE),
        (
            "`npm ci` of 2,400 files",
            "npm ci --offline --silent --no-audit",
        ),
    ] {
        let (mut without, mut with) = (lab.loader(), lab.sectool());
        without
            .args(["--policy", "sandbox.toml", "--project"])
            .arg(&project);
        with.arg("run");
        let subjects = [without, with].map(|mut it| {
            it.arg(&shell).args(["-ec", script]).stdout(Stdio::null());
            processor_time(it)
        });
        lab.settle()?;
        let [without, with] = medians(ROUNDS, subjects)?;
        rows.push(Baseline::new("no record", without, MILLISECONDS).row(
            format!("Record: {what}"),
            with,
            AtMost(1.1),
        ));
    }

    fs::copy(&lab.own, "calls")?;
    let peak = |count: &str| {
        let mut run = lab.in_user_namespace()?;
        run.args(words(&lab.sectool()))
            .args(["run", "./calls", "calls", count]);
        memory::peak(&mut run, lab.loader().get_program())
    };
    let fewer = Baseline::new("100,000 calls", peak("100000")?, MEBIBYTES);
    rows.push(fewer.row(
        "Record: peak memory after a million file calls",
        peak("1000000")?,
        AtMost(1.1),
    ));
    let mut log = lab.sectool();
    log.arg("log").stdout(Stdio::null());
    let [seconds] = medians(3, [timed(log)])?;
    rows.push(Baseline::new("the limit", 1.0, MILLISECONDS).row(
        "Record: `sectool log` of that run",
        seconds,
        AtMost(1.0),
    ));
    Ok(rows)
}

/// Makes `count` calls, each on another path but for the removals. Then it waits for the end of its input.
pub fn make_calls(count: usize) -> Result<()> {
    for number in 0..count * 2 / 3 {
        let dir = format!("made-{count}/{}", number / 1000);
        if number % 1000 == 0 {
            fs::create_dir_all(&dir)?;
        }
        let path = format!("{dir}/file-{number}");
        fs::File::create(&path)?;
        if number % 2 == 0 {
            fs::remove_file(&path)?;
        }
    }
    println!("idle");
    Ok(io::copy(&mut io::stdin(), &mut io::sink()).map(drop)?)
}
