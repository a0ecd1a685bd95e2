//! From TOML to a policy: reading the files, following `extends` and merging.

mod error;
mod json;
mod lower;
mod schema;

pub use error::Error;

use crate::compare::within;
use crate::policy::Policy;
use crate::presets;
use crate::rule::{Fs, Rule};
use crate::text::escape;
use crate::text_file;
use error::Source;
use lower::Statement;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

/// The limit on the bytes of a policy and all the files that it extends, together.
pub const MAX_TEXT: usize = 1 << 20;
const MAX_DEPTH: usize = 16;
const MAX_FILES: usize = 256;

/// A policy, and where its rules came from.
#[derive(Clone, Debug)]
pub struct Loaded {
    pub policy: Policy,
    /// Every file that was read, as it was named.
    pub files: Vec<PathBuf>,
    /// The SHA-256 of each.
    pub digests: Vec<[u8; 32]>,
    /// One for each of the policy's rules.
    origins: Vec<(Rc<Source>, Range<usize>)>,
}

impl Loaded {
    /// The file or preset, and the line, that state `rule`.
    pub fn origin(&self, rule: &Rule) -> Option<String> {
        let (source, span) = &self.origins[self.policy.rules().binary_search(rule).ok()?];
        Some(source.place(span.start))
    }
}

/// Where a policy's own text comes from.
pub enum Text<'a> {
    None,
    File(&'a Path),
    /// These bytes, under this name. What they extend is found from the current directory.
    Given(&'a Path, &'a [u8]),
}

/// Reads the policy file at `path`, which may be a pipe.
pub fn load(path: &Path) -> Result<Loaded, Error> {
    compose(&[], Text::File(path), Vec::new())
}

/// The policy of `text`, as if that also extended `presets` and stated `rules`.
pub fn compose(presets: &[String], text: Text, rules: Vec<Rule>) -> Result<Loaded, Error> {
    let mut merge = Merge::default();
    for name in presets {
        let source = merge
            .preset(name)
            .map_err(|why| Error::about("--preset", escape(why)))?;
        merge.add(source, None)?;
    }
    let (name, source, path) = match text {
        Text::None => ("".as_ref(), Ok(None), None),
        Text::File(path) => (path, merge.read(path).map(Some), Some(path)),
        Text::Given(name, bytes) => (name, merge.take(name, bytes).map(Some), None),
    };
    if let Some(source) = source.map_err(|why| Error::about(&escape(name), why))? {
        merge.add(source, path)?;
    }
    let options = Rc::new(Source {
        name: "the command line".into(),
        text: String::new(),
    });
    let stated = rules.into_iter().map(|rule| Statement {
        rule,
        is_enabled: true,
        span: 0..0,
    });
    merge
        .statements
        .extend(stated.map(|it| (it, options.clone())));
    merge.finish()
}

/// As `load`, if the file at `path` held `bytes`.
pub fn load_text(path: &Path, bytes: &[u8]) -> Result<Loaded, Error> {
    let mut merge = Merge::default();
    let source = merge
        .take(path, bytes)
        .map_err(|why| Error::about(&escape(path), why))?;
    merge.add(source, Some(path))?;
    merge.finish()
}

/// Reads a policy from text rather than from a file. Messages call it `name`.
pub fn parse(name: &str, text: &str) -> Result<Loaded, Error> {
    if text.len() > MAX_TEXT {
        return Err(Error::about(name, "a policy is at most 1 MiB"));
    }
    let (mut merge, name, text) = (Merge::default(), name.into(), text.into());
    merge.add(Source { name, text }, None)?;
    merge.finish()
}

#[derive(Default)]
struct Merge {
    /// In the order in which they take effect.
    statements: Vec<(Statement, Rc<Source>)>,
    base: Option<bool>,
    files: Vec<PathBuf>,
    digests: Vec<[u8; 32]>,
    /// What is being read, outermost first, to find cycles.
    chain: Vec<PathBuf>,
    bytes: usize,
}

