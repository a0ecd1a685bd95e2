//! One walk through the project, for its toolchains and its secret files.

use policy_format::credentials::{self, Kind, has_secret_name, is_secret_file};
use policy_format::wildcard;
use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};

/// Each preset, and the files that call for it.
const TOOLCHAINS: [(&str, &str); 6] = [
    (
        "c",
        "CMakeLists.txt meson.build configure.ac *.c *.cc *.cpp",
    ),
    ("rust", "Cargo.toml"),
    ("node", "package.json"),
    (
        "python",
        "pyproject.toml setup.py requirements*.txt Pipfile",
    ),
    ("go", "go.mod"),
    ("java", "pom.xml build.gradle*"),
];
/// Deeper down, such files are more likely fixtures than parts of the project.
const TOOLCHAIN_DEPTH: usize = 3;

/// Directories of dependencies and build output, which are not searched.
const SKIPPED: &str = ".git node_modules vendor __pycache__ .tox .terraform";
/// A directory that holds one of these is not searched either.
const SKIP_MARKERS: [&str; 3] = ["CACHEDIR.TAG", "pyvenv.cfg", "conda-meta"];
const PUBLIC_LABELS: [&str; 4] = [
    "-BEGIN CERTIFICATE",
    " PUBLIC KEY-",
    "-BEGIN X509 CRL",
    " PARAMETERS-",
];
const MAX_ENTRIES: usize = 500_000;

#[derive(Default)]
pub struct Project {
    pub toolchains: Vec<&'static str>,
    /// Relative, and sorted.
    pub secrets: Vec<PathBuf>,
    /// Virtual environments, certificates and examples that have the name of a secret file.
    pub lookalikes: Vec<PathBuf>,
    pub is_partial: bool,
}

impl Project {
    pub fn scan(root: &Path) -> Project {
        let (mut project, mut seen) = (Project::default(), 0);
        let mut pending = VecDeque::from([PathBuf::new()]);
        while let Some(dir) = pending.pop_front() {
            for entry in fs::read_dir(root.join(&dir))
                .into_iter()
                .flatten()
                .flatten()
            {
                seen += 1;
                let (path, relative) = (entry.path(), dir.join(entry.file_name()));
                let name = entry.file_name().to_string_lossy().into_owned();
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    let is_marked = SKIP_MARKERS.iter().any(|mark| path.join(mark).exists());
                    if is_marked && has_secret_name(&path) {
                        project.lookalikes.push(relative);
                    } else if !is_marked && !is_any(SKIPPED, &name) {
                        pending.push_back(relative);
                    }
                } else if is_secret_file(&path) {
                    project.secrets.push(relative);
                } else if has_secret_name(&path) {
                    let is_public = credentials::is_named(Kind::ExampleName, &path)
                        || PUBLIC_LABELS
                            .iter()
                            .any(|it| credentials::contains(&path, it));
                    project
                        .lookalikes
                        .extend((is_public && !path.is_symlink()).then_some(relative));
                } else if relative.components().count() <= TOOLCHAIN_DEPTH {
                    let called_for = TOOLCHAINS.iter().filter(|(_, files)| is_any(files, &name));
                    project
                        .toolchains
                        .extend(called_for.map(|toolchain| toolchain.0));
                }
            }
            if seen > MAX_ENTRIES {
                project.is_partial = true;
                break;
            }
        }
        project.toolchains.sort_unstable();
        project.toolchains.dedup();
        project.secrets.sort();
        project
    }
}

fn is_any(patterns: &str, name: &str) -> bool {
    patterns
        .split(' ')
        .any(|pattern| wildcard::matches(pattern, name))
}
