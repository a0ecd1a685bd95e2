//! A thread of the program that is waiting in a call that seccomp has reported.
//!
//! Its other threads can change its memory and its descriptors at any time. So each is fetched
//! once, and the broker checks and uses that copy.

use crate::request::{Arguments, Request};
use nix::errno::Errno;
use nix::fcntl::{OFlag, OpenHow, ResolveFlag, open, openat2, readlink};
use nix::poll::{PollFd, PollFlags};
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};
use nix::sys::stat::{Mode, stat};
use nix::sys::uio::{RemoteIoVec, pread, process_vm_readv};
use nix::unistd::Pid;
use policy_format::syscalls::{Arch, Syscall};
use policy_format::text::escape;
use sandbox_sys as sys;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{BufRead, BufReader, IoSliceMut};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, OnceLock};

pub enum Answer {
    Value(RawFd),
    /// The kernel carries the call out, with whatever its arguments have become.
    Continue,
    /// The caller takes the signal that is due, and then calls again or gets EINTR, as after any wait.
    Restart,
    /// The caller has its answer already, or gets it from another thread.
    Given,
}

/// The kernel's own code for `Answer::Restart`.
const ERESTARTSYS: i32 = 512;

#[derive(Clone)]
pub struct Caller {
    pub listener: Arc<OwnedFd>,
    pub call: libc::seccomp_notif,
    process: OnceLock<nix::Result<Pid>>,
}

impl Caller {
    /// Takes a call from a `listener` that has just been `polled`. EPIPE means that no process is left.
    pub fn after_poll(listener: &Arc<OwnedFd>, polled: &PollFd) -> nix::Result<Option<Caller>> {
        // Before Linux 6.11, asking an empty listener waits for ever.
        let events = polled.revents().unwrap_or(PollFlags::POLLERR);
        if !events.contains(PollFlags::POLLIN) {
            return events.is_empty().then_some(None).ok_or(Errno::EPIPE);
        }
        Caller::next(listener)
    }

    /// Waits for a call. If no process is left, there is none, or before Linux 6.11 it waits for ever.
    pub fn next(listener: &Arc<OwnedFd>) -> nix::Result<Option<Caller>> {
        match sys::next_notification(listener) {
            // The caller got a signal first, and will call again.
            Err(Errno::ENOENT | Errno::EINTR) => Ok(None),
            call => Ok(Some(Caller {
                listener: listener.clone(),
                call: call?,
                process: OnceLock::new(),
            })),
        }
    }

    pub fn syscall(&self) -> Option<Syscall> {
        static CALLS: LazyLock<Vec<(u16, Syscall)>> = LazyLock::new(|| {
            let calls = Syscall::all().filter_map(|call| Some((call.number(Arch::NATIVE)?, call)));
            let mut calls: Vec<_> = calls.collect();
            calls.sort_unstable();
            calls
        });
        let found = CALLS.binary_search_by_key(&self.call.data.nr, |(number, _)| (*number).into());
        found.ok().map(|at| CALLS[at].1)
    }

    pub fn int(&self, argument: usize) -> i32 {
        self.call.data.args[argument] as i32
    }

    pub fn thread(&self) -> Pid {
        Pid::from_raw(self.call.pid.cast_signed())
    }

    pub fn process(&self) -> nix::Result<Pid> {
        *(self.process).get_or_init(|| self.field("status", "Tgid:", 10).map(Pid::from_raw))
    }

    pub fn is_waiting(&self) -> bool {
        self.confirm(()).is_ok()
    }

    /// Whether the kernel has a signal for this very thread. One for the process goes to its first thread.
    pub fn has_signal(&self) -> bool {
        let set = |name| self.number("status", name, 16).unwrap_or(0);
        let shared = if self.process() == Ok(self.thread()) {
            set("ShdPnd:")
        } else {
            0
        };
        (set("SigPnd:") | shared) & !set("SigBlk:") != 0
    }

    pub fn request(&self, call: Syscall) -> nix::Result<Request> {
        self.with_arguments(|it| Request::decode(call, it))
    }

    pub fn with_arguments<T>(
        &self,
        decode: impl FnOnce(&Arguments) -> nix::Result<T>,
    ) -> nix::Result<T> {
        let registers = self.call.data.args;
        let memory = &|at, buffer: &mut [u8]| self.read_memory(at, buffer);
        self.confirm(decode(&Arguments { registers, memory })?)
    }

