//! Git's configuration, as git itself reads it.

use super::repository::Programs;
use policy_format::text::escape;
use sandbox_plan::guards::questions::Content;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// As deep as git follows includes.
const MAX_DEPTH: usize = 10;
const MAX_FILES: usize = 200;

#[derive(Clone, PartialEq)]
pub struct Setting {
    /// The section and the name are in lower case.
    pub key: Vec<u8>,
    pub value: Vec<u8>,
}

/// A change to all the values of one key.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Edit {
    pub key: Vec<u8>,
    pub old: Vec<Vec<u8>>,
    pub new: Vec<Vec<u8>>,
}

impl Edit {
    /// Takes the place of an `earlier` edit that was never made, if that is to the same key. What this
    /// one only adds is added to the values of that.
    pub(super) fn follow(&mut self, earlier: &Edit) -> bool {
        if self.key == earlier.key
            && !self.old.is_empty()
            && let Some(added) = self.new.strip_prefix(&self.old[..])
        {
            self.new = [&earlier.new, added].concat();
        }
        self.key == earlier.key
    }
}

/// A key's section, subsection and name. One that is not UTF-8 has none of them.
pub(super) fn split(key: &[u8]) -> (&str, Option<&str>, &str) {
    let (section, rest) = str::from_utf8(key)
        .ok()
        .and_then(|it| it.split_once('.'))
        .unwrap_or_default();
    match rest.rsplit_once('.') {
        Some((subsection, name)) => (section, Some(subsection), name),
        None => (section, None, rest),
    }
}

pub fn parse(programs: &Programs, bytes: &[u8]) -> io::Result<Vec<Setting>> {
    if bytes.is_empty() {
        return Ok(Vec::new());
    }
    let git = programs
        .git()?
        .args(["config", "--file", "-", "--no-includes", "--null", "--list"]);
    let answer = git.input_bytes(bytes)?.answer()?;
    let settings = answer
        .split(|byte| *byte == 0)
        .filter(|it| !it.is_empty())
        .map(|entry| {
            let mut parts = entry.splitn(2, |byte| *byte == b'\n').map(Vec::from);
            let key = parts.next().unwrap_or_default();
            // A key that stands alone means true.
            Setting {
                key,
                value: parts.next().unwrap_or(b"true".into()),
            }
        });
    Ok(settings.collect())
}

pub fn values<'s>(settings: &'s [Setting], key: &[u8]) -> Vec<&'s [u8]> {
    settings
        .iter()
        .filter(|it| it.key == key)
        .map(|it| &*it.value)
        .collect()
}

pub fn edits(old: &[Setting], new: &[Setting]) -> Vec<Edit> {
    let mut by_key: BTreeMap<&[u8], [Vec<Vec<u8>>; 2]> = BTreeMap::new();
    for (side, settings) in [old, new].into_iter().enumerate() {
        settings
            .iter()
            .for_each(|it| by_key.entry(&it.key).or_default()[side].push(it.value.clone()));
    }
    let changed = by_key.into_iter().filter(|(_, [old, new])| old != new);
    changed
        .map(|(key, [old, new])| Edit {
            key: key.into(),
            old,
            new,
        })
        .collect()
}

/// Whether the keys that are not among `edits` are in the same order. The last of two wins, also across an include.
pub(super) fn is_in_order(old: &[Setting], new: &[Setting], edits: &[Edit]) -> bool {
    let edited = BTreeSet::from_iter(edits.iter().map(|it| &it.key));
    let is_kept = |it: &&Setting| !edited.contains(&it.key);
    old.iter().filter(is_kept).eq(new.iter().filter(is_kept))
}

impl Programs {
    /// A value as git reads a path. It may be relative.
    pub(super) fn expand(&self, value: &[u8]) -> PathBuf {
        let value = value.strip_prefix(b":(optional)").unwrap_or(value);
        match (value.strip_prefix(b"~/"), &self.home) {
            (Some(rest), Some(home)) => home.join(OsStr::from_bytes(rest)),
            _ => OsStr::from_bytes(value).into(),
        }
    }
}

/// Some files of configuration with all that they include, whatever the condition.
#[derive(Clone, Default)]
pub(super) struct Configuration {
    pub settings: Vec<Setting>,
    /// Each file that includes one, and the path that it gives.
    pub includes: Vec<(PathBuf, PathBuf)>,
    /// Why git could not be asked about one of them.
    pub failure: Option<String>,
}

impl Configuration {
    /// It leaves out a file that cannot be read, and one that `is_relevant` rules out by its text.
    pub fn add_file(&mut self, programs: &Programs, file: &Path, is_relevant: fn(&[u8]) -> bool) {
        self.add_nested(programs, file, is_relevant, 0);
    }

    pub fn add_settings(&mut self, programs: &Programs, file: &Path, settings: &[Setting]) {
        self.add(programs, file, settings, |_| true, 0);
    }

    fn add_nested(
        &mut self,
        programs: &Programs,
        file: &Path,
        is_relevant: fn(&[u8]) -> bool,
        depth: usize,
    ) {
        let content = file
            .canonicalize()
            .and_then(|it| Content::at(&it))
            .ok()
            .flatten();
        match content
            .filter(|it| is_relevant(&it.bytes))
            .map(|it| parse(programs, &it.bytes))
        {
            Some(Ok(settings)) => self.add(programs, file, &settings, is_relevant, depth),
            // Git does not act on a file that it rejects.
            Some(Err(error))
                if error.kind() != ErrorKind::InvalidData && programs.path().is_some() =>
            {
                self.failure = Some(format!("cannot have git read {}: {error}", escape(file)))
            }
            _ => {}
        }
    }

    fn add(
        &mut self,
        programs: &Programs,
        file: &Path,
        settings: &[Setting],
        is_relevant: fn(&[u8]) -> bool,
        depth: usize,
    ) {
        for setting in settings {
            self.settings.push(setting.clone());
            let is_include = setting.key.starts_with(b"include") && setting.key.ends_with(b".path");
            if is_include && depth < MAX_DEPTH && self.includes.len() < MAX_FILES {
                let path = programs.expand(&setting.value);
                self.includes.push((file.into(), path.clone()));
                self.add_nested(
                    programs,
                    &file.with_file_name("").join(path),
                    is_relevant,
                    depth + 1,
                );
            }
        }
    }
}
