//! A run from its start to its end. This is all that the loader does to one.

use super::directories;
use super::layer::{self, Layer, RECORD, WORK};
use super::record::Record;
use super::reserve;
use super::run::{Run, boot_id};
use super::scan::{Counts, Scan};
use super::store::{REPOSITORY, Slot, Store};
use super::tree::{Time, Tree, about, is_disk_full};
use nix::sys::stat::{Mode, fchmod};
use policy_format::text::escape;
use sandbox_plan::Reviewed;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::time::Duration;

const MAX_LISTED_DIRECTORIES: usize = 5000;

pub struct ActiveRun {
    run: Run,
    /// One for each of the run's layers.
    lowers: Vec<Lower>,
    /// Of all the records, in bytes.
    records_size: u64,
}

/// The host's directory under a layer. It is opened before the layer is mounted over it.
struct Lower {
    tree: Tree,
    /// Git's index, unless the layer has its own already. Git replaces that file and never changes
    /// it, so the descriptor keeps the present version at no cost.
    index: Option<(PathBuf, File)>,
}

/// All that ending a run uses. The process that does so gets no other.
#[derive(Default)]
pub struct Descriptors<'a> {
    /// The host's directories, which it only reads.
    pub read: Vec<BorrowedFd<'a>>,
    /// The run's own directories in the store.
    pub changed: Vec<BorrowedFd<'a>>,
    pub stores: Vec<BorrowedFd<'a>>,
    pub files: Vec<BorrowedFd<'a>>,
}

/// What a run has left.
pub struct Summary {
    pub counts: Counts,
    /// Whether the disk had no room to record the run's end. The changes are kept all the same.
    pub is_disk_full: bool,
}

impl ActiveRun {
    /// Starts a run, or resumes the one that has this name.
    pub fn start(
        store: &Store,
        name: Option<&str>,
        project: &Reviewed,
        repository: Option<&Reviewed>,
        command: &[OsString],
    ) -> io::Result<ActiveRun> {
        let slot = match name {
            Some(name) => store.claim(name)?,
            None => store.claim_any(&name_prefix(&project.root))?,
        };
        let (cleanup, is_new) = (slot.try_clone()?, slot.is_unused());
        ActiveRun::start_in(slot, project, repository, command).inspect_err(|_| {
            if is_new {
                // The next sweep removes what this cannot.
                let _ = cleanup.remove();
            }
        })
    }

    fn start_in(
        slot: Slot,
        project: &Reviewed,
        repository: Option<&Reviewed>,
        command: &[OsString],
    ) -> io::Result<ActiveRun> {
        let mut run = match slot.tree.look(RECORD.as_ref())? {
            Some(_) => Run::open(slot)?,
            None => Run {
                project: new_layer(slot.tree.directory("")?, slot.path(), project),
                repository: None,
                slot,
            },
        };
        // A resumed run that has no layer on its repository this time keeps the stored one as it is.
        let targets = [Some(project), repository];
        for (layer, target) in run.layers().zip(targets) {
            if target.is_some_and(|target| target.root != layer.root()) {
                let owner = escape(layer.root());
                return Err(io::Error::other(format!("it is a run on {owner}")));
            }
        }
        reserve::release(&run.slot.tree)?;
        if let Some(target) = repository.filter(|_| run.repository.is_none()) {
            let path = run.slot.path().join(REPOSITORY);
            let dir = (run.slot.tree.create_directory(REPOSITORY)).map_err(about(&path))?;
            run.repository = Some(new_layer(dir, path, target));
        }
        let now = next_tick(&run.slot.tree)?;
        let (mut lowers, mut records_size) = (Vec::new(), 0);
        for (layer, target) in run.layers_mut().zip(targets) {
            let tree = Tree::at(layer.root())?;
            let record = &mut layer.record;
            // The ledger of a finished run accounts for all that happened up to its end.
            if record.is_finished {
                (record.since, record.root_inode) = (now, tree.node()?.inode);
            }
            (record.command, record.started) = (command.into(), now);
            (record.boot, record.is_finished) = (boot_id(), false);
            let restrictions = target.map_or(&[][..], |target| &target.restrictions);
            record.restrictions.retain(|it| !restrictions.contains(it));
            record.restrictions.extend_from_slice(restrictions);
            layer::create_review_dirs(&layer.dir, &tree).map_err(about(&layer.path))?;
            layer.add_guards(target.map_or(&[], |target| &target.guards))?;
            let bytes = layer.record.encode()?;
            layer.write_record(&bytes, false)?;
            records_size += bytes.len() as u64;
            let index = target.and_then(|it| open_index(layer, &tree, it.git_index.as_ref()?));
            lowers.push(Lower { tree, index });
        }
        let mut active = ActiveRun {
            run,
            lowers,
            records_size,
        };
        active.list_directories(1, || true);
        Ok(active)
    }

