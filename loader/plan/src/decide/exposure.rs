//! Whether following a line of advice would expose a credential.

use super::credentials::real;
use super::{Decider, Fix, Operation};
use crate::guards::is_git_directory;
use crate::{Context, glob};
use policy_format::{Fs, Rule, credentials};
use std::collections::VecDeque;
use std::path::{Path, PathBuf};

/// How far the search for secret files goes below a granted directory.
const MAX_DEPTH: usize = 3;
const MAX_ENTRIES: usize = 20_000;

impl Decider<'_> {
    /// A credential that following `fix` would expose. This depends on the line alone, and not on
    /// the access that led to it: the line may cover more.
    pub fn exposed_credential(&self, fix: &Fix, context: &Context) -> Option<PathBuf> {
        let rule = match fix {
            Fix::Add(Rule::Fs(kind, _)) if kind.is_restriction() => return None,
            Fix::Add(rule) => rule,
            Fix::Remove(rule) => rule,
        };
        let (Rule::Fs(_, pattern) | Rule::Unix(pattern)) = rule else {
            return None;
        };
        let matches = glob::search(&[&context.expand(pattern).ok()?]).pop()?;
        let mut paths = matches.paths.into_iter().map(real);
        let Rule::Fs(kind, _) = rule else {
            return paths.find(|path| self.credentials.is_sensitive_socket(path));
        };
        let is_written = !matches!(kind, Fs::Read | Fs::Execute) && !kind.hides();
        let is_readable =
            |path: &PathBuf| kind.hides() || self.matching(Operation::Read, path).is_none();
        paths.find_map(|path| {
            let known = self.credentials.known_at(&path, is_written);
            known.chain(secret_files(&path)).find(is_readable)
        })
    }
}

/// The likely secret files near the top of `top`, nearest first.
fn secret_files(top: &Path) -> impl Iterator<Item = PathBuf> {
    let (mut pending, mut found, mut left) =
        (VecDeque::from([(top.to_owned(), 1)]), vec![], MAX_ENTRIES);
    std::iter::from_fn(move || {
        while found.is_empty() && left > 0 {
            let (dir, depth) = pending.pop_front()?;
            // The files in there are named after branches.
            if is_git_directory(&dir) {
                continue;
            }
            for entry in dir.read_dir().into_iter().flatten().flatten().take(left) {
                left -= 1;
                match entry.file_type() {
                    Ok(kind) if kind.is_dir() && depth < MAX_DEPTH => {
                        pending.push_back((entry.path(), depth + 1))
                    }
                    Ok(kind) if kind.is_file() && credentials::is_likely_secret(&entry.path()) => {
                        found.push(entry.path())
                    }
                    _ => {}
                }
            }
        }
        found.pop()
    })
}
