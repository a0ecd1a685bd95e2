//! What each file of a git directory is to git. Only those that are listed as inert are a run's to write.

use crate::wildcard;
use GitFile::*;
use std::path::Path;
use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GitFile {
    /// Data, from which git takes no command and no path.
    Inert,
    Config,
    /// It names the directory that has the configuration and the hooks.
    CommonDir,
    /// It names a linked worktree's `.git` file.
    WorkTree,
    /// It names other repositories, whose objects git then uses.
    Alternates,
    /// The steps of an unfinished rebase, which can be commands.
    Todo,
    /// The options of an unfinished operation, which can name a program or a path.
    Options,
    /// A hook, or something else that git acts on.
    Other,
    Unknown,
}

/// The first match counts. Patterns are in lower case. What lies below an `Inert` one is inert, and
/// what lies below any other is `Other`.
#[rustfmt::skip]
const FILES: &[(GitFile, &[&str])] = &[
    (Config, &["config", "config.worktree"]),
    (CommonDir, &["commondir"]),
    (WorkTree, &["gitdir"]),
    (Alternates, &["objects/info/alternates"]),
    (Todo, &["rebase-merge/git-rebase-todo"]),
    (Options, &["rebase-merge/strategy", "rebase-apply/apply-opt", "sequencer/opts", "merge_rr"]),
    (Inert, &["hooks/*.sample", "info/exclude*", "info/refs*", "info/sparse-checkout*", "info/attributes*"]),
    (Other, &["hooks", "info", "remotes", "branches", "objects/info/http-alternates"]),
    (Inert, &["objects", "refs", "reftable", "packed-refs*", "logs", "shallow*", "lfs", "rr-cache", "lost-found"]),
    (Inert, &["head", "*_head", "index*", "sharedindex*", "description", "locked", "gc.pid", "gc.log", "*.lock"]),
    (Inert, &["*msg", "merge_*", "auto_merge", "bisect_*", "notes_*", "edit_description", "replace_editobj"]),
    (Inert, &["rebase-merge", "rebase-apply", "rebased-patches", "sequencer", "subtree-cache", "*.patch", "*.diff"]),
    (Inert, &["fast_import_crash_*", "fsmonitor--daemon*", "gitk.cache", "opencode"]),
    // Each submodule's directory in there is a git directory of its own.
    (Inert, &["modules"]),
];

impl GitFile {
    /// `path` is relative to the git directory.
    pub fn at(path: &Path) -> GitFile {
        let text = path.to_string_lossy().to_lowercase();
        let names = Vec::from_iter(text.split('/'));
        let names = match &names[..] {
            ["worktrees", _, rest @ ..] if !rest.is_empty() => rest,
            ["worktrees", ..] => return Other,
            _ if is_link_test(path) => return Inert,
            all => all,
        };
        let fits = |pattern: &&str| {
            let mut names = names.iter();
            let next_fits = |part| names.next().is_some_and(|it| wildcard::matches(part, it));
            pattern.split('/').all(next_fits)
        };
        let row = FILES.iter().find(|(_, patterns)| patterns.iter().any(fits));
        match row {
            Some((kind @ (Inert | Other), _)) => *kind,
            Some((kind, patterns)) if patterns.contains(&&*names.join("/")) => *kind,
            Some(_) => Other,
            None => Unknown,
        }
    }

    /// Whether an entry of this `name` in a git directory can be, or hold, a file that git acts on.
    pub fn may_start_with(name: &[u8]) -> bool {
        static FIRST_NAMES: LazyLock<Vec<&str>> = LazyLock::new(|| {
            let rows = FILES.iter().filter(|row| row.0 != Inert);
            let patterns = rows.flat_map(|row| row.1).chain(&["worktrees"]);
            patterns.filter_map(|it| it.split('/').next()).collect()
        });
        (FIRST_NAMES.iter()).any(|it| it.as_bytes().eq_ignore_ascii_case(name))
    }
}

/// Whether `path` is the file, and then the symlink, by which `git init` tests the file system.
pub fn is_link_test(path: &Path) -> bool {
    let name = path.as_os_str().as_encoded_bytes();
    matches!(name, [b't', rest @ ..] if rest.len() == 6 && rest.iter().all(u8::is_ascii_alphanumeric))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_known_by_its_place_in_any_case() {
        for (path, expected) in [
            ("CONFIG", Config),
            ("config.lock", Inert),
            ("MERGE_RR/a/config", Other),
            ("refs/heads/config", Inert),
            ("worktrees/a/commondir", CommonDir),
            ("worktrees/a/ORIG_HEAD", Inert),
            ("hooks/pre-commit", Other),
            ("hooks/commit-msg", Other),
            ("hooks/commit-msg.sample", Inert),
            ("info/grafts", Other),
            ("objects/info/alternates", Alternates),
            ("tA1b2C3", Inert),
            ("new-feature", Unknown),
        ] {
            assert_eq!(GitFile::at(path.as_ref()), expected, "{path}");
        }
    }
}
