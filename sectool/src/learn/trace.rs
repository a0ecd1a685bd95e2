//! Recording a run for `sectool learn`. It confines nothing.

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sched::CloneFlags;
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::wait::{WaitStatus, waitpid};
use policy_format::net::Name;
use policy_format::syscalls::{Class, Syscall};
use sandbox_broker::{Answer, Attempt, Caller, decode, names_a_target};
use sandbox_enforce::{install_listener, seccomp};
use sandbox_plan::decide::Operation;
use sandbox_plan::error::{Error, Result, Step, tell};
use sandbox_sys::channel::{self, Channel};
use sandbox_sys::{self as sys, process_tree};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

/// Refused these, as in any sandbox, the C library looks names up where that can be seen.
const NAME_SERVICES: [&str; 2] = ["nscd/socket", "resolve/io.systemd.Resolve"];
/// Few programs send on a descriptor this high, and the filter does not report those that do.
const CHANNEL: i32 = 251;
const MAX_QUERY: u64 = 512;

/// It stops a mistake, and no program that means harm.
type IsClosed<'a> = &'a dyn Fn(Operation, &std::path::Path) -> bool;

pub enum Seen<'a> {
    /// The first call of all: the program is about to start.
    Start,
    Call(Syscall),
    Attempt(Attempt),
    Lookup(Name),
    /// The entries of a directory are read. Often one is opened only to reach what lies below.
    /// Finding out which it is takes a while.
    Listing(&'a dyn Fn() -> Option<PathBuf>),
    /// With the inode of the socket.
    Listen(u32),
    /// The program was kept from this credential.
    Closed(PathBuf),
    /// This program forbids looking at its memory.
    Hidden(String),
}

/// Runs `command` to its end, and then ends what it has left running. Returns its status as a shell
/// does. Each call waits until `see` has returned. The process must have only one thread.
pub fn trace(
    mut command: Command,
    every_call: bool,
    is_closed: IsClosed,
    mut see: impl FnMut(Seen),
) -> Result<i32, String> {
    record(&mut command, every_call, is_closed, &mut see).map_err(|error| error.message)
}

fn record(
    command: &mut Command,
    every_call: bool,
    is_closed: IsClosed,
    see: &mut dyn FnMut(Seen),
) -> Result<i32> {
    // Under Yama, only an ancestor may read a process's memory.
    prctl::set_child_subreaper(true).step("adopt orphans")?;
    let (channel, childs_channel) = channel::pair::<(), ()>().step("make a socket")?;
    let Some(child) = sys::fork(CloneFlags::empty()).step("start the command")? else {
        let Err(error) = become_command(command, every_call, &childs_channel);
        tell(&error);
        sys::exit(error.status)
    };
    drop(childs_channel);
    // Ctrl-C ends the command, and what it has done so far is still learned.
    let keys = SigSet::from_iter([Signal::SIGINT, Signal::SIGQUIT]);
    keys.thread_block().step("block signals")?;
    let ended = sys::pidfd_open(child).step("watch the command")?;
    let listener = channel
        .receive_with()
        .step("hear from the command")?
        .and_then(|(_, fd)| fd);
    let listener = Arc::new(listener.ok_or(Error::refused("the command was not started"))?);
    sys::set_sync_wake_up(&listener, true);
    see(Seen::Start);
    loop {
        let mut polled =
            [ended.as_fd(), listener.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        match poll(&mut polled, PollTimeout::NONE) {
            Err(Errno::EINTR) => continue,
            result => result.step("wait for the command")?,
        };
        if polled[0].any() == Some(true) {
            break;
        }
        match Caller::after_poll(&listener, &polled[1]) {
            Ok(Some(caller)) => {
                caller.answer(look(&caller, is_closed, see).map(|()| Answer::Continue))
            }
            Ok(None) | Err(Errno::EPIPE) => {}
            Err(errno) => return Err(errno).step("hear from the command"),
        }
    }
    let status = waitpid(child, None).step("wait for the command");
    // With nobody to answer, they could open no more files.
    process_tree::end();
    Ok(match status? {
        WaitStatus::Signaled(_, signal, _) => 128 + signal as i32,
        WaitStatus::Exited(_, status) => status,
        _ => 1,
    })
}

fn become_command(
    command: &mut Command,
    every_call: bool,
    channel: &Channel<(), ()>,
) -> Result<std::convert::Infallible> {
    let channel = channel.renumbered(CHANNEL).step("copy a descriptor")?;
    prctl::set_pdeathsig(Signal::SIGKILL).step("tie the command to sectool")?;
    prctl::set_no_new_privs().step("forbid new privileges")?;
    let filter = &seccomp::tracing_filter(channel.as_raw_fd(), |call| is_traced(call, every_call));
    install_listener(filter, |listener| channel.send_with(&(), Some(listener)))?;
    let error = command.exec();
    Err(Error::cannot_run(command.get_program().as_ref(), error))
}

fn is_traced(call: Syscall, every_call: bool) -> bool {
    match (call.name(), call.class()) {
        ("sendto" | "sendmmsg" | "listen" | "getdents64", _) | (_, Class::Danger) => true,
        ("clone3", _) | (_, Class::Usual) if every_call => true,
        _ => names_a_target(call),
    }
}

fn look(caller: &Caller, is_closed: IsClosed, see: &mut dyn FnMut(Seen)) -> nix::Result<()> {
    let Some(call) = caller.syscall() else {
        return Ok(());
    };
    // As in a sandbox, so that the program takes the way that it will take there.
    match call.name() {
        "clone3" => return Err(Errno::ENOSYS),
        "io_uring_setup" => return Err(Errno::EPERM),
        "getdents64" => see(Seen::Listing(&|| {
            caller.link(&format!("fd/{}", caller.int(0))).ok()
        })),
        "listen" => caller
            .socket_inode()
            .into_iter()
            .for_each(|it| see(Seen::Listen(it))),
        _ => {}
    }
    see(Seen::Call(call));
    if let Some(name) = query(call, caller) {
        see(Seen::Lookup(name));
    }
    let attempts = decode(call, caller, None).unwrap_or_else(|errno| {
        if matches!(errno, Errno::EPERM | Errno::EACCES) {
            see(Seen::Hidden(caller.program()));
        }
        Vec::new()
    });
    for attempt in attempts {
        match &attempt {
            Attempt::Path(Operation::Connect, path)
                if NAME_SERVICES.iter().any(|end| path.ends_with(end)) =>
            {
                return Err(Errno::EACCES);
            }
            Attempt::Path(operation @ (Operation::Read | Operation::Write), path)
                if is_closed(*operation, path) =>
            {
                see(Seen::Closed(path.clone()));
                return Err(Errno::EACCES);
            }
            _ => see(Seen::Attempt(attempt)),
        }
    }
    Ok(())
}

/// The name in the DNS query that the caller is sending.
fn query(call: Syscall, caller: &Caller) -> Option<Name> {
    let pair = |at: u64| {
        let bytes = caller.memory(at, 16).ok()?;
        let word = |half: usize| u64::from_ne_bytes(bytes.as_chunks().0[half]);
        Some((word(0), word(1)))
    };
    let [_, pointer, length, ..] = caller.call.data.args;
    let (base, length) = match call.name() {
        "sendto" => (pointer, length),
        // A `msghdr` has its first `iovec` in its third word.
        "sendmsg" | "sendmmsg" => pair(pair(pointer.checked_add(16)?)?.0)?,
        _ => return None,
    };
    let bytes = (length <= MAX_QUERY).then(|| caller.memory(base, length as usize))?;
    sandbox_gateway::queried_name(&bytes.ok()?)
}
