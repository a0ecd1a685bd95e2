//! Keeping signals inside the run, on a kernel before Linux 6.12 and without a pid namespace.
//!
//! A target is in a register, which the program cannot change, so an allowed call goes on to the kernel.

use crate::caller::{Answer, Caller};
use crate::interest::Interest;
use nix::Result;
use nix::errno::Errno;
use nix::unistd::{Pid, getpgid};
use policy_format::syscalls::Syscall;
use sandbox_sys::{self as sys, process_tree};

pub fn interest(call: Syscall) -> Option<Interest> {
    match call.name() {
        "kill" | "tkill" | "tgkill" | "rt_sigqueueinfo" | "rt_tgsigqueueinfo" => {
            Some(Interest::All)
        }
        "fcntl" => Some(Interest::Equal(1, libc::F_SETOWN)),
        _ => None,
    }
}

/// Answers the call, unless it sends no signal.
pub(crate) fn serve(caller: Caller) -> Option<Caller> {
    let is_own = |call: &Syscall| interest(*call).is_some_and(|it| it.includes(&caller));
    let Some(call) = caller.syscall().filter(is_own) else {
        return Some(caller);
    };
    let target = caller.int(if call.name() == "fcntl" { 2 } else { 0 });
    caller.answer(match (call.name(), target) {
        (_, 1..) => to_process(Pid::from_raw(target)),
        ("kill", 0) => getpgid(Some(caller.thread())).and_then(|it| to_group(it, caller.int(1))),
        ("kill", ..=-2) => to_group(Pid::from_raw(target.wrapping_neg()), caller.int(1)),
        // A process outside could join the group later.
        ("kill" | "fcntl", ..=-1) => Err(Errno::EPERM),
        // It names no process.
        _ => Ok(Answer::Continue),
    });
    None
}

fn to_process(target: Pid) -> Result<Answer> {
    match process_tree::is_descendant(target) {
        true => Ok(Answer::Continue),
        false => getpgid(Some(target)).and(Err(Errno::EPERM)),
    }
}

/// A group can hold the user's other processes too, so the broker signals each of the run's.
fn to_group(group: Pid, signal: i32) -> Result<Answer> {
    let members = Vec::from_iter(process_tree::all().filter(|it| getpgid(Some(*it)) == Ok(group)));
    let own = Vec::from_iter(
        members
            .iter()
            .filter(|it| process_tree::is_descendant(**it)),
    );
    let none = Err(if members.is_empty() {
        Errno::ESRCH
    } else {
        Errno::EPERM
    });
    let sent = own.iter().rev().map(|it| sys::kill(it.as_raw(), signal));
    sent.fold(none, |so_far: Result<()>, next| so_far.or(next))
        .map(|()| Answer::Value(0))
}
