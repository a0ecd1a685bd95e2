//! Telling build output from work, without git: the run may have removed the repository by now.

use crate::Tree;
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Only tools write to directories of these names.
const ALWAYS: [&str; 12] = [
    "node_modules",
    "__pycache__",
    ".venv",
    ".tox",
    ".nox",
    ".mypy_cache",
    ".pytest_cache",
    ".ruff_cache",
    ".gradle",
    ".next",
    ".turbo",
    ".parcel-cache",
];
/// These count where a `.gitignore` names them.
const IF_IGNORED: [&str; 10] = [
    "target", "build", "dist", "out", "obj", "bin", "venv", "coverage", "_build", ".build",
];
const MAX_IGNORE_FILE: u64 = 256 << 10;

fn is_among(names: &[&str], name: &[u8]) -> bool {
    names.iter().any(|it| it.as_bytes() == name)
}

/// The directories above `path` whose names are those of build output, the outermost first.
fn candidates(path: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let mut start = 0;
    let ends = path.iter().enumerate().filter(|it| *it.1 == b'/');
    let dirs = ends.map(move |(end, _)| {
        (
            &path[..end],
            &path[std::mem::replace(&mut start, end + 1)..end],
        )
    });
    dirs.filter(|(_, name)| is_among(&ALWAYS, name) || is_among(&IF_IGNORED, name))
}

/// The directory above `path` that is build output by its name alone.
pub fn build_directory(path: &[u8]) -> Option<&[u8]> {
    candidates(path).next().map(|it| it.0)
}

#[derive(Default)]
pub struct BuildOutput {
    /// The project's own `.gitignore`, before the run has changed it.
    top: Option<Vec<u8>>,
    /// The last directory that was judged.
    last: (Vec<u8>, bool),
}

impl BuildOutput {
    /// `is_touched` tells the files that the run has changed, whose lines do not count.
    pub fn covers(
        &mut self,
        project: &Tree,
        path: &[u8],
        mut is_touched: impl FnMut(&[u8]) -> bool,
    ) -> bool {
        let mut read = |dir: &Path| {
            let (file, mut text) = (dir.join(".gitignore"), Vec::new());
            if !is_touched(file.as_os_str().as_bytes()) {
                let _ = project
                    .file(file)
                    .and_then(|it| it.take(MAX_IGNORE_FILE).read_to_end(&mut text));
            }
            text
        };
        let top = self.top.get_or_insert_with(|| read("".as_ref()));
        candidates(path).any(|(dir, name)| {
            if is_among(&ALWAYS, name) {
                return true;
            }
            if self.last.0 != dir {
                let own = Path::new(OsStr::from_bytes(dir));
                let is_ignored = own.ancestors().any(|above| {
                    let (rest, text) = (
                        own.strip_prefix(above).unwrap_or(own),
                        (above != PathBuf::new()).then(|| read(above)),
                    );
                    names(
                        text.as_ref().unwrap_or(top),
                        rest.as_os_str().as_bytes(),
                        name,
                    )
                });
                self.last = (dir.into(), is_ignored);
            }
            self.last.1
        })
    }
}

/// Whether a `.gitignore` plainly names the directory `name`, which lies at `path` from there.
fn names(text: &[u8], path: &[u8], name: &[u8]) -> bool {
    text.split(|byte| *byte == b'\n')
        .map(<[u8]>::trim_ascii_end)
        .any(|line| {
            let line = line.strip_suffix(b"/").unwrap_or(line);
            match path {
                [] => line == b"*",
                _ => {
                    line.strip_prefix(b"**/").unwrap_or(line) == name
                        || line.strip_prefix(b"/").unwrap_or(line) == path
                }
            }
        })
}
