//! Recording changes as they are made: `before` each, and `finish` when the call has been made.

use super::build_output::BuildOutput;
use super::history::in_git_directory;
use super::journal::{Content, Entry, JOURNAL, Journal, Old, Save, State, Tally};
use super::marks::{Mark, Marks};
use super::saves::Saves;
use crate::{Tree, acl};
use nix::fcntl::{AtFlags, OFlag, openat};
use nix::sys::stat::{FileStat, Mode, fstat, fstatat};
use sandbox_plan::guards::walk;
use sandbox_plan::within;
use sandbox_sys::lease;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// How many files wait to be settled. For any more, only the run's end tells its changes from later ones.
const MAX_UNSETTLED: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
pub enum Touch {
    Metadata,
    /// The path is made, or its file may be written, through any name.
    Write,
    /// The path is removed or replaced.
    Remove,
    /// Its file lives on under another name.
    Move,
}

pub struct Recorder {
    root: PathBuf,
    /// The same directory on the host's mount, from which a file can be linked into the store.
    project: Tree,
    /// Where the run's changes go to a layer, and not to the project.
    pub layered: Vec<PathBuf>,
    /// Whether a file that cannot be saved is an error, and not a loss.
    pub is_strict: bool,
    journal: Journal,
    saves: Saves,
    marks: Marks,
    output: BuildOutput,
    touched: Vec<Touched>,
    unsettled: Vec<PathBuf>,
    has_news: bool,
}

/// A path that the present call may change.
struct Touched {
    path: PathBuf,
    found: Option<State>,
    /// Whether a `Before` was written just now, and the link that it made.
    is_first: bool,
    link: Option<Save>,
    /// Whether a directory may come to lie there, or move away.
    may_move: bool,
}

fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

impl Recorder {
    /// `dir` is the run's, and may have a journal to go on with. `limit` is the most bytes to save.
    pub fn open(dir: &Path, root: &Path, limit: u64) -> io::Result<Recorder> {
        let (dir, mut marks) = (Tree(File::open(dir)?), Marks::default());
        let flags = OFlag::O_RDWR | OFlag::O_CREAT | OFlag::O_CLOEXEC;
        let file = openat(&dir.0, JOURNAL, flags, Mode::S_IRUSR | Mode::S_IWUSR)?;
        let mut saves = Saves::new(dir, limit);
        let journal = Journal::resume(file.into(), |entry| match entry {
            Entry::Before(
                path,
                Old {
                    content: Content::Saved(save),
                    ..
                },
            ) => {
                saves.next[usize::from(save.is_output)] = save.number + 1;
                marks.add(Mark::Content, path);
            }
            Entry::Made(path, _) | Entry::Making(path) => _ = marks.add(Mark::Content, path),
            _ => {}
        })?;
        Ok(Recorder {
            root: root.into(),
            project: Tree::at(root)?,
            layered: Vec::new(),
            is_strict: false,
            journal,
            saves,
            marks,
            output: BuildOutput::default(),
            touched: Vec::new(),
            unsettled: Vec::new(),
            has_news: false,
        })
    }

    /// The first is the run's directory.
    pub fn descriptors(&self) -> [BorrowedFd<'_>; 3] {
        [&self.saves.dir.0, &self.project.0, &self.journal.file].map(File::as_fd)
    }

    pub fn tally(&self) -> Tally {
        self.journal.tally
    }

