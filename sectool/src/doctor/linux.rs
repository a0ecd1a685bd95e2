//! What this Linux host enforces and what it leaves open.

use super::row::{Row, State};
use policy_format::Limit;
use policy_format::text::escape;
use sandbox_enforce::Machine;
use sandbox_plan::{Host, Listener, Reported, abi};
use std::path::Path;

pub fn can_confine(machine: &Machine) -> bool {
    machine.landlock().is_ok()
}

pub fn rows(machine: &Machine) -> Vec<Row> {
    use State::*;
    let mut rows = Vec::new();
    let mut row = |id, topic, (state, detail, remedy): (State, &str, &str)| {
        let remedy = (!remedy.is_empty()).then(|| remedy.into());
        rows.push(Row {
            id,
            topic,
            state,
            detail: detail.into(),
            remedy,
        });
    };
    let landlock = match machine.landlock() {
        Ok(version) => version,
        Err(missing) => {
            row(
                "grants",
                "every policy",
                (
                    Refused,
                    &format!("it needs {}", missing.what),
                    missing.remedy,
                ),
            );
            return rows;
        }
    };
    let namespaces = machine.namespaces().as_ref();
    let (has_pid, has_net) = namespaces.map_or((false, false), |have| (have.pid, have.net));
    let allow_namespaces = &*how_to_allow_namespaces(machine);

    row(
        "grants",
        "file grants, environment, no network",
        (Enforced, &format!("Landlock ABI {landlock}"), ""),
    );
    row(
        "syscalls",
        "system calls",
        match machine.has_seccomp() {
            true => (Enforced, "seccomp", ""),
            false => (
                Refused,
                "this kernel does not support seccomp filters",
                "use one with CONFIG_SECCOMP_FILTER",
            ),
        },
    );
    let listener = machine.listener().as_ref();
    let for_broker = listener.err().map_or("", |missing| &missing.what);
    let needs_broker = &*format!("they need {for_broker}");
    let needs_either = &*format!("closing them needs a user namespace, or {for_broker}");
    row(
        "broker",
        "deny, redact, read_only and guard inside a grant",
        match listener {
            Ok(Listener::Free) => (Enforced, "by name, through the file broker", ""),
            Ok(Listener::Outer(Reported::Reads)) => {
                (Enforced, "by the broker of the outer run", "")
            }
            Ok(Listener::Outer(_)) => (
                Refused,
                "the broker of the outer run does not hear of all the calls",
                "put a rule of the same kind in the outer policy too",
            ),
            Err(missing) => (Refused, needs_broker, missing.remedy),
        },
    );
    let topic = "--review and throwaway";
    match namespaces {
        Ok(_) => row("view", topic, (Enforced, "user and mount namespaces", "")),
        Err(missing) => row(
            "view",
            topic,
            (
                Refused,
                &format!("they need {}", missing.what),
                allow_namespaces,
            ),
        ),
    }
    row(
        "network",
        "net.allow, local, listen, secrets",
        match () {
            _ if has_net => (Enforced, "a network namespace", ""),
            _ if landlock >= abi::TCP => (
                Limited,
                "by name only through the proxy variables, no UDP, and the host can reach the run's servers",
                "a network namespace lifts this",
            ),
            _ => (
                Refused,
                "there is no network namespace, and Landlock has no TCP rules",
                "use Linux 6.7 or later",
            ),
        },
    );
    row(
        "unix",
        "the host's Unix sockets",
        match landlock {
            abi::UNIX.. => (Enforced, "Landlock", ""),
            _ => (
                Limited,
                "closed by seccomp, which also denies Unix datagram sockets",
                "Linux 7.1 lifts this",
            ),
        },
    );
    row(
        "truncate",
        "truncation",
        match landlock {
            abi::TRUNCATE.. => (Enforced, "Landlock", ""),
            _ => (
                Limited,
                "closed by seccomp, which also denies truncate(2) in write grants",
                "Linux 6.2 lifts this",
            ),
        },
    );
    if landlock < abi::RENAME {
        row(
            "rename",
            "renames",
            (
                Limited,
                "between directories they always fail",
                "Linux 5.19 lifts this",
            ),
        );
    }
    row(
        "ioctl",
        "ioctls on a device granted for reading",
        match landlock {
            abi::IOCTL.. => (Enforced, "Landlock", ""),
            _ => (
                Open,
                "they may change the device",
                "use Linux 6.10 or later",
            ),
        },
    );
    row(
        "signals",
        "signals to the user's other processes",
        match landlock {
            abi::SCOPES.. => (Enforced, "Landlock", ""),
            _ if has_pid => (Enforced, "a pid namespace", ""),
            _ if listener == Ok(&Listener::Free) => (Enforced, "the broker", ""),
            _ => (
                Open,
                "there is neither a pid namespace nor a broker of the run's own",
                "use Linux 6.12 or later",
            ),
        },
    );
    row(
        "metadata",
        "chmod, utimes and xattrs outside write grants",
        match (namespaces, listener) {
            (Ok(_), _) => (Enforced, "read-only mounts", ""),
            (_, Ok(_)) => (Enforced, "the file broker", ""),
            (_, Err(_)) => (
                Refused,
                needs_either,
                "allow either one, or set fs.protect_metadata = false",
            ),
        },
    );
    row(
        "processes",
        "other processes' command lines and priorities",
        match has_pid {
            true => (Open, "unless the run is supervised", "set limits.wall_time"),
            false => (
                Open,
                "there is no pid namespace",
                "allow user namespaces in which /proc can be mounted",
            ),
        },
    );
    row(
        "stat",
        "existence, size and times of any file",
        (
            Open,
            "Landlock does not cover stat",
            "keep secrets out of file names",
        ),
    );
    for (id, topic, limit) in [
        ("memory", "limits.memory", Limit::Memory),
        ("pids", "limits.processes", Limit::Processes),
    ] {
        match machine.cgroup(&[limit]) {
            Ok(dir) => row(
                id,
                topic,
                (Enforced, &format!("cgroup v2, in {}", escape(dir)), ""),
            ),
            Err(missing) => row(
                id,
                topic,
                (
                    Refused,
                    &format!("it needs {}", missing.what),
                    missing.remedy,
                ),
            ),
        }
    }
    rows
}

fn how_to_allow_namespaces(machine: &Machine) -> String {
    let is_off = |name| {
        std::fs::read_to_string(Path::new("/proc/sys").join(name))
            .is_ok_and(|value| value.trim() == "0")
    };
    if machine.apparmor_restricts_namespaces() {
        "as root, install sandbox-load and sectool in /usr/local/bin, and from their source:\n\
         install -m 644 packaging/apparmor/sandbox-load /etc/apparmor.d/\n\
         apparmor_parser -r /etc/apparmor.d/sandbox-load"
    } else if is_off("user/max_user_namespaces") {
        "as root: sysctl user.max_user_namespaces=16384"
    } else if is_off("kernel/unprivileged_userns_clone") {
        "as root: sysctl kernel.unprivileged_userns_clone=1"
    } else {
        "in a container, use seccomp and AppArmor profiles that allow unshare, clone and mount;\n\
         inside another sandbox, put these rules in the outer policy"
    }
    .into()
}
