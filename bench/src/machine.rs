//! What the figures were measured on.

use crate::{Result, lab, sample};
use std::fs;
use std::process::Command;

pub fn describe() -> Result<String> {
    let processors = fs::read_to_string("/proc/cpuinfo")?;
    let model = field(&processors, "model name").unwrap_or("unnamed processor");
    let cores = std::thread::available_parallelism()?;
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease")?;
    let peer = sample::output(Command::new(lab::find("bwrap")?).arg("--version"))?;
    let load = fs::read_to_string("/proc/loadavg")?;
    Ok(format!(
        "{model} ({}), {cores} cores; Linux {}; {}. Load average at the start: {}.",
        std::env::consts::ARCH,
        kernel.trim(),
        peer.trim(),
        load.split(' ').next().unwrap_or_default(),
    ))
}

/// The value on the first `name: value` line of `text`, such as a file in /proc.
pub fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let mut pairs = text.lines().filter_map(|line| line.split_once(':'));
    pairs
        .find(|(key, _)| key.trim() == name)
        .map(|(_, value)| value.trim())
}
