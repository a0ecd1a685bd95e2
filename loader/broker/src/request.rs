//! The calls on files, decoded. Each argument is fetched once, so what is judged is what is used.

use libc::{AT_EMPTY_PATH, AT_FDCWD, AT_REMOVEDIR, AT_SYMLINK_FOLLOW, AT_SYMLINK_NOFOLLOW};
use nix::Result;
use nix::errno::Errno;
use nix::sys::time::TimeSpec;
use policy_format::syscalls::Syscall;
use std::ffi::{CString, OsString};
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStringExt;

const PAGE: u64 = 4096;
const PATH_MAX: usize = 4096;
const MAX_ATTRIBUTE_NAME: usize = 256;
const MAX_ATTRIBUTE_VALUE: u64 = 64 << 10;

/// A path as the program gave it. An empty one means the descriptor `dir` itself.
#[derive(Clone, Debug)]
pub struct Name {
    pub dir: RawFd,
    pub text: OsString,
    /// Whether a symlink at its end is followed.
    pub follows: bool,
}

#[derive(Debug)]
pub enum Request {
    Open { name: Name, flags: i32, mode: u32 },
    Execute(Name),
    Make(Name, Node),
    Remove { name: Name, is_directory: bool },
    Rename { from: Name, to: Name, flags: u32 },
    Link { from: Name, to: Name },
    Truncate(Name, i64),
    Change(Name, Change),
}

#[derive(Debug)]
pub enum Node {
    Directory { mode: u32 },
    Symlink { target: OsString },
    Other { mode: u32, device: u32 },
}

/// A change of metadata.
#[derive(Debug)]
pub enum Change {
    Mode(u32),
    /// `u32::MAX` leaves an id as it is.
    Owner {
        user: u32,
        group: u32,
    },
    /// Of access, and of modification.
    Times([TimeSpec; 2]),
    /// No value removes the attribute.
    Attribute {
        name: CString,
        value: Option<Vec<u8>>,
        flags: i32,
    },
}

/// What a call on files can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// With the position of its flags.
    Open(u8),
    Execute,
    /// It changes a directory's entries, or a file's contents.
    Write,
    Metadata,
}

impl Class {
    pub fn of(call: Syscall) -> Option<Class> {
        Some(match call.name() {
            "open" => Class::Open(1),
            "openat" => Class::Open(2),
            "execve" | "execveat" => Class::Execute,
            "creat" | "truncate" | "mkdir" | "mkdirat" | "mknod" | "mknodat" | "symlink"
            | "symlinkat" | "unlink" | "rmdir" | "unlinkat" | "link" | "linkat" | "rename"
            | "renameat" | "renameat2" => Class::Write,
            "chmod" | "fchmod" | "fchmodat" | "fchmodat2" | "chown" | "lchown" | "fchown"
            | "fchownat" | "utime" | "utimes" | "futimesat" | "utimensat" | "setxattr"
            | "lsetxattr" | "fsetxattr" | "removexattr" | "lremovexattr" | "fremovexattr" => {
                Class::Metadata
            }
            _ => return None,
        })
    }
}

/// The registers of a call, and the memory that they point to.
pub struct Arguments<'a> {
    pub registers: [u64; 6],
    /// Fills a buffer from an address.
    pub memory: &'a dyn Fn(u64, &mut [u8]) -> Result<()>,
}

