//! Two opens that everyday tools cannot do without, in a run with a private home.

use super::call::Call;
use super::open::sealed;
use crate::caller::Answer;
use crate::interest::CHANGING;
use crate::request::Name;
use nix::Result;
use nix::errno::Errno;
use nix::unistd::{Whence, lseek};
use sandbox_plan::FileRules;
use std::fs::File;
use std::path::PathBuf;

const PASSWD: &str = "/etc/passwd";

/// The directories above the project that no rule grants. They are opened before the broker is
/// confined, because a Landlock right to list one would extend to all below it.
pub fn open_above(rules: &FileRules) -> Vec<(PathBuf, File)> {
    let above = rules.listed_above.iter().flat_map(|it| it.ancestors());
    let closed = above.filter(|it| !rules.is_readable(it) && rules.names.matching(it).is_none());
    closed
        .filter_map(|dir| Some((dir.into(), File::open(dir).ok()?)))
        .collect()
}

impl Call<'_, '_> {
    /// There is no answer for any other open.
    pub(super) fn open_eased(&self, name: &Name, flags: i32) -> Result<Option<Answer>> {
        match &self.broker.rules.account {
            _ if flags & CHANGING != 0 => Ok(None),
            _ if flags & libc::O_DIRECTORY != 0 => self.open_directory(name, flags).map(Some),
            Some(account) if name.text == PASSWD => {
                let listed = self
                    .rights
                    .act(|| std::fs::read(PASSWD).map_err(|_| Errno::EACCES))?;
                let file = sealed(&[account.as_bytes(), &listed].concat(), 0o644)?;
                self.caller.answer_with(&file, flags).map(Some)
            }
            _ => Ok(None),
        }
    }

    fn open_directory(&self, name: &Name, flags: i32) -> Result<Answer> {
        let found = self
            .locate_file(name)
            .ok()
            .filter(|_| !self.rights.is_layered());
        let above = found.and_then(|at| self.broker.above.iter().find(|it| it.0 == at.path));
        // Landlock judges any other, as it does each listing that is not reported.
        let Some((_, dir)) = above else {
            return Ok(Answer::Continue);
        };
        lseek(dir, 0, Whence::SeekSet)?;
        self.caller
            .answer_with(&dir.try_clone().map_err(|_| Errno::EMFILE)?.into(), flags)
    }
}
