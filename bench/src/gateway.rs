//! Traffic from inside the sandbox to a loopback server, beside the same traffic with no sandbox.

use crate::lab::Lab;
use crate::machine::field;
use crate::report::Target::{self, AtLeast, AtMost, Information};
use crate::report::{Baseline, GIGABYTES_PER_SECOND, MEBIBYTES, MICROSECONDS, Row};
use crate::sample::{medians, printed};
use crate::{Result, relay, server};
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Duration;

const NAME: &str = "bench.test";
const ROUNDS: usize = 15;
const MOST_RESIDENT: f64 = (6 << 20) as f64;
/// Ample for the last connection to close.
const REST: Duration = Duration::from_millis(500);

pub fn measure(lab: &Lab) -> Result<Vec<Row>> {
    lab.new_project("network")?;
    let port = server::start()?;
    let policy =
        format!("net.allow = '{NAME}:{port}'\nnet.resolve = {{ '{NAME}' = '127.0.0.1' }}\n");
    let confined = lab.confined("client", &lab.own, &policy)?;
    let client = |mut launcher: Command, task: &str, route: &str| {
        launcher
            .args(confined.get_args())
            .args(["client", task, route, &format!("{NAME}:{port}")]);
        launcher
    };
    let compare = |task, what: &str, unit, target: Target| -> Result<[Row; 4]> {
        let mut direct = lab.command(&lab.own);
        direct.args(["client", task, "dial", &format!("127.0.0.1:{port}")]);
        let mut brokered = lab.without_namespaces()?;
        brokered.arg(confined.get_program());
        let commands = [
            direct,
            client(lab.loader(), task, "connect"),
            client(lab.loader(), task, "dial"),
            client(lab.loader(), task, "http"),
            client(brokered, task, "connect"),
        ];
        let [direct, connect, transparent, http, brokered] =
            medians(ROUNDS, commands.map(printed))?;
        let direct = Baseline::new("direct", direct, unit);
        Ok([
            direct.row(format!("{what}: CONNECT"), connect, target),
            direct.row(format!("{what}: transparent"), transparent, target),
            direct.row(format!("{what}: plain HTTP proxying"), http, Information),
            direct.row(
                format!("{what}: CONNECT, no user namespaces"),
                brokered,
                Information,
            ),
        ])
    };
    lab.settle()?;
    let mut rows = Vec::new();
    rows.extend(compare(
        "download",
        "Download",
        GIGABYTES_PER_SECOND,
        AtLeast(0.6),
    )?);
    rows.extend(compare(
        "connections",
        "New connection",
        MICROSECONDS,
        AtMost(2.0),
    )?);
    rows.extend(floor(lab, port)?);
    rows.extend(idle(client(lab.loader(), "idle", "connect"))?);
    Ok(rows)
}

fn floor(lab: &Lab, server: u16) -> Result<[Row; 2]> {
    let client = |route, port: u16| {
        let (mut command, address) = (lab.command(&lab.own), format!("127.0.0.1:{port}"));
        command.args(["client", "connections", route, &address]);
        command.env("HTTP_PROXY", address);
        printed(command)
    };
    let subjects = [
        client("dial", server),
        client("connect", relay::start(server, true)?),
        client("dial", relay::start(server, false)?),
    ];
    let [direct, connect, transparent] = medians(ROUNDS, subjects)?;
    let direct = Baseline::new("direct", direct, MICROSECONDS);
    let row = |how, time| {
        direct.row(
            format!("New connection: a bare relay, {how}"),
            time,
            Information,
        )
    };
    Ok([row("CONNECT", connect), row("transparent", transparent)])
}

fn idle(mut command: Command) -> Result<Vec<Row>> {
    let mut run = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let (mut input, output) = run.stdin.take().zip(run.stdout.take()).ok_or("no pipes")?;
    let mut pauses = BufReader::new(output).lines();
    let limit = Baseline::new("the limit", MOST_RESIDENT, MEBIBYTES);
    let mut rows = Vec::new();
    for when in ["before", "after"] {
        pauses.next().ok_or("the client ended early")??;
        std::thread::sleep(REST);
        let what = format!("Resident when idle, {when} traffic");
        rows.push(limit.row(what, resident(run.id())?, AtMost(1.0)));
        writeln!(input)?;
    }
    run.wait()?;
    Ok(rows)
}

/// The resident bytes of the supervisor and its child, the keeper. A page in both counts twice.
fn resident(supervisor: u32) -> Result<f64> {
    let supervisor = supervisor.to_string();
    let statuses = fs::read_dir("/proc")?
        .flatten()
        .flat_map(|entry| fs::read_to_string(entry.path().join("status")));
    let ours = statuses.filter(|status| {
        ["Pid", "PPid"]
            .iter()
            .any(|key| field(status, key) == Some(&supervisor))
    });
    let kibibytes = |status: String| {
        field(&status, "VmRSS")?
            .strip_suffix(" kB")?
            .parse::<f64>()
            .ok()
    };
    match ours.filter_map(kibibytes).collect::<Vec<_>>()[..] {
        [one, other] => Ok((one + other) * 1024.0),
        _ => Err("the run is not one supervisor and one keeper".into()),
    }
}
