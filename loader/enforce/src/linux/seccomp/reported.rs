//! The filter that reports calls to the broker: those that it makes for the program, and
//! under `--explain` those that may be denied.
//!
//! It is separate from the main one if that may forbid sending its listener, and under `--explain`. The
//! main one's denials win. So to be seen, a denial moves here. The broker then gives the same error and never lets the
//! call continue; without a broker, the kernel fails it with ENOSYS.

use super::bpf::Decision;
use super::compile::{ALLOW, compile};
use super::conditions::{self, lacks};
use super::profile::Filter;
use libc::{SECCOMP_RET_ALLOW, SECCOMP_RET_ERRNO, sock_filter};
use nix::errno::Errno;
use policy_format::syscalls::{Arch, Syscall};
use sandbox_plan::Plan;
use std::os::fd::RawFd;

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

/// Which uses of an allowed call the broker hears of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Report {
    Never,
    /// Those of `socket` that make an IP socket.
    IfIp,
    /// The opens that can change a file, by the flags in this argument.
    IfWriting(u8),
    /// The same, and those with the flags that `shm_open` has.
    IfWritingOrShared(u8),
    /// All opens but those of a mere path, and those of a directory for reading.
    IfOpening(u8),
    /// Also a directory without O_NONBLOCK.
    IfOpeningOrWalking(u8),
    /// Those for which the bits of the argument that a mask selects have the value.
    IfMasked(u8, i32, i32),
    /// Those for which the argument is not 0.
    IfNonZero(u8),
    Always,
}

impl Report {
    /// For a call that the policy allows.
    pub(super) fn decision(self) -> Decision {
        match self {
            Report::Never => ALLOW,
            Report::IfIp => conditions::is_ip().then(REPORT, ALLOW),
            Report::IfWriting(flags)
            | Report::IfWritingOrShared(flags)
            | Report::IfOpening(flags)
            | Report::IfOpeningOrWalking(flags) => {
                let changes = libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC;
                let reading = match self {
                    Report::IfOpening(_) => lacks(flags, libc::O_DIRECTORY).then(REPORT, ALLOW),
                    Report::IfOpeningOrWalking(_) => {
                        let opendir = libc::O_DIRECTORY | libc::O_NONBLOCK;
                        conditions::masked(flags, opendir, &[opendir]).then(ALLOW, REPORT)
                    }
                    Report::IfWritingOrShared(_) => {
                        let shared = libc::O_NOFOLLOW | libc::O_CLOEXEC;
                        conditions::masked(
                            flags,
                            shared | libc::O_DIRECTORY | libc::O_NOCTTY,
                            &[shared],
                        )
                        .then(REPORT, ALLOW)
                    }
                    _ => ALLOW,
                };
                lacks(flags, libc::O_PATH).then(lacks(flags, changes).then(reading, REPORT), ALLOW)
            }
            Report::IfMasked(argument, mask, value) => {
                conditions::masked(argument, mask, &[value]).then(REPORT, ALLOW)
            }
            Report::IfNonZero(argument) => conditions::is(argument, &[0]).then(ALLOW, REPORT),
            Report::Always => REPORT,
        }
    }
}

pub fn listener_filter(plan: &Plan, report: impl Fn(Syscall) -> Report) -> Vec<sock_filter> {
    let filter = Filter::of(plan);
    let decide = |call: Syscall| {
        let if_allowed = report(call).decision();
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
    compile(Arch::NATIVE, decide, ALLOW)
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
pub fn tracing_filter(channel: RawFd, is_traced: impl Fn(Syscall) -> bool) -> Vec<sock_filter> {
    let decide = |call: Syscall| match call.name() {
        "sendmsg" => conditions::is(0, &[channel]).then(ALLOW, REPORT),
        _ if is_traced(call) => REPORT,
        _ => ALLOW,
    };
    compile(Arch::NATIVE, decide, ALLOW)
}
