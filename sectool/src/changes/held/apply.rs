//! Making one held change. Each step can be done again after an interruption.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{self, AtFlags, Mode, OFlags};
use sandbox_changes::Tree;
use sandbox_judge::settings::{self, Edit};
use sandbox_judge::{Programs, show_to_git};
use sandbox_plan::guards::DRAFT;
use sandbox_plan::guards::questions::Content;

use super::item::Item;

pub fn make(item: &Item, programs: &Programs) -> io::Result<()> {
    let path = &*item.held.path;
    let (dir, name) = (
        path.parent().unwrap_or(path),
        path.file_name().unwrap_or_default(),
    );
    let edited = item
        .edits()
        .zip(item.now.as_ref())
        .map(|(edits, now)| edit(now, edits, programs));
    let edited = edited.transpose()?;
    match edited.as_ref().or(item.content()) {
        new if new == item.now.as_ref() => {}
        Some(new) => replace(&directory(dir)?, name, new, item.now.as_ref())?,
        None => fs::unlinkat(&Tree::at(dir)?.0, name, AtFlags::empty())?,
    }
    if item.held.is_checkout() {
        show_to_git(programs, path)?;
    }
    Ok(())
}

/// Opens `path`, and makes what is absent of it. It follows no symlink.
fn directory(path: &Path) -> io::Result<Tree> {
    match (Tree::at(path), path.parent(), path.file_name()) {
        (Err(error), Some(parent), Some(name)) if error.kind() == ErrorKind::NotFound => {
            let parent = directory(parent)?;
            fs::mkdirat(&parent.0, name, Mode::from_raw_mode(0o777))?;
            parent.directory(name)
        }
        (opened, ..) => opened,
    }
}

/// A file that is there keeps its mode, but for whether it can be executed.
fn mode(new: &Content, old: Option<&Content>) -> u32 {
    let kept = old.filter(|it| !it.is_symlink()).map(|it| it.mode & 0o666);
    match (kept, new.mode & 0o100) {
        (Some(kept), 0) => kept,
        (Some(kept), _) => kept | (kept & 0o444) >> 2,
        (None, _) => new.mode & 0o775 | 0o400,
    }
}

/// No run may touch the draft, so none can change it before the rename.
fn replace(Tree(dir): &Tree, name: &OsStr, new: &Content, old: Option<&Content>) -> io::Result<()> {
    let draft = format!("{DRAFT}apply");
    let remove_draft = || _ = fs::unlinkat(dir, &draft, AtFlags::empty());
    let attempt = || {
        if new.is_symlink() {
            fs::symlinkat(new.target(), dir, &draft)?;
        } else {
            let flags = OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY | OFlags::CLOEXEC;
            let mut file = File::from(fs::openat(dir, &draft, flags, Mode::empty())?);
            file.write_all(&new.bytes)?;
            fs::fchmod(&file, Mode::from_raw_mode(mode(new, old)))?;
            file.sync_all()?;
        }
        Ok(fs::renameat(dir, &draft, dir, name)?)
    };
    remove_draft();
    attempt().inspect_err(|_| remove_draft())
}

/// The file of configuration `now`, as git leaves it after `edits`.
fn edit(now: &Content, edits: &[Edit], programs: &Programs) -> io::Result<Content> {
    let scratch = tempfile::tempdir()?;
    let file = scratch.path().join("config");
    std::fs::write(&file, &now.bytes)?;
    let config = |action: &str, words: &[&[u8]]| {
        let git = programs
            .git()?
            .args(["config", "--file"])
            .args([&file])
            .args([action, "--"]);
        git.args(words.iter().map(|it| OsStr::from_bytes(it)))
            .answer()
    };
    let before = settings::parse(programs, &now.bytes)?;
    for Edit { key, new, .. } in edits
        .iter()
        .filter(|it| settings::values(&before, &it.key) != it.new)
    {
        if new.is_empty() {
            config("--unset-all", &[key])?;
        }
        for (index, value) in new.iter().enumerate() {
            config(
                if index == 0 { "--replace-all" } else { "--add" },
                &[key, value],
            )?;
        }
    }
    let bytes = std::fs::read(&file)?;
    // A run can write the temporary directory of the host, if its policy says so.
    let after = settings::parse(programs, &bytes)?;
    let is_held = |made: &Edit| {
        edits
            .iter()
            .any(|it| it.key == made.key && it.new == made.new)
    };
    match settings::edits(&before, &after).iter().all(is_held) {
        true => Ok(Content {
            bytes,
            mode: now.mode,
        }),
        false => Err(io::Error::other(
            "git has made other settings than those that are held",
        )),
    }
}
