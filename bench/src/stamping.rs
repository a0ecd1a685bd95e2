//! Stamping, signing and verifying a large agent, beside reading and hashing it once.

use crate::Result;
use crate::lab::{DIRECT, Lab, find};
use crate::report::Target::{AtMost, Information};
use crate::report::{Baseline, MILLISECONDS, Row};
use crate::sample::{self, medians, timed};
use crate::startup::{LARGE, enlarge};
use std::fs;
use std::process::{Command, Stdio};

const ROUNDS: usize = 7;

pub fn measure(lab: &Lab) -> Result<Vec<Row>> {
    lab.new_project("stamping")?;
    let agent = enlarge(lab, "agent", &find("true")?, LARGE)?;
    let [key, signers, stamped, signed, copy, home] =
        ["key", "signers", "stamped", "signed", "copy", "home"].map(|name| lab.path(name));
    let mut keygen = lab.command(find("ssh-keygen")?);
    sample::output(
        keygen
            .args(["-q", "-t", "ed25519", "-N", "", "-f"])
            .arg(&key),
    )?;
    fs::write(
        &signers,
        format!("* {}", fs::read_to_string(key.with_extension("pub"))?),
    )?;
    fs::create_dir_all(home.join(".config/sandbox-load"))?;
    fs::write(
        home.join(".config/sandbox-load/config.toml"),
        format!("signers = {signers:?}"),
    )?;

    let policy = lab.policy("stamping", DIRECT)?;
    let [mut stamp, mut sign, mut verify] = [(); 3].map(|()| lab.sectool());
    stamp
        .arg("embed")
        .args([&policy, &agent])
        .arg("-o")
        .arg(stamped);
    sign.arg("embed")
        .args([&policy, &agent])
        .arg("-o")
        .arg(&signed)
        .arg("--sign")
        .arg(key);
    verify
        .arg("verify")
        .arg(&signed)
        .arg("--signers")
        .arg(signers);
    let mut start = lab.loader();
    start.env("HOME", home).arg(&signed);
    let mut hash = lab.command(find("openssl")?);
    hash.arg("sha256").arg(&agent);
    let mut write = lab.command(find("dd")?);
    write.args([
        format!("if={}", agent.display()),
        format!("of={}", copy.display()),
    ]);
    write.args(["bs=1M", "conv=fsync", "status=none"]);

    let quietly = |mut command: Command| {
        command.stdout(Stdio::null());
        timed(command)
    };
    lab.settle()?;
    let [write, stamp, sign] = medians(ROUNDS, [write, stamp, sign].map(quietly))?;
    let [hash, verify, start] = medians(ROUNDS, [hash, verify, start].map(quietly))?;
    let write = Baseline::new("a synced copy", write, MILLISECONDS);
    let hash = Baseline::new("`openssl sha256`", hash, MILLISECONDS);
    Ok(vec![
        write.row("300 MB: stamp", stamp, Information),
        write.row("300 MB: stamp and sign", sign, Information),
        hash.row("300 MB: `sectool verify`", verify, AtMost(1.25)),
        hash.row(
            "300 MB: start on a host with `signers`",
            start,
            AtMost(1.25),
        ),
    ])
}
