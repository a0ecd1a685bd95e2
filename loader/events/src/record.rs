//! The record that each `sectool run` keeps: a directory, and in it the supervisor's list of events.
//! docs/format.md describes it.

use crate::reporter::Event;
use crate::traffic::Verdict;
use policy_format::Rule;
use policy_format::sealed::sha256;
use policy_format::text::escape;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// Below a store.
pub const RUNS: &str = "_runs";
const EVENTS: &str = "events";
const MAGIC: &[u8; 8] = b"SBEVENT\x01";
/// How many different hosts are counted, and how many different refusals.
pub const MAX_COUNTED: usize = 1000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Start {
    pub command: Vec<String>,
    /// Where the policy came from.
    pub policy: String,
    /// If this is the record of an undo, the name of the run that it undoes.
    pub undoes: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Exit {
    Status(u8),
    Signal(i32),
}

/// Its text is safe on a terminal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Counted {
    Connection(String),
    /// With the rule that would allow it, as a line of a policy, and the host if that is all it takes.
    Refusal {
        target: String,
        reason: String,
        add: Option<String>,
        host: Option<String>,
    },
}

#[derive(Serialize, Deserialize)]
enum Entry {
    Started(Start),
    /// With the number of times so far.
    Count(Counted, u64),
    /// With the time since 1970.
    Ended(Duration, Exit),
}

pub fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// The directory of one run. Its name is the time of the start in nanoseconds, a dash, and the run's name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Run {
    pub started: Duration,
    pub name: String,
    pub dir: PathBuf,
}

pub struct Events {
    pub start: Start,
    pub counts: BTreeMap<Counted, u64>,
    pub end: Option<(Duration, Exit)>,
    length: u64,
}

/// The directory of a project's runs.
pub fn directory(store: &Path, project: &Path) -> PathBuf {
    let digest = sha256(project.as_os_str().as_bytes());
    store.join(RUNS).join(String::from_iter(
        digest[..16].iter().map(|it| format!("{it:02x}")),
    ))
}

/// The runs in a project's directory, the oldest first.
pub fn runs(dir: &Path) -> io::Result<Vec<Run>> {
    let run = |entry: fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        let (started, name) = name.split_once('-')?;
        Some(Run {
            started: Duration::from_nanos(started.parse().ok()?),
            name: name.into(),
            dir: entry.path(),
        })
    };
    let mut runs = match dir.read_dir() {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        entries => Vec::from_iter(entries?.flatten().filter_map(run)),
    };
    runs.sort();
    Ok(runs)
}

impl Run {
    /// Whether a process still writes to it.
    pub fn is_going(&self) -> bool {
        File::open(self.dir.join(EVENTS)).is_ok_and(|it| it.try_lock_shared().is_err())
    }

    /// An entry that was cut short is the end. A run that was killed at its very start is `NotFound`.
    pub fn events(&self) -> io::Result<Events> {
        let bytes = fs::read(self.dir.join(EVENTS))?;
        if bytes.starts_with(&MAGIC[..7]) && bytes.get(7) > MAGIC.last() {
            return Err(io::Error::other(format!(
                "a later release wrote the record of {}",
                escape(&self.name)
            )));
        }
        let first = bytes
            .strip_prefix(MAGIC)
            .and_then(|it| postcard::take_from_bytes(it).ok());
        let Some((Entry::Started(start), mut rest)) = first else {
            return Err(ErrorKind::NotFound.into());
        };
        let (mut counts, mut end) = (BTreeMap::new(), None);
        while let Ok((entry, after)) = postcard::take_from_bytes(rest) {
            match entry {
                Entry::Count(what, count) => _ = counts.insert(what, count),
                Entry::Ended(time, exit) => end = Some((time, exit)),
                Entry::Started(_) => break,
            }
            rest = after;
        }
        Ok(Events {
            start,
            counts,
            end,
            length: (bytes.len() - rest.len()) as u64,
        })
    }

    /// When the supervisor or the broker last wrote to it.
    pub fn last_written(&self) -> Duration {
        let time = |name: &&str| {
            self.dir
                .join(name)
                .metadata()
                .ok()?
                .modified()
                .ok()?
                .duration_since(SystemTime::UNIX_EPOCH)
                .ok()
        };
        [EVENTS, "files"]
            .iter()
            .filter_map(time)
            .fold(self.started, Duration::max)
    }
}

/// It holds the lock by which others see that the run is going.
pub struct Writer {
    pub run: Run,
    file: File,
    length: u64,
    counts: BTreeMap<Counted, u64>,
    /// Why an entry is missing.
    failure: Option<io::Error>,
}

