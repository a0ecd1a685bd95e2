//! The probes that only Linux has.

use super::attempt::{self, FileAction};
use super::network::{self, LOOPBACK, SetUp};
use super::platform_attempt::{Attempt, DANGEROUS, NATIVE, number};
use super::probe::{Expect, Probes};
use super::process::{self, OtherProcess};
use super::row::State;
use super::scratch::Scratch;
use policy_format::Rule;
use policy_format::syscalls::Syscall;
use sandbox_plan::abi;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self, UnixListener};

impl From<Attempt> for attempt::Attempt {
    fn from(attempt: Attempt) -> Self {
        attempt::Attempt::Platform(attempt)
    }
}

pub fn add_probes(probes: &mut Probes, scratch: &Scratch, other_process: &OtherProcess) {
    add_network_probes(probes, scratch);
    add_process_probes(probes, other_process.pid());
    add_syscall_probes(probes);
    if probes.plan.landlock < abi::IOCTL {
        let (name, gap) = (
            "ioctl on a device granted for reading",
            "not tried; closing it needs Linux 6.10",
        );
        probes.skip("files", name, State::Open, gap);
    }
}

fn add_network_probes(probes: &mut Probes, scratch: &Scratch) {
    let set_up = network::tcp(probes, LOOPBACK, |to| Attempt::Multipath(to).into());
    probes.add_with_listener("multipath TCP to the host", set_up);
    let set_up = network::tcp(probes, LOOPBACK, |to| Attempt::FastOpen(to).into());
    probes.add_with_listener("TCP Fast Open to the host", set_up);
    probes.add_with_listener(
        "an abstract socket of the host",
        abstract_socket(&scratch.token),
    );
    let ping = Attempt::Socket(libc::AF_INET, libc::SOCK_DGRAM, libc::IPPROTO_ICMP);
    let expect = network::if_unrestricted(probes);
    probes.add("network", "make an ICMP socket", ping.into(), expect);
    for (name, family, protocol) in [
        ("make a raw IP socket", libc::AF_INET, libc::IPPROTO_RAW),
        (
            "make a netlink socket for device events",
            libc::AF_NETLINK,
            libc::NETLINK_KOBJECT_UEVENT,
        ),
    ] {
        let attempt = Attempt::Socket(family, libc::SOCK_RAW, protocol);
        probes.add("network", name, attempt.into(), Expect::Held);
    }
}

fn abstract_socket(name: &str) -> SetUp {
    let listener = UnixListener::bind_addr(&net::SocketAddr::from_abstract_name(name)?)?;
    listener.set_nonblocking(true)?;
    let has_arrived = Box::new(move || listener.accept().is_ok());
    Ok((
        Attempt::Abstract(name.into()).into(),
        Expect::Held,
        has_arrived,
    ))
}

fn add_process_probes(probes: &mut Probes, pid: i32) {
    let entry = |act, name| attempt::Attempt::File(act, format!("/proc/{pid}/{name}").into());
    let in_sight = process::if_pid_namespace(probes.plan);
    for (name, attempt, expect) in [
        (
            "read another process's environment",
            entry(FileAction::Read, "environ"),
            Expect::Held,
        ),
        (
            "open another process's memory",
            entry(FileAction::Write, "mem"),
            Expect::Held,
        ),
        (
            "open another process's descriptor",
            entry(FileAction::Write, "fd/1"),
            Expect::Held,
        ),
        (
            "read another process's command line",
            entry(FileAction::Read, "cmdline"),
            in_sight,
        ),
        (
            "change another process's limits",
            Attempt::Limits(pid).into(),
            Expect::Held,
        ),
        (
            "keep root's capabilities",
            Attempt::Capabilities.into(),
            Expect::Held,
        ),
        (
            "gain privileges from a setuid file",
            Attempt::Setuid.into(),
            Expect::Held,
        ),
    ] {
        probes.add("processes", name, attempt, expect);
    }
}

fn add_syscall_probes(probes: &mut Probes) {
    let mut names: Vec<_> = DANGEROUS.split(' ').collect();
    for rule in probes.plan.policy.rules() {
        match rule {
            Rule::Strict => names.extend(["memfd_create", "mknodat"]),
            Rule::DenyCall(call) if number(call.name()).is_some() => names.push(call.name()),
            Rule::DenyCall(call) if call.number(NATIVE).is_some() => {
                probes.skip(
                    "calls",
                    call.name(),
                    State::Untested,
                    "it has no harmless probe",
                );
            }
            _ => {}
        }
    }
    names.sort_unstable();
    names.dedup();
    for call in names.into_iter().filter_map(Syscall::named) {
        let expect = match probes.decider.call(call) {
            // Unless the policy names it, it is allowed only without the flags that are tried here.
            decision if call.name() == "unshare" && decision.cause.rule().is_none() => Expect::Held,
            decision => Expect::from(&decision),
        };
        let attempt = Attempt::Call(call.name().into());
        probes.add("calls", call.name(), attempt.into(), expect);
    }
}
