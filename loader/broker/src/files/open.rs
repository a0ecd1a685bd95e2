//! Opening a file for the program, and checking what it executes.

use super::call::{Call, Expected};
use super::location::Location;
use super::{procfs, waiting};
use crate::caller::{Answer, Caller};
use crate::inherited;
use crate::interest::CHANGING;
use crate::request::Name;
use crate::scheduling::Binding;
use libc::{O_ACCMODE, O_CREAT, O_EXCL, O_NOFOLLOW, O_RDWR, O_WRONLY};
use nix::Result;
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::stat::{Mode, fchmod, makedev};
use nix::unistd::getsid;
use sandbox_changes::undo::{Access, Touch};
use sandbox_plan::{Names, Protection, TERMINALS};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const REDACTED: &[u8] = b"# The sandbox withholds the contents of this file.\n";
/// /dev/tty
const OWN_TERMINAL: libc::dev_t = makedev(5, 0);
const PSEUDO_TERMINALS: u64 = 136;

impl Call<'_, '_> {
    pub(super) fn open(&self, mut name: Name, flags: i32, mode: u32) -> Result<Answer> {
        name.follows = flags & O_NOFOLLOW == 0 && !is_exclusive(flags);
        if let Some(answer) = self.open_eased(&name, flags)? {
            return Ok(answer);
        }
        let location = self.locate_file(&name)?;
        if flags & O_CREAT != 0 && name.text.as_bytes().ends_with(b"/") {
            return Err(Errno::EISDIR);
        }
        // Landlock denies the program itself any such open of a restricted name.
        let is_writing = matches!(flags & O_ACCMODE, O_WRONLY | O_RDWR);
        if is_writing && (self.rules.is_direct(&location.path) || !location.path.is_absolute()) {
            return Ok(Answer::Continue);
        }
        self.open_located(location, flags, mode)
    }

    pub(super) fn open_located(&self, location: Location, flags: i32, mode: u32) -> Result<Answer> {
        let mut flags = OFlag::from_bits_retain(flags);
        let is_changing = flags.bits() & CHANGING != 0;
        match self.protection(&location) {
            _ if self.reopens_inherited(&location, flags) => {}
            None if is_changing => {
                if let Some(answer) =
                    self.open_guarded(&location, flags, Mode::from_bits_truncate(mode))?
                {
                    return Ok(answer);
                }
            }
            None => {}
            Some(Protection::ReadOnly) if !is_changing => {}
            // Git would commit the comment over a tracked file.
            Some(Protection::Redact)
                if !is_changing && location.is(libc::S_IFREG) && self.caller.name() != b"git" =>
            {
                let mode = location.found.map_or(0, |it| it.st_mode);
                self.note_refused(Access::Read, &location);
                return self
                    .caller
                    .answer_with(&sealed(REDACTED, mode)?, flags.bits());
            }
            Some(_) if is_exclusive(flags.bits()) => {
                self.may_change(&location, Expected::Absent)?
            }
            Some(_) if flags.contains(OFlag::O_CREAT) => return Err(Errno::EACCES),
            Some(_) => return Err(location.found.map_or(Errno::ENOENT, |_| Errno::EACCES)),
        }
        if self.broker.shared_memory.expects_entry() {
            flags |= OFlag::O_EXCL;
        }
        let location = self.callers_terminal(location)?;
        self.may_open_in_proc(&location)?;
        let is_listing = self.broker.is_explained && location.is(libc::S_IFDIR);
        if is_listing && !self.rules.own.is_readable(&location.path) {
            return Err(Errno::EACCES);
        }
        self.open_allowed(location, flags, Mode::from_bits_truncate(mode))
    }

    fn open_allowed(&self, location: Location, flags: OFlag, mode: Mode) -> Result<Answer> {
        match location.found {
            None if flags.contains(OFlag::O_CREAT) => self.take_umask()?,
            None => return Err(Errno::ENOENT),
            Some(_) if flags.contains(OFlag::O_TMPFILE) => self.take_umask()?,
            _ => {}
        }
        let caller = self.caller.clone();
        let may_wait = !flags.contains(OFlag::O_NONBLOCK);
        // A terminal must not become the broker's own.
        let own_flags = flags | OFlag::O_NOCTTY;
        let is_regular = location.found.is_none() || location.is(libc::S_IFREG);
        let is_there = location.found.is_some() || flags.contains(OFlag::O_CREAT);
        if is_regular && is_there && flags.bits() & CHANGING != 0 {
            self.broker.recording.before(&location, Touch::Write)?;
        }
        let binding = (is_regular && is_there && !self.rights.is_layered())
            .then(|| self.broker.scheduling.bind(self.caller))
            .flatten();
        self.rights_to_open(&location, flags).act(move || {
            let opened = match may_wait && location.is(libc::S_IFIFO) {
                true => Err(Errno::EWOULDBLOCK),
                false => location.open(own_flags | OFlag::O_NONBLOCK, mode),
            };
            let file = match opened {
                // It waits for a FIFO's other end, or for the holder of a lease.
                Err(Errno::EWOULDBLOCK) if may_wait => {
                    drop(binding);
                    let open = move || location.open(own_flags, mode);
                    // The broker's copy is closed before the caller goes on, or it would count as another end.
                    return waiting::answer_later(caller, open, move |caller, file| {
                        caller.give(&file, None, flags.bits()).map(Answer::Value)
                    });
                }
                opened => opened?,
            };
            let found = location.found.as_ref();
            procfs::refuse_other_mounts(
                &location.path,
                found,
                &file,
                flags.contains(OFlag::O_CREAT),
            )?;
            let mode = found.map_or(mode.bits(), |it| it.st_mode);
            give(&caller, file, flags.bits(), mode, binding)
        })
    }