impl Writer {
    /// `dir` is that of the project's runs.
    pub fn create(dir: &Path, start: Start) -> io::Result<Writer> {
        let (started, name) = (
            now(),
            format!("{:07x}", RandomState::new().hash_one(()) >> 36),
        );
        let dir = dir.join(format!("{}-{name}", started.as_nanos()));
        DirBuilder::new().recursive(true).mode(0o700).create(&dir)?;
        let begin = || {
            let file = File::options()
                .write(true)
                .create_new(true)
                .mode(0o600)
                .open(dir.join(EVENTS))?;
            file.lock()?;
            let bytes = postcard::to_extend(&Entry::Started(start), MAGIC.to_vec())
                .map_err(io::Error::other)?;
            file.write_all_at(&bytes, 0)
                .map(|()| (file, bytes.len() as u64))
        };
        let (file, length) = begin().inspect_err(|_| _ = fs::remove_dir_all(&dir))?;
        Ok(Writer {
            run: Run { started, name, dir },
            file,
            length,
            counts: BTreeMap::new(),
            failure: None,
        })
    }

    /// Goes on with a record that has not ended.
    pub fn resume(run: Run) -> io::Result<Writer> {
        let file = File::options().write(true).open(run.dir.join(EVENTS))?;
        file.lock()?;
        let Events { counts, length, .. } = run.events()?;
        file.set_len(length)?;
        Ok(Writer {
            run,
            file,
            length,
            counts,
            failure: None,
        })
    }

    pub fn add(&mut self, event: &Event) {
        let what = match event {
            Event::Traffic(it)
                if it.event == "connection" && matches!(it.verdict, Verdict::Allowed(_)) =>
            {
                let host = escape(it.host.as_deref().unwrap_or_default());
                let host = if host.contains(':') {
                    format!("[{host}]")
                } else {
                    host
                };
                Counted::Connection(format!("{host}:{}", it.port.unwrap_or_default()))
            }
            Event::Denial(it)
                if ["connect", "look up"].contains(&&*it.operation) && !it.is_harmless =>
            {
                Counted::Refusal {
                    target: format!("{:.300}", without_tokens(&it.target)),
                    reason: format!("{:.300}", without_tokens(&it.reason)),
                    add: it
                        .add
                        .as_ref()
                        .map(Rule::to_string)
                        .filter(|it| it.len() < 400 && without_tokens(it) == *it),
                    host: if let Some(Rule::Allow(entry)) = &it.add {
                        Some(entry.to_string())
                    } else {
                        None
                    },
                }
            }
            _ => return,
        };
        let is_alike = |it: &&Counted| std::mem::discriminant(*it) == std::mem::discriminant(&what);
        if self.counts.contains_key(&what)
            || self.counts.keys().filter(is_alike).count() < MAX_COUNTED
        {
            let count = *self
                .counts
                .entry(what.clone())
                .and_modify(|it| *it += 1)
                .or_insert(1);
            // The file grows only with the logarithm. So after a kill, a count may lack a sixteenth.
            if count.trailing_zeros() + 4 >= count.ilog2() {
                self.append(&Entry::Count(what, count));
            }
        }
    }

    /// It fails if the record lacks anything.
    pub fn end(mut self, exit: Exit) -> io::Result<()> {
        for (what, count) in std::mem::take(&mut self.counts)
            .into_iter()
            .filter(|it| it.1 > 32)
        {
            self.append(&Entry::Count(what, count));
        }
        self.append(&Entry::Ended(now(), exit));
        self.failure.map_or(Ok(()), Err)
    }

    /// For a run that has not started after all.
    pub fn discard(self) {
        let _ = fs::remove_dir_all(&self.run.dir);
    }

    fn append(&mut self, entry: &Entry) {
        let bytes = postcard::to_allocvec(entry).expect("an entry is plain data");
        match self.file.write_all_at(&bytes, self.length) {
            Ok(()) => self.length += bytes.len() as u64,
            Err(error) => {
                let _ = self.file.set_len(self.length);
                self.failure = Some(error)
            }
        }
    }
}

/// A webhook or a bot has its token in a request's path.
fn without_tokens(text: &str) -> String {
    let is_part = |it: char| it.is_ascii_alphanumeric() || "-_:%".contains(it);
    let names = text.split('/').enumerate().map(|(at, name)| {
        let rest = name.trim_start_matches(is_part);
        match at > 0 && name.len() - rest.len() >= 20 {
            true => format!("…{rest}"),
            false => name.into(),
        }
    });
    Vec::from_iter(names).join("/")
}
