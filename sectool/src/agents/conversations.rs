//! Copies one project's conversations from an agent's state on the host into a private home.

use sandbox_enforce::home::Directory;
use sandbox_plan::{Home, program, within};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

/// How far into a conversation its directory is named.
const HEAD: u64 = 256 << 10;
const MAX_DEPTH: usize = 8;

/// Each of `candidates` is a conversation, or a directory of them.
pub fn import(
    candidates: &[PathBuf],
    project: &Path,
    home: &Home,
    dir: &Directory,
) -> io::Result<()> {
    let is_ours = |file: &Path| directory_of(file).map(|it| within(it, project));
    for candidate in candidates {
        let mut files = entries(candidate).chain([candidate.clone()]);
        if files.find_map(|it| is_ours(&it)) != Some(true) {
            continue;
        }
        let mut pending = vec![(candidate.clone(), 0)];
        while let Some((path, depth)) = pending.pop() {
            let (Ok(found), Some(at)) = (
                path.symlink_metadata(),
                home.place_of(&path).filter(|it| !home.is_shared(it)),
            ) else {
                continue;
            };
            if found.is_dir() && depth < MAX_DEPTH {
                pending.extend(entries(&path).map(|it| (it, depth + 1)));
            // Two projects can share a directory's name.
            } else if found.is_file() && is_ours(&path) != Some(false) {
                let (parent, name) = dir.parent(&at)?;
                if parent.look(name)?.is_none() {
                    // Agents list conversations by their age.
                    parent
                        .write(name, File::open(&path)?, 0)?
                        .set_modified(found.modified()?)?;
                }
            }
        }
    }
    Ok(())
}

fn entries(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(dir)
        .into_iter()
        .flatten()
        .flatten()
        .map(|it| it.path())
}

/// The working directory that the file of a conversation names first.
fn directory_of(file: &Path) -> Option<PathBuf> {
    let head = || {
        let mut bytes = Vec::new();
        program::open(file)
            .ok()?
            .take(HEAD)
            .read_to_end(&mut bytes)
            .ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    };
    let named = match file.file_name()?.to_str()? {
        ".project_root" => head()?.trim_end().into(),
        "workspace.yaml" => head()?
            .lines()
            .find_map(|it| it.strip_prefix("cwd: "))?
            .trim_matches('"')
            .into(),
        name if name.ends_with(".jsonl") => {
            let text = head()?;
            let mut values = serde_json::Deserializer::from_str(text.split_once("\"cwd\":")?.1)
                .into_iter::<String>();
            values.next()?.ok()?
        }
        _ => return None,
    };
    Some(named.into())
}
