//! The files that other programs run, or take commands from, without being asked to. Whatever a
//! confined program writes to one of them later runs outside the sandbox.
//!
//! [`FILES`] is the only list of them. The `workspace` preset guards its `Guarded` rows, and
//! `sectool changes`, `check`, `init` and `why` name the files in their reports. Inside a git
//! directory, [`git_file`](crate::git_file) lists what is harmless instead.

use crate::git_file::GitFile;
use crate::wildcard;
use Guard::{Guarded, Writable};
use Root::{Home, Project, Repository};
use std::ffi::OsStr;
use std::path::Path;

/// What a row's patterns are relative to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    /// Any directory of a project.
    Project,
    /// A git directory, such as `.git`.
    Repository,
    Home,
}

/// What the `workspace` preset does about a row. Everyday work writes the `Writable` ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guard {
    Guarded,
    Writable,
}

pub const GIT: &str = "git";
const SHELL: &str = "the shell";
const EDITOR: &str = "an editor";
const AGENT: &str = "an agent";

/// Each row has who runs the files, and their patterns. A pattern covers all that lies below it,
/// and `*` stands for any part of one name.
#[rustfmt::skip]
pub const FILES: &[(Root, Guard, &str, &[&str])] = &[
    (Repository, Guarded, GIT, &["hooks", "config", "config.worktree", "commondir"]),
    (Repository, Guarded, GIT, &["modules/*/hooks", "modules/*/config", "worktrees/*/config.worktree", "worktrees/*/commondir"]),
    (Project, Guarded, GIT, &[".husky", ".huskyrc*", "husky.config.*", ".githooks", ".pre-commit-config.y*ml", "prek.toml", ".lfsconfig"]),
    (Project, Guarded, GIT, &["lefthook*.y*ml", "lefthook*.toml", "lefthook*.json*", ".lefthook*", ".config/lefthook*"]),
    (Project, Writable, GIT, &[".gitmodules"]),
    (Project, Guarded, SHELL, &[".envrc", ".envrc.local", ".envrc.private", ".direnv/*.rc", ".rtx*.toml"]),
    (Project, Guarded, SHELL, &["mise.toml", "mise.*.toml", ".mise*.toml", ".mise", ".config/mise*", "mise/config*.toml", "mise/conf.d"]),
    (Project, Writable, SHELL, &[".tool-versions"]),
    (Project, Guarded, EDITOR, &[".vscode", "*.code-workspace", ".devcontainer*", ".idea", ".zed", ".helix"]),
    (Project, Guarded, EDITOR, &[".dir-locals*.el", ".exrc", ".vimrc", ".gvimrc", ".nvimrc", ".nvim.lua", ".lazy.lua"]),
    (Project, Guarded, "sectool", &["sandbox.toml"]),
    (Project, Guarded, AGENT, &[".mcp.json", ".claude/settings*.json", ".claude/hooks", ".claude/agents", ".claude/commands", ".claude/skills"]),
    (Project, Guarded, AGENT, &[".codex", ".agents/plugins", ".gemini", ".cursor", ".opencode", "opencode.json*", ".aider.conf.yml"]),
    (Project, Guarded, AGENT, &[".github/hooks", ".github/copilot", ".github/agents", ".github/extensions", ".github/mcp.json", ".github/lsp.json"]),
    (Project, Writable, AGENT, &[".claude"]),
    (Project, Writable, "CI", &[".github/workflows", ".gitlab-ci.yml"]),
    (Project, Writable, "a package manager", &[".cargo/config.toml", ".cargo/config", ".npmrc", ".yarnrc.yml"]),
    (Home, Writable, SHELL, &[".bashrc", ".bash_profile", ".profile", ".zshrc", ".zshenv", ".config/fish"]),
    (Home, Writable, GIT, &[".gitconfig", ".config/git"]),
    (Home, Writable, "the login session", &[".config/autostart", ".config/systemd"]),
];

/// The directories of installed packages. A guard's `**` does not enter them, except for git's files:
/// packages ship editors' settings, and nobody opens an editor there.
pub const PACKAGES: [&str; 2] = ["node_modules", "site-packages"];

