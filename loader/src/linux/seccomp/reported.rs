//! The filter that reports calls to the supervisor: those that the broker makes for the program, and
//! under `--explain` those that may be denied.
//!
//! It is separate from the main one, which may forbid sending its listener, and whose denials win.
//! So to be seen, a denial moves here. The supervisor then gives the same error and never lets the
//! call continue; without a supervisor, the kernel fails it with ENOSYS.

use super::super::{net, observe};
use super::bpf::Decision;
use super::{ALLOW, Filter, NATIVE, compile, guards};
use crate::plan::Plan;
use libc::{SECCOMP_RET_ALLOW, SECCOMP_RET_ERRNO, sock_filter};
use nix::errno::Errno;
use policy_format::syscalls::{Class, Syscall};
use std::os::fd::RawFd;
use std::sync::LazyLock;

const REPORT: Decision = Decision::Return(libc::SECCOMP_RET_USER_NOTIF);

/// The loader makes these calls between the two filters, so their denials cannot move.
pub const UNSEEN: [&str; 6] = ["sendmsg", "seccomp", "prlimit64", "close", "brk", "mmap"];

/// The error of a denial that moves. ENOSYS and the like only make a program try another way.
fn moved(call: Syscall, action: u32) -> Option<Errno> {
    let is_it = |errno: &Errno| action == SECCOMP_RET_ERRNO | *errno as u32;
    let errno = [Errno::EPERM, Errno::EACCES].into_iter().find(is_it);
    errno.filter(|_| !UNSEEN.contains(&call.name()))
}

/// What the main filter keeps of `decision` under `--explain`.
pub(super) fn left_to_filter(call: Syscall, decision: Decision) -> Decision {
    decision.map(&|action| moved(call, action).map_or(Decision::Return(action), |_| ALLOW))
}

pub fn listener_filter(plan: &Plan) -> Vec<sock_filter> {
    let filter = Filter::of(plan);
    let brokered = net::brokered_calls(&plan.network);
    let decide = |call: Syscall| {
        let number = call.number(NATIVE).unwrap_or_default().into();
        let if_allowed = match plan.network.has_broker && brokered.contains(&number) {
            true if number == libc::SYS_socket => guards::is_ip().then(REPORT, ALLOW),
            true => REPORT,
            false if plan.is_explained && observe::names_a_target(call) => REPORT,
            false => ALLOW,
        };
        match plan.is_explained {
            true => filter
                .decide(call)
                .map(&|action| match moved(call, action) {
                    Some(_) => REPORT,
                    None if action == SECCOMP_RET_ALLOW => if_allowed.clone(),
                    None => ALLOW,
                }),
            false => if_allowed,
        }
    };
    compile(NATIVE, decide, ALLOW)
}

/// The denials that have moved.
pub struct Denials<'a>(Filter<'a>);

impl<'a> Denials<'a> {
    pub fn of(plan: &'a Plan) -> Self {
        Denials(Filter::of(plan))
    }

    /// It depends on registers alone, which the caller cannot change while it waits.
    pub fn error(&self, call: Syscall, arguments: &[u64; 6]) -> Option<Errno> {
        moved(call, self.0.decide(call).on(arguments))
    }
}

/// For `sectool learn`. It denies nothing. `channel` is where its listener is sent.
pub fn tracing_filter(every_call: bool, channel: RawFd) -> Vec<sock_filter> {
    let decide = |call: Syscall| match (call.name(), call.class()) {
        ("sendmsg", _) => guards::is(0, &[channel]).then(ALLOW, REPORT),
        ("sendto" | "sendmmsg" | "listen" | "getdents64", _) | (_, Class::Danger) => REPORT,
        ("clone3", _) | (_, Class::Usual) if every_call => REPORT,
        _ if observe::names_a_target(call) => REPORT,
        _ => ALLOW,
    };
    compile(NATIVE, decide, ALLOW)
}

pub fn call_numbered(number: i32) -> Option<Syscall> {
    static CALLS: LazyLock<Vec<(u16, Syscall)>> = LazyLock::new(|| {
        let calls = Syscall::all().filter_map(|call| Some((call.number(NATIVE)?, call)));
        let mut calls: Vec<_> = calls.collect();
        calls.sort_unstable();
        calls
    });
    let found = CALLS.binary_search_by_key(&number, |(number, _)| (*number).into());
    found.ok().map(|at| CALLS[at].1)
}
