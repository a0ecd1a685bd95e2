//! Makes one system call of the loader fail, by ptrace.

use harness::{Output, Run, Signal};
use nix::sys::ptrace::{self, Options};
use nix::sys::signal::kill;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use std::collections::BTreeMap;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

const HUNG_AFTER: Duration = Duration::from_secs(20);
/// These take effect whatever they return, so skipping one would be no failure that can happen.
const INFALLIBLE: [i64; 13] = {
    use libc::*;
    [
        SYS_brk,
        SYS_close,
        SYS_exit,
        SYS_exit_group,
        SYS_getpid,
        SYS_gettid,
        SYS_getuid,
        SYS_geteuid,
        SYS_getgid,
        SYS_getegid,
        SYS_getpgrp,
        SYS_rt_sigreturn,
        SYS_futex,
    ]
};

/// A process by the order of its birth, and one of its calls by its order.
pub type Spot = (usize, usize);

struct Tracee {
    birth: usize,
    calls: usize,
    has_become_loader: bool,
}

/// Runs the loader with `args`, and fails the call at `spot`. Also returns each call that was made
/// until the program started: its spot and its number.
pub fn run(run: Run, args: &str, spot: Option<Spot>) -> (Output, Vec<(Spot, i64)>) {
    let mut session = run
        .sh(&format!("echo; read _; exec sandbox-load {args}"))
        .spawn();
    session.expect("");
    let root = session.pid();
    let options = Options::PTRACE_O_TRACESYSGOOD
        | Options::PTRACE_O_TRACEFORK
        | Options::PTRACE_O_TRACEEXEC
        | Options::PTRACE_O_TRACEEXIT;
    ptrace::seize(root, options).unwrap();
    session.send("");
    let (done, waiting) = mpsc::channel::<()>();
    let watchdog = std::thread::spawn(move || {
        let has_hung = waiting.recv_timeout(HUNG_AFTER) == Err(RecvTimeoutError::Timeout);
        has_hung.then(|| kill(root, Signal::SIGKILL))
    });
    let calls = follow(root, spot);
    drop(done);
    let failed = calls.iter().find(|(at, _)| Some(*at) == spot);
    assert_eq!(watchdog.join().unwrap(), None, "it hangs after {failed:?}");
    (session.finish(), calls)
}

fn follow(root: Pid, spot: Option<Spot>) -> Vec<(Spot, i64)> {
    let tracee = |birth| Tracee {
        birth,
        calls: 0,
        has_become_loader: birth > 0,
    };
    let (mut tracees, mut births) = (BTreeMap::from([(root, tracee(0))]), 0);
    let (mut calls, mut is_over) = (Vec::new(), false);
    while tracees.contains_key(&root) {
        let status = waitpid(None, Some(WaitPidFlag::__WALL | WaitPidFlag::__WNOTHREAD)).unwrap();
        let pid = status.pid().unwrap();
        let this = tracees.entry(pid).or_insert_with(|| {
            births += 1;
            tracee(births)
        });
        let mut signal = None;
        match status {
            WaitStatus::PtraceEvent(_, _, libc::PTRACE_EVENT_EXEC) if !this.has_become_loader => {
                this.has_become_loader = true
            }
            WaitStatus::PtraceEvent(
                _,
                _,
                event @ (libc::PTRACE_EVENT_EXEC | libc::PTRACE_EVENT_EXIT),
            ) => {
                is_over |= event == libc::PTRACE_EVENT_EXEC;
                let _ = ptrace::detach(pid, None);
                tracees.remove(&pid);
                continue;
            }
            WaitStatus::PtraceSyscall(_) if !is_over => {
                let here = (this.birth, this.calls);
                if let Some(number) = enter(pid, Some(here) == spot) {
                    calls.push((here, number));
                    this.calls += 1;
                    is_over = Some(here) == spot;
                }
            }
            WaitStatus::Stopped(_, delivered) => signal = Some(delivered),
            WaitStatus::Exited(..) | WaitStatus::Signaled(..) => _ = tracees.remove(&pid),
            _ => {}
        }
        // It may have been killed meanwhile.
        let _ = match is_over {
            true => ptrace::cont(pid, signal),
            false => ptrace::syscall(pid, signal),
        };
    }
    for pid in tracees.into_keys() {
        let _ = ptrace::interrupt(pid).and_then(|()| waitpid(pid, Some(WaitPidFlag::__WALL)));
        let _ = ptrace::detach(pid, None);
    }
    calls
}

/// The number of the call that `pid` is entering, if it is one that can fail.
fn enter(pid: Pid, must_fail: bool) -> Option<i64> {
    let mut registers = ptrace::getregs(pid).ok()?;
    let number = registers.orig_rax as i64;
    // The kernel puts this there before it runs a call.
    if registers.rax as i64 != -i64::from(libc::ENOSYS) || INFALLIBLE.contains(&number) {
        return None;
    }
    if must_fail {
        (registers.orig_rax, registers.rax) = (u64::MAX, -libc::EIO as u64);
        ptrace::setregs(pid, registers).ok()?;
    }
    Some(number)
}
