//! Files that other programs run, or take commands from, without being asked to.

use std::collections::HashSet;
use std::path::Path;

use sandbox_load::internal::review::Change;

const GIT: &str = "git";

/// In any directory, with all that lies below them.
const PLACES: &[(&str, &[&str])] = &[
    (
        GIT,
        &[
            ".githooks",
            ".husky",
            ".gitmodules",
            ".pre-commit-config.yaml",
            "lefthook.yml",
        ],
    ),
    ("the shell", &[".envrc", ".mise.toml", "mise.toml"]),
    (
        "an editor",
        &[
            ".vscode",
            ".idea",
            ".zed",
            ".devcontainer",
            ".dir-locals.el",
            ".exrc",
            ".nvim.lua",
        ],
    ),
    (
        "an agent",
        &[
            ".mcp.json",
            ".claude",
            ".codex",
            ".gemini",
            ".cursor",
            ".opencode",
            "opencode.json",
            "opencode.jsonc",
            ".aider.conf.yml",
            ".github/hooks",
        ],
    ),
    ("CI", &[".github/workflows", ".gitlab-ci.yml"]),
    (
        "a package manager",
        &[
            ".cargo/config.toml",
            ".cargo/config",
            ".npmrc",
            ".yarnrc.yml",
        ],
    ),
];

/// At any depth in a repository's own directory, where submodules and worktrees have theirs.
const IN_REPOSITORY: &[&str] = &[
    "hooks",
    "config",
    "config.worktree",
    "commondir",
    "gitdir",
    "attributes",
    "git-rebase-todo",
];

/// Who runs the changed file, and the directory in which they look for it. `all` has every change.
pub fn runner<'c>(change: &'c Change, all: &HashSet<&Path>) -> Option<(&'static str, &'c Path)> {
    let path = &change.path;
    if change.new?.is_directory() {
        return None;
    }
    let is_symlink = change.new?.kind == sandbox_load::internal::review::Type::Symlink;
    for above in path.ancestors() {
        let dir = above.parent()?;
        if above.ends_with(".git") {
            let inner = path.strip_prefix(above).ok()?;
            let is_named = inner
                .iter()
                .any(|name| IN_REPOSITORY.iter().any(|it| name == *it));
            let is_inert = inner.starts_with("refs")
                || inner.starts_with("logs")
                || path.extension().is_some_and(|it| it == "sample");
            let runs = above == path || is_symlink || (is_named && !is_inert);
            return runs.then_some((GIT, dir));
        }
        // Git takes any directory with a HEAD for a repository.
        if (above.ends_with("config") || above.ends_with("hooks"))
            && !dir.ends_with(".git")
            && all.contains(&*dir.join("HEAD"))
        {
            return Some((GIT, dir));
        }
        let is_place = |place: &&str| {
            above.ends_with(place)
                || (is_symlink && place.split('/').next().is_some_and(|it| path.ends_with(it)))
        };
        if let Some((runner, _)) = PLACES
            .iter()
            .find(|(_, places)| places.iter().any(is_place))
        {
            return Some((runner, dir));
        }
    }
    None
}
