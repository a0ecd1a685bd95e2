//! How long it takes to start `true` and see it exit.

use crate::Result;
use crate::lab::{DIRECT, Lab, PATTERN, SECRET, find, words};
use crate::report::Target::{AtMost, Information};
use crate::report::{Baseline, MILLISECONDS, Row};
use crate::sample::{self, medians, printed, timed};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::Command;

const ROUNDS: usize = 400;
const SLOW_ROUNDS: usize = 15;
pub const LARGE: u64 = 300_000_000;
pub const CLAUDE_CODE: &str = "extends = ['workspace', 'node', 'claude-code']";

pub fn measure(lab: &Lab) -> Result<Vec<Row>> {
    let project = lab.new_project("small")?;
    let program = find("true")?;
    let allow = format!("{DIRECT}net.allow = ['api.example.com', '*.example.org']\n");
    let secret = format!("{allow}secrets.{SECRET}.hosts = 'api.example.com'\n");
    let subjects = [
        timed(bubblewrap(lab, &project, &program)?),
        timed(lab.command(&program)),
        timed(lab.confined("direct", &program, DIRECT)?),
        timed(lab.confined(
            "large",
            &enlarge(lab, "unstamped", &program, LARGE)?,
            DIRECT,
        )?),
        timed(lab.confined("pattern", &program, PATTERN)?),
        timed(lab.confined("allow", &program, &allow)?),
        timed(lab.confined("secret", &program, &secret)?),
        timed(with_key(lab.confined("claude", &program, CLAUDE_CODE)?)),
        printed(without_namespaces(lab, "brokered", &program, &allow)?),
        printed(without_namespaces(lab, "metadata", &program, DIRECT)?),
        printed(without_namespaces(lab, "by-name", &program, PATTERN)?),
        printed(with_key(without_namespaces(
            lab,
            "presets",
            &program,
            CLAUDE_CODE,
        )?)),
    ];
    lab.settle()?;
    let [
        peer,
        bare,
        direct,
        large,
        pattern,
        allow,
        secret,
        claude,
        brokered,
        metadata,
        by_name,
        presets,
    ] = medians(ROUNDS, subjects)?;
    let slow = [
        bubblewrap(lab, &project, &program)?,
        sandbox_runtime(lab, &program)?,
    ];
    let [its_peer, runtime] = medians(SLOW_ROUNDS, slow.map(timed))?;

    let [peer, its_peer] = [peer, its_peer].map(|it| Baseline::new("bubblewrap", it, MILLISECONDS));
    let small = Baseline::new("a small one", direct, MILLISECONDS);
    Ok(vec![
        peer.row("Start: unconfined", bare, Information)
            .charted("no sandbox"),
        peer.row("Start: `base` and one write grant", direct, AtMost(0.6))
            .charted("sandbox-load: grants"),
        peer.row("Start: the same, no user namespaces", metadata, Information),
        small.row("Start: `base`, a 300 MB executable", large, AtMost(1.10)),
        peer.row("Start: a `**` deny", pattern, AtMost(0.9))
            .charted("sandbox-load: deny in the project"),
        peer.row(
            "Start: a `**` deny, no user namespaces",
            by_name,
            AtMost(0.9),
        ),
        peer.row("Start: an allow-list", allow, AtMost(1.0))
            .charted("sandbox-load: network by name"),
        peer.row(
            "Start: an allow-list, no user namespaces",
            brokered,
            AtMost(1.0),
        ),
        peer.row("Start: an allow-list and a secret", secret, Information),
        peer.row(
            "Start: `workspace`, `node` and `claude-code`, with a key",
            claude,
            AtMost(1.5),
        )
        .charted("sandbox-load: Claude Code's presets"),
        peer.row(
            "Start: those presets, no user namespaces",
            presets,
            AtMost(1.5),
        ),
        its_peer
            .row(
                "Start: sandbox-runtime, with an allow-list",
                runtime,
                Information,
            )
            .charted("sandbox-runtime"),
    ])
}

/// The clock runs inside, so that taking namespaces away is not part of the figure.
fn without_namespaces(lab: &Lab, name: &str, program: &Path, policy: &str) -> Result<Command> {
    let mut command = lab.without_namespaces()?;
    command
        .arg(&lab.own)
        .arg("time")
        .args(words(&lab.confined(name, program, policy)?));
    Ok(command)
}

pub fn with_key(mut command: Command) -> Command {
    command.env("ANTHROPIC_API_KEY", "made-up-value");
    command
}

fn sandbox_runtime(lab: &Lab, program: &Path) -> Result<Command> {
    let settings = r#"{
        "network": { "allowedDomains": ["api.example.com"], "deniedDomains": [] },
        "filesystem": { "denyRead": [], "allowWrite": ["."], "denyWrite": [] }
    }"#;
    fs::write(lab.path("srt.json"), settings)?;
    let mut command = lab.command(lab.peer("node"));
    command.arg(lab.peer("node_modules/.bin/srt"));
    command
        .arg("--settings")
        .arg(lab.path("srt.json"))
        .arg(program);
    Ok(command)
}

pub fn bubblewrap(lab: &Lab, project: &Path, program: &Path) -> Result<Command> {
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

/// `program`, with a section that makes it `size` bytes larger, like an agent that bundles its runtime.
pub fn enlarge(lab: &Lab, name: &str, program: &Path, size: u64) -> Result<PathBuf> {
    let (filler, large) = (lab.path("filler"), lab.copy(name, program)?);
    io::copy(
        &mut io::repeat(0xaa).take(size),
        &mut File::create(&filler)?,
    )?;
    let section = format!("--add-section=.filler={}", filler.display());
    sample::output(lab.command(find("objcopy")?).arg(section).arg(&large))?;
    fs::remove_file(filler)?;
    Ok(large)
}
