//! Git directories, under any name. A guard on `DIR/config` or on `DIR/.git/config` guards the git
//! directory `DIR`, and those inside it.

use super::{Guard, Guards, Role};
use crate::patterns::Match;
use policy_format::git_file::{GitFile, is_link_test};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The entries by which git recognises one.
const MARKERS: [&str; 4] = ["HEAD", "objects", "refs", "commondir"];

fn has(dir: &Path, name: &str) -> bool {
    dir.join(name).symlink_metadata().is_ok()
}

fn is_complete(has: impl Fn(&str) -> bool) -> bool {
    has("HEAD") && (has("commondir") || (has("objects") && has("refs")))
}

/// Whether git may take `dir` for a git directory.
pub fn is_git_directory(dir: &Path) -> bool {
    is_complete(|name| has(dir, name))
}

fn is_called(path: &Path, name: &str) -> bool {
    crate::last_name(path).eq_ignore_ascii_case(name.as_bytes())
}

/// What the git directories around a path say of it.
pub(super) struct InGit {
    pub guard: Option<Guard>,
    pub is_sample: bool,
    /// Its role, should a pattern match it.
    pub named_role: Role,
}

impl Guards {
    /// The guard that `dir` would be under as a git directory, by the policy's patterns.
    pub fn on_repository(&self, dir: &Path) -> Option<Match> {
        let matching = |path: &Path| {
            self.anchored
                .matching(path)
                .or_else(|| self.floating.matching(path))
        };
        let own = matching(&dir.join("config")).or_else(|| matching(&dir.join(".git/config")));
        let found = own.or_else(|| Some(self.git_directories(dir).first()?.1));
        found.filter(|_| !self.is_exception(dir))
    }

    /// The guarded git directories above `path`, outermost first.
    pub fn git_directories<'p>(&self, path: &'p Path) -> Vec<(&'p Path, Match)> {
        let (bytes, mut found, mut end) =
            (path.as_os_str().as_bytes(), Vec::<(&Path, Match)>::new(), 0);
        let (leads, mut last) = (self.leads(), &b""[..]);
        for name in bytes.split(|byte| *byte == b'/').skip(1) {
            let dir = Path::new(OsStr::from_bytes(&bytes[..end.max(1)]));
            // Another program can make one at any time, so each name that git acts on is a reason to look.
            let is_one = || {
                last.eq_ignore_ascii_case(b".git")
                    || (leads.repositories.get(dir).is_some()
                        && (has(dir, "HEAD") || has(dir, "config")))
                    || (GitFile::may_start_with(name) && is_git_directory(dir))
            };
            let guard = || {
                let matching = |path: &Path| {
                    self.anchored
                        .matching(path)
                        .or_else(|| self.floating.matching(path))
                };
                (found.first().map(|it| it.1))
                    .or_else(|| matching(&dir.join("config")))
                    .or_else(|| matching(&dir.join(".git/config")))
            };
            let by = leads.git_directories.get(dir).copied();
            let by = by.or_else(|| is_one().then(guard)?);
            found.extend(by.map(|by| (dir, by)));
            (end, last) = (end + 1 + name.len(), name);
        }
        found
    }

    /// The directory that a new entry at `path` would turn into a guarded git directory. What is in
    /// it has not been judged.
    pub fn completed_by<'p>(&self, path: &'p Path) -> Option<(&'p Path, Match)> {
        let marker = MARKERS.into_iter().find(|name| is_called(path, name))?;
        let dir = path.parent().filter(|dir| !is_called(dir, ".git"))?;
        // The project's own repository keeps its configuration, and so has been guarded all along.
        let is_known = || {
            self.leads().repositories.get(dir).is_some()
                && self.anchored.matching(&dir.join("config")).is_some()
                && has(dir, "config")
        };
        let is_completed = is_complete(|name| name == marker || has(dir, name))
            && !is_git_directory(dir)
            && !is_known();
        Some((dir, is_completed.then(|| self.on_repository(dir))??))
    }

    /// The role of the entry at `rest` in a git directory. There is none for an inert file.
    pub fn role_in_git(rest: &Path, is_symlink: bool) -> Option<Role> {
        Some(match GitFile::at(rest) {
            // Git writes through a symlink, outside the sandbox too.
            _ if is_symlink && !is_link_test(rest) => Role::File,
            GitFile::Inert => return None,
            GitFile::Config => Role::Config,
            GitFile::CommonDir => Role::CommonDir,
            GitFile::WorkTree => Role::WorkTree,
            GitFile::Alternates => Role::Alternates,
            GitFile::Todo => Role::Todo,
            GitFile::Options => Role::Options,
            GitFile::Other | GitFile::Unknown => Role::File,
        })
    }

    pub(super) fn in_git(&self, path: &Path, is_symlink: bool) -> InGit {
        let mut around = self.git_directories(path);
        // A bare repository can hold its own worktrees.
        around.retain(|(dir, _)| {
            let mut between = path.ancestors().skip(1).take_while(|it| it != dir);
            !(GitFile::at(path.strip_prefix(dir).unwrap_or(path)) == GitFile::Unknown
                && (is_called(path, ".git") || between.any(|it| has(it, ".git"))))
        });
        let role = |dir| Guards::role_in_git(path.strip_prefix(dir).ok()?, is_symlink);
        let guards = around.iter().filter_map(|&(dir, by)| {
            Some((
                dir,
                Guard {
                    by,
                    role: role(dir)?,
                },
            ))
        });
        let pointer = is_called(path, ".git").then(|| {
            let (by, role) = (self.on_repository(path)?, Role::GitFile);
            Some((path, Guard { by, role }))
        });
        // All is a plain file in a git directory that lies below a guarded name.
        let found =
            guards
                .chain(pointer.flatten())
                .next()
                .map(|(dir, guard)| match self.naming(dir) {
                    Some(by) => Guard {
                        by,
                        role: Role::File,
                    },
                    None => guard,
                });
        let above = |levels| path.ancestors().nth(levels).unwrap_or(path);
        let is_inside = !around.is_empty() && !is_symlink;
        // A submodule's git directory is not complete until its files are there.
        let is_config = is_inside && is_called(path, "config") && is_called(above(2), "modules");
        InGit {
            guard: found,
            is_sample: is_inside
                && is_called(above(1), "hooks")
                && path.extension().is_some_and(|it| it == "sample"),
            named_role: if is_config { Role::Config } else { Role::File },
        }
    }
}
