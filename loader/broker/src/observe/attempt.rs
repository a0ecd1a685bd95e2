//! What a reported call is about to do.
//!
//! The program can change its memory after it is read here. That can only make a report wrong.

use super::files::{FOLLOW, Files, NO_FOLLOW, is_found};
use crate::caller::Caller;
use crate::dial::{family, ip_target};
use crate::request::{Class, Name, Node, Request};
use nix::errno::Errno;
use nix::sys::socket::SockType;
use policy_format::syscalls::Syscall;
use sandbox_plan::Plan;
use sandbox_plan::decide::Operation;
use std::ffi::OsString;
use std::net::SocketAddr;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

/// Paths are absolute. A call that fails in any case, such as on an absent file, attempts nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Attempt {
    Path(Operation, PathBuf),
    /// A change of mode, owner, times or attributes.
    Metadata(PathBuf),
    Rename(PathBuf, PathBuf),
    /// Of a TCP socket.
    Connect(SocketAddr),
    /// Of a UDP socket, which sends nothing by that.
    Aim(SocketAddr),
    /// Of a TCP socket.
    Bind(SocketAddr),
    /// To an abstract Unix socket.
    Abstract(OsString),
}

pub fn names_a_target(call: Syscall) -> bool {
    match call.name() {
        "fchmod" | "fchown" | "fsetxattr" | "fremovexattr" => false,
        "openat2" | "connect" | "bind" => true,
        _ => Class::of(call).is_some(),
    }
}

/// It is EPERM if the caller is not dumpable, so that its memory cannot be read.
pub fn decode(call: Syscall, caller: &Caller, plan: Option<&Plan>) -> nix::Result<Vec<Attempt>> {
    let files = &Files::new(plan, caller);
    let path = |name: Name| absolute(caller, name.dir, name.text);
    let does = |operation, name| Ok::<_, Errno>(on(files, operation, path(name)?));
    let request = match call.name() {
        "connect" => return socket(files, caller, Operation::Connect).map(Vec::from_iter),
        "bind" => return socket(files, caller, Operation::Create).map(Vec::from_iter),
        "openat2" => {
            let flags = caller.memory(caller.call.data.args[2], 4)?;
            let flags = i32::from_le_bytes(flags.try_into().unwrap_or_default());
            let name = caller.with_arguments(|it| it.path_at(0))?;
            Request::Open {
                name,
                flags,
                mode: 0,
            }
        }
        _ if names_a_target(call) => caller.request(call)?,
        _ => return Ok(Vec::new()),
    };
    let attempt = match request {
        Request::Open { name, flags, .. } => open(files, path(name)?, flags),
        Request::Truncate(name, _) => does(Operation::Write, name)?,
        Request::Execute(name) => does(Operation::Execute, name)?,
        Request::Make(name, Node::Directory { .. }) => does(Operation::MakeDirectory, name)?,
        Request::Make(name, _) => does(Operation::Create, name)?,
        Request::Remove { name, .. } => does(Operation::Remove, name)?,
        Request::Change(name, _) if name.text.is_empty() => None,
        Request::Change(name, _) => Some(path(name)?)
            .filter(|path| files.exists(path, FOLLOW) && !path.is_symlink())
            .map(Attempt::Metadata),
        Request::Link { from, to } => {
            let old = does(Operation::Read, from).unwrap_or_default();
            return Ok(old
                .into_iter()
                .chain(does(Operation::Create, to)?)
                .collect());
        }
        Request::Rename { from, to, .. } => {
            let (from, to) = (path(from)?, path(to)?);
            (files.exists(&from, NO_FOLLOW) && files.has_parent(&to))
                .then_some(Attempt::Rename(from, to))
        }
    };
    Ok(attempt.into_iter().collect())
}

