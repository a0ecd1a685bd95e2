//! Work on many files, confined and not.

use crate::Result;
use crate::lab::{DIRECT, Lab, PATTERN, find};
use crate::report::Target::{AtMost, Information};
use crate::report::{Baseline, MILLISECONDS, Row};
use crate::sample::{self, medians, timed, timed_to};
use std::fs;
use std::process::Stdio;

const ROUNDS: usize = 15;
const FILES: usize = 100_000;

pub fn measure(lab: &Lab) -> Result<Vec<Row>> {
    lab.new_project("large")?;
    fill(lab)?;
    let job = |what, name, policy, line| compare(lab, what, name, policy, line);
    let mut rows = vec![
        job("`find /usr`, with grants alone", "usr", DIRECT, "find /usr")?,
        // The option keeps the unconfined git from writing an index.
        job(
            "`git status`, with grants alone",
            "git",
            DIRECT,
            "git --no-optional-locks status",
        )?,
        job(
            "`git status`, with a `**` deny",
            "git-denied",
            PATTERN,
            "git --no-optional-locks status",
        )?,
    ];
    rows.push(first_read(lab)?);
    rows.extend(watched(lab)?);
    Ok(rows)
}

/// Fills the current directory with a repository of source-sized files, 20 to a directory.
fn fill(lab: &Lab) -> Result<()> {
    let text = |kind| {
        (0..50)
            .map(|line| format!("pub const item_{kind}_{line}: u32 = {line};\n"))
            .collect()
    };
    // Git stores each text once, which keeps the set-up short.
    let texts: Vec<String> = (0..20).map(text).collect();
    for number in 0..FILES / texts.len() {
        let dir = format!("src/{}/{}/{}", number / 250, number / 10 % 25, number % 10);
        fs::create_dir_all(&dir)?;
        for (name, text) in texts.iter().enumerate() {
            fs::write(format!("{dir}/{name}.rs"), text)?;
        }
    }
    fs::write(".gitignore", ".env\n")?;
    let commit = "-c user.name=bench -c user.email=bench@example.com -c maintenance.auto=false commit -qm files";
    for args in ["init -q -b main", "add -A", commit, "status"] {
        sample::output(lab.command(find("git")?).args(args.split(' ')))?;
    }
    Ok(())
}

fn compare(lab: &Lab, what: &str, name: &str, policy: &str, line: &str) -> Result<Row> {
    let words: Vec<_> = line.split(' ').collect();
    let program = find(words[0])?;
    let mut commands = [lab.command(&program), lab.confined(name, &program, policy)?];
    let [bare, confined] = commands
        .each_mut()
        .map(|command| command.args(&words[1..]).output());
    let (bare, confined) = (bare?, confined?);
    // A job that is refused a part of its work would look fast. Confined, root has no capabilities,
    // and so misses the few files in other users' private directories.
    if bare.stdout.is_empty()
        || bare.stdout.len().abs_diff(confined.stdout.len()) > bare.stdout.len() / 1000
    {
        let complaint = String::from_utf8_lossy(&confined.stderr);
        return Err(format!("`{line}` gives another result when confined\n{complaint}").into());
    }
    lab.settle()?;
    // Some systems have a directory in /usr that find cannot enter, so the status may not be 0.
    let [bare_command, confined_command] = commands;
    let subjects = [
        (bare.status, bare_command),
        (confined.status, confined_command),
    ];
    let subjects = subjects.map(|(status, mut command)| {
        command.stdout(Stdio::null()).stderr(Stdio::null());
        timed_to(status, command)
    });
    let [bare, confined] = medians(ROUNDS, subjects)?;
    let bare = Baseline::new("unconfined", bare, MILLISECONDS);
    Ok(bare.row(format!("Files: {what}"), confined, Information))
}

/// The search for a `**` pattern, which the first open of a project's file waits for.
fn first_read(lab: &Lab) -> Result<Row> {
    let mut search = lab.command(find("find")?);
    search.args([".", "-name", ".env*"]).stdout(Stdio::null());
    let mut read = lab.confined("first-read", &find("cat")?, PATTERN)?;
    read.arg(".gitignore").stdout(Stdio::null());
    let [search, read] = medians(ROUNDS, [timed(search), timed(read)])?;
    Ok(Baseline::new("one `find`", search, MILLISECONDS).row(
        "Files: start with a `**` deny, and read one of 100,000 files",
        read,
        AtMost(1.0),
    ))
}

/// What it costs that a supervisor hears of each path that is opened.
fn watched(lab: &Lab) -> Result<[Row; 2]> {
    let git = find("git")?;
    let [mut bare, mut explained, mut learned] = [lab.command(&git), lab.loader(), lab.sectool()];
    let policy = lab.policy("explained", DIRECT)?;
    explained
        .args(["--explain", "--policy"])
        .args([&policy, &git]);
    learned
        .args(["learn", "-o"])
        .args([&lab.path("learned.toml"), &git]);
    for command in [&mut bare, &mut explained, &mut learned] {
        command.args(["--no-optional-locks", "status"]);
        command.stdout(Stdio::null()).stderr(Stdio::null());
    }
    let afresh = Box::new(|| {
        let seconds = sample::time(&mut learned)?;
        Ok(fs::remove_file(lab.path("learned.toml")).map(|()| seconds)?)
    });
    let [bare, explained, learned] = medians(ROUNDS, [timed(bare), timed(explained), afresh])?;
    let bare = Baseline::new("unconfined", bare, MILLISECONDS);
    Ok([
        bare.row(
            "Files: `git status`, with `--explain`",
            explained,
            AtMost(3.0),
        ),
        bare.row(
            "Files: `git status`, in `sectool learn`",
            learned,
            AtMost(3.0),
        ),
    ])
}
