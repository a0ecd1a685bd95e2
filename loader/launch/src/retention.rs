//! Pruning the records of runs. A recorded run does a little of it at its start, at most once an hour.

use sandbox_events::record::{self, RUNS, Run};
use sandbox_plan::{Context, stores};
use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

/// Its time is that of the last pruning that was finished.
const STAMP: &str = "pruned";
const INTERVAL: Duration = Duration::from_secs(3600);
/// The next run goes on with what takes longer.
const PATIENCE: Duration = Duration::from_millis(250);

pub struct Retention {
    /// The most that one run saves, and that a project's earlier runs keep together.
    pub bytes: u64,
    /// How long a record is kept after its run.
    pub time: Duration,
}

impl Default for Retention {
    fn default() -> Self {
        Retention {
            bytes: 5 << 30,
            time: Duration::from_secs(14 * 86_400),
        }
    }
}

impl Retention {
    /// A failure only wastes disk space.
    pub fn prune(&self, context: &Context) {
        let Some(all) = stores(context).next().map(|it| it.join(RUNS)) else {
            return;
        };
        let age = all
            .join(STAMP)
            .metadata()
            .and_then(|it| it.modified())
            .ok()
            .and_then(|it| it.elapsed().ok());
        if age.is_some_and(|it| it < INTERVAL.min(self.time)) {
            return;
        }
        let (deadline, mut projects) = (
            Instant::now() + PATIENCE,
            all.read_dir().into_iter().flatten().flatten(),
        );
        if projects.all(|it| self.prune_project(&it.path(), deadline).unwrap_or(true)) {
            let _ = File::create(all.join(STAMP));
        }
    }

    /// Says whether it was done in time.
    fn prune_project(&self, dir: &Path, deadline: Instant) -> io::Result<bool> {
        let mut kept = Vec::new();
        for run in record::runs(dir)?.into_iter().filter(|it| !it.is_going()) {
            let is_old = |time: Duration| record::now().saturating_sub(time) > self.time;
            if !is_old(run.started) || !is_old(run.last_written()) {
                kept.push(run);
            } else if saves::drop_kind(&run, true, deadline)?
                && saves::drop_kind(&run, false, deadline)?
                && Instant::now() < deadline
            {
                fs::remove_dir_all(&run.dir)?;
            } else {
                return Ok(false);
            }
        }
        let sizes = Vec::from_iter(kept.iter().map(saves::bytes));
        let mut total: u64 = sizes.iter().flatten().sum();
        for is_output in [true, false] {
            for (run, bytes) in kept
                .iter()
                .zip(sizes.iter().map(|it| it[usize::from(is_output)]))
            {
                if total > self.bytes && bytes > 0 {
                    if !saves::drop_kind(run, is_output, deadline)? {
                        return Ok(false);
                    }
                    total -= bytes;
                }
            }
        }
        // Only an empty one goes.
        let _ = fs::remove_dir(dir);
        Ok(true)
    }
}

#[cfg(target_os = "linux")]
mod saves {
    use super::*;
    use sandbox_changes::undo::{JOURNAL, Tally, drop_saves};

    pub fn bytes(run: &Run) -> [u64; 2] {
        File::open(run.dir.join(JOURNAL))
            .and_then(|it| Tally::read(&it))
            .unwrap_or_default()
            .saved
    }

    pub fn drop_kind(run: &Run, is_output: bool, deadline: Instant) -> io::Result<bool> {
        drop_saves(&run.dir, is_output, deadline)
    }
}

/// No file is saved there.
#[cfg(target_os = "macos")]
mod saves {
    use super::*;

    pub fn bytes(_: &Run) -> [u64; 2] {
        [0; 2]
    }

    pub fn drop_kind(_: &Run, _: bool, _: Instant) -> io::Result<bool> {
        Ok(true)
    }
}
