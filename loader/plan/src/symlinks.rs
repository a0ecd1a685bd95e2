//! Follows a path through its symlinks, one component at a time, as the kernel does.

use std::ffi::OsStr;
use std::io;
use std::path::{Component, Path, PathBuf};

/// The kernel's own limit.
const MAX_LINKS: usize = 40;

/// A position in a file system, which may be the host's or a run's view of it.
pub trait Cursor {
    /// Moves to the entry `name`. If that is a symlink to follow, stays and returns its target.
    fn enter(&mut self, name: &OsStr, follows: bool) -> io::Result<Option<PathBuf>>;
    /// Moves to the parent directory.
    fn leave(&mut self) -> io::Result<()>;
    fn move_to_root(&mut self);
}

/// Moves `cursor` along `path`. A symlink at the very end is followed only if `follows_last`.
pub fn follow(cursor: &mut impl Cursor, path: &Path, follows_last: bool) -> io::Result<()> {
    follow_counting(cursor, path, follows_last, &mut 0)
}

fn follow_counting(
    cursor: &mut impl Cursor,
    path: &Path,
    follows_last: bool,
    links: &mut usize,
) -> io::Result<()> {
    let mut components = path.components().peekable();
    while let Some(component) = components.next() {
        match component {
            Component::Normal(name) => {
                let follows = follows_last || components.peek().is_some();
                if let Some(target) = cursor.enter(name, follows)? {
                    *links += 1;
                    if *links > MAX_LINKS {
                        return Err(io::Error::other("too many levels of symbolic links"));
                    }
                    follow_counting(cursor, &target, true, links)?;
                }
            }
            Component::ParentDir => cursor.leave()?,
            Component::RootDir => cursor.move_to_root(),
            Component::CurDir | Component::Prefix(_) => {}
        }
    }
    Ok(())
}
