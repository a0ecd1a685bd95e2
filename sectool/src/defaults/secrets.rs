//! The restrictions on a project's secret files. They go by pattern, so they cover tomorrow's files too.

use super::draft::{Draft, pattern};
use super::scan::Project;
use crate::tools::Tools;
use policy_format::credentials::{self, DOTENV, Kind, has_secret_backup_name, has_secret_name};
use policy_format::{Fs, Policy, Rule, copies};
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256};
use sandbox_judge::git::object_id;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Packages bring certificates and test keys, and git names files after branches.
const INSTALLED: [&str; 4] = ["node_modules", "site-packages", "vendor/bundle", ".git"];
const EXAMPLES: [&str; 4] = [".env*example", ".env*sample", ".env*template", ".env*.dist"];
/// To edit an example, `sed -i.bak` and `patch` make files with these endings, which `.env.*` would match.
const WHILE_EDITING: [&str; 3] = [".bak", ".orig", ".o??????"];
const MAX_EXEMPT: usize = 5000;
const MAX_HASHED: u64 = 1 << 20;

pub fn add_patterns(draft: &mut Draft) {
    let anywhere = |name: &str| format!("$CWD/**/{name}");
    let keys = credentials::names(Kind::FileName).chain(credentials::names(Kind::KEY_FILE));
    draft.redact.extend(DOTENV.iter().copied().map(anywhere));
    draft
        .deny
        .extend(keys.filter(|it| !DOTENV.contains(it)).map(anywhere));
    draft.exempt.extend(INSTALLED.map(anywhere));
    draft.exempt.extend(examples().map(|it| anywhere(&it)));
}

/// The patterns of examples, and of the files that are made while one is edited.
fn examples() -> impl Iterator<Item = String> {
    let beside = EXAMPLES.map(|name| WHILE_EDITING.map(|end| format!("{name}{end}")));
    (EXAMPLES.map(String::from).into_iter()).chain(beside.into_iter().flatten())
}

/// Exempts what git tracks and what plainly is no secret, and adds the secret files that no pattern has.
pub fn fit(
    tools: &Tools,
    root: &Path,
    project: &Project,
    earlier: Option<&Policy>,
    draft: &mut Draft,
) {
    let written = |path: &Path| pattern("$CWD/", path);
    // A run can put any name into the index, but not the hash of a file whose contents it cannot guess.
    let is_users = |(path, id): &(PathBuf, String)| {
        let was_exempt = |policy: &Policy| {
            written(path)
                .parse()
                .is_ok_and(|it| policy.has(&Rule::Fs(Fs::Exempt, it)))
        };
        earlier.is_none_or(was_exempt) || (!starts_as_example(path) && has_id(&root.join(path), id))
    };
    let tracked = Vec::from_iter(
        tracked(tools, root, project)
            .into_iter()
            .filter(is_users)
            .map(|it| it.0),
    );
    let is_example = |path: &Path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        examples().any(|it| policy_format::wildcard::matches(&it, &name))
    };
    let open = tracked
        .iter()
        .chain(&project.lookalikes)
        .map(PathBuf::as_path);
    let open =
        std::collections::BTreeSet::from_iter(open.filter(|it| !is_example(it) && is_hidden(it)));
    if open.len() > MAX_EXEMPT {
        draft.note("Too many tracked files look like secrets to list them: add their directories to fs.exempt.");
    }
    draft
        .exempt
        .extend(open.into_iter().take(MAX_EXEMPT).map(written));
    let backs_up_secret = |path: &&PathBuf| {
        copies::originals(path).any(|it| credentials::is_secret_file(&root.join(it)))
    };
    let backups =
        (tracked.iter().filter(backs_up_secret)).filter(|it| !project.secrets.contains(it));
    for path in project.secrets.iter().chain(backups) {
        // A pattern matches only in its own letter case.
        let name = path.file_name().unwrap_or_default().as_bytes();
        if tracked.contains(path) {
            let path = policy_format::text::escape(path);
            draft.note(&format!(
                "{path} is not hidden: git tracks it, and would show it anyway."
            ));
        } else if !has_secret_name(path) || name.iter().any(u8::is_ascii_uppercase) {
            draft.redact.push(written(path));
        }
    }
    // A run can keep the search from a directory.
    let kept = earlier
        .iter()
        .flat_map(|it| it.rules())
        .filter_map(|rule| match rule {
            Rule::Fs(Fs::Redact, path)
                if path.as_str().starts_with("$CWD/") && !path.has_any_depth() =>
            {
                Some(path.to_string())
            }
            _ => None,
        });
    let kept = Vec::from_iter(kept.filter(|it| {
        !draft.redact.contains(it) && !tracked.iter().any(|path| written(path) == *it)
    }));
    draft.redact.extend(kept);
    if project.is_partial {
        draft.note("The project is too large to search whole: look for secret files of unusual names yourself.");
    }
}

/// Whether one of the patterns is about `path`, a directory above it, or the file of which it is a backup.
fn is_hidden(path: &Path) -> bool {
    path.ancestors().any(has_secret_name) || has_secret_backup_name(path)
}

/// Whether people make such a file by copying an example, and put their secrets in later.
fn starts_as_example(path: &Path) -> bool {
    path.ends_with(".env")
        || path.extension() == Some("local".as_ref())
        || has_secret_backup_name(path)
}

/// The files in the index that look like secrets, with their object names. Without an answer there is none.
fn tracked(tools: &Tools, root: &Path, project: &Project) -> Vec<(PathBuf, String)> {
    let git = crate::git::in_directory(tools, root);
    let listing = git.and_then(|it| {
        it.args(["ls-files", "-z", "--stage", "--recurse-submodules"])
            .answer()
    });
    let entry = |line: &[u8]| {
        let (fields, name) = line.split_at(line.iter().position(|byte| *byte == b'\t')?);
        let path = Path::new(OsStr::from_bytes(&name[1..]));
        let is_wanted = is_hidden(path) || project.secrets.iter().any(|it| it == path);
        let id = str::from_utf8(fields).ok()?.split(' ').nth(1)?;
        is_wanted.then(|| (path.into(), id.into()))
    };
    listing
        .unwrap_or_default()
        .split(|byte| *byte == 0)
        .filter_map(entry)
        .collect()
}

fn has_id(path: &Path, id: &str) -> bool {
    let is_small = path
        .symlink_metadata()
        .is_ok_and(|it| it.is_file() && it.len() <= MAX_HASHED);
    let hash = if id.len() == 40 {
        &SHA1_FOR_LEGACY_USE_ONLY
    } else {
        &SHA256
    };
    is_small && std::fs::read(path).is_ok_and(|bytes| object_id("blob", &bytes, hash) == id)
}
