//! `fs.copy`: keeping copies of the host's files in a private home.

use super::adapt;
use super::directory::{Directory, is};
use nix::sys::stat::{FileStat, fstat, stat};
use policy_format::text::escape;
use sandbox_plan::{Home, Placed, Resolver};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// As many directories deep as a path has room for symlinks.
const MAX_DEPTH: usize = 40;
const MAX_ADAPTED: u64 = 16 << 20;

/// A file's inode, size and time of modification.
type Version = (u64, i64, i64, i64);

/// For each copied file, by its place in the home.
pub type Copied = BTreeMap<OsString, Versions>;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Versions {
    host: Option<Version>,
    copy: Version,
    /// The length of what the loader has added, which depends on the policy.
    added: usize,
}

fn version(it: &FileStat) -> Version {
    (it.st_ino, it.st_size, it.st_mtime, it.st_mtime_nsec)
}

pub struct Copier<'a> {
    home: &'a Home,
    dir: &'a Directory,
    copied: &'a mut Copied,
    messages: &'a mut Vec<String>,
    seen: BTreeSet<OsString>,
    resolver: Resolver,
    /// The directories that are being copied, against a symlink that leads back up.
    above: Vec<(libc::dev_t, u64)>,
}

/// Brings the copies up to date, and removes those whose originals have gone.
pub fn update(
    home: &Home,
    dir: &Directory,
    copied: &mut Copied,
    messages: &mut Vec<String>,
) -> io::Result<()> {
    let (seen, resolver, above) = Default::default();
    let mut copier = Copier {
        home,
        dir,
        copied,
        messages,
        seen,
        resolver,
        above,
    };
    for copy in &home.copies {
        let about = |it: io::Error| {
            io::Error::new(
                it.kind(),
                format!("cannot copy {}: {it}", escape(&copy.source)),
            )
        };
        copier.copy(copy, true).map_err(about)?;
    }
    let is_gone = |at: &OsString, _: &mut Versions| {
        let is_hidden = || {
            home.on_host(&home.dir.join(at))
                .is_some_and(|it| home.is_hidden(&it))
        };
        !copier.seen.contains(at)
            && (home
                .copies
                .iter()
                .any(|it| Path::new(at).starts_with(&it.at))
                || is_hidden())
    };
    for (at, versions) in copier.copied.extract_if(.., is_gone) {
        let (parent, name) = dir.parent(at.as_ref())?;
        if parent
            .look(name)?
            .is_some_and(|it| version(&it) == versions.copy)
        {
            parent.remove(name)?;
        }
    }
    Ok(())
}

impl Copier<'_> {
    fn copy(&mut self, copy: &Placed, is_named: bool) -> io::Result<()> {
        let real = self.home.to_copy(&copy.source, &mut self.resolver);
        let found = real.as_deref().and_then(|it| stat(it).ok());
        match (real, found) {
            (Some(real), Some(found)) if is(&found, libc::S_IFDIR) => {
                self.directory(copy, &real, &found)
            }
            (Some(real), Some(found)) if is(&found, libc::S_IFREG) => {
                self.file(copy, Some((&real, found)), is_named)
            }
            _ if is_named && adapt::is_always_there(self.home, copy) => self.file(copy, None, true),
            _ => Ok(()),
        }
    }

    fn directory(&mut self, copy: &Placed, real: &Path, found: &FileStat) -> io::Result<()> {
        let identity = (found.st_dev, found.st_ino);
        let is_store = [&self.home.dir, &self.home.records]
            .iter()
            .any(|it| it.parent() == Some(real) || it.ancestors().nth(2) == Some(real));
        if is_store || self.above.contains(&identity) || self.above.len() >= MAX_DEPTH {
            return Ok(());
        }
        let entries = match real.read_dir() {
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::PermissionDenied | io::ErrorKind::NotFound
                ) =>
            {
                return Ok(());
            }
            entries => entries?,
        };
        self.above.push(identity);
        for entry in entries {
            let entry = entry?;
            self.copy(
                &Placed {
                    at: copy.at.join(entry.file_name()),
                    source: copy.source.join(entry.file_name()),
                },
                false,
            )?;
        }
        self.above.pop();
        Ok(())
    }

    fn file(
        &mut self,
        copy: &Placed,
        source: Option<(&Path, FileStat)>,
        is_named: bool,
    ) -> io::Result<()> {
        let (key, host) = (copy.at.as_os_str(), source.map(|it| version(&it.1)));
        self.seen.insert(key.into());
        let (known, added) = (
            self.copied.get(key).copied(),
            adapt::appendix(self.home, copy).len(),
        );
        if known.is_some_and(|it| it.host == host && it.added == added)
            && self.home.dir.join(&copy.at).symlink_metadata().is_ok()
        {
            return Ok(());
        }
        let open = |real| {
            File::options()
                .read(true)
                .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
                .open(real)
        };
        let file = match source.map(|it| open(it.0)).transpose() {
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::NotFound | ErrorKind::PermissionDenied
                ) =>
            {
                return Ok(());
            }
            file => file?,
        };
        let (parent, name) = self.dir.parent(&copy.at)?;
        let is_runs = parent
            .look(name)?
            .is_some_and(|it| known.is_none_or(|known| known.copy != version(&it)));
        if let Some(kept) = is_runs.then(|| parent.clear(name)).transpose()?.flatten() {
            let (source, kept) = (
                escape(&copy.source),
                escape(self.home.dir.join(copy.at.with_file_name(kept))),
            );
            self.messages.push(format!(
                "{source} has changed, and replaces the version that a run had saved; that is now {kept}"
            ));
        }
        let mode = source.map_or(0, |it| u64::from(it.1.st_mode) as u32);
        let written = match file {
            Some(file) if !is_named || !adapt::is_adapted(self.home, copy) => {
                parent.write(name, file, mode)?
            }
            file => {
                let mut bytes = Vec::new();
                file.map(|it| it.take(MAX_ADAPTED).read_to_end(&mut bytes))
                    .transpose()?;
                parent.write(name, &adapt::adapt(self.home, copy, &bytes)[..], mode)?
            }
        };
        self.copied.insert(
            key.into(),
            Versions {
                host,
                added,
                copy: version(&fstat(&written)?),
            },
        );
        Ok(())
    }
}