impl Request {
    /// Fails with the error that the kernel has for such arguments, and with ENOSYS for a call of no [`Class`].
    pub fn decode(call: Syscall, it: &Arguments) -> Result<Request> {
        use self::Change::{Mode, Owner, Times};
        use Request::*;
        let open = |name, flags, mode| Open { name, flags, mode };
        let remove = |name, is_directory| Remove { name, is_directory };
        let rename = |from, to, flags| Rename { from, to, flags };
        let link = |from, to| Link { from, to };
        let directory = |at| Node::Directory { mode: it.word(at) };
        let node = |at| Node::Other {
            mode: it.word(at),
            device: it.word(at + 1),
        };
        let owner = |at| Owner {
            user: it.word(at),
            group: it.word(at + 1),
        };
        let creates = libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC;
        Ok(match call.name() {
            "open" => open(it.path(0)?, it.int(1), it.word(2)),
            "openat" => open(it.path_at(0)?, it.int(2), it.word(3)),
            "creat" => open(it.path(0)?, creates, it.word(1)),
            "truncate" => Truncate(it.path(0)?, it.registers[1].cast_signed()),
            "execve" => Execute(it.path(0)?),
            "execveat" => {
                Execute(it.flagged(0, it.int(4) & (AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW))?)
            }

            "mkdir" => Make(it.path(0)?, directory(1)),
            "mkdirat" => Make(it.path_at(0)?, directory(2)),
            "mknod" => Make(it.path(0)?, node(1)),
            "mknodat" => Make(it.path_at(0)?, node(2)),
            "symlink" => Make(
                it.path(1)?,
                Node::Symlink {
                    target: it.path(0)?.text,
                },
            ),
            "symlinkat" => Make(
                it.path_at(1)?,
                Node::Symlink {
                    target: it.path(0)?.text,
                },
            ),
            "unlink" => remove(it.path(0)?, false),
            "rmdir" => remove(it.path(0)?, true),
            "unlinkat" if it.int(2) & !AT_REMOVEDIR != 0 => return Err(Errno::EINVAL),
            "unlinkat" => remove(it.path_at(0)?, it.int(2) != 0),
            "rename" => rename(it.path(0)?, it.path(1)?, 0),
            "renameat" => rename(it.path_at(0)?, it.path_at(2)?, 0),
            "renameat2" => rename(it.path_at(0)?, it.path_at(2)?, it.word(4)),
            "link" => link(it.link_itself(0)?, it.path(1)?),
            "linkat" if it.int(4) & AT_SYMLINK_NOFOLLOW != 0 => return Err(Errno::EINVAL),
            "linkat" => {
                let flags = match it.int(4) & AT_SYMLINK_FOLLOW {
                    0 => it.int(4) | AT_SYMLINK_NOFOLLOW,
                    _ => it.int(4) & !AT_SYMLINK_FOLLOW,
                };
                link(it.flagged(0, flags)?, it.path_at(2)?)
            }

            "chmod" => Change(it.path(0)?, Mode(it.word(1))),
            "fchmod" => Change(it.descriptor()?, Mode(it.word(1))),
            "fchmodat" => Change(it.path_at(0)?, Mode(it.word(2))),
            "fchmodat2" => Change(it.flagged(0, it.int(3))?, Mode(it.word(2))),
            "chown" => Change(it.path(0)?, owner(1)),
            "lchown" => Change(it.link_itself(0)?, owner(1)),
            "fchown" => Change(it.descriptor()?, owner(1)),
            "fchownat" => Change(it.flagged(0, it.int(4))?, owner(2)),
            "utime" => Change(it.path(0)?, Times(it.times(1, None)?)),
            "utimes" => Change(it.path(0)?, Times(it.times(1, Some(1000))?)),
            "futimesat" => Change(it.timed(0)?, Times(it.times(2, Some(1000))?)),
            "utimensat" => Change(it.timed(it.int(3))?, Times(it.times(2, Some(1))?)),
            "setxattr" => Change(it.path(0)?, it.attribute(true)?),
            "lsetxattr" => Change(it.link_itself(0)?, it.attribute(true)?),
            "fsetxattr" => Change(it.descriptor()?, it.attribute(true)?),
            "removexattr" => Change(it.path(0)?, it.attribute(false)?),
            "lremovexattr" => Change(it.link_itself(0)?, it.attribute(false)?),
            "fremovexattr" => Change(it.descriptor()?, it.attribute(false)?),
            _ => return Err(Errno::ENOSYS),
        })
    }
}

/// As much of `buffer` as can be filled from `address` if the next page is not there.
#[inline]
pub fn rest_of_page(address: u64, buffer: &mut [u8]) -> &mut [u8] {
    let length = buffer.len().min((PAGE - address % PAGE) as usize);
    &mut buffer[..length]
}