fn open(files: &Files, path: PathBuf, flags: i32) -> Option<Attempt> {
    let has = |bits| flags & bits == bits;
    let operation = match flags & libc::O_ACCMODE {
        _ if has(libc::O_PATH) => return None,
        _ if has(libc::O_CREAT | libc::O_EXCL) => Operation::Create,
        _ if has(libc::O_CREAT) && files.is_free(&path, FOLLOW) => Operation::Create,
        _ if has(libc::O_DIRECTORY) && !files.is_directory(&path) => return None,
        libc::O_RDONLY if has(libc::O_DIRECTORY) && !has(libc::O_TRUNC) => {
            return Some(Attempt::Path(Operation::List, path));
        }
        libc::O_RDONLY if !has(libc::O_TRUNC) => Operation::Read,
        _ if files.is_directory(&path) && !has(libc::O_TMPFILE) => return None,
        _ => Operation::Write,
    };
    on(files, operation, path)
}

/// The kernel looks a path up before it asks the sandbox.
fn on(files: &Files, operation: Operation, path: PathBuf) -> Option<Attempt> {
    let gets_that_far = match operation {
        Operation::Create | Operation::MakeDirectory => {
            files.is_free(&path, NO_FOLLOW) && files.has_parent(&path)
        }
        // A socket that only the view has is the run's own.
        Operation::Connect => is_found(path.metadata()),
        Operation::Remove => files.exists(&path, NO_FOLLOW),
        Operation::Read | Operation::Execute => match files.only_on_host(&path) {
            Some(missed) => return Some(Attempt::Path(operation, missed)),
            None => files.exists(&path, FOLLOW),
        },
        _ => files.exists(&path, FOLLOW),
    };
    gets_that_far.then_some(Attempt::Path(operation, path))
}

fn socket(files: &Files, caller: &Caller, operation: Operation) -> nix::Result<Option<Attempt>> {
    let address = caller.address()?;
    let is_connect = operation == Operation::Connect;
    if let Some(target) = ip_target(&address) {
        return Ok(match (caller.socket_type()?, is_connect) {
            (SockType::Stream, true) => Some(Attempt::Connect(target)),
            (SockType::Stream, false) => Some(Attempt::Bind(target)),
            _ => is_connect.then_some(Attempt::Aim(target)),
        });
    }
    Ok(match &address[2..] {
        _ if family(&address) != libc::AF_UNIX => None,
        [] => None,
        [0, name @ ..] => is_connect.then(|| Attempt::Abstract(OsString::from_vec(name.into()))),
        name => {
            let name = name.split(|byte| *byte == 0).next().unwrap_or_default();
            let path = absolute(caller, libc::AT_FDCWD, OsString::from_vec(name.into()))?;
            on(files, operation, path)
        }
    })
}

/// Fails with ENOENT for what has no path, such as a pipe, and for opening a descriptor again.
fn absolute(caller: &Caller, dir: i32, name: OsString) -> nix::Result<PathBuf> {
    let name = PathBuf::from(name);
    let own = name.is_absolute().then(|| in_own_proc(&name)).flatten();
    let mut parts = own.unwrap_or(Path::new("")).iter();
    let (link, rest) = match parts.next().and_then(|first| first.to_str()) {
        Some(link @ ("exe" | "cwd" | "root")) => (link.to_owned(), parts.as_path()),
        Some("fd") => match (parts.next(), parts.as_path()) {
            (Some(fd), rest) if rest != "" => (format!("fd/{}", fd.display()), rest),
            _ => return Err(Errno::ENOENT),
        },
        _ if name.is_absolute() => return Ok(name),
        _ if dir != libc::AT_FDCWD => (format!("fd/{dir}"), &*name),
        _ if name == Path::new("") => return Err(Errno::ENOENT),
        _ => ("cwd".into(), &*name),
    };
    let base = Some(caller.link(&link)?).filter(|base| base.is_absolute());
    Ok(base.ok_or(Errno::ENOENT)?.join(rest).components().collect())
}

/// The rest of a path that leads into the caller's own directory in /proc.
fn in_own_proc(path: &Path) -> Option<&Path> {
    let below = |prefix| path.strip_prefix(prefix).ok();
    (below("/proc/self").or_else(|| below("/proc/thread-self")))
        .or_else(|| below("/dev").filter(|rest| rest.starts_with("fd")))
}
