//! The other names of the files that a `**` pattern matches: what a symlink leads to, and hard links.
//!
//! Only a search of the whole tree finds those. It is put off until a path outside the system's own
//! directories is first judged, so that a start takes no longer in a large project.

use crate::glob::{self, Glob};
use crate::paths::within;
use crate::patterns::{Match, Patterns, Protection};
use crate::resolve::Resolver;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::OnceLock;

/// What a program reads in order to start.
#[rustfmt::skip]
const SYSTEM: [&str; 16] = [
    "/usr/lib", "/usr/lib64", "/usr/libexec", "/usr/bin", "/usr/sbin", "/usr/share", "/lib", "/lib64", "/bin", "/sbin",
    "/nix", "/proc", "/sys", "/dev", "/etc/ld.so.cache", "/etc/ld.so.preload",
];

#[derive(Default, Serialize, Deserialize)]
pub struct OtherNames {
    patterns: Vec<(Glob, Match)>,
    pub exempt: Vec<Glob>,
    #[serde(skip)]
    found: OnceLock<Box<Found>>,
}

#[derive(Default)]
pub struct Found {
    pub targets: Patterns,
    /// By device and inode.
    pub hard_links: BTreeMap<(u64, u64), Match>,
    /// A restriction whose search has failed. Any file may be one of its own.
    pub failed: Option<Match>,
}

impl OtherNames {
    pub fn add(&mut self, glob: Glob, by: Match) {
        self.patterns.push((glob, by));
    }

    pub fn is_well_formed(&self) -> bool {
        self.patterns
            .iter()
            .map(|it| &it.0)
            .chain(&self.exempt)
            .all(Glob::is_well_formed)
    }

    /// Whether one of them could be at or below `path`.
    #[inline]
    pub fn may_lie_at(&self, path: &Path) -> bool {
        !self.patterns.is_empty()
            && (!SYSTEM.iter().any(|dir| within(path, dir))
                || self
                    .patterns
                    .iter()
                    .any(|(glob, _)| within(path, &glob.root)))
    }

    /// What has been found, if that matters to `path`. The first such question starts the search.
    #[inline]
    pub fn for_path(&self, path: &Path) -> Option<&Found> {
        (self.may_lie_at(path)).then(|| &**self.found.get_or_init(|| self.search().into()))
    }

    fn search(&self) -> Found {
        let (mut found, mut resolver) = (Found::default(), Resolver::default());
        let globs = Vec::from_iter(self.patterns.iter().map(|(glob, _)| glob));
        for ((glob, by), matches) in self.patterns.iter().zip(glob::search(&globs)) {
            let outcomes = matches
                .paths
                .iter()
                .filter(|path| {
                    by.protection == Protection::ReadOnly
                        || !self.exempt.iter().any(|it| it.covers(path))
                })
                .map(|it| found.add(it, glob, *by, &mut resolver));
            let mut errors = Vec::from_iter(outcomes.filter_map(Result::err));
            errors.extend(matches.unlisted.into_iter().map(|(_, error)| error));
            if errors.iter().any(|it| !is_dead_end(it)) {
                found.failed = found.failed.max(Some(*by));
            }
        }
        found
    }
}

impl Found {
    fn add(
        &mut self,
        path: &Path,
        glob: &Glob,
        by: Match,
        resolver: &mut Resolver,
    ) -> io::Result<()> {
        let place = resolver.resolve(path)?;
        // A later run must find the way to a target that the pattern does not match itself.
        let is_matched = glob.covers(&place.path);
        for link in place
            .links
            .iter()
            .filter(|link| !is_matched || !glob.covers(link))
        {
            self.targets.pin(link, by);
        }
        // Package managers link all empty files to one, which holds nothing to hide.
        if let Some(file) = place
            .has_other_names
            .then(|| place.path.metadata())
            .transpose()?
            && (file.len() > 0 || by.protection == Protection::ReadOnly)
        {
            let strongest = self
                .hard_links
                .entry((file.dev(), file.ino()))
                .or_insert(by);
            *strongest = by.max(*strongest);
            // A later run must find this name too, to know the file by its others.
            self.targets.keep_reachable(&place.path, by);
        }
        if !place.is_blocked && !is_matched {
            self.targets.add(Glob::literal(place.path), by);
        }
        Ok(())
    }
}

/// Whether the program would get no further there either. A loop of symlinks has no error number.
fn is_dead_end(error: &io::Error) -> bool {
    use ErrorKind::*;
    matches!(error.kind(), NotFound | PermissionDenied | InvalidFilename)
        || error.raw_os_error().is_none()
}
