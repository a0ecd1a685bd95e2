//! Following a path as the program would, through the view's masks and private directories.

use super::index::{Identity, Right};
use super::{Cause, Decider};
use crate::symlinks::{self, Cursor};
use crate::{Effect, Kind, in_process_directory, within};
use std::cell::RefCell;
use std::ffi::OsStr;
use std::fs::Metadata;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The entries of /proc/PID that the kernel shows only to a process that may trace it.
const TRACED: &str = "auxv cwd environ exe fd fdinfo io map_files maps mem ns numa_maps pagemap \
                      personality root smaps smaps_rollup stack syscall";

struct Step {
    kind: Kind,
    /// The device and inode. There is none for an absent entry, or one that is not the host's.
    identity: Option<Identity>,
    /// Where this process can open an entry that exists only in the running program's view.
    in_run: Option<PathBuf>,
}

pub struct Walk<'a> {
    /// Absolute, with no `.` or `..`. Only its last part can be a symlink.
    pub path: PathBuf,
    /// One step for `path` and each of its ancestors, the root first.
    steps: Vec<Step>,
    /// A cause found on the way that decides the access, whatever the grants are.
    pub stop: Option<Cause<'a>>,
    /// The first entry on the way that a private directory hides.
    pub hidden: Option<PathBuf>,
    /// The first symlink that was followed, which the given path therefore names.
    pub first_link: Option<PathBuf>,
}

impl Walk<'_> {
    pub fn kind(&self) -> Kind {
        self.steps.last().map_or(Kind::Directory, |step| step.kind)
    }

    /// The path by which this process can open the end of the walk.
    pub fn source(&self) -> &Path {
        let in_run = self.steps.last().and_then(|step| step.in_run.as_ref());
        in_run.unwrap_or(&self.path)
    }

    /// The nearest ancestor that is a directory.
    pub fn directory(&self) -> &Path {
        let mut above = self.path.ancestors().zip(self.steps.iter().rev()).skip(1);
        let found = above.find(|(_, step)| step.kind == Kind::Directory);
        found.map_or(Path::new("/"), |(dir, _)| dir)
    }

    fn pop(&mut self) {
        if self.path.pop() {
            self.steps.pop();
        }
    }
}

/// A walk in progress.
struct Position<'w, 'a> {
    decider: &'w Decider<'a>,
    walk: &'w mut Walk<'a>,
}

impl Position<'_, '_> {
    /// No path leads through a denied directory, not even back out of it with `..`.
    fn stop_if_masked(&mut self) {
        if let Some(mask) = self.decider.index.masks.get(&self.walk.path)
            && mask.effect == Effect::Hide
        {
            self.walk.stop.get_or_insert(Cause::Restricted(mask.by));
        }
    }
}

impl Cursor for Position<'_, '_> {
    fn enter(&mut self, name: &OsStr, follows: bool) -> io::Result<Option<PathBuf>> {
        self.stop_if_masked();
        self.walk.path.push(name);
        self.decider.look(self.walk, follows)
    }

    fn leave(&mut self) -> io::Result<()> {
        self.stop_if_masked();
        if self.walk.kind() != Kind::Directory && self.walk.stop.is_none() {
            return Err(ErrorKind::NotFound.into());
        }
        self.walk.pop();
        Ok(())
    }

    fn move_to_root(&mut self) {
        self.walk.path.push("/");
        self.walk.steps.truncate(1);
    }
}

