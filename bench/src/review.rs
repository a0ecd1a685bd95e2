//! What the copy-on-write layer of `--review` costs.

use crate::Result;
use crate::lab::{DIRECT, Lab, find, words};
use crate::report::Target::{AtMost, Information};
use crate::report::{Baseline, MILLISECONDS, Row};
use crate::sample::{self, Subject, medians, timed};
use crate::scaling::directories;
use crate::startup::bubblewrap;
use std::fs;
use std::process::{Command, Stdio};

const START_ROUNDS: usize = 200;
const BUILD_ROUNDS: usize = 9;
const FILES: usize = 100_000;
const SOURCES: usize = 100;
const HEADERS: usize = 40;

pub fn measure(lab: &Lab) -> Result<Vec<Row>> {
    let mut rows = start(lab)?;
    rows.push(build(lab)?);
    Ok(rows)
}

/// As `Lab::confined`, under `--review`, and without the summary that it prints.
fn reviewed(lab: &Lab, name: &str, program: &str, policy: &str) -> Result<Command> {
    let confined = lab.confined(name, &find(program)?, policy)?;
    let mut command = lab.loader();
    command.arg("--review").args(words(&confined).skip(1));
    command.stderr(Stdio::null());
    Ok(command)
}

/// From the start to the exit, so with making the layer, comparing it and deleting it.
fn start(lab: &Lab) -> Result<Vec<Row>> {
    let small = lab.new_project("review-small")?;
    let large = lab.new_project("review-large")?;
    directories("src", FILES / 20, 20)?;
    // The same way of spawning for all three.
    let within = |dir, mut command: Command| {
        command.current_dir(dir);
        timed(command)
    };
    let subjects = [
        within(&large, bubblewrap(lab, &large, &find("true")?)?),
        within(&large, reviewed(lab, "review-large", "true", DIRECT)?),
        within(&small, reviewed(lab, "review-small", "true", DIRECT)?),
    ];
    lab.settle()?;
    let [peer, large, small] = medians(START_ROUNDS, subjects)?;
    let peer = Baseline::new("bubblewrap", peer, MILLISECONDS);
    let small = Baseline::new("on one file", small, MILLISECONDS);
    Ok(vec![
        peer.row("Review: start on 100,000 files", large, Information),
        small.row(
            "Review: the same, beside a small project",
            large,
            Information,
        ),
    ])
}

/// A clean build of a C project whose files are small, so that opening them is much of the work.
fn build(lab: &Lab) -> Result<Row> {
    lab.new_project("review-build")?;
    write_sources()?;
    let mut direct = lab.command(find("make")?);
    let mut layered = reviewed(
        lab,
        "review-make",
        "make",
        &format!("{DIRECT}fs.execute = '$CWD'"),
    )?;
    direct.arg("-sj2");
    layered.arg("-sj2");
    let direct: Subject = Box::new(|| {
        let seconds = sample::time(&mut direct)?;
        fs::remove_dir_all("out")?;
        Ok(seconds)
    });
    let layered: Subject = Box::new(|| {
        let seconds = sample::time(&mut layered)?;
        // This fails if the build has written nothing.
        sample::output(lab.sectool().args(["changes", "discard"]))?;
        Ok(seconds)
    });
    lab.settle()?;
    let [direct, layered] = medians(BUILD_ROUNDS, [direct, layered])?;
    let what = format!("Review: `make -j2` of {SOURCES} C files");
    Ok(Baseline::new("unconfined", direct, MILLISECONDS).row(what, layered, AtMost(1.15)))
}

fn write_sources() -> Result<()> {
    fs::create_dir("include")?;
    fs::create_dir("src")?;
    let mut includes = String::from("#include <stdio.h>\n");
    for n in 0..HEADERS {
        fs::write(
            format!("include/{n}.h"),
            format!("int declared_{n}(int);\n"),
        )?;
        includes += &format!("#include \"{n}.h\"\n");
    }
    for n in 0..SOURCES {
        let name = if n == 0 {
            "main".into()
        } else {
            format!("defined_{n}")
        };
        let function = format!("int {name}(void) {{ return printf(\"%d\", {n}); }}\n");
        fs::write(format!("src/{n}.c"), includes.clone() + &function)?;
    }
    let rules = "out/program: $(patsubst src/%.c,out/%.o,$(wildcard src/*.c)); cc -o $@ $^\n\
                 out/%.o: src/%.c | out; cc -O2 -MD -Iinclude -c -o $@ $<\n\
                 out:; mkdir out\n";
    Ok(fs::write("Makefile", rules)?)
}
