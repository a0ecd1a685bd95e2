//! What a Mac enforces and what it leaves open.

use super::row::Row;
use super::row::State::{self, *};
use sandbox_enforce::Machine;

/// An id, a topic, its state, the detail and the remedy.
type Fact = (
    &'static str,
    &'static str,
    State,
    &'static str,
    &'static str,
);

const IN_A_SANDBOX: Fact = (
    "grants",
    "every policy",
    Refused,
    "this process has a Seatbelt profile already, and macOS allows no second",
    "start outside that sandbox",
);

#[rustfmt::skip]
const FACTS: [Fact; 11] = [
    ("grants", "file grants, environment, no network", Enforced,
        "Seatbelt; this release has never been run on a Mac", "check it with `sectool prove`"),
    ("view", "deny, redact and read_only inside a grant, protect_metadata", Enforced,
        "Seatbelt, also for paths that appear later", ""),
    ("network", "net.allow, secrets", Limited,
        "only through the proxy variables, or to a listed port on loopback", ""),
    ("local", "net.local", Limited,
        "the run can serve, but reaches only its net.listen ports and the sockets in its $TMPDIR",
        "macos.loopback = true opens every port on loopback, the host's servers too"),
    ("unix", "the host's Unix sockets and Mach services", Enforced, "Seatbelt", ""),
    ("signals", "signals to other processes, and their environments", Enforced, "Seatbelt", ""),
    ("syscalls", "[syscalls], fs.throwaway, net.unlisted = \"ask\", --review, --explain", Refused,
        "they need Linux", ""),
    ("memory", "limits.memory, limits.processes", Refused,
        "macOS has no cgroups", "--best-effort runs without them"),
    ("servers", "who reaches the run's servers", Open,
        "the host does, and so may its network if one listens on every address",
        "have them listen on 127.0.0.1"),
    ("renames", "a directory that is renamed into or out of a pattern's reach", Open,
        "it takes along what has appeared in it since launch", "name the path without wildcards"),
    ("stat", "existence, size and times of any file", Open,
        "the profile allows stat", "keep secrets out of file names"),
];

pub fn can_confine(machine: &Machine) -> bool {
    !machine.is_in_sandbox()
}

pub fn rows(machine: &Machine) -> Vec<Row> {
    let facts = match can_confine(machine) {
        true => &FACTS[..],
        false => &[IN_A_SANDBOX],
    };
    let row = |&(id, topic, state, detail, remedy): &Fact| Row {
        id,
        topic,
        state,
        detail: detail.into(),
        remedy: (!remedy.is_empty()).then(|| remedy.into()),
    };
    facts.iter().map(row).collect()
}