/// One pattern of the table.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub pattern: &'static str,
    pub runner: &'static str,
    pub guard: Guard,
}

pub fn entries(root: Root) -> impl Iterator<Item = Entry> {
    let rows = FILES.iter().filter(move |row| row.0 == root);
    rows.flat_map(|&(_, guard, runner, patterns)| {
        (patterns.iter()).map(move |pattern| Entry {
            pattern,
            runner,
            guard,
        })
    })
}

fn name_fits(pattern: &str, name: &OsStr) -> bool {
    match pattern.contains('*') {
        true => wildcard::matches(pattern, &name.to_string_lossy()),
        false => name == pattern,
    }
}

impl Entry {
    /// If `path` ends with this pattern, the directory that comes before it.
    pub fn directory_of<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        self.pattern.rsplit('/').try_fold(path, |path, pattern| {
            name_fits(pattern, path.file_name()?).then(|| path.parent())?
        })
    }

    /// Whether a symlink called `name` would decide where this pattern leads.
    pub fn starts_with(&self, name: &OsStr) -> bool {
        (self.pattern.split('/').take(1)).any(|first| name_fits(first, name))
    }
}

/// Whether git takes commands from `path`, which is relative to a git directory. Submodules and
/// linked worktrees have their own files deeper in it.
pub fn is_run_by_git(path: &Path) -> bool {
    let is_listed = |path| entries(Repository).any(|entry| entry.directory_of(path).is_some());
    match GitFile::at(path) {
        // A submodule's name may have slashes, so its git directory can start at any depth.
        GitFile::Inert if path.starts_with("modules") => {
            path.extension().is_none_or(|it| it != "sample")
                && (path.ancestors().any(is_listed) || path.ends_with("git-rebase-todo"))
        }
        kind => kind != GitFile::Inert,
    }
}

/// Who runs the file at `path`, which is relative to `root`.
pub fn runner(root: Root, path: &Path) -> Option<&'static str> {
    if root == Repository {
        return is_run_by_git(path).then_some(GIT);
    }
    path.ancestors().find_map(|above| {
        if root == Project && above.ends_with(".git") {
            return runner(Repository, path.strip_prefix(above).ok()?);
        }
        let is_here = |dir: &Path| root == Project || dir.as_os_str().is_empty();
        let mut entries = entries(root);
        Some(
            entries
                .find(|it| it.directory_of(above).is_some_and(is_here))?
                .runner,
        )
    })
}

/// The lines of the `workspace` preset's `guard` list.
pub(crate) fn guard_list() -> String {
    let mut lines = String::new();
    for (root, _, runner, patterns) in FILES.iter().filter(|row| row.1 == Guarded) {
        let is_at_top = patterns.iter().all(|it| !it.contains('/'));
        let roots: &[&str] = match root {
            Project => &["$CWD/**"],
            Repository if is_at_top => &["$GIT_REPO_DIR", "$CWD/**/.git"],
            Repository => &["$GIT_REPO_DIR"],
            Home => &["~"],
        };
        for root in roots {
            let paths = patterns.iter().map(|it| format!(" \"{root}/{it}\","));
            lines += &format!(" {}  # by {runner}\n", String::from_iter(paths));
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_covers_what_lies_below_it_and_only_whole_names() {
        for (root, path, expected) in [
            (Project, "a/.vscode/tasks.json", Some(EDITOR)),
            (Project, "opencode.jsonc", Some(AGENT)),
            (Project, "sub/.git/modules/a/b/hooks/pre-push", Some(GIT)),
            (Project, ".git/refs/heads/config", None),
            (Project, "src/hooks/a.envrc", None),
            (Project, ".github/README.md", None),
            (Repository, "hooks/pre-push.sample", None),
            (Home, ".config/fish/config.fish", Some(SHELL)),
            (Home, "backup/.bashrc", None),
        ] {
            assert_eq!(runner(root, path.as_ref()), expected, "{path}");
        }
    }
}
