//! The file broker's part of a run's record: it saves before each change, and notes programs and refusals.
//!
//! A file that cannot be saved is counted in the record, and does not stop the program's call.

use super::location::Location;
use nix::errno::Errno;
use nix::sys::stat::FileStat;
use sandbox_changes::undo::{Access, Entry, Recorder, Touch};
use sandbox_events::record::MAX_COUNTED;
use std::ffi::OsString;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

const MAX_OBJECTS: usize = 100_000;

/// The default records nothing.
#[derive(Clone, Default)]
pub struct Recording(Option<Arc<Shared>>);

struct Shared {
    /// The name of the run's directory in the store. Landlock lets the broker write there.
    own_name: OsString,
    state: Mutex<State>,
}

struct State {
    recorder: Recorder,
    /// How many programs, refusals, held changes and objects have been noted.
    notes: [usize; 4],
}

impl Recording {
    pub fn new(recorder: Recorder, dir: &Path) -> Recording {
        let own_name = dir.file_name().unwrap_or_default().into();
        Recording(Some(Arc::new(Shared {
            own_name,
            state: Mutex::new(State {
                recorder,
                notes: [0; 4],
            }),
        })))
    }

    fn state(&self) -> Option<MutexGuard<'_, State>> {
        Some(
            self.0
                .as_ref()?
                .state
                .lock()
                .expect("a panic ends the process"),
        )
    }

    fn with<T>(&self, act: impl FnOnce(&mut Recorder) -> T) -> Option<T> {
        self.state().map(|mut it| act(&mut it.recorder))
    }

    /// The directory in which files are saved.
    pub fn directory(&self) -> std::io::Result<Option<OwnedFd>> {
        self.with(|it| it.descriptors()[0].try_clone_to_owned())
            .transpose()
    }

    pub(super) fn descriptors(&self) -> Vec<RawFd> {
        self.with(|it| it.descriptors().map(|it| it.as_raw_fd()).into())
            .unwrap_or_default()
    }

    /// It goes by the name alone, so that no second mount leads there.
    pub(super) fn is_own(&self, path: &Path) -> bool {
        self.0.as_ref().is_some_and(|it| {
            path.as_os_str()
                .as_bytes()
                .split(|byte| *byte == b'/')
                .any(|name| name == it.own_name.as_bytes())
        })
    }

    /// Whether `at` is a descriptor's file that was removed from the project, and may now be a saved one.
    fn is_saved(&self, at: &Location) -> bool {
        at.is(libc::S_IFREG)
            && at.is_removed()
            && at.found.is_some_and(|it| it.st_nlink > 0)
            && self.with(|it| it.relative(&at.path).is_some()) == Some(true)
    }

    pub(super) fn would_save(&self, path: &Path) -> bool {
        self.with(|it| it.would_save(path)) == Some(true)
    }

    /// It fails only for a write to a saved file, and for the move of a directory that cannot be saved whole.
    pub(super) fn before(&self, at: &Location, touch: Touch) -> nix::Result<()> {
        if self.0.is_some() && at.is_held() && at.is_removed() {
            return (touch == Touch::Metadata || !self.is_saved(at))
                .then_some(())
                .ok_or(Errno::EACCES);
        }
        self.before_path(&at.path, at.found.as_ref(), touch)
    }

    /// The same for a file that was not named by a descriptor.
    pub(super) fn before_path(
        &self,
        path: &Path,
        found: Option<&FileStat>,
        touch: Touch,
    ) -> nix::Result<()> {
        let saved = self.with(|it| it.before(path, found, touch));
        saved.transpose().map(drop).map_err(|_| Errno::EXDEV)
    }

    pub(super) fn before_rename(
        &self,
        from: &Location,
        to: &Location,
        is_exchange: bool,
    ) -> nix::Result<()> {
        // What a directory takes into or out of the project would pass unrecorded. `mv` then copies.
        let has_directory = from.is(libc::S_IFDIR) || (is_exchange && to.is(libc::S_IFDIR));
        if has_directory
            && self.with(|it| it.relative(&from.path).is_some() != it.relative(&to.path).is_some())
                == Some(true)
        {
            return Err(Errno::EXDEV);
        }
        self.before(from, Touch::Move)?;
        self.before(
            to,
            if is_exchange {
                Touch::Move
            } else {
                Touch::Remove
            },
        )?;
        self.with(Recorder::expect_move);
        self.note_object(&to.path);
        Ok(())
    }

    pub(super) fn forget_call(&self) {
        self.with(Recorder::forget_call);
    }

    pub(super) fn finish_call(&self) {
        self.with(Recorder::finish);
    }

    pub(super) fn settle(&self) {
        self.with(Recorder::settle);
    }

    fn note(&self, kind: usize, most: usize, entry: Entry) {
        if let Some(mut state) = self.state().filter(|it| it.notes[kind] < most) {
            state.notes[kind] += usize::from(state.recorder.note(&entry));
        }
    }

    pub(super) fn note_held(&self, path: &Path) {
        self.note(2, MAX_COUNTED, Entry::Held(path.as_os_str().as_bytes()))
    }

    pub(super) fn note_program(&self, name: &[u8]) {
        self.note(0, MAX_COUNTED, Entry::Program(name))
    }

    pub(super) fn note_refusal(&self, access: Access, path: &Path, program: &[u8]) {
        let entry = Entry::Refused(access, path.as_os_str().as_bytes(), program);
        self.note(1, MAX_COUNTED, entry)
    }

    pub(super) fn is_on(&self) -> bool {
        self.0.is_some()
    }

    /// `path` is about to get a file.
    pub(super) fn note_object(&self, path: &Path) {
        let mut names = path.as_os_str().as_bytes().rsplit(|byte| *byte == b'/');
        if let (Some(rest), Some(start @ [_, _]), Some(b"objects")) =
            (names.next(), names.next(), names.next())
            && [38, 62].contains(&rest.len())
            && start.iter().chain(rest).all(u8::is_ascii_hexdigit)
        {
            self.note(
                3,
                MAX_OBJECTS,
                Entry::Object(&String::from_utf8_lossy(&[start, rest].concat())),
            )
        }
    }
}