impl<'a> Decider<'a> {
    pub(super) fn walk(&self, path: &Path, follows_last: bool) -> io::Result<Walk<'a>> {
        let root = self.metadata(Path::new("/"))?;
        let mut walk = Walk {
            path: "/".into(),
            steps: vec![Step {
                kind: Kind::Directory,
                identity: Some((root.dev(), root.ino())),
                in_run: None,
            }],
            stop: None,
            hidden: None,
            first_link: None,
        };
        let mut position = Position {
            decider: self,
            walk: &mut walk,
        };
        symlinks::follow(&mut position, &self.plan.start.join(path), follows_last)?;
        crate::platform::respell(&mut walk.path);
        Ok(walk)
    }

    /// The rights that hold at the end of `walk`, nearest first, without its last `skipped` parts.
    pub(super) fn rights(&self, walk: &Walk, skipped: usize) -> impl Iterator<Item = Right<'a>> {
        let steps = walk.path.ancestors().zip(walk.steps.iter().rev());
        steps
            .enumerate()
            .skip(skipped)
            .flat_map(|(up, (path, step))| {
                let by_inode = step.identity.and_then(|id| self.index.by_inode.get(&id));
                // A rule on a file says nothing about what could take its place.
                let by_inode = by_inode.filter(|_| up == 0 || step.kind == Kind::Directory);
                let rights = by_inode.into_iter().chain(self.index.by_path.get(path));
                rights.flatten().copied()
            })
    }

    /// The private directory that takes the place of the host's `path`.
    pub(super) fn private(&self, path: &Path) -> Option<&'static str> {
        let view = self.plan.view.as_ref()?;
        let dir = *view.private.iter().find(|dir| within(path, dir))?;
        let mut inside = path.ancestors().take_while(|above| within(above, dir));
        (inside.all(|above| self.index.binds.get(above).is_none())).then_some(dir)
    }

    /// Adds the step for the last part of `walk.path`, or returns the target of a symlink to follow.
    fn look(&self, walk: &mut Walk<'a>, follows: bool) -> io::Result<Option<PathBuf>> {
        let found = match self.metadata(&walk.path) {
            Ok(found) => Some(found),
            Err(error) => match error.kind() {
                ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::PermissionDenied => {
                    None
                }
                _ => return Err(error),
            },
        };
        let private = self.private(&walk.path);
        let may_be_own = walk.stop.is_none() && (private.is_some() || found.is_none());
        let (in_run, own) = may_be_own
            .then(|| self.in_run(&walk.path))
            .flatten()
            .unzip();
        let found = own.or(found);
        let is_hidden = in_run.is_none()
            && private.is_some_and(|dir| walk.path != Path::new(dir))
            && self.index.private_parents.get(&walk.path).is_none();
        if walk.stop.is_none() && follows {
            walk.stop = self.in_proc(&walk.path);
        }
        let kind = match &found {
            None if self.index.made.get(&walk.path).is_some() => Kind::Directory,
            None => Kind::Absent,
            Some(found) if found.is_dir() => Kind::Directory,
            Some(found) if found.is_file() => Kind::File,
            Some(_) => Kind::Special,
        };
        if let Some(dir) = private.filter(|_| is_hidden && found.is_some()) {
            walk.stop.get_or_insert(Cause::Private(dir));
            walk.hidden.get_or_insert_with(|| walk.path.clone());
        }
        let identity = found
            .as_ref()
            .filter(|_| private.is_none() && in_run.is_none());
        let identity = identity.map(|found| (found.dev(), found.ino()));
        walk.steps.push(Step {
            kind,
            identity,
            in_run,
        });
        // Behind a hidden symlink lies the path that a grant would have to name.
        let goes_on = matches!(walk.stop, None | Some(Cause::Private(_)));
        if follows && goes_on && found.is_some_and(|found| found.is_symlink()) {
            let target = walk.source().read_link()?;
            walk.first_link.get_or_insert_with(|| walk.path.clone());
            walk.pop();
            return Ok(Some(target));
        }
        Ok(None)
    }

    /// The entry at `path` in the running program's view, and the path by which it was found.
    fn in_run(&self, path: &Path) -> Option<(PathBuf, Metadata)> {
        // The program's /proc numbers processes differently.
        let relative = path
            .strip_prefix("/")
            .ok()
            .filter(|_| !within(path, "/proc"))?;
        let path = self.run_root.as_ref()?.join(relative);
        let found = path.symlink_metadata().ok()?;
        Some((path, found))
    }

    /// A running program can create an entry in its private directory although the host has one of
    /// that name.
    pub(super) fn ignore_hidden_end(&self, walk: &mut Walk) {
        if self.run_root.is_some() && walk.hidden.as_ref() == Some(&walk.path) {
            (walk.stop, walk.hidden) = (None, None);
        }
    }

    /// `lstat`, from the cache if there is one.
    fn metadata(&self, path: &Path) -> io::Result<Metadata> {
        let Some(mut known) = self.known.as_ref().map(RefCell::borrow_mut) else {
            return path.symlink_metadata();
        };
        if let Some(found) = known.get(path.as_os_str()) {
            return Ok(found.clone());
        }
        let found = path.symlink_metadata()?;
        if found.is_dir() {
            known.insert(path.into(), found.clone());
        }
        Ok(found)
    }

    /// The cause that decides a path in /proc/PID. /proc/self resolves to this process, so its
    /// directory is treated as the program's own.
    fn in_proc(&self, path: &Path) -> Option<Cause<'a>> {
        let (process, rest) = in_process_directory(path)?;
        let mut names = rest.iter().map(|name| name.to_str().unwrap_or_default());
        let is_own = process == std::process::id();
        let has_pid_namespace =
            (self.plan.view.as_ref()).is_some_and(|view| view.has_pid_namespace);
        match (is_own, names.next(), names.next()) {
            (true, Some("fd"), Some(_)) => Some(Cause::Descriptor),
            (true, ..) => None,
            (false, name, _) => (has_pid_namespace || TRACED.split(' ').any(|t| Some(t) == name))
                .then_some(Cause::OtherProcess),
        }
    }
}
