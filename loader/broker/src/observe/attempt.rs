//! What a reported call is about to do.
//!
//! The program can change its memory after it is read here. That can only make a report wrong.

use super::files::{FOLLOW, Files, NO_FOLLOW, is_found};
use crate::caller::Caller;
use crate::dial::{family, ip_target};
use nix::errno::Errno;
use nix::sys::socket::SockType;
use policy_format::syscalls::Syscall;
use sandbox_plan::View;
use sandbox_plan::decide::Operation;
use std::ffi::OsString;
use std::net::SocketAddr;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

const PAGE: u64 = 4096;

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

/// A call's path is its first argument, or follows a directory's descriptor.
#[derive(Clone, Copy)]
enum At {
    Cwd(usize),
    Fd(usize),
}

enum Shape {
    /// With the position of the flags.
    Open(At, usize),
    Open2,
    Does(Operation, At),
    Creat,
    Metadata(At),
    Link(At, At),
    Rename(At, At),
    Connect,
    Bind,
}

fn shape(call: Syscall) -> Option<Shape> {
    use {At::*, Operation::*, Shape::Does};
    Some(match call.name() {
        "open" => Shape::Open(Cwd(0), 1),
        "openat" => Shape::Open(Fd(0), 2),
        "openat2" => Shape::Open2,
        "creat" => Shape::Creat,
        "truncate" => Does(Write, Cwd(0)),
        "execve" => Does(Execute, Cwd(0)),
        "execveat" => Does(Execute, Fd(0)),
        "mkdir" => Does(MakeDirectory, Cwd(0)),
        "mkdirat" => Does(MakeDirectory, Fd(0)),
        "mknod" => Does(Create, Cwd(0)),
        "mknodat" => Does(Create, Fd(0)),
        "symlink" => Does(Create, Cwd(1)),
        "symlinkat" => Does(Create, Fd(1)),
        "unlink" | "rmdir" => Does(Remove, Cwd(0)),
        "unlinkat" => Does(Remove, Fd(0)),
        "link" => Shape::Link(Cwd(0), Cwd(1)),
        "linkat" => Shape::Link(Fd(0), Fd(2)),
        "rename" => Shape::Rename(Cwd(0), Cwd(1)),
        "renameat" | "renameat2" => Shape::Rename(Fd(0), Fd(2)),
        "chmod" | "chown" | "utime" | "utimes" | "setxattr" | "removexattr" => {
            Shape::Metadata(Cwd(0))
        }
        "fchmodat" | "fchmodat2" | "fchownat" | "utimensat" => Shape::Metadata(Fd(0)),
        "connect" => Shape::Connect,
        "bind" => Shape::Bind,
        _ => return None,
    })
}

pub fn names_a_target(call: Syscall) -> bool {
    shape(call).is_some()
}

/// It is EPERM if the caller is not dumpable, so that its memory cannot be read.
pub fn decode(call: Syscall, caller: &Caller, view: Option<&View>) -> nix::Result<Vec<Attempt>> {
    let arguments = caller.call.data.args;
    let files = &Files::new(view, caller);
    let does = |operation, at| Ok::<_, Errno>(on(files, operation, path(caller, at)?));
    let attempt = match shape(call) {
        None => None,
        Some(Shape::Open(at, flags)) => open(files, path(caller, at)?, caller.int(flags)),
        Some(Shape::Open2) => {
            let flags = caller.memory(arguments[2], 4)?;
            let flags = i32::from_le_bytes(flags.try_into().unwrap_or_default());
            open(files, path(caller, At::Fd(0))?, flags)
        }
        Some(Shape::Creat) => open(
            files,
            path(caller, At::Cwd(0))?,
            libc::O_CREAT | libc::O_WRONLY,
        ),
        Some(Shape::Does(operation, at)) => does(operation, at)?,
        Some(Shape::Metadata(at)) => Some(path(caller, at)?)
            .filter(|path| files.exists(path, FOLLOW) && !path.is_symlink())
            .map(Attempt::Metadata),
        Some(Shape::Link(old, new)) => {
            let old = does(Operation::Read, old).unwrap_or_default();
            return Ok(old
                .into_iter()
                .chain(does(Operation::Create, new)?)
                .collect());
        }
        Some(Shape::Rename(from, to)) => {
            let (from, to) = (path(caller, from)?, path(caller, to)?);
            (files.exists(&from, NO_FOLLOW) && files.has_parent(&to))
                .then_some(Attempt::Rename(from, to))
        }
        Some(Shape::Connect) => socket(files, caller, Operation::Connect)?,
        Some(Shape::Bind) => socket(files, caller, Operation::Create)?,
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

fn path(caller: &Caller, at: At) -> nix::Result<PathBuf> {
    let (dir, argument) = match at {
        At::Cwd(argument) => (libc::AT_FDCWD, argument),
        At::Fd(argument) => (caller.int(argument), argument + 1),
    };
    let (mut next, mut text) = (caller.call.data.args[argument], Vec::new());
    while !text.contains(&0) {
        if text.len() > libc::PATH_MAX as usize {
            return Err(Errno::ENAMETOOLONG);
        }
        // The next page may not be there.
        let length = (PAGE - next % PAGE).min(256);
        text.extend(caller.memory(next, length as usize)?);
        next += length;
    }
    text.truncate(text.iter().take_while(|byte| **byte != 0).count());
    absolute(caller, dir, OsString::from_vec(text))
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