    /// `/dev/stdout` and the like allow what the descriptor that the user passed allows.
    fn reopens_inherited(&self, location: &Location, flags: OFlag) -> bool {
        let mode = flags.bits() & O_ACCMODE;
        let is_inherited = |it| inherited::allows(&self.broker.inherited, &it, mode);
        let truncates_unasked = mode == libc::O_RDONLY && flags.contains(OFlag::O_TRUNC);
        location.is_held() && !truncates_unasked && location.found.is_some_and(is_inherited)
    }

    /// /dev/tty is the terminal of whoever opens it, and the caller's may not be the broker's.
    fn callers_terminal(&self, location: Location) -> Result<Location> {
        if !location.is(libc::S_IFCHR) || location.found.is_none_or(|it| it.st_rdev != OWN_TERMINAL)
        {
            return Ok(location);
        }
        match terminal_of(&self.caller.call.pid.to_string())? {
            0 => Err(Errno::ENXIO),
            terminal if terminal == terminal_of("self")? && self.is_in_brokers_session() => {
                Ok(location)
            }
            terminal if nix::sys::stat::major(terminal) == PSEUDO_TERMINALS => {
                let number = nix::sys::stat::minor(terminal).to_string();
                self.broker.locator.entry(Path::new(TERMINALS).join(number))
            }
            _ => Err(Errno::ENXIO),
        }
    }

    /// The run's own terminals have numbers of their own, so one can equal that of the user's.
    fn is_in_brokers_session(&self) -> bool {
        getsid(Some(self.caller.thread())) == getsid(None)
    }

    /// This only stops a plain attempt. The kernel reads the path again, and opens an interpreter itself.
    pub(super) fn execute(&self, name: &Name) -> Result<Answer> {
        let location = self.locate_file(name)?;
        let find = |names: &Names| {
            location
                .paths(names)
                .filter_map(|it| names.matching(it))
                .max()
        };
        match self.rules.protection(find).is_some_and(Protection::hides) {
            true => Err(location.found.map_or(Errno::ENOENT, |_| Errno::EACCES)),
            false => {
                self.note_program(name, &location);
                Ok(Answer::Continue)
            }
        }
    }
}

pub(super) fn is_exclusive(flags: i32) -> bool {
    flags & (O_CREAT | O_EXCL) == O_CREAT | O_EXCL
}

/// The device of a process's controlling terminal, or 0.
fn terminal_of(process: &str) -> Result<libc::dev_t> {
    let stat = std::fs::read(format!("/proc/{process}/stat")).map_err(|_| Errno::ENXIO)?;
    // The command's name comes before it, and may hold anything.
    let after_name = stat.rsplit(|byte| *byte == b')').next().unwrap_or_default();
    let fields = String::from_utf8_lossy(after_name);
    let device = fields
        .split_whitespace()
        .nth(4)
        .and_then(|it| it.parse::<i32>().ok());
    device
        .map(|it| it.cast_unsigned().into())
        .ok_or(Errno::ENXIO)
}

/// `file` was opened with `flags` and O_NONBLOCK. `mode` is its own, or the widest that it can have been made with.
#[inline(always)]
pub(super) fn give(
    caller: &Caller,
    file: OwnedFd,
    flags: i32,
    mode: u32,
    binding: Option<Binding>,
) -> Result<Answer> {
    if flags & libc::O_NONBLOCK == 0 {
        let flags = OFlag::from_bits_retain(flags) - OFlag::O_ASYNC;
        fcntl(&file, FcntlArg::F_SETFL(flags))?;
    }
    // While the broker's copy is open for writing, the file cannot be executed. So for an executable
    // that copy is closed before the caller goes on, which takes longer.
    match binding.is_some() || (flags & O_ACCMODE != libc::O_RDONLY && mode & 0o111 != 0) {
        true => caller.give(&file, None, flags).map(Answer::Value),
        false => caller.answer_with(&file, flags),
    }
}

/// A file in memory that cannot be changed.
pub(super) fn sealed(bytes: &[u8], mode: libc::mode_t) -> Result<OwnedFd> {
    let file = memfd_create(
        "redacted",
        MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING,
    )?;
    nix::unistd::write(&file, bytes)?;
    fchmod(&file, Mode::from_bits_truncate(mode & 0o666))?;
    nix::unistd::lseek(&file, 0, nix::unistd::Whence::SeekSet)?;
    let seals = SealFlag::F_SEAL_WRITE | SealFlag::F_SEAL_GROW | SealFlag::F_SEAL_SHRINK;
    fcntl(&file, FcntlArg::F_ADD_SEALS(seals))?;
    Ok(file)
}
