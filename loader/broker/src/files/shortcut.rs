//! A shortcut for the calls that programs make by the thousand: to open, make or remove what no
//! rule has a say on, by a path with no symlink, and to set the times of an open file.
//!
//! If a rule may apply, it gives no answer and has changed nothing, and the call is then fetched and
//! judged afresh. It is one flat piece with its path on the stack, because the program has emptied the
//! processor's caches by the time that its next call comes.

use super::call::{State, restricting_other_name};
use super::locate::without_dots;
use super::{open, procfs};
use crate::caller::{Answer, Caller};
use crate::interest::CHANGING;
use crate::request::{Arguments, rest_of_page};
use libc::{O_CLOEXEC, O_CREAT, O_DIRECTORY, O_NOCTTY, O_NONBLOCK, S_IFREG};
use nix::Result;
use nix::errno::Errno;
use nix::fcntl::AtFlags;
use nix::sys::stat::{FileStat, Mode, fstat, fstatat, futimens, mkdirat, umask};
use nix::unistd::{UnlinkatFlags, unlinkat};
use policy_format::syscalls::Syscall;
use sandbox_changes::undo::Touch;
use sandbox_sys::open_without_symlinks;
use std::ffi::{CStr, OsStr};
use std::os::fd::{OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Of the path that the program gives, and of that of the directory from which it starts.
const MAX_LENGTH: usize = 256;

/// A call that may take the shortcut, with the argument that has its path: 0, or 1 after a directory's descriptor.
#[derive(Clone, Copy)]
pub enum Shortcut {
    Open(usize),
    Remove(usize),
    MakeDirectory(usize),
    SetTimes,
}

impl Shortcut {
    pub fn of(call: Syscall) -> Option<Shortcut> {
        Some(match call.name() {
            "open" => Shortcut::Open(0),
            "openat" => Shortcut::Open(1),
            "unlink" => Shortcut::Remove(0),
            "unlinkat" => Shortcut::Remove(1),
            "mkdir" => Shortcut::MakeDirectory(0),
            "mkdirat" => Shortcut::MakeDirectory(1),
            "utimensat" => Shortcut::SetTimes,
            _ => return None,
        })
    }

    pub fn is_read(self, caller: &Caller) -> bool {
        matches!(self, Shortcut::Open(at) if caller.int(at + 1) & CHANGING == 0)
    }
}

/// The directory's path comes before the middle, and the program's after it.
type Buffer = [u8; 2 * MAX_LENGTH];

impl State<'_> {
    /// The caller has no Landlock layer or rules of its own.
    pub fn take_shortcut(&self, call: Shortcut, caller: &Caller) -> Option<Result<Answer>> {
        let at = match call {
            // `O_TMPFILE` has this bit too.
            Shortcut::Open(at) if caller.int(at + 1) & O_DIRECTORY != 0 => return None,
            Shortcut::Open(at) | Shortcut::Remove(at) | Shortcut::MakeDirectory(at) => at,
            Shortcut::SetTimes => return self.set_times(caller),
        };
        let mut buffer = [0; _];
        let whole = self.fetch_path(caller, at, &mut buffer)?;
        if !matches!(call, Shortcut::Open(_)) {
            return self.change_entry(call, caller, whole);
        }
        let (whole, flags) = (CStr::from_bytes_with_nul(whole).ok()?, caller.int(at + 1));
        match flags & CHANGING == 0 {
            true => self.open_to_read(caller, whole, flags),
            false => self.open_to_write(caller, whole, flags, caller.int(at + 2) as u32 & 0o7777),
        }
    }

    /// The path in the argument `at`, made absolute, and a NUL. It is the broker's only copy.
    #[inline(always)]
    fn fetch_path<'b>(
        &self,
        caller: &Caller,
        at: usize,
        to: &'b mut Buffer,
    ) -> Option<&'b mut [u8]> {
        let (address, (room, text)) = (caller.call.data.args[at], to.split_at_mut(MAX_LENGTH));
        let text = rest_of_page(address, text);
        caller.read_memory(address, text).ok()?;
        let text = CStr::from_bytes_until_nul(text).ok()?.to_bytes();
        let end = MAX_LENGTH + text.len();
        let start = end - without_dots(text)?.len();
        if text[0] == b'/' {
            return caller.confirm(&mut to[start..=end]).ok();
        }
        let dir: RawFd = [libc::AT_FDCWD, caller.int(0)][at];
        let length = self.threads.read_path(caller, dir, room).ok()?;
        (room[0] == b'/' && length > 1).then_some(())?;
        to.copy_within(..length, start - 1 - length);
        to[start - 1] = b'/';
        Some(&mut to[start - 1 - length..=end])
    }

    /// Whether the file or its absence is the broker's to change, and no rule applies to it.
    #[inline(always)]
    fn is_free_to_change(&self, path: &Path, found: Option<&FileStat>) -> bool {
        self.is_unrestricted(path)
            && restricting_other_name(&self.rules.names, path, found).is_none()
            && self.rules.is_brokered(path)
            && !self.rules.is_direct(path)
            && (self.guarding.as_ref()).is_none_or(|it| it.has_no_say(path, found))
    }

    fn open_to_read(&self, caller: &Caller, whole: &CStr, flags: i32) -> Option<Result<Answer>> {
        let path = as_path(whole.to_bytes());
        let is_eased = self.rules.account.is_some() && path.ends_with("passwd");
        (self.is_unrestricted(path) && !is_eased).then_some(())?;
        // To open a FIFO or a device has effects. A new kernel can rule those out itself.
        let only_regular = self.opens_only_regular.get();
        if !only_regular {
            look(&self.locator.root, &whole[1..], S_IFREG)?;
        }
        let file = match self.open_below_root(whole, flags, 0, only_regular) {
            Err(Errno::ENOENT) => return Some(Err(Errno::ENOENT)),
            Err(Errno::EINVAL) if only_regular => {
                let probe = self.open_below_root(c"/.", 0, 0, true);
                self.opens_only_regular
                    .set(!matches!(probe, Err(Errno::EINVAL)));
                return None;
            }
            opened => opened.ok()?,
        };
        let found = fstat(&file).ok()?;
        let restriction = restricting_other_name(&self.rules.names, path, Some(&found));
        restriction.is_none().then_some(())?;
        let checked = procfs::refuse_other_mounts(path, Some(&found), &file, false);
        Some(checked.and_then(|()| self.hand_over(caller, file, flags, found.st_mode)))
    }

    fn open_to_write(
        &self,
        caller: &Caller,
        whole: &CStr,
        flags: i32,
        mode: u32,
    ) -> Option<Result<Answer>> {
        let (path, is_making) = (as_path(whole.to_bytes()), flags & O_CREAT != 0);
        // If an exclusive open finds a file, it fails. So only a record needs a look beforehand.
        let found = match open::is_exclusive(flags) && !self.recording.is_on() {
            true => None,
            false => look(&self.locator.root, &whole[1..], S_IFREG)?,
        };
        let found = found.as_ref();
        self.is_free_to_change(path, found).then_some(())?;
        match found {
            Some(_) => (!self.recording.would_save(path)).then_some(())?,
            None => _ = umask(is_making.then(|| self.threads.umask(caller))?.ok()?),
        }
        self.recording.before_path(path, found, Touch::Write).ok()?;
        let opened = self.open_below_root(whole, flags, if is_making { mode } else { 0 }, false);
        let file = opened.inspect_err(|_| self.recording.forget_call()).ok()?;
        let checked = procfs::refuse_other_mounts(path, found, &file, is_making);
        let mode = found.map_or(mode, |it| it.st_mode);
        Some(checked.and_then(|()| self.hand_over(caller, file, flags, mode)))
    }

    fn open_below_root(
        &self,
        whole: &CStr,
        flags: i32,
        mode: u32,
        only_regular: bool,
    ) -> Result<OwnedFd> {
        // Whatever has taken the file's place must not hold the broker up, or become its terminal.
        let flags = flags | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
        open_without_symlinks(&self.locator.root, &whole[1..], flags, mode, only_regular)
    }

    fn hand_over(&self, caller: &Caller, file: OwnedFd, flags: i32, mode: u32) -> Result<Answer> {
        open::give(caller, file, flags, mode, self.scheduling.bind(caller))
    }

    /// `whole` is an absolute path, and a NUL.
    fn change_entry(
        &self,
        call: Shortcut,
        caller: &Caller,
        whole: &mut [u8],
    ) -> Option<Result<Answer>> {
        let slash = whole
            .iter()
            .rposition(|byte| *byte == b'/')
            .filter(|it| *it > 0)?;
        whole[slash] = 0;
        let above = CStr::from_bytes_with_nul(&whole[1..=slash]).ok()?;
        let flags = libc::O_PATH | O_DIRECTORY | O_CLOEXEC;
        let dir = open_without_symlinks(&self.locator.root, above, flags, 0, false).ok()?;
        whole[slash] = b'/';
        let path = as_path(&whole[..whole.len() - 1]);
        let name = CStr::from_bytes_until_nul(&whole[slash + 1..]).ok()?;
        let flags = match call {
            Shortcut::Remove(1) => caller.int(2),
            _ => 0,
        };
        let changed = match (call, flags) {
            (Shortcut::MakeDirectory(at), _) => {
                (look(&dir, name, 0)?.is_none() && self.is_free_to_change(path, None))
                    .then_some(())?;
                umask(self.threads.umask(caller).ok()?);
                let mode = Mode::from_bits_truncate(caller.int(at + 1).cast_unsigned());
                let noted = self.recording.before_path(path, None, Touch::Write);
                noted.and_then(|()| mkdirat(&dir, name, mode))
            }
            (_, 0) => self.remove(&dir, name, path, S_IFREG, UnlinkatFlags::NoRemoveDir)?,
            // To git, a directory that holds only a held file must seem empty.
            (_, libc::AT_REMOVEDIR) if self.guarding.is_none() => {
                self.remove(&dir, name, path, libc::S_IFDIR, UnlinkatFlags::RemoveDir)?
            }
            _ => return None,
        };
        Some(changed.map(|()| Answer::Value(0)))
    }

    #[inline(always)]
    fn remove(
        &self,
        dir: &OwnedFd,
        name: &CStr,
        path: &Path,
        kind: u32,
        how: UnlinkatFlags,
    ) -> Option<Result<()>> {
        let found = look(dir, name, kind)??;
        self.is_free_to_change(path, Some(&found)).then_some(())?;
        let saved = (self.recording).before_path(path, Some(&found), Touch::Remove);
        Some(saved.and_then(|()| unlinkat(dir, name, how)))
    }

    /// Whoever can write a file changes its times anyway, so it may lie anywhere.
    fn set_times(&self, caller: &Caller) -> Option<Result<Answer>> {
        let registers = caller.call.data.args;
        (registers[1] == 0 && caller.int(3) == 0).then_some(())?;
        let memory = &|at, buffer: &mut [u8]| caller.read_memory(at, buffer);
        let [access, modification] = Arguments { registers, memory }.times(2, Some(1)).ok()?;
        let file = self.threads.take_for_writing(caller, caller.int(0))?;
        Some(futimens(file, &access, &modification).map(|()| Answer::Value(0)))
    }
}

fn as_path(bytes: &[u8]) -> &Path {
    OsStr::from_bytes(bytes).as_ref()
}

/// The file of this `kind` at `name`, or the absence of any.
fn look(dir: &OwnedFd, name: &CStr, kind: u32) -> Option<Option<FileStat>> {
    match fstatat(dir, name, AtFlags::AT_SYMLINK_NOFOLLOW) {
        Ok(found) if found.st_mode & libc::S_IFMT == kind => Some(Some(found)),
        Err(Errno::ENOENT) => Some(None),
        _ => None,
    }
}
