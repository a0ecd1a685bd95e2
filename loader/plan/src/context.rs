//! The working directory, environment and options of a run, on which a policy's symbolic paths depend.

pub(super) mod repository;

use super::glob::{Atom, Glob, Part};
use policy_format::credentials::{self, Location};
use policy_format::path::{PathPattern, Token, with_fallback};
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use zeroize::Zeroize;

/// It holds every variable of the loader, so it erases their values when it is dropped.
#[derive(Clone)]
pub struct Context {
    pub cwd: PathBuf,
    /// Where the program starts, under `--project`. Such a run also takes hosts from `sectool allow`.
    pub start: Option<PathBuf>,
    pub env: Vec<(OsString, OsString)>,
    /// The program's absolute path, with symlinks unresolved. There is none if no program is to run.
    pub program: Option<PathBuf>,
    /// The stamped file or the policy files that the run starts from.
    pub sources: Vec<PathBuf>,
    pub log: Option<PathBuf>,
    /// Where `--report-fd` leads, if that is a file.
    pub report_file: Option<PathBuf>,
    pub is_explained: bool,
    /// Under `--report-fd`, a supervisor stays to report the exit.
    pub is_reported: bool,
    /// Set if the run keeps a record.
    pub recording: Option<Recording>,
    /// The name of each secret that is set, and the text that the program gets in its place.
    pub stand_ins: Vec<(String, String)>,
}

#[derive(Clone)]
pub struct Recording {
    /// Where the policy came from, in words.
    pub policy: String,
    /// The most bytes to save for `sectool undo`.
    pub limit: u64,
}

impl Drop for Context {
    fn drop(&mut self) {
        self.erase_variables(|_| false);
    }
}

impl Context {
    pub fn here() -> io::Result<Context> {
        Ok(Context {
            cwd: std::env::current_dir()?,
            start: None,
            env: std::env::vars_os().collect(),
            program: None,
            sources: Vec::new(),
            log: None,
            report_file: None,
            is_explained: false,
            is_reported: false,
            recording: None,
            stand_ins: Vec::new(),
        })
    }

    /// Removes each variable unless it `is_kept`, and overwrites the memory that held its value.
    pub fn erase_variables(&mut self, is_kept: impl Fn(&OsStr) -> bool) {
        let erased = self.env.extract_if(.., |(name, _)| !is_kept(name));
        erased.for_each(|(_, value)| value.into_vec().zeroize());
    }

    /// An empty variable counts as unset.
    pub fn variable(&self, name: &str) -> Option<&OsStr> {
        let (_, value) = self.env.iter().find(|(key, _)| key == name)?;
        (!value.is_empty()).then_some(value)
    }

    /// Where the program starts.
    pub fn start(&self) -> &Path {
        self.start.as_deref().unwrap_or(&self.cwd)
    }

    pub fn home(&self) -> Option<PathBuf> {
        self.variable("HOME").map(|home| self.cwd.join(home))
    }

    /// The one path that `pattern` names here, whether or not it exists.
    pub fn literal(&self, pattern: &PathPattern) -> Option<PathBuf> {
        let glob = self
            .expand(pattern)
            .ok()
            .filter(|glob| glob.parts.is_empty())?;
        Some(glob.root.components().collect())
    }

    /// Where a user with this `home` keeps credentials, given this environment.
    pub(super) fn credential_locations(&self, home: &Path) -> Vec<Location> {
        credentials::locations(home, |name| Some(self.cwd.join(self.variable(name)?)))
    }

