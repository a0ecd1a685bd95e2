//! How long it takes to start `true` and see it exit.

use crate::Result;
use crate::lab::{DIRECT, Lab, SECRET, VIEW, find, words};
use crate::report::Target::{AtMost, Information};
use crate::report::{Baseline, MILLISECONDS, Row};
use crate::sample::{self, medians, printed, timed};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::Command;

const ROUNDS: usize = 400;
const LARGE: u64 = 300_000_000;

pub fn measure(lab: &Lab) -> Result<Vec<Row>> {
    let project = lab.new_project("small")?;
    let program = find("true")?;
    let allow = format!("{DIRECT}net.allow = ['api.example.com', '*.example.org']\n");
    let secret = format!("{allow}secrets.{SECRET}.hosts = 'api.example.com'\n");
    let mut from_file = lab.loader();
    from_file
        .arg("--policy")
        .arg(lab.policy("file", DIRECT)?)
        .arg(&program);
    // The clock runs inside, so that taking namespaces away is not part of the figure.
    let mut brokered = lab.without_namespaces()?;
    brokered
        .arg(&lab.own)
        .arg("time")
        .args(words(&lab.confined("brokered", &program, &allow)?));
    let subjects = [
        timed(bubblewrap(lab, &project, &program)?),
        timed(lab.command(&program)),
        timed(lab.confined("direct", &program, DIRECT)?),
        timed(lab.confined("large", &enlarge(lab, &program)?, DIRECT)?),
        timed(lab.confined("view", &program, VIEW)?),
        timed(lab.confined("allow", &program, &allow)?),
        timed(from_file),
        timed(lab.confined("secret", &program, &secret)?),
        printed(brokered),
    ];
    lab.settle()?;
    let [
        peer,
        bare,
        direct,
        large,
        view,
        allow,
        from_file,
        secret,
        brokered,
    ] = medians(ROUNDS, subjects)?;

    let peer = Baseline::new("bubblewrap", peer, MILLISECONDS);
    let small = Baseline::new("a small one", direct, MILLISECONDS);
    Ok(vec![
        peer.row("Start: unconfined", bare, Information),
        peer.row("Start: `base` and one write grant", direct, AtMost(0.30)),
        small.row("Start: the same, a 300 MB executable", large, AtMost(1.10)),
        peer.row("Start: the same, by `--policy`", from_file, Information),
        peer.row("Start: a `deny` and a `read_only`", view, AtMost(0.45)),
        peer.row("Start: an allow-list", allow, AtMost(0.70)),
        peer.row(
            "Start: an allow-list, no user namespaces",
            brokered,
            Information,
        ),
        peer.row("Start: an allow-list and a secret", secret, Information),
    ])
}

fn bubblewrap(lab: &Lab, project: &Path, program: &Path) -> Result<Command> {
    let mut command = lab.command(find("bwrap")?);
    command.args([
        "--unshare-all",
        "--ro-bind",
        "/usr",
        "/usr",
        "--ro-bind",
        "/etc",
        "/etc",
    ]);
    // The dynamic linker is named through one of these.
    for dir in ["/lib", "/lib64"] {
        match fs::read_link(dir) {
            Ok(target) => command.arg("--symlink").arg(target).arg(dir),
            Err(_) => command.args(["--ro-bind-try", dir, dir]),
        };
    }
    command.arg("--bind").args([project, project]);
    command
        .args(["--dev", "/dev", "--proc", "/proc"])
        .arg(program);
    Ok(command)
}

/// `program`, with a section that makes it as large as an agent that bundles its runtime.
fn enlarge(lab: &Lab, program: &Path) -> Result<PathBuf> {
    let (filler, large) = (lab.path("filler"), lab.copy("unstamped", program)?);
    io::copy(
        &mut io::repeat(0xaa).take(LARGE),
        &mut File::create(&filler)?,
    )?;
    let section = format!("--add-section=.filler={}", filler.display());
    sample::output(lab.command(find("objcopy")?).arg(section).arg(&large))?;
    fs::remove_file(filler)?;
    Ok(large)
}
