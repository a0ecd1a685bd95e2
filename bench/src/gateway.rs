//! Traffic from inside the sandbox to a loopback server, beside the same traffic with no sandbox.

use crate::lab::Lab;
use crate::report::Target::{AtLeast, Information};
use crate::report::{Baseline, GIGABYTES_PER_SECOND, MICROSECONDS, Row};
use crate::sample::{medians, printed};
use crate::{Result, server};
use std::process::Command;

const NAME: &str = "bench.test";
const ROUNDS: usize = 15;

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
        printed(launcher)
    };
    let direct = |task: &str| {
        let mut command = lab.command(&lab.own);
        command.args(["client", task, "dial", &format!("127.0.0.1:{port}")]);
        printed(command)
    };
    let mut brokered = lab.without_namespaces()?;
    brokered.arg(confined.get_program());
    lab.settle()?;

    let downloads = [
        direct("download"),
        client(lab.loader(), "download", "connect"),
        client(brokered, "download", "connect"),
        client(lab.loader(), "download", "dial"),
        client(lab.loader(), "download", "http"),
    ];
    let [download, connect, brokered, transparent, http] = medians(ROUNDS, downloads)?;
    let uploads = [direct("upload"), client(lab.loader(), "upload", "http")];
    let [upload, http_upload] = medians(ROUNDS, uploads)?;
    let connections = [
        direct("connections"),
        client(lab.loader(), "connections", "connect"),
    ];
    let [connection, tunnel] = medians(ROUNDS, connections)?;

    let [download, upload] =
        [download, upload].map(|rate| Baseline::new("direct", rate, GIGABYTES_PER_SECOND));
    let connection = Baseline::new("direct", connection, MICROSECONDS);
    let target = AtLeast(0.6);
    Ok(vec![
        download.row("Download: CONNECT", connect, target),
        download.row("Download: CONNECT, no user namespaces", brokered, target),
        download.row("Download: transparent", transparent, target),
        download.row("Download: plain HTTP proxying", http, Information),
        upload.row("Upload: plain HTTP proxying", http_upload, Information),
        connection.row("New connection: CONNECT", tunnel, Information),
    ])
}
