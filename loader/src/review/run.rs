//! One run, from its start to its end.

use super::record::Record;
use super::scan::{self, Counts, Scan};
use super::store::{LAYER, Slot, Store, WORK};
use super::survey;
use super::tree::{Time, Tree, about};
use crate::plan::Fence;
use nix::fcntl::{OFlag, openat, renameat};
use nix::sys::stat::{Mode, fchmod};
use policy_format::text::escape;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;
use std::time::Duration;

const RECORD: &str = "record";
const DRAFT: &str = "record.new";

pub struct Run {
    pub slot: Slot,
    pub record: Record,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Running,
    Finished,
    /// Its loader was killed.
    Killed,
    /// The machine stopped under it, so the layer's files may not have reached the disk whole.
    Cut,
}

impl Run {
    pub fn open(slot: Slot) -> io::Result<Run> {
        let mut bytes = Vec::new();
        slot.tree.file(RECORD)?.read_to_end(&mut bytes)?;
        let record = Record::decode(&bytes)?;
        Ok(Run { slot, record })
    }

    /// Starts a run on `project`, or resumes the one that has this name. It returns the project too.
    pub(crate) fn start(
        store: &Store,
        name: Option<&str>,
        project: &Path,
        command: &[OsString],
        fences: &[Fence],
    ) -> io::Result<(Run, Tree)> {
        let host = Tree::at(project)?;
        let top = host.node()?;
        let slot = match name {
            Some(name) => store.claim(name)?,
            None => store.claim_any(&stem(project))?,
        };
        let is_new = slot.tree.look(RECORD.as_ref())?.is_none();
        let mut run = match is_new {
            true => {
                let record = Record {
                    project: project.into(),
                    ..Record::default()
                };
                Run { slot, record }
            }
            false => Run::open(slot)?,
        };
        if run.project() != project {
            let owner = escape(run.project());
            return Err(io::Error::other(format!("it is a run on {owner}")));
        }
        let record = &mut run.record;
        record.started = next_tick(&run.slot.tree)?;
        // The ledger of a finished run accounts for all that happened up to its end.
        if is_new || record.is_finished {
            (record.since, record.project_inode) = (record.started, top.inode);
        }
        (record.command, record.boot, record.is_finished) = (command.into(), boot(), false);
        record.fences.retain(|fence| !fences.contains(fence));
        record.fences.extend_from_slice(fences);
        run.slot.furnish(top.mode)?;
        run.save()?;
        run.survey(&host, 1, || true);
        Ok((run, host))
    }

    /// Notes where the subdirectories of up to `most` directories lie, while there is time.
    pub(crate) fn survey(&mut self, host: &Tree, most: usize, has_time: impl Fn() -> bool) {
        let mut turns = 0..most;
        let found = survey::take(host, self.record.since, || {
            turns.next().is_some() && has_time()
        });
        self.record.survey.extend(found);
    }

    /// Notes what the changes are based on. A run that has changed nothing is removed.
    pub(crate) fn finish(&mut self, host: &Tree) -> io::Result<Option<Counts>> {
        let scan = self.scan(host)?;
        if scan.changes.is_empty() {
            return self.slot.remove().map(|()| None);
        }
        (self.record.ledger, self.record.is_finished) = (scan.ledger, true);
        self.save()?;
        // It holds a directory of mode 000, at which `rm -r` would stop.
        self.slot.tree.directory(WORK)?.empty()?;
        Ok(Some(Counts::of(&scan.changes)))
    }

    pub fn project(&self) -> &Path {
        self.record.project.as_ref()
    }

    pub fn layer(&self) -> io::Result<Tree> {
        self.slot.tree.directory(LAYER)
    }

    /// Its state, if no process has it.
    pub fn end(&self) -> State {
        match self.record.is_finished {
            true => State::Finished,
            false if self.record.boot == boot() => State::Killed,
            false => State::Cut,
        }
    }

    pub fn scan(&self, host: &Tree) -> io::Result<Scan> {
        scan::scan(&self.record, &self.layer()?, host)
    }

    /// Puts what `scan` has found on the disk, so that it outlasts changes to the project.
    pub fn remember(&mut self, scan: &Scan) -> io::Result<()> {
        self.record.ledger.clone_from(&scan.ledger);
        self.write_draft()?.sync_all()?;
        self.publish_draft()
    }

    fn save(&self) -> io::Result<()> {
        self.write_draft().and_then(|_| self.publish_draft())
    }

    fn write_draft(&self) -> io::Result<File> {
        let flags = OFlag::O_CREAT | OFlag::O_TRUNC | OFlag::O_WRONLY | OFlag::O_CLOEXEC;
        let draft = openat(
            &self.slot.tree.0,
            DRAFT,
            flags,
            Mode::S_IRUSR | Mode::S_IWUSR,
        );
        let mut draft = File::from(draft.map_err(about(self.slot.path()))?);
        let written = draft.write_all(&self.record.encode()?);
        written.map(|()| draft).map_err(about(self.slot.path()))
    }

    fn publish_draft(&self) -> io::Result<()> {
        let dir = &self.slot.tree.0;
        renameat(dir, DRAFT, dir, RECORD).map_err(about(self.slot.path()))
    }
}

/// The start of a run's name: as much of the project's as a name may hold.
fn stem(project: &Path) -> String {
    let name = project.file_name().unwrap_or_default().to_string_lossy();
    let words = name.split(|c: char| !c.is_ascii_alphanumeric());
    let mut words = words.filter(|word| (1..=24).contains(&word.len()));
    words.next().unwrap_or("run").into()
}

fn boot() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}

/// A time that is later than every ctime so far, and no later than any to come.
///
/// File times lag behind the clock by up to a tick, so only a file can tell. From Linux 6.13, one
/// whose time has been read gets an exact one, and there is nothing to wait for.
fn next_tick(dir: &Tree) -> io::Result<Time> {
    let touch = || -> io::Result<Time> {
        fchmod(&dir.0, Mode::S_IRWXU)?;
        Ok(dir.node()?.changed)
    };
    let first = touch()?;
    loop {
        match touch()? {
            now if now != first => return Ok(now),
            _ => std::thread::sleep(Duration::from_micros(100)),
        }
    }
}
