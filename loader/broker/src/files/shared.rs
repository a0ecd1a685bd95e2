//! The host's /dev/pts and /dev/shm, in which a run without a view may use only what it has made.

use super::call::Call;
use super::location::Location;
use crate::caller::Answer;
use crate::inherited;
use crate::request::Name;
use nix::Result;
use nix::errno::Errno;
use nix::sys::stat::FileStat;
use nix::unistd::Pid;
use sandbox_plan::{SHM, TERMINALS};
use sandbox_sys::process_tree;
use std::fs;
use std::path::Path;

impl Call<'_, '_> {
    /// Whether `location` is a terminal or shared memory of the user's other programs.
    pub(super) fn is_foreign(&self, location: &Location) -> bool {
        let rules = self.broker.rules;
        let Some(dir) = rules.shared_directory(&location.path) else {
            return false;
        };
        let Some(first) = location.path.iter().nth(3) else {
            return false;
        };
        // A grant of its own, such as that of a project in /dev/shm, is for what is there.
        if rules.is_granted_below(dir, &location.path) {
            return false;
        }
        let is_inherited =
            |it: FileStat| inherited::allows(&self.broker.inherited, &it, libc::O_RDWR);
        match (dir, first.to_str().and_then(|it| it.parse().ok())) {
            _ if location.found.is_some_and(is_inherited) => false,
            (SHM, _) => !self
                .broker
                .shared_memory
                .is_own(location, Path::new(SHM).join(first)),
            (_, Some(number)) => !self.holds_terminal(number),
            // /dev/pts/ptmx
            (_, None) => false,
        }
    }

    /// Whether a process of the run has the master side of that terminal.
    fn holds_terminal(&self, number: u32) -> bool {
        let others = process_tree::all().filter(|it| process_tree::is_descendant(*it));
        let mut processes = [self.caller.thread()].into_iter().chain(others);
        processes.any(|process| {
            let mut descriptors = fs::read_dir(format!("/proc/{process}/fd"))
                .into_iter()
                .flatten()
                .flatten();
            descriptors.any(|it| terminal_behind(process, it.file_name().display()) == Some(number))
        })
    }

    /// Serves TIOCGPTPEER, which opens a terminal by its master side.
    pub(super) fn open_peer(&self) -> Result<Answer> {
        let number =
            terminal_behind(self.caller.thread(), self.caller.int(0)).ok_or(Errno::ENOTTY)?;
        let (dir, text) = (libc::AT_FDCWD, format!("{TERMINALS}/{number}").into());
        let flags = self.caller.int(2) & (libc::O_ACCMODE | libc::O_NONBLOCK | libc::O_CLOEXEC);
        let location = self.locate_file(&Name {
            dir,
            text,
            follows: false,
        })?;
        self.open_located(location, flags, 0)
    }
}

/// The number of the terminal whose master side a descriptor is.
fn terminal_behind(process: Pid, fd: impl std::fmt::Display) -> Option<u32> {
    let link = fs::read_link(format!("/proc/{process}/fd/{fd}")).ok();
    link.filter(|it| it.ends_with("ptmx"))?;
    let about = fs::read_to_string(format!("/proc/{process}/fdinfo/{fd}")).ok()?;
    let number = about
        .lines()
        .find_map(|line| line.strip_prefix("tty-index:"))?;
    number.trim().parse().ok()
}
