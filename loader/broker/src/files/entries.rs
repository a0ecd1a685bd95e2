//! Making, removing, renaming and linking entries for the program.

use super::call::{Call, Expected};
use super::location::Location;
use crate::caller::Answer;
use crate::request::{Name, Node};
use nix::Result;
use nix::errno::Errno;
use nix::fcntl::{AtFlags, RenameFlags, renameat2};
use nix::sys::stat::{Mode, SFlag, mkdirat, mknodat};
use nix::unistd::{UnlinkatFlags, linkat, symlinkat, unlinkat};
use sandbox_changes::undo::Touch;

impl Call<'_, '_> {
    pub(super) fn make(&self, name: &Name, node: Node) -> Result<Answer> {
        let at = self.locate_entry(name)?;
        if self.rules.is_direct(&at.path) {
            return Ok(Answer::Continue);
        }
        self.may_change(&at, Expected::Absent)?;
        if matches!(node, Node::Symlink { .. }) {
            self.may_put_symlink(&at)
                .map_err(|it| at.found.map_or(it, |_| Errno::EEXIST))?;
        } else if at.found.is_some() {
            return Err(Errno::EEXIST);
        }
        if let Some(answer) = self.make_guarded(&at, &node)? {
            return Ok(answer);
        }
        self.take_umask()?;
        self.broker.recording.before(&at, Touch::Write)?;
        self.rights.finish(move || match node {
            Node::Directory { mode } => {
                mkdirat(&*at.dir, &*at.name, Mode::from_bits_truncate(mode))
            }
            Node::Symlink { target } => symlinkat(&*target, &*at.dir, &*at.name),
            Node::Other { mode, device } => {
                let kind = SFlag::from_bits_retain(mode & libc::S_IFMT);
                mknodat(
                    &*at.dir,
                    &*at.name,
                    kind,
                    Mode::from_bits_truncate(mode),
                    device.into(),
                )
            }
        })
    }

    pub(super) fn remove(&self, name: &Name, is_directory: bool) -> Result<Answer> {
        let at = self.locate_entry(name)?;
        if self.rules.is_direct(&at.path) {
            return Ok(Answer::Continue);
        }
        self.may_take_away(&at, Expected::Present)?;
        let remove = |at: Location, kind| {
            self.broker.recording.before(&at, Touch::Remove)?;
            self.rights
                .finish(move || unlinkat(&*at.dir, &*at.name, kind))
        };
        match is_directory {
            true => self.remove_guarded_directory(at, |at| remove(at, UnlinkatFlags::RemoveDir)),
            false => (self.remove_guarded(&at)?)
                .map_or_else(|| remove(at, UnlinkatFlags::NoRemoveDir), Ok),
        }
    }

    pub(super) fn rename(&self, from: &Name, to: &Name, flags: u32) -> Result<Answer> {
        let (from, to) = (self.locate_entry(from)?, self.locate_entry(to)?);
        if self.rules.is_direct(&from.path) && self.rules.is_direct(&to.path) {
            return Ok(Answer::Continue);
        }
        let mut flags = RenameFlags::from_bits_retain(flags);
        self.may_take_away(&from, Expected::Present)?;
        self.may_take_away(
            &to,
            match flags.contains(RenameFlags::RENAME_NOREPLACE) {
                true => Expected::Absent,
                false => Expected::Either,
            },
        )?;
        if from.is(libc::S_IFLNK) {
            self.may_put_symlink(&to)?;
        }
        if let Some(answer) = self.rename_guarded(&from, &to, flags)? {
            return Ok(answer);
        }
        from.found.ok_or(Errno::ENOENT)?;
        self.may_move(&from, &to)?;
        if self.broker.shared_memory.expects_entry()
            && !flags.contains(RenameFlags::RENAME_EXCHANGE)
        {
            flags |= RenameFlags::RENAME_NOREPLACE;
        }
        if flags.contains(RenameFlags::RENAME_EXCHANGE) {
            to.found.ok_or(Errno::ENOENT)?;
            self.may_move(&to, &from)?;
        }
        self.broker.recording.before_rename(
            &from,
            &to,
            flags.contains(RenameFlags::RENAME_EXCHANGE),
        )?;
        let (paths, is_directory) = ([from.path.clone(), to.path.clone()], from.is(libc::S_IFDIR));
        let answer = self
            .rights
            .finish(move || renameat2(&*from.dir, &*from.name, &*to.dir, &*to.name, flags))?;
        self.note_rename(&paths[0], &paths[1], is_directory);
        Ok(answer)
    }

    pub(super) fn link(&self, from: &Name, to: &Name) -> Result<Answer> {
        let from = self.locate_file(from)?;
        from.found.ok_or(Errno::ENOENT)?;
        let to = self.locate_entry(to)?;
        if self.rules.is_direct(&from.path) && self.rules.is_direct(&to.path) {
            return Ok(Answer::Continue);
        }
        self.may_change(&from, Expected::Present)?;
        self.may_change(&to, Expected::Absent)?;
        // Outside the brokered grants, the program could put a symlink there after the broker has looked.
        if from.is(libc::S_IFLNK) || !self.rules.any(|it| it.is_brokered(&from.path)) {
            self.may_put_symlink(&to)?;
        }
        self.link_guarded(&from, &to)?;
        if to.found.is_none() {
            self.broker.recording.before(
                &from,
                if from.is(libc::S_IFREG) {
                    Touch::Write
                } else {
                    Touch::Metadata
                },
            )?;
            self.broker.recording.before(&to, Touch::Write)?;
            self.broker.recording.note_object(&to.path);
        }
        let follows = match from.is_held() {
            true => AtFlags::AT_SYMLINK_FOLLOW,
            false => AtFlags::empty(),
        };
        self.rights.finish(move || {
            // All of it moves here, because a held file's entry lasts only as long as its descriptor.
            let from = from;
            linkat(&*from.dir, &*from.name, &*to.dir, &*to.name, follows)
        })
    }

    fn may_take_away(&self, entry: &Location, expected: Expected) -> Result<()> {
        self.may_change(entry, expected)?;
        let is_pinned =
            entry.is(libc::S_IFLNK) && self.rules.any(|it| it.names.pinning(&entry.path).is_some());
        (!is_pinned).then_some(()).ok_or(Errno::EACCES)
    }

    fn may_put_symlink(&self, at: &Location) -> Result<()> {
        let is_on_the_way = self
            .rules
            .any(|it| it.names.passing_through(&at.path).is_some());
        (!is_on_the_way).then_some(()).ok_or(Errno::EACCES)
    }

    /// After EXDEV, `mv` and the like copy each file, and each of those calls is judged.
    fn may_move(&self, from: &Location, to: &Location) -> Result<()> {
        if from.is(libc::S_IFLNK) {
            self.may_put_symlink(to)?;
        }
        let is_directory = from.is(libc::S_IFDIR);
        let is_stopped = self.rules.any(|it| {
            it.stopping_move(&from.path, &to.path, is_directory)
                .is_some()
        });
        (!is_stopped).then_some(()).ok_or(Errno::EXDEV)
    }
}
