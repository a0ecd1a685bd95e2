//! What git ignores and tracks, read from its files. Git itself is never started, because a
//! repository's configuration can name commands.
//!
//! Only the real project's files count, so a run cannot hide a change by ignoring it.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use ring::digest::{Algorithm, SHA1_FOR_LEGACY_USE_ONLY, SHA256};
use sandbox_load::internal::review::Tree;

const LARGEST_FILE: u64 = 256 << 20;

pub struct Repository {
    pub hash: &'static Algorithm,
    tracked: HashSet<PathBuf>,
    excludes: Gitignore,
    /// By directory: its rules, and the topmost ignored directory at or above it.
    directories: HashMap<PathBuf, (Gitignore, Option<PathBuf>)>,
}

/// `git apply` refuses such a path.
pub fn is_internal(path: &Path) -> bool {
    path.iter().any(|name| name.eq_ignore_ascii_case(".git"))
}

fn read(tree: &Tree, path: &Path) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut file = tree.file(path).ok()?.take(LARGEST_FILE);
    file.read_to_end(&mut bytes).ok().map(|_| bytes)
}

fn rules(project: &Tree, path: &Path) -> Gitignore {
    let mut builder = GitignoreBuilder::new(".");
    for line in String::from_utf8_lossy(&read(project, path).unwrap_or_default()).lines() {
        // A line that is not understood hides nothing.
        let _ = builder.add_line(None, line);
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}

fn hash(project: &Tree, repository: &Path) -> &'static Algorithm {
    let config = read(project, &repository.join("config")).unwrap_or_default();
    match String::from_utf8_lossy(&config).contains("objectformat = sha256") {
        true => &SHA256,
        false => &SHA1_FOR_LEGACY_USE_ONLY,
    }
}

impl Repository {
    pub fn read(project: &Tree) -> Repository {
        let hash = hash(project, ".git".as_ref());
        let index = read(project, ".git/index".as_ref()).and_then(|it| entries(&it, hash));
        let paths = index
            .iter()
            .flatten()
            .map(|it| OsStr::from_bytes(&it.path).into());
        Repository {
            hash,
            tracked: paths.collect(),
            excludes: rules(project, ".git/info/exclude".as_ref()),
            directories: HashMap::new(),
        }
    }

    /// The `.git`, or the topmost ignored path, at or above `path`.
    pub fn group(&mut self, project: &Tree, path: &Path, is_directory: bool) -> Option<PathBuf> {
        if let Some(internal) = path.ancestors().filter(|it| is_internal(it)).last() {
            return Some(internal.into());
        }
        let is_new = |dir: &&Path| !self.directories.contains_key(*dir);
        let way: Vec<_> = path.ancestors().skip(1).take_while(is_new).collect();
        for dir in way.into_iter().rev() {
            let ignored = self.ignored(dir, true);
            let rules = match ignored {
                Some(_) => Gitignore::empty(),
                None => rules(project, &dir.join(".gitignore")),
            };
            self.directories.insert(dir.into(), (rules, ignored));
        }
        (self.ignored(path, is_directory)).filter(|_| !self.tracked.contains(path))
    }

    /// The directories above `path` are known.
    fn ignored(&self, path: &Path, is_directory: bool) -> Option<PathBuf> {
        if let (_, Some(above)) = &self.directories[path.parent()?] {
            return Some(above.clone());
        }
        let nested = path
            .ancestors()
            .skip(1)
            .map(|dir| (dir, &self.directories[dir].0));
        let mut verdicts = nested
            .chain([(Path::new(""), &self.excludes)])
            .filter(|(_, rules)| !rules.is_empty())
            .filter_map(|(dir, rules)| {
                Some(rules.matched(path.strip_prefix(dir).ok()?, is_directory))
            });
        let nearest = verdicts.find(|verdict| !verdict.is_none())?;
        nearest.is_ignore().then(|| path.into())
    }
}

/// Whether two index files differ in nothing but what git caches about the working files.
pub fn stage_the_same(layer: &Tree, project: &Tree, index: &Path) -> bool {
    let hash = hash(project, index.parent().unwrap_or(index));
    let [ours, theirs] = [layer, project].map(|tree| entries(&read(tree, index)?, hash));
    ours.is_some() && ours == theirs
}

#[derive(PartialEq)]
struct Entry {
    path: Vec<u8>,
    /// The mode, the object and the flags.
    staged: Vec<u8>,
}

/// As in gitformat-index(5). A split index, whose entries lie in another file, gives none.
fn entries(index: &[u8], hash: &Algorithm) -> Option<Vec<Entry>> {
    const MODE: std::ops::Range<usize> = 24..28;
    const OBJECT: usize = 40;
    const EXTENDED: u8 = 0x40;
    let (version, rest) = index.strip_prefix(b"DIRC")?.split_first_chunk()?;
    let (count, mut rest) = rest.split_first_chunk()?;
    let is_compressed = match u32::from_be_bytes(*version) {
        2 | 3 => false,
        4 => true,
        _ => return None,
    };
    let (mut entries, mut path) = (Vec::new(), Vec::new());
    for _ in 0..u32::from_be_bytes(*count) {
        let flags = OBJECT + hash.output_len();
        let is_extended = rest.get(flags)? & EXTENDED != 0;
        let (head, mut tail) = rest.split_at_checked(flags + if is_extended { 4 } else { 2 })?;
        let dropped = if is_compressed {
            number(&mut tail)?
        } else {
            path.len()
        };
        path.truncate(path.len().checked_sub(dropped)?);
        let length = tail.iter().position(|byte| *byte == 0)?;
        path.extend_from_slice(&tail[..length]);
        let padding = if is_compressed {
            1
        } else {
            8 - (head.len() + length) % 8
        };
        rest = tail
            .get(length + padding..)
            .filter(|_| path.len() <= libc::PATH_MAX as usize)?;
        entries.push(Entry {
            path: path.clone(),
            staged: [&head[MODE], &head[OBJECT..]].concat(),
        });
    }
    (!rest.starts_with(b"link")).then_some(entries)
}

/// Git's offset encoding.
fn number(bytes: &mut &[u8]) -> Option<usize> {
    let mut value = 0usize;
    loop {
        let byte = *bytes.split_off_first()?;
        value = value.checked_mul(128)? | usize::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?;
    }
}