impl Merge {
    fn read(&mut self, path: &Path) -> Result<Source, String> {
        let mut bytes = Vec::new();
        let room = (MAX_TEXT - self.bytes) as u64;
        File::open(path)
            .and_then(|file| file.take(room + 1).read_to_end(&mut bytes))
            .map_err(|error| format!("cannot read it: {error}"))?;
        self.take(path, &bytes)
    }

    fn take(&mut self, path: &Path, bytes: &[u8]) -> Result<Source, String> {
        self.bytes += bytes.len();
        self.files.push(path.into());
        self.digests.push(crate::sealed::sha256(bytes));
        if bytes.starts_with(b"\x7fELF") {
            return Err("this is an executable, not a policy file".into());
        }
        if self.bytes > MAX_TEXT {
            return Err("a policy, with the files that it extends, is at most 1 MiB".into());
        }
        let (name, text) = (escape(path), text_file::decode(bytes)?);
        // No TOML starts so.
        Ok(match text.trim_start().starts_with('{') {
            true => Source {
                name: format!("{name} (as TOML)"),
                text: json::to_toml(text, 2 * MAX_TEXT)?,
            },
            false => Source {
                name,
                text: text.into(),
            },
        })
    }

    fn add(&mut self, source: Source, path: Option<&Path>) -> Result<(), Error> {
        let document: schema::Document =
            toml::from_str(&source.text).map_err(|error| source.toml_error(&error))?;
        self.chain.push(path.map(identity).unwrap_or_default());
        for entry in &document.extends.0 {
            let found = self.find(entry.value(), path.and_then(Path::parent));
            let (parent, path) = found.map_err(|why| source.error(entry.span(), &why))?;
            self.add(parent, path.as_deref())?;
        }
        self.chain.pop();
        self.base = document.base.or(self.base);
        let source = Rc::new(source);
        for statement in lower::statements(&source, &document)? {
            self.statements.push((statement, source.clone()));
        }
        Ok(())
    }

    /// Looks up an entry of `extends`. The spelling alone tells a file from a preset, so that a
    /// file in a project can never stand in for one.
    fn find(
        &mut self,
        entry: &str,
        dir: Option<&Path>,
    ) -> Result<(Source, Option<PathBuf>), String> {
        if self.chain.len() > MAX_DEPTH {
            return Err(format!("`extends` nests more than {MAX_DEPTH} deep"));
        }
        if !entry.contains('/') && !entry.ends_with(".toml") {
            return Ok((self.preset(entry)?, None));
        }
        if entry.starts_with(['~', '$']) {
            return Err(
                "`extends` takes no `~` or variable: the path is relative to this file".into(),
            );
        }
        let path = dir.unwrap_or(Path::new("")).join(entry);
        if self.chain.contains(&identity(&path)) {
            return Err(format!(
                "`extends` forms a cycle: {entry} is already being read"
            ));
        }
        if self.files.len() > MAX_FILES {
            return Err(format!("a policy extends at most {MAX_FILES} files"));
        }
        // Opening a FIFO would wait for ever.
        if path.metadata().is_ok_and(|found| !found.is_file()) {
            return Err(format!("{entry} is not a regular file"));
        }
        let source = self.read(&path).map_err(|why| format!("{entry}: {why}"))?;
        Ok((source, Some(path)))
    }

    fn preset(&mut self, name: &str) -> Result<Source, String> {
        let Some((_, text)) = presets::ALL.iter().find(|preset| preset.0 == name) else {
            let names: Vec<_> = presets::ALL.iter().map(|preset| preset.0).collect();
            let unknown = error::unknown("preset", name, &names);
            return Err(match self.chain.is_empty() {
                true => unknown,
                false if name.contains('.') => {
                    format!("{unknown} (a file is written \"./{name}\")")
                }
                false => format!("{unknown} (a file is written \"./{name}.toml\")"),
            });
        };
        if self.statements.len() > MAX_TEXT / 4 {
            return Err("presets are extended too many times".into());
        }
        let (name, text) = (format!("preset {name}"), text.to_string());
        Ok(Source { name, text })
    }