impl Arguments<'_> {
    fn int(&self, at: usize) -> i32 {
        self.registers[at] as i32
    }

    fn word(&self, at: usize) -> u32 {
        self.registers[at] as u32
    }

    /// The bytes before a NUL. It is ENAMETOOLONG unless there are fewer than `limit`.
    fn string(&self, at: usize, limit: usize) -> Result<Vec<u8>> {
        let (mut next, mut text) = (self.registers[at], Vec::new());
        let mut buffer = [0; 256];
        while text.len() < limit {
            let piece = rest_of_page(next, &mut buffer);
            (self.memory)(next, piece)?;
            let end = piece.iter().position(|byte| *byte == 0);
            text.extend_from_slice(&piece[..end.unwrap_or(piece.len())]);
            if end.is_some() && text.len() < limit {
                return Ok(text);
            }
            next = next.checked_add(piece.len() as u64).ok_or(Errno::EFAULT)?;
        }
        Err(Errno::ENAMETOOLONG)
    }

    fn name(&self, dir: RawFd, at: usize, flags: i32) -> Result<Name> {
        if flags & !(AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW) != 0 {
            return Err(Errno::EINVAL);
        }
        let text = OsString::from_vec(self.string(at, PATH_MAX)?);
        if text.is_empty() && flags & AT_EMPTY_PATH == 0 {
            return Err(Errno::ENOENT);
        }
        let follows = flags & AT_SYMLINK_NOFOLLOW == 0;
        Ok(Name { dir, text, follows })
    }

    fn path(&self, at: usize) -> Result<Name> {
        self.name(AT_FDCWD, at, 0)
    }

    fn link_itself(&self, at: usize) -> Result<Name> {
        self.name(AT_FDCWD, at, AT_SYMLINK_NOFOLLOW)
    }

    /// A directory's descriptor, and the path after it.
    pub fn path_at(&self, at: usize) -> Result<Name> {
        self.flagged(at, 0)
    }

    fn flagged(&self, at: usize, flags: i32) -> Result<Name> {
        self.name(self.int(at), at + 1, flags)
    }

    fn descriptor(&self) -> Result<Name> {
        let (dir, text, follows) = (self.int(0), OsString::new(), true);
        (dir >= 0)
            .then_some(Name { dir, text, follows })
            .ok_or(Errno::EBADF)
    }

    /// The calls that set times take a null path for the descriptor itself.
    fn timed(&self, flags: i32) -> Result<Name> {
        match self.registers[1] {
            0 if self.int(0) == AT_FDCWD => Err(Errno::EFAULT),
            0 if flags != 0 => Err(Errno::EINVAL),
            0 => self.descriptor(),
            _ => self.flagged(0, flags),
        }
    }

    /// Two times, each in seconds and, if there is a `fraction`, in units of so many nanoseconds.
    #[inline]
    pub fn times(&self, at: usize, fraction: Option<i64>) -> Result<[TimeSpec; 2]> {
        if self.registers[at] == 0 {
            return Ok([TimeSpec::UTIME_NOW; 2]);
        }
        let fields = 1 + usize::from(fraction.is_some());
        let mut bytes = [0; 32];
        (self.memory)(self.registers[at], &mut bytes[..2 * fields * 8])?;
        let field = |index: usize| i64::from_ne_bytes(bytes.as_chunks().0[index]);
        let time = |index: usize| {
            let nanoseconds = match fraction {
                None => 0,
                // The kernel checks these, and knows the two values with a meaning of their own.
                Some(1) => field(index * 2 + 1),
                Some(unit) => (field(index * 2 + 1).checked_mul(unit))
                    .filter(|it| (0..1_000_000_000).contains(it))
                    .ok_or(Errno::EINVAL)?,
            };
            Ok::<_, Errno>(TimeSpec::new(field(index * fields), nanoseconds))
        };
        Ok([time(0)?, time(1)?])
    }

    fn attribute(&self, has_value: bool) -> Result<Change> {
        let name = match self.string(1, MAX_ATTRIBUTE_NAME) {
            Err(Errno::ENAMETOOLONG) => Err(Errno::ERANGE),
            name => CString::new(name?).map_err(|_| Errno::EINVAL),
        }?;
        let value = match self.registers[3] {
            _ if !has_value => None,
            0 => Some(Vec::new()),
            size @ ..=MAX_ATTRIBUTE_VALUE => {
                let mut value = vec![0; size as usize];
                (self.memory)(self.registers[2], &mut value)?;
                Some(value)
            }
            _ => return Err(Errno::E2BIG),
        };
        let flags = self.int(4);
        Ok(Change::Attribute { name, value, flags })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One page of memory at `PAGE`.
    fn decode(call: Syscall, registers: [u64; 6], page: &[u8]) -> Result<Request> {
        let memory = &|address: u64, buffer: &mut [u8]| {
            let start = address.checked_sub(PAGE).ok_or(Errno::EFAULT)? as usize;
            let bytes = page.get(start..).and_then(|rest| rest.get(..buffer.len()));
            buffer.copy_from_slice(bytes.ok_or(Errno::EFAULT)?);
            Ok(())
        };
        Request::decode(call, &Arguments { registers, memory })
    }

    #[test]
    fn a_path_may_end_at_the_last_byte_of_memory_but_not_after_it() {
        let (unlink, mut page) = (Syscall::named("unlink").unwrap(), [b'a'; PAGE as usize]);
        let registers = [2 * PAGE - 3, 0, 0, 0, 0, 0];
        assert_eq!(decode(unlink, registers, &page).err(), Some(Errno::EFAULT));
        page[PAGE as usize - 1] = 0;
        let request = decode(unlink, registers, &page);
        assert!(matches!(request, Ok(Request::Remove { name, .. }) if name.text == "aa"));
    }

    #[test]
    fn any_arguments_decode_to_an_error_or_to_a_request_of_the_calls_class() {
        let mut random = fastrand::Rng::with_seed(16);
        let page = Vec::from_iter((0..PAGE).map(|_| random.u8(..) & random.u8(..) & random.u8(..)));
        for call in Syscall::all() {
            let mut decoded = 0;
            for _ in 0..if Class::of(call).is_some() { 2_000 } else { 1 } {
                let registers = [(); 6].map(|()| match random.u8(..6) {
                    0 => random.u64(..),
                    1 => u64::MAX - random.u64(..200),
                    2 => 0,
                    _ => PAGE + random.u64(..PAGE),
                });
                let class = match decode(call, registers, &page) {
                    Ok(Request::Open { .. }) if call.name() != "creat" => Class::of(call),
                    Ok(Request::Execute(_)) => Some(Class::Execute),
                    Ok(Request::Change(..)) => Some(Class::Metadata),
                    Ok(_) => Some(Class::Write),
                    Err(errno) => {
                        assert_eq!(errno == Errno::ENOSYS, Class::of(call).is_none(), "{call}");
                        continue;
                    }
                };
                assert_eq!(class, Class::of(call), "{call}");
                decoded += 1;
            }
            assert_eq!(decoded > 0, Class::of(call).is_some(), "{call}");
        }
    }
}
