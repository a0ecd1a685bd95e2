//! One stored run.

use super::layer::Layer;
use super::reserve;
use super::scan::Scan;
use super::store::{REPOSITORY, Slot};
use std::fs;
use std::io::{self, ErrorKind};
use std::iter::once;

pub struct Run {
    pub slot: Slot,
    /// Its record also describes the run as a whole.
    pub project: Layer,
    /// The layer on the git repository, if the project is a linked worktree or a submodule.
    pub repository: Option<Layer>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Running,
    Finished,
    /// Its loader was killed, or had no room to record its end.
    Killed,
    /// The machine stopped while it ran, so the layer's files may not have reached the disk whole.
    Interrupted,
}

impl Run {
    pub fn open(slot: Slot) -> io::Result<Run> {
        let project = Layer::open(slot.tree.directory("")?, slot.path())?;
        let repository = (slot.tree.directory(REPOSITORY))
            .and_then(|dir| Layer::open(dir, slot.path().join(REPOSITORY)));
        let repository = match repository {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            layer => Some(layer?),
        };
        Ok(Run {
            slot,
            project,
            repository,
        })
    }

    /// The project's comes first.
    pub fn layers(&self) -> impl DoubleEndedIterator<Item = &Layer> {
        once(&self.project).chain(&self.repository)
    }

    pub(super) fn layers_mut(&mut self) -> impl Iterator<Item = &mut Layer> {
        once(&mut self.project).chain(&mut self.repository)
    }

    /// Its state, if no process has it locked.
    pub fn final_state(&self) -> State {
        match self.project.record.is_finished {
            true => State::Finished,
            false if self.project.record.boot == boot_id() => State::Killed,
            false => State::Interrupted,
        }
    }

    /// Stores what each layer's changes are based on, so that this outlasts changes to the host.
    /// `scans` are in the order of [`Run::layers`].
    pub fn save_ledgers<'s>(&mut self, scans: impl Iterator<Item = &'s Scan>) -> io::Result<()> {
        for (layer, scan) in self.layers_mut().zip(scans) {
            layer.record.ledger.clone_from(&scan.ledger);
        }
        self.save(true)
    }

    /// Writes the records, but only if the disk then has room for the next start to write them again.
    /// Without a new record, the scan works from the files' times, as it does after a killed run.
    pub(super) fn save(&self, is_durable: bool) -> io::Result<()> {
        let records = self.layers().map(|it| Ok((it, it.record.encode()?)));
        let records: Vec<_> = records.collect::<io::Result<_>>()?;
        let size: u64 = records.iter().map(|(_, bytes)| bytes.len() as u64).sum();
        let (slot, margin) = (&self.slot.tree, reserve::margin(&self.slot.tree));
        reserve::release(slot)?;
        // The project's record comes last, because it says whether the run has finished.
        let saved = reserve::take(slot, size + margin / 4).and_then(|()| {
            let mut records = records.iter().rev();
            records.try_for_each(|(layer, bytes)| layer.write_record(bytes, is_durable))
        });
        // A smaller reserve is better than none.
        let _ = reserve::take(slot, size + margin);
        saved
    }
}

pub(super) fn boot_id() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}