    /// Drops each guard that an `unguard` covers whole.
    fn lift_guards(&mut self) {
        let lifted = self.statements.iter().filter_map(|(it, _)| match &it.rule {
            Rule::Fs(Fs::Unguard, path) => Some(path.clone()),
            _ => None,
        });
        let lifted = Vec::from_iter(lifted);
        self.statements.retain(|(it, _)| match &it.rule {
            Rule::Fs(Fs::Guard, path) => !lifted.iter().any(|outer| within(path, outer)),
            _ => true,
        });
    }

    /// Without a private home, what would fill one is granted on the host.
    fn share_home(&mut self) {
        let home = self
            .statements
            .iter()
            .rev()
            .map(|it| &it.0.rule)
            .find(|it| matches!(it, Rule::PrivateHome(_)));
        if home == Some(&Rule::PrivateHome(true)) {
            return;
        }
        for (statement, source) in std::mem::take(&mut self.statements) {
            let rules = match statement.rule {
                Rule::Fs(Fs::Copy, path) => vec![Rule::Fs(Fs::Read, path)],
                Rule::Fs(Fs::Cache | Fs::State, path) => vec![
                    Rule::Fs(Fs::Create, path.clone()),
                    Rule::Fs(Fs::Execute, path),
                ],
                // The agent would put stand-ins in the place of the user's own login.
                rule @ (Rule::LoginHost(..) | Rule::LoginUrl(..))
                    if source.name.starts_with("preset ") =>
                {
                    Vec::from_iter(rule.reached().cloned().map(Rule::Allow))
                }
                rule => vec![rule],
            };
            let (is_enabled, span) = (statement.is_enabled, statement.span);
            let shared = rules.into_iter().map(|rule| Statement {
                rule,
                is_enabled,
                span: span.clone(),
            });
            self.statements
                .extend(shared.map(|it| (it, source.clone())));
        }
    }

    /// That is the default, and a stamp states it.
    fn make_secrets_exclusive(&mut self) {
        let mut unstated =
            crate::policy::unstated_exclusive(self.statements.iter().map(|it| &it.0.rule));
        let defaults = self.statements.iter().filter_map(|(it, source)| {
            let Rule::SecretHost(name, _) = &it.rule else {
                return None;
            };
            let (rule, span) = (
                Rule::SecretExclusive(unstated.take(name)?, true),
                it.span.clone(),
            );
            Some((
                Statement {
                    rule,
                    is_enabled: true,
                    span,
                },
                source.clone(),
            ))
        });
        self.statements.extend(Vec::from_iter(defaults));
    }

    fn finish(mut self) -> Result<Loaded, Error> {
        if self.base != Some(false) {
            let source = self
                .preset("base")
                .map_err(|why| Error::about("base", why))?;
            let own = self.statements.len();
            self.add(source, None)?;
            self.statements.rotate_left(own);
        }
        self.lift_guards();
        self.share_home();
        self.make_secrets_exclusive();
        // Sorting brings the statements about one value together, and the latest of them wins.
        let mut numbered: Vec<_> = self.statements.iter().enumerate().collect();
        numbered.sort_by_key(|(_, (statement, _))| &statement.rule);
        let (rules, origins): (Vec<_>, Vec<_>) = numbered
            .chunk_by(|(_, (a, _)), (_, (b, _))| a.rule.competes_with(&b.rule))
            .filter_map(|competing| competing.iter().max_by_key(|(number, _)| number))
            .filter(|(_, (statement, _))| statement.is_enabled)
            .map(|(_, (s, source))| (s.rule.clone(), (source.clone(), s.span.clone())))
            .unzip();
        let policy = Policy::new(rules).map_err(|conflict| {
            let (source, span) = &origins[conflict.at];
            source.error(span.clone(), &conflict.reason)
        })?;
        let files = self.files;
        Ok(Loaded {
            policy,
            files,
            digests: self.digests,
            origins,
        })
    }
}

/// The path by which cycles are detected. A pipe has no canonical one, and cannot be in a cycle.
fn identity(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}
