//! The files and settings that send git somewhere else, and where a run may point them.

use super::repository::{Programs, path_in};
use super::settings::{Configuration, Setting, values};
use policy_format::wildcard;
use sandbox_plan::guards::questions::Content;
use sandbox_plan::guards::{Guard, Lead, Reach, Role, is_git_directory, walk};
use sandbox_plan::{FileRules, Match, within};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path};

/// The keys whose value git runs, in the top directory of the work tree.
#[rustfmt::skip]
const COMMANDS: &[&str] = &[
    "core.fsmonitor", "core.editor", "core.pager", "core.sshcommand", "core.gitproxy", "core.askpass", "*.program",
    "*command", "*cmd", "alias.*", "pager.*", "sequence.editor", "interactive.difffilter", "credential*.helper",
    "diff.external", "diff.*.textconv", "merge.*.driver", "*.clean", "*.smudge", "filter.*.process",
    "*tool.*.path", "lfs.customtransfer.*.path", "remote.*pack", "*hook", "submodule.*.update",
];

/// Whether a file of configuration with this text can lead anywhere. Most have only keys that cannot.
pub fn may_lead(text: &[u8]) -> bool {
    const USUAL: &str = "repositoryformatversion filemode bare logallrefupdates url fetch remote merge name email active";
    let is_usual = |line: &[u8]| match line.trim_ascii() {
        [] | [b'#' | b';', ..] => true,
        header @ [b'[', .., b']'] => header.iter().filter(|byte| **byte == b']').count() == 1,
        setting => {
            let key = setting
                .split(|byte| *byte == b'=')
                .next()
                .unwrap_or_default()
                .trim_ascii();
            USUAL.split(' ').any(|it| it.as_bytes() == key)
        }
    };
    let has = |word: &[u8]| {
        text.windows(word.len())
            .any(|it| it.eq_ignore_ascii_case(word))
    };
    has(b"alias") || has(b"pager") || !text.split(|byte| *byte == b'\n').all(is_usual)
}

fn has_files(dir: &Path) -> bool {
    let mut is_found = false;
    let _ = walk(dir, &mut |path, kind| {
        is_found |= path != dir && kind.is_ok_and(|it| !it.is_dir());
        Ok(!is_found)
    });
    is_found
}

/// What the configuration of the work tree at `root` leads to in there.
pub fn leads_of_work_tree(
    programs: &Programs,
    root: &Path,
    configuration: &Configuration,
    by: Match,
) -> Vec<Lead> {
    let (source, mut leads) = (root.join(".git"), Vec::new());
    let lead = |path: &Path| Lead::new(&source, path, Reach::all_files(), by);
    for Setting { key, value } in &configuration.settings {
        let name = String::from_utf8_lossy(key);
        if ["core.hookspath", "init.templatedir"].contains(&&*name) && !value.is_empty() {
            leads.push(lead(&programs.expand(value)));
        } else if COMMANDS.iter().any(|it| wildcard::matches(it, &name)) {
            let words = value.split(|byte| b" \t\n;&|()!\"'".contains(byte));
            let words = words
                .filter(|it| !matches!(it, [] | [b'-' | b'%' | b'$', ..]) && !it.contains(&b':'))
                .enumerate();
            let scripts = words.filter_map(|(index, word)| {
                let (path, has) = (programs.expand(word), |byte| word.contains(&byte));
                // An earlier run may have removed it. An alias has other paths too, and runs only when asked to.
                let may_be_absent = path.is_relative()
                    && (!name.starts_with("alias.")
                        || (has(b'/') && (index == 0 || path.extension().is_some())));
                let is_script = || {
                    root.join(&path).is_file() || (may_be_absent && !has_files(&root.join(&path)))
                };
                ((has(b'/') || (has(b'.') && index > 0))
                    && path.file_name().is_some()
                    && is_script())
                .then_some(path)
            });
            leads.extend(scripts.map(|it| lead(&it)));
        }
    }
    leads
}