    pub fn proc(&self, rest: &str) -> String {
        format!("/proc/{}/{rest}", self.call.pid)
    }

    /// What was fetched by pid is the caller's only if the caller is still there.
    pub fn confirm<T>(&self, fetched: T) -> nix::Result<T> {
        sys::is_waiting(&self.listener, self.call.id).map(|()| fetched)
    }

    /// Where a link in the caller's /proc directory leads.
    pub fn link(&self, name: &str) -> nix::Result<PathBuf> {
        readlink(self.proc(name).as_str()).map(PathBuf::from)
    }

    /// The program's name, as `ps` shows it.
    pub fn name(&self) -> Vec<u8> {
        let process = self.process().map_or(0, Pid::as_raw);
        let name = std::fs::read(format!("/proc/{process}/comm")).unwrap_or_default();
        name.trim_ascii_end().into()
    }

    /// That name, safe on a terminal.
    pub fn program(&self) -> String {
        escape(OsStr::from_bytes(&self.name()))
    }

    /// Exactly `len` bytes of the caller's memory.
    pub fn memory(&self, base: u64, len: usize) -> nix::Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        self.read_memory(base, &mut bytes).map(|()| bytes)
    }

    /// It reads by the thread's id, which another may have got. The bytes are the caller's if `confirm`,
    /// or one of the broker's handles on that thread, succeeds afterwards.
    #[inline(always)]
    pub fn read_memory(&self, base: u64, buffer: &mut [u8]) -> nix::Result<()> {
        let len = buffer.len();
        let remote = [RemoteIoVec {
            base: base as usize,
            len,
        }];
        let read = match process_vm_readv(self.thread(), &mut [IoSliceMut::new(buffer)], &remote) {
            // The profile of an outer run forbids that call.
            Err(Errno::EPERM) => {
                let memory = open(self.proc("mem").as_str(), OFlag::O_CLOEXEC, Mode::empty())?;
                pread(memory, buffer, base.cast_signed()).map_err(|_| Errno::EFAULT)
            }
            read => read,
        };
        (read? == len).then_some(()).ok_or(Errno::EFAULT)
    }

    /// The address of a `connect` or a `bind`.
    pub fn address(&self) -> nix::Result<Vec<u8>> {
        let len = usize::try_from(self.int(2))
            .ok()
            .filter(|len| (2..=128).contains(len))
            .ok_or(Errno::EINVAL)?;
        self.confirm(self.memory(self.call.data.args[1], len)?)
    }

    /// The socket in the first argument.
    pub fn socket(&self) -> nix::Result<OwnedFd> {
        self.confirm(sys::pidfd_getfd(&self.pidfd()?, self.int(0))?)
    }

    /// Only a process's first thread has one of its own.
    fn pidfd(&self) -> nix::Result<OwnedFd> {
        sys::pidfd_open(self.thread()).or_else(|_| sys::pidfd_open(self.process()?))
    }

    /// Puts a new socket in the place of that one, for a host that lets the broker take none. It lacks
    /// the options that were set on the old one.
    pub fn replace_socket(&self, family: i32) -> nix::Result<OwnedFd> {
        self.socket_inode()?;
        let flags = self.socket_flags()?;
        let family = AddressFamily::from_i32(family).ok_or(Errno::EAFNOSUPPORT)?;
        let socket = socket(
            family,
            self.socket_type()?,
            SockFlag::from_bits_truncate(flags),
            None,
        )?;
        self.give(&socket, Some(self.int(0)), flags)?;
        Ok(socket)
    }

    pub fn socket_inode(&self) -> nix::Result<u32> {
        match stat(self.proc(&format!("fd/{}", self.int(0))).as_str()).map_err(|_| Errno::EBADF)? {
            found if found.st_mode & libc::S_IFMT == libc::S_IFSOCK => {
                self.confirm(found.st_ino as u32)
            }
            _ => Err(Errno::ENOTSOCK),
        }
    }

    /// The socket's O_NONBLOCK and O_CLOEXEC.
    pub fn socket_flags(&self) -> nix::Result<i32> {
        let flags = self.field(&format!("fdinfo/{}", self.int(0)), "flags:", 8)?;
        Ok(flags & (libc::O_NONBLOCK | libc::O_CLOEXEC))
    }

    /// The kernel names a socket's protocol in an attribute of its inode.
    pub fn socket_type(&self) -> nix::Result<SockType> {
        let path = self.proc(&format!("fd/{}", self.int(0)));
        match sys::socket_protocol(path.as_ref())?.as_slice() {
            b"TCP" | b"TCPv6" | b"UNIX-STREAM" => Ok(SockType::Stream),
            b"UDP" | b"UDPv6" => Ok(SockType::Datagram),
            b"UNIX" => Ok(SockType::SeqPacket),
            _ => Err(Errno::EACCES),
        }
    }

    fn field(&self, file: &str, name: &str, radix: u32) -> nix::Result<i32> {
        self.number(file, name, radix).map(|it| it as i32)
    }

    /// The number after `name` in one of the caller's files in /proc.
    fn number(&self, file: &str, name: &str, radix: u32) -> nix::Result<u64> {
        let mut text = Vec::new();
        let file = File::open(self.proc(file)).map_err(|_| Errno::EBADF)?;
        let mut lines = BufReader::with_capacity(4096, file);
        while lines
            .read_until(b'\n', &mut text)
            .map_err(|_| Errno::EBADF)?
            > 0
        {
            if let Some(value) = text.strip_prefix(name.as_bytes()) {
                let value = String::from_utf8_lossy(value);
                return u64::from_str_radix(value.trim(), radix).map_err(|_| Errno::EBADF);
            }
            text.clear();
        }
        Err(Errno::EBADF)
    }

    /// Opens `path` as the caller sees it, in its view and from its working directory.
    pub fn open(&self, path: &Path) -> nix::Result<OwnedFd> {
        let flags = OFlag::O_PATH | OFlag::O_CLOEXEC;
        let root = open(self.proc("root").as_str(), flags, Mode::empty())?;
        let path = self.link("cwd")?.join(path);
        self.confirm(openat2(
            root,
            &path,
            OpenHow::new()
                .flags(flags)
                .resolve(ResolveFlag::RESOLVE_IN_ROOT),
        )?)
    }

    /// Gives the caller `file`, as a new descriptor or `in_place_of` one. Of `flags`, O_CLOEXEC counts.
    pub fn give(
        &self,
        file: &OwnedFd,
        in_place_of: Option<RawFd>,
        flags: i32,
    ) -> nix::Result<RawFd> {
        match in_place_of {
            Some(fd) => self.inject(file, libc::SECCOMP_ADDFD_FLAG_SETFD, fd, flags),
            None => self.inject(file, 0, 0, flags),
        }
    }

    /// The same as a new descriptor, whose number is the answer. That saves waking the caller twice.
    pub fn answer_with(&self, file: &OwnedFd, flags: i32) -> nix::Result<Answer> {
        self.inject(file, libc::SECCOMP_ADDFD_FLAG_SEND, 0, flags)
            .map(|_| Answer::Given)
    }

    fn inject(
        &self,
        file: &OwnedFd,
        how: libc::c_ulong,
        fd: RawFd,
        flags: i32,
    ) -> nix::Result<RawFd> {
        let injection = libc::seccomp_notif_addfd {
            id: self.call.id,
            flags: how as u32,
            srcfd: file.as_raw_fd().cast_unsigned(),
            newfd: fd.cast_unsigned(),
            newfd_flags: (flags & libc::O_CLOEXEC).cast_unsigned(),
        };
        sys::inject_fd(&self.listener, injection)
    }

    pub fn answer(&self, answer: nix::Result<Answer>) {
        let (val, error, flags) = match answer {
            Ok(Answer::Value(value)) => (value.into(), 0, 0),
            Ok(Answer::Continue) => (0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Ok(Answer::Restart) => (0, -ERESTARTSYS, 0),
            Ok(Answer::Given) => return,
            Err(errno) => (0, -(errno as i32), 0),
        };
        let id = self.call.id;
        let answer = libc::seccomp_notif_resp {
            id,
            val,
            error,
            flags,
        };
        // ENOENT means that the caller has been killed. After any other error it is still waiting.
        let is_done = |_: &u8| {
            matches!(
                sys::answer(&self.listener, answer),
                Ok(()) | Err(Errno::ENOENT)
            )
        };
        (0..8).find(is_done);
    }
}
