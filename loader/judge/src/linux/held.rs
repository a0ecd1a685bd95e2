//! The changes that wait for the user: at most one for each path of a project.

use super::settings::Edit;
use super::store::{self, Project};
use ring::digest::{Context, SHA256};
use sandbox_plan::any_encoding;
use sandbox_plan::guards::questions::Content;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

pub const MAX_CHANGES: usize = 1000;
pub const MAX_BYTES: u64 = 64 << 20;

/// A hash of a [`Content`].
pub type Version = [u8; 32];

#[derive(Clone, Serialize, Deserialize)]
pub struct Held {
    #[serde(with = "any_encoding")]
    pub path: PathBuf,
    pub change: Change,
    pub author: Author,
    pub in_index: InIndex,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Author {
    Program,
    /// Git, which has the contents too.
    Git,
    /// Git, which has since let go of them, as `stash pop` does.
    GitAlone,
}

/// Whether git believes that the file has been changed.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum InIndex {
    No,
    /// It has checked the file out, and has not recorded the path yet.
    Soon,
    /// The path is marked skip-worktree, unless the index has the file as it still is.
    Tracked,
    /// It has a conflict there.
    Unmerged,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Change {
    File {
        base: Option<Version>,
        new: Option<Content>,
    },
    /// Git's configuration is held by key, because other keys go on changing meanwhile.
    Settings(Vec<Edit>),
}

fn hash(parts: &[&[u8]]) -> Version {
    let mut context = Context::new(&SHA256);
    parts.iter().for_each(|part| context.update(part));
    *context
        .finish()
        .as_ref()
        .first_chunk()
        .expect("SHA-256 has this size")
}

pub fn version(content: &Content) -> Version {
    hash(&[&content.git_mode().to_le_bytes(), &content.bytes])
}

impl Held {
    pub fn is_checkout(&self) -> bool {
        self.in_index != InIndex::No
    }

    /// Whether work would be lost if a change by `other` took its place. In a direct run, git would have
    /// refused to overwrite it, or the program would have read it first.
    pub(super) fn is_lost_to(&self, other: Author) -> bool {
        match self.author {
            Author::Program => other != Author::Program && self.in_index != InIndex::Unmerged,
            Author::Git => false,
            Author::GitAlone => true,
        }
    }

    fn digest(&self) -> Version {
        hash(&[
            self.path.as_os_str().as_encoded_bytes(),
            &[0],
            &postcard::to_allocvec(&self.change).expect("it is plain data"),
        ])
    }
}

impl Project {
    fn entry(&self, path: &Path) -> PathBuf {
        self.file("held").join(store::id(path))
    }

    /// In the order of their paths.
    pub fn held(&self) -> io::Result<Vec<Held>> {
        let files = store::list(&self.file("held"))?;
        let all = files
            .iter()
            .filter_map(|file| store::read(file).transpose());
        let mut all = all.collect::<io::Result<Vec<Held>>>()?;
        all.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(all)
    }

    /// Without those that are damaged.
    pub fn readable_held(&self) -> io::Result<Vec<Held>> {
        let files = store::list(&self.file("held"))?;
        Ok(files
            .iter()
            .filter_map(|it| store::read(it).ok()?)
            .collect())
    }

    pub fn has_held(&self) -> bool {
        store::list(&self.file("held")).is_ok_and(|it| !it.is_empty())
    }

    pub fn held_at(&self, path: &Path) -> io::Result<Option<Held>> {
        store::read(&self.entry(path))
    }

    /// It takes the place of an earlier change to the same path.
    pub(super) fn hold(&self, held: &Held) -> io::Result<()> {
        let (file, mut others) = (self.entry(&held.path), store::list(&self.file("held"))?);
        others.retain(|it| *it != file);
        let used: u64 = others
            .iter()
            .flat_map(|it| it.metadata())
            .map(|it| it.len())
            .sum();
        let size = postcard::to_allocvec(held).map_err(io::Error::other)?.len() as u64;
        if others.len() >= MAX_CHANGES || used + size > MAX_BYTES {
            let limit = format!(
                "a project holds at most {MAX_CHANGES} changes and {} MiB",
                MAX_BYTES >> 20
            );
            return Err(io::Error::new(ErrorKind::QuotaExceeded, limit));
        }
        store::write(&file, held)
    }

    pub fn drop_held(&self, path: &Path) -> io::Result<()> {
        match fs::remove_file(self.entry(path)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }

    /// Drops every held change, damaged ones too.
    pub fn drop_all_held(&self) -> io::Result<()> {
        let files = store::list(&self.file("held"))?;
        files.iter().try_for_each(fs::remove_file)?;
        store::write(&self.file("shown"), &BTreeSet::<Version>::new())
    }

    /// A run can go on while the user reads, so `apply` takes only what was shown, once anything was.
    pub fn note_shown<'h>(&self, shown: impl Iterator<Item = &'h Held>) -> io::Result<()> {
        let present = BTreeSet::from_iter(self.held()?.iter().map(Held::digest));
        let mut digests = &self.shown()? & &present;
        digests.extend(shown.map(Held::digest));
        store::write(&self.file("shown"), &digests)
    }

    pub fn is_unseen(&self, held: &Held) -> io::Result<bool> {
        let shown = self.shown()?;
        Ok(!shown.is_empty() && !shown.contains(&held.digest()))
    }

    fn shown(&self) -> io::Result<BTreeSet<Version>> {
        Ok(store::read(&self.file("shown"))?.unwrap_or_default())
    }
}