/// What the configuration of the git directory `dir` leads to, besides what is in its work tree.
pub fn leads_of_git_directory(
    programs: &Programs,
    dir: &Path,
    configuration: &Configuration,
    by: Match,
) -> Vec<Lead> {
    let includes = configuration.includes.iter();
    let includes = includes.map(|(file, path)| Lead::new(file, path, Reach::all_files(), by));
    let trees = values(&configuration.settings, b"core.worktree").into_iter();
    includes
        .chain(
            trees.flat_map(|it| leads_of_setting(programs, work_tree(dir, it, by), configuration)),
        )
        .collect()
}

/// The lead of a `core.worktree`, and what git will run in there.
pub fn leads_of_setting(
    programs: &Programs,
    tree: Lead,
    configuration: &Configuration,
) -> Vec<Lead> {
    let root = tree.target().map(|it| it.path);
    let inside = root.map(|root| leads_of_work_tree(programs, &root, configuration, tree.by));
    inside.into_iter().flatten().chain([tree]).collect()
}

pub fn work_tree(git_dir: &Path, value: &[u8], by: Match) -> Lead {
    Lead::new(
        &git_dir.join("config"),
        OsStr::from_bytes(value),
        Reach::WorkTree,
        by,
    )
}

/// Where a `.git` that is a file or a symlink sends git.
pub fn leads_of_git_file(path: &Path, by: Match, content: &Content) -> Vec<Lead> {
    let text = match content.is_symlink() {
        true => Some(content.target()),
        false => path_in(&content.bytes, "gitdir: "),
    };
    Vec::from_iter(text.map(|it| Lead::new(path, it, Reach::GitDirectory, by)))
}

/// Where the file at `path` sends git, if it is one that does.
pub fn leads_of_file(path: &Path, guard: Guard, bytes: &[u8]) -> Vec<Lead> {
    let lead = |text: &Path, reach| Lead::new(path, text, reach, guard.by);
    let text = path_in(
        bytes,
        if guard.role == Role::GitFile {
            "gitdir: "
        } else {
            ""
        },
    );
    match (guard.role, text) {
        (Role::GitFile | Role::CommonDir, Some(text)) => vec![lead(text, Reach::GitDirectory)],
        (Role::WorkTree, Some(text)) => {
            Vec::from_iter(text.parent().map(|it| lead(it, Reach::WorkTree)))
        }
        (Role::Alternates, _) => {
            let lines = bytes
                .split(|byte| *byte == b'\n')
                .filter(|it| !matches!(it, [] | [b'#', ..]));
            // A line is relative to `objects`, and git also looks at the repository around what it names.
            let dirs = lines.map(|line| Path::new("..").join(OsStr::from_bytes(line)));
            dirs.map(|it| lead(it.parent().unwrap_or(&it), Reach::GitDirectory))
                .collect()
        }
        _ => Vec::new(),
    }
}

/// Whether a run may make `lead`. All that git then reads or writes there is guarded, or the run's to write.
pub fn is_allowed(rules: &FileRules, project: &Path, role: Role, lead: &Lead) -> bool {
    let guards = &rules.guards;
    let after_start = lead
        .text
        .components()
        .skip_while(|it| matches!(it, Component::ParentDir | Component::CurDir));
    let is_plain = !after_start.into_iter().any(|it| it == Component::ParentDir)
        && !lead
            .text
            .as_os_str()
            .as_bytes()
            .iter()
            .any(|byte| byte.is_ascii_control() || *byte == b'"');
    let target = lead
        .target()
        .filter(|it| is_plain && it.links.is_empty() && guards.can_be_found(&lead.source));
    let Some(target) = target.map(|it| it.path) else {
        return false;
    };
    let is_free = || {
        target != project
            && !guards.is_part_of_name(&target)
            && guards.git_directories(&target).is_empty()
    };
    match role {
        Role::Config => within(&target, project) && is_free(),
        // Git only ever writes a `.git` file there.
        Role::WorkTree => {
            target != project && !guards.is_part_of_name(&target) && rules.is_writable(&target)
        }
        Role::CommonDir => {
            lead.source.ancestors().nth(2) == Some(&target.join("worktrees"))
                && is_git_directory(&target)
        }
        _ => rules.is_brokered(&target) && guards.on_repository(&target).is_some(),
    }
}