    /// `path` from the project, if it lies there.
    pub fn relative<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        let is_own = within(path, &self.root) && !self.layered.iter().any(|it| within(path, it));
        let rest = is_own.then(|| &bytes(path)[bytes(&self.root).len()..])?;
        Some(OsStr::from_bytes(rest.strip_prefix(b"/").unwrap_or(rest)).as_ref())
    }

    /// Whether a write to the file at `path` may first have to save it.
    pub fn would_save(&mut self, path: &Path) -> bool {
        self.relative(path).is_some_and(|it| {
            !self.marks.has(Mark::Content, bytes(it)) || !self.marks.has(Mark::Open, bytes(it))
        })
    }

    /// `path` is absolute and has no symlink. With `Touch::Move`, a directory is saved with all that it holds,
    /// and it is an error if a part of it is closed.
    pub fn before(
        &mut self,
        path: &Path,
        found: Option<&FileStat>,
        touch: Touch,
    ) -> io::Result<()> {
        let Some(own) = self.relative(path) else {
            return Ok(());
        };
        let mut touched = Touched {
            path: own.into(),
            found: found.map(State::of),
            is_first: false,
            link: None,
            may_move: false,
        };
        if let Some(found) = found {
            let content = self.save(own, found, touch)?;
            touched.is_first = content.is_some();
            touched.link = content.and_then(|it| it.filter(|it| it.is_link));
        }
        let is_tree = touch == Touch::Move && touched.found.is_some_and(|it| it.is_directory());
        self.touched.push(touched);
        match is_tree {
            true => self.each_below(path, |recorder, path, found| {
                recorder.save(path, found, touch).map(drop)
            }),
            false => Ok(()),
        }
    }

    /// Records which absent paths the present call may make, so that a kill cannot leave one unrecorded.
    pub fn announce(&mut self) -> io::Result<()> {
        let absent = Vec::from_iter(
            self.touched
                .iter()
                .filter(|it| it.found.is_none())
                .map(|it| it.path.clone()),
        );
        absent
            .iter()
            .try_for_each(|path| self.append(&Entry::Making(bytes(path))))
    }

    /// The paths of the present call are those of a directory's rename.
    pub fn expect_move(&mut self) {
        self.touched.iter_mut().for_each(|it| it.may_move = true)
    }

    /// The present call has changed nothing, and has saved nothing.
    pub fn forget_call(&mut self) {
        self.touched.retain(|it| it.is_first)
    }

    /// Records what the present call has left at the paths that it has touched.
    pub fn finish(&mut self) -> io::Result<()> {
        std::mem::take(&mut self.touched)
            .iter()
            .try_for_each(|touched| {
                let (path, now) = (
                    &touched.path,
                    self.look(&touched.path).map(|it| State::of(&it)),
                );
                let identity = |state: Option<State>| state.map(|it| (it.inode, it.mode));
                let is_same = identity(now) == identity(touched.found);
                if let Some(link) = touched.link.filter(|_| is_same) {
                    // The call has failed, and the run could still write to that file.
                    self.saves.copy(&self.project, path, link)?;
                }
                let may_be_written =
                    now.is_some_and(|it| it.is_file()) && !self.marks.has(Mark::Open, bytes(path));
                if is_same && !touched.is_first && !may_be_written {
                    return Ok(());
                }
                let has_moved = |state: Option<State>| {
                    touched.may_move && !is_same && state.is_some_and(|it| it.is_directory())
                };
                if has_moved(touched.found) {
                    self.append(&Entry::Cleared(bytes(path)))?;
                }
                self.after(path, touched.found.is_none(), now)?;
                match has_moved(now) {
                    true => self
                        .each_below(&self.root.join(path), |recorder, path, found| {
                            recorder.after(path, true, Some(State::of(found)))
                        })
                        .inspect_err(|_| self.journal.tally.unrecorded += 1),
                    false => Ok(()),
                }
            })
    }

    /// Writes `entry`, unless it has been written before. Says whether it was new.
    pub fn note(&mut self, entry: &Entry) -> bool {
        let is_new = self.marks.add(
            Mark::Noted,
            &postcard::to_allocvec(entry).unwrap_or_default(),
        );
        is_new && self.append(entry).is_ok()
    }

    /// Records the size and the time of each file that the run has finished writing, by which a later change shows.
    pub fn settle(&mut self) {
        self.has_news |= !self.unsettled.is_empty();
        for path in std::mem::take(&mut self.unsettled) {
            let look = || {
                let file = self.project.file(&path)?;
                lease::take(&file).and_then(|()| Ok(State::of(&fstat(&file)?)))
            };
            match look() {
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.unsettled.push(path),
                found => {
                    self.marks.remove(Mark::Open, bytes(&path));
                    // With a second name, it could be written without a word about this one.
                    if let Some(state) = found.ok().filter(|it| it.links == 1) {
                        self.marks.settle(bytes(&path), Some(state));
                        let _ = self.append(&Entry::Settled(bytes(&path), state));
                    }
                }
            }
        }
        if std::mem::take(&mut self.has_news) {
            let _ = self.journal.tally.write(&self.journal.file);
        }
    }

    fn append(&mut self, entry: &Entry) -> io::Result<()> {
        self.has_news = true;
        self.journal
            .append(entry)
            .or_else(|error| if self.is_strict { Err(error) } else { Ok(()) })
    }

    fn look(&self, path: &Path) -> Option<FileStat> {
        fstatat(
            &self.project.0,
            path,
            AtFlags::AT_SYMLINK_NOFOLLOW | AtFlags::AT_EMPTY_PATH,
        )
        .ok()
    }

    fn each_below(
        &mut self,
        dir: &Path,
        mut visit: impl FnMut(&mut Self, &Path, &FileStat) -> io::Result<()>,
    ) -> io::Result<()> {
        walk(dir, &mut |path, kind| {
            match self
                .relative(path)
                .filter(|_| path != dir || kind.is_err())
                .map(|it| (it, self.look(it)))
            {
                Some((path, Some(found))) if kind.is_ok() => visit(self, path, &found)?,
                Some(_) => return Err(ErrorKind::PermissionDenied.into()),
                None => {}
            }
            Ok(true)
        })
    }

    fn is_output(&mut self, path: &Path) -> bool {
        self.output.covers(&self.project, bytes(path), |it| {
            self.marks.has(Mark::Content, it)
        })
    }

    /// There is nothing if this is not the first such change.
    fn save(
        &mut self,
        path: &Path,
        found: &FileStat,
        touch: Touch,
    ) -> io::Result<Option<Option<Save>>> {
        let (state, name) = (State::of(found), bytes(path));
        let mark = if touch == Touch::Metadata {
            Mark::Metadata
        } else {
            Mark::Content
        };
        // Git's files must all come from one moment.
        if self.marks.unsettle(name, Some(state))
            && state.is_file()
            && in_git_directory(name).is_none()
        {
            self.append(&Entry::Foreign(name))?;
            self.marks.remove(Mark::Content, name);
            self.marks.remove(Mark::Metadata, name);
        }
        if self.marks.has(Mark::Content, name)
            || (touch == Touch::Metadata && self.marks.has(mark, name))
        {
            return Ok(None);
        }
        let is_output = self.is_output(path);
        let file = match state.kind() {
            libc::S_IFREG => self.project.file(path).ok(),
            libc::S_IFDIR => self.project.directory(path).ok().map(|it| it.0),
            _ => None,
        };
        let acl = file.and_then(|it| acl::get(&it, acl::ACCESS).ok()?);
        let target = (state.kind() == libc::S_IFLNK).then(|| self.project.target(path));
        let kept = (state.is_file() && touch != Touch::Metadata).then(|| {
            // A link is no copy while the run can still write to the file. For build output that is accepted.
            let may_link = (touch == Touch::Remove && state.links == 1)
                || (touch != Touch::Write && is_output);
            self.saves.keep(
                &self.project,
                path,
                found,
                is_output,
                may_link,
                &mut self.journal.tally,
            )
        });
        let (content, save) = match (kept, &target) {
            (Some(Ok(save)), _) => (Content::Saved(save), Some(save)),
            (Some(Err(error)), _) if self.is_strict => return Err(error),
            (Some(Err(_)), _) | (_, Some(Err(_))) => {
                self.journal.tally.lost[usize::from(is_output)] += 1;
                (Content::Lost, None)
            }
            (_, Some(Ok(target))) => (Content::Target(target.as_bytes()), None),
            (None, None) => (Content::Untouched, None),
        };
        self.append(&Entry::Before(
            name,
            Old {
                state,
                content,
                acl: acl.as_deref(),
                saved_as: Default::default(),
            },
        ))?;
        self.marks.add(mark, name);
        Ok(Some(save))
    }

    fn after(&mut self, path: &Path, was_absent: bool, now: Option<State>) -> io::Result<()> {
        let name = bytes(path);
        match now {
            Some(_) => _ = self.marks.unsettle(name, now),
            None => {
                self.marks.remove(Mark::Open, name);
                self.marks.settle(name, None)
            }
        }
        if now.is_some_and(|it| it.is_file())
            && self.marks.add(Mark::Open, name)
            && self.unsettled.len() < MAX_UNSETTLED
            && !self.is_output(path)
        {
            self.unsettled.push(path.into());
        }
        match now {
            Some(now) if was_absent && self.marks.add(Mark::Content, name) => {
                self.append(&Entry::Made(name, now))
            }
            _ => self.append(&Entry::After(name, now)),
        }
    }
}
