//! What a run starts, besides its plan.

use crate::hold::Hold;
use sandbox_plan::error::{Error, Result, tell};
use sandbox_plan::{Context, Outcome, Plan};
use std::ffi::OsString;
use std::fs::File;
use std::os::fd::RawFd;
use std::path::PathBuf;

/// What to start.
pub struct Job {
    pub path: PathBuf,
    /// The file whose stamp was read. This one runs, whatever `path` has come to mean since.
    pub stamped: Option<File>,
    /// The stamp's digest. The sandbox carries it, so that the file can tell that it is confined already.
    pub confinement_marker: Option<[u8; 32]>,
    /// What keeps `stamped` unchanged, if its signature was checked.
    pub hold: Option<Hold>,
    pub command: Vec<OsString>,
    /// The descriptors that the program inherits.
    pub inherited: Vec<RawFd>,
    pub log: Option<File>,
    pub context: Context,
}

impl Job {
    /// Refuses to go on if the stamped file may have changed since its signature was checked.
    pub(crate) fn check_unchanged(&self) -> Result<()> {
        let held = self.hold.as_ref().zip(self.stamped.as_ref());
        held.map_or(Ok(()), |(hold, file)| hold.check(file))
    }
}

/// Why a plan was not carried out.
pub enum Stop {
    /// The plan counts on namespaces that this host refuses. Another plan may still work.
    NoNamespaces(Error),
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Stop {
        Stop::Failed(error)
    }
}

/// Says what `plan` leaves out. It is called once it is certain that this is the plan that runs.
pub(crate) fn warn(plan: &Plan) {
    for (outcome, unenforced) in sandbox_plan::UnenforcedRule::grouped(&plan.unenforced) {
        match outcome {
            Outcome::Warned => tell(format_args!("warning: cannot enforce {unenforced}")),
            _ => tell(format_args!("warning: --best-effort dropped {unenforced}")),
        }
    }
}
