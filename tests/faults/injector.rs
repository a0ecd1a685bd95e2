//! Follows the system calls of the loader by ptrace, and makes one of them fail.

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
    run_with_error(run, args, spot, libc::EIO)
}

pub fn run_with_error(
    run: Run,
    args: &str,
    spot: Option<Spot>,
    errno: i32,
) -> (Output, Vec<(Spot, i64)>) {
    let what = format!("a failure at {spot:?}");
    fail_first(run, args, &what, errno, |here, _| Some(here) == spot)
}

/// Fails the first call for which `is_it`, given its spot and its system call number, is true.
pub fn fail_first(
    run: Run,
    args: &str,
    what: &str,
    errno: i32,
    mut is_it: impl FnMut(Spot, i64) -> bool,
) -> (Output, Vec<(Spot, i64)>) {
    let (mut calls, mut is_over) = (Vec::new(), false);
    let output = trace(run, args, what, |event| {
        match event {
            Event::Exec => is_over = true,
            Event::Call(pid, here, number) if !is_over => {
                calls.push((here, number));
                is_over = is_it(here, number);
                if is_over {
                    fail(pid, errno);
                }
            }
            Event::Call(..) => {}
        }
        !is_over
    });
    (output, calls)
}

pub enum Event {
    /// The main thread of a process is entering a call that can fail, and has this number.
    Call(Pid, Spot, i64),
    /// The program has started. It is not followed.
    Exec,
}

/// Runs the loader with `args`. Its processes wait while `see` runs, which says whether to go on
/// stopping at their calls. `what` is for the message if the loader hangs.
pub fn trace(run: Run, args: &str, what: &str, mut see: impl FnMut(Event) -> bool) -> Output {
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
    follow(root, &mut see);
    drop(done);
    assert_eq!(watchdog.join().unwrap(), None, "it hangs after {what}");
    session.finish()
}

fn follow(root: Pid, see: &mut dyn FnMut(Event) -> bool) {
    let tracee = |birth| Tracee {
        birth,
        calls: 0,
        has_become_loader: birth > 0,
    };
    let (mut tracees, mut births) = (BTreeMap::from([(root, tracee(0))]), 0);
    let mut is_over = false;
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
                is_over |= event == libc::PTRACE_EVENT_EXEC && !see(Event::Exec);
                let _ = ptrace::detach(pid, None);
                tracees.remove(&pid);
                continue;
            }
            WaitStatus::PtraceSyscall(_) if !is_over => {
                if let Some(number) = entered_call(pid) {
                    is_over = !see(Event::Call(pid, (this.birth, this.calls), number));
                    this.calls += 1;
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
}

/// The number of the call that `pid` is entering, if it is one that can fail.
fn entered_call(pid: Pid) -> Option<i64> {
    let registers = ptrace::getregs(pid).ok()?;
    let number = registers.orig_rax as i64;
    // The kernel puts this there before it runs a call.
    let is_entry = registers.rax as i64 == -i64::from(libc::ENOSYS);
    (is_entry && !INFALLIBLE.contains(&number)).then_some(number)
}

fn fail(pid: Pid, errno: i32) {
    if let Ok(mut registers) = ptrace::getregs(pid) {
        (registers.orig_rax, registers.rax) = (u64::MAX, -errno as u64);
        let _ = ptrace::setregs(pid, registers);
    }
}
