//! What a run's record says of a call: the program that it starts, or that it was refused.

use super::call::Call;
use super::location::Location;
use crate::interest::CHANGING;
use crate::request::{Name, Request};
use sandbox_changes::undo::Access;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

impl Call<'_, '_> {
    /// `at` is the file that `name` is about to start.
    pub(super) fn note_program(&self, name: &Name, at: &Location) {
        if at.is(libc::S_IFREG) && at.found.is_some_and(|it| it.st_mode & 0o111 != 0) {
            let given = Path::new(&name.text)
                .file_name()
                .filter(|_| !at.is_held())
                .or(at.path.file_name());
            self.broker
                .recording
                .note_program(given.unwrap_or_default().as_bytes())
        }
    }

    pub(super) fn note_refusal(&self, request: &Request) {
        let (access, name) = match request {
            _ if !self.broker.recording.is_on() => return,
            Request::Open { name, flags, .. } if flags & CHANGING == 0 => (Access::Read, name),
            Request::Execute(name) => (Access::Execute, name),
            Request::Open { name, .. }
            | Request::Make(name, _)
            | Request::Remove { name, .. }
            | Request::Truncate(name, _)
            | Request::Change(name, _) => (Access::Write, name),
            Request::Rename { to, .. } | Request::Link { to, .. } => (Access::Write, to),
        };
        if let Ok(at) = self.locate_file(name) {
            let is_new = access == Access::Write
                && at.found.is_none()
                && matches!(request, Request::Open { .. });
            self.note_refused(if is_new { Access::Create } else { access }, &at)
        }
    }

    pub(super) fn note_refused(&self, access: Access, at: &Location) {
        if self.broker.recording.is_on() {
            self.broker
                .recording
                .note_refusal(access, &at.path, &self.caller.name())
        }
    }
}