    pub fn name(&self) -> &str {
        &self.run.slot.name
    }

    /// For the layer on `root`: its directory in the store, and the host's directory under it.
    pub fn layer_on(&self, root: &Path) -> Option<(&Path, &Tree)> {
        let mut layers = self.run.layers().zip(&self.lowers);
        let (layer, lower) = layers.find(|(layer, _)| layer.root() == root)?;
        Some((&layer.path, &lower.tree))
    }

    pub(crate) fn descriptors(&self) -> Descriptors<'_> {
        let layers = self.run.layers().map(|layer| layer.dir.0.as_fd());
        let indexes = self.lowers.iter().flat_map(|lower| &lower.index);
        Descriptors {
            read: self
                .lowers
                .iter()
                .map(|lower| lower.tree.0.as_fd())
                .collect(),
            changed: layers.chain([self.run.slot.tree.0.as_fd()]).collect(),
            stores: vec![self.run.slot.store_descriptor()],
            files: indexes.map(|(_, file)| file.as_fd()).collect(),
        }
    }

    /// Sets disk space aside for the run's end. Mounting needs some too, so this comes after it.
    pub fn reserve_space(&self) {
        let slot = &self.run.slot.tree;
        // On a full disk the program still starts, since it may be about to delete something.
        let _ = reserve::take(slot, self.records_size + reserve::margin(slot));
    }

    /// Notes which of the host's directories lies at which path, while there is time.
    pub fn note_directories(&mut self, has_time: impl Fn() -> bool) {
        self.list_directories(MAX_LISTED_DIRECTORIES, has_time);
    }

    fn list_directories(&mut self, most: usize, has_time: impl Fn() -> bool) {
        for (layer, lower) in self.run.layers_mut().zip(&self.lowers) {
            let mut turns = 0..most;
            let may_go_on = || turns.next().is_some() && has_time();
            let found = directories::list(&lower.tree, layer.record.since, may_go_on);
            layer.record.directories.extend(found);
        }
    }

    /// Scans the layers, and records what the changes are based on. A run without any is removed.
    pub fn finish(&mut self) -> io::Result<Option<Summary>> {
        let layers = self.run.layers().zip(&self.lowers);
        let scans = layers.map(|(layer, lower)| layer.scan(&lower.tree));
        let mut scans: Vec<Scan> = scans.collect::<io::Result<_>>()?;
        if scans.iter().all(|scan| scan.changes.is_empty()) {
            return self.run.slot.remove().map(|()| None);
        }
        reserve::release(&self.run.slot.tree)?;
        for (layer, scan) in self.run.layers_mut().zip(&mut scans) {
            // It holds a directory of mode 000, at which the user's `rm -r` would stop.
            layer.dir.directory(WORK)?.empty()?;
            layer.record.ledger = std::mem::take(&mut scan.ledger);
            layer.record.is_finished = true;
        }
        let is_disk_full = match self.run.save(false) {
            Err(error) if is_disk_full(&error) => true,
            saved => saved.map(|()| false)?,
        };
        for (layer, lower) in self.run.layers().zip(&self.lowers) {
            if let Some((path, index)) = &lower.index
                && layer.upper()?.file(path).is_ok()
            {
                // Without the copy, fewer conflicts in the index are resolved for the user.
                let _ = layer.keep_base_index(index);
            }
        }
        Ok(Some(Summary {
            counts: scans.iter().map(|it| Counts::of(&it.changes)).sum(),
            is_disk_full,
        }))
    }
}

fn new_layer(dir: Tree, path: PathBuf, target: &Reviewed) -> Layer {
    let record = Record {
        root: target.root.clone().into(),
        is_finished: true,
        ..Record::default()
    };
    Layer { record, dir, path }
}

fn open_index(layer: &Layer, host: &Tree, path: &Path) -> Option<(PathBuf, File)> {
    if layer.upper().ok()?.file(path).is_ok() {
        return None;
    }
    layer.forget_base_index();
    Some((path.into(), host.file(path).ok()?))
}

/// The start of a run's name: as much of the project's as a name may hold.
fn name_prefix(project: &Path) -> String {
    let name = project.file_name().unwrap_or_default().to_string_lossy();
    let words = name.split(|c: char| !c.is_ascii_alphanumeric());
    let mut words = words.filter(|word| (1..=24).contains(&word.len()));
    words.next().unwrap_or("run").into()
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