    /// The last variable of `pattern` that comes before any wildcard, and the path up to the end of
    /// its value. There is none if its fallback applies, because the policy spells that.
    pub(super) fn last_variable<'p>(&self, pattern: &'p PathPattern) -> Option<(&'p str, PathBuf)> {
        let (mut path, mut last) = (OsString::new(), None);
        let parts = pattern.as_str().contains('$').then(|| pattern.parts())?;
        'parts: for tokens in parts {
            for &token in &tokens {
                if token.is_wildcard() {
                    break 'parts;
                }
                path.push(self.text(token).ok()?);
                if let Token::Variable(variable) = token {
                    let (name, fallback) = with_fallback(variable);
                    let is_set = fallback.is_none() || self.variable(name).is_some();
                    last = is_set.then(|| (name, self.cwd.join(&path)));
                }
            }
            path.push("/");
        }
        last
    }

    /// The paths that `pattern` matches here, and that exist.
    pub fn matches(&self, pattern: &PathPattern) -> Vec<PathBuf> {
        let globs = Vec::from_iter(self.expand(pattern));
        let found = super::glob::search(&Vec::from_iter(&globs));
        let paths = found.into_iter().flat_map(|matches| matches.paths);
        let paths = paths.map(|path| path.components().collect::<PathBuf>());
        paths
            .filter(|path| path.symlink_metadata().is_ok())
            .collect()
    }

    /// Fills in the variables of `pattern`, or names the one that is unset.
    pub(super) fn expand(&self, pattern: &PathPattern) -> Result<Glob, String> {
        let mut parts = Vec::new();
        if let Some(root) = pattern.as_literal().map(PathBuf::from) {
            return Ok(Glob { root, parts });
        }
        let mut root = OsString::with_capacity(96);
        for tokens in pattern.parts() {
            if tokens == [Token::AnyDepth] {
                if parts.last() != Some(&Part::AnyDepth) {
                    parts.push(Part::AnyDepth);
                }
            } else if parts.is_empty() && !tokens.iter().any(|token| token.is_wildcard()) {
                for token in tokens {
                    match token {
                        Token::Text(text) => root.push(text),
                        _ => root.push(self.text(token)?),
                    }
                }
                root.push("/");
            } else {
                let mut atoms = Vec::new();
                for token in tokens {
                    match token {
                        Token::AnyOne => atoms.push(Atom::AnyOne),
                        Token::AnyRun => atoms.push(Atom::AnyRun),
                        Token::Text(text) => atoms.extend(text.bytes().map(Atom::Byte)),
                        _ => atoms
                            .extend(self.text(token)?.as_bytes().iter().map(|b| Atom::Byte(*b))),
                    }
                }
                // A variable's value may hold slashes.
                let names = atoms.split(|atom| *atom == Atom::Byte(b'/'));
                let names = names.filter(|name| !matches!(name, [] | [Atom::Byte(b'.')]));
                parts.extend(names.map(|name| Part::Name(name.into())));
            }
        }
        // A rule on a directory covers all below it.
        parts.pop_if(|last| *last == Part::AnyDepth);
        let root = match root.as_bytes() {
            [b'/', ..] => root.into(),
            _ => self.cwd.join(root),
        };
        Ok(Glob { root, parts })
    }

    /// What `token` stands for, or the variable that is unset.
    pub(super) fn text(&self, token: Token) -> Result<OsString, String> {
        let (name, fallback) = match token {
            Token::Text(text) => return Ok(text.into()),
            Token::Byte(byte) => return Ok(OsStr::from_bytes(&[byte]).into()),
            Token::Variable(variable) => with_fallback(variable),
            Token::Home => return Ok(self.home().ok_or("$HOME is not set")?.into()),
            Token::AnyOne | Token::AnyRun | Token::AnyDepth => {
                unreachable!("wildcards have no text")
            }
        };
        let value = match name {
            "CWD" => Some(self.cwd.clone()),
            "EXE_DIR" => self.program_directory(),
            "SANDBOX_LOADER" => self.installed_loader(),
            "GIT_REPO_DIR" => Some(repository::of(&self.cwd)),
            _ => self.variable(name).map(PathBuf::from),
        };
        let value = value.or_else(|| match fallback?.strip_prefix("~/") {
            Some(in_home) => Some(self.home()?.join(in_home.trim_start_matches('/'))),
            None => fallback.map(PathBuf::from),
        });
        Ok(value.ok_or_else(|| format!("${name} is not set"))?.into())
    }

    /// A launcher, or a file that confines itself, need not lie beside it.
    fn installed_loader(&self) -> Option<PathBuf> {
        let beside = std::env::current_exe().ok()?.with_file_name("sandbox-load");
        let on_path = || crate::program::find("sandbox-load".as_ref(), self.variable("PATH")).ok();
        let found = (!beside.exists()).then(on_path).flatten();
        // A symlink of that name could lead to any file.
        let is_loader = |it: &PathBuf| {
            it.is_absolute()
                && it
                    .canonicalize()
                    .is_ok_and(|it| it.ends_with("sandbox-load"))
        };
        Some(found.filter(is_loader).unwrap_or(beside))
    }

    fn program_directory(&self) -> Option<PathBuf> {
        Some(self.program.as_ref()?.canonicalize().ok()?.parent()?.into())
    }
}
