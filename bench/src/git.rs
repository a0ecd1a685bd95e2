//! What the guards of `workspace` add to everyday git.

use crate::Result;
use crate::lab::{Lab, find};
use crate::report::Target::{AtMost, Information};
use crate::report::{Baseline, MILLISECONDS, Row};
use crate::sample::{self, medians, processor_time, timed};
use std::fmt::Write;
use std::fs::{self, File};
use std::process::Stdio;

const ROUNDS: usize = 11;
const FILES: usize = 10_000;
const COMMITS: usize = 100_000;
const WORKSPACE: &str = "extends = 'workspace'";

pub fn measure(lab: &Lab) -> Result<Vec<Row>> {
    let (shell, mut rows) = (find("sh")?, Vec::new());
    let project = lab.new_project("guarded")?;
    let paths = (0..FILES).map(|it| format!("src/{}/{}/{it}.rs", it / 500, it / 20 % 25));
    let paths = Vec::from_iter([".envrc".into()].into_iter().chain(paths));
    import(
        lab,
        &(commit("main", &paths, 0)
            + &commit("other", &paths[..101], 1).replacen("M ", "from refs/heads/main\nM ", 1)),
    )?;
    let switch = "git switch -q other; git switch -q main\n";
    for (name, what, script, target) in [
        (
            "status",
            "a run of `git status` in 10,000 files",
            "git status",
            AtMost(1.5),
        ),
        (
            "many",
            "a run of 20 `git switch`, each over 100 files and a guarded one",
            &switch.repeat(10),
            AtMost(1.5),
        ),
        (
            "two",
            "a run of only two, with its search of the project",
            switch,
            Information,
        ),
    ] {
        let commands = [lab.command(&shell), lab.confined(name, &shell, WORKSPACE)?];
        let subjects = commands.map(|mut it| {
            it.args(["-ec", script]).stdout(Stdio::null());
            processor_time(it)
        });
        lab.settle()?;
        let [bare, guarded] = medians(ROUNDS, subjects)?;
        rows.push(Baseline::new("unconfined", bare, MILLISECONDS).row(
            format!("Guards: {what}"),
            guarded,
            target,
        ));
    }
    fs::remove_dir_all(project)?;

    let mut starts = Vec::new();
    for count in [1, COMMITS] {
        let project = lab.new_project(&format!("history-{count}"))?;
        import(
            lab,
            &String::from_iter((0..count).map(|it| commit("main", &["file".into()], it))),
        )?;
        let mut command = lab.confined(&format!("history-{count}"), &shell, WORKSPACE)?;
        command.args(["-c", ": >new"]).current_dir(project);
        starts.push(timed(command));
    }
    lab.settle()?;
    let [short, long] = medians(10 * ROUNDS, [starts.remove(0), starts.remove(0)])?;
    let what = "Guards: start and a first write, after 100,000 commits";
    rows.push(Baseline::new("after one", short, MILLISECONDS).row(what, long, Information));
    Ok(rows)
}

/// In the language of `git fast-import`.
fn commit(branch: &str, paths: &[String], version: usize) -> String {
    let mut text =
        format!("commit refs/heads/{branch}\ncommitter a <a@example.com> 1 +0000\ndata 0\n");
    for path in paths {
        let content = format!("// {path} {version}\n").repeat(if paths.len() > 1 { 50 } else { 1 });
        let _ = writeln!(
            text,
            "M 644 inline {path}\ndata {}\n{content}",
            content.len()
        );
    }
    text
}

fn import(lab: &Lab, commits: &str) -> Result<()> {
    fs::write(lab.path("commits"), commits)?;
    for args in ["init -q -b main", "fast-import --quiet", "reset -q --hard"] {
        let mut git = lab.command(find("git")?);
        sample::output(
            git.args(args.split(' '))
                .stdin(File::open(lab.path("commits"))?),
        )?;
    }
    Ok(())
}
