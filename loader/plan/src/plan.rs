//! The plan, which is plain data.

use crate::guards::Guards;
use crate::resolve::{Kind, Place};
use crate::{Enforcement, FileRules, UnenforcedRule, View, seatbelt};
use crate::{Environment, Grant, Home, Layers, Network, Outcome, Restriction, Scratch};
use policy_format::{Policy, Rule};
use std::path::{Path, PathBuf};

pub struct Plan {
    pub policy: Policy,
    pub level: Level,
    /// Whether seccomp reports each access, so that `--explain` can name the denied ones.
    pub is_explained: bool,
    /// Whether it has `--report-fd`.
    pub is_reported: bool,
    /// The version of Landlock, or 0.
    pub landlock: u32,
    pub cwd: PathBuf,
    /// Where the program starts.
    pub start: PathBuf,
    pub home: Option<Home>,
    pub grants: Vec<Grant>,
    pub restrictions: Vec<Restriction>,
    /// What the file broker enforces, if the run needs one.
    pub files: Option<FileRules>,
    /// Whether the broker keeps signals inside the run, because neither Landlock nor a pid namespace does.
    pub brokers_signals: bool,
    pub layers: Layers,
    pub view: Option<View>,
    pub network: Network,
    pub environment: Environment,
    /// Under `--explain`, the names of the variables that the program does not get.
    pub dropped_variables: Vec<String>,
    pub scratch: Scratch,
    /// The cgroup in which the run gets its own.
    pub cgroup: Option<PathBuf>,
    /// The part that only a plan for macOS has.
    pub seatbelt: Option<seatbelt::Seatbelt>,
    /// The rules that this plan does not enforce. Most are a reason to refuse the run.
    pub unenforced: Vec<UnenforcedRule>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// Landlock and seccomp, or Seatbelt, then exec.
    Direct,
    /// A user and a mount namespace first, in the same process.
    View,
    /// A process of the loader stays outside the sandbox for as long as the program runs.
    Supervised,
}

impl Plan {
    /// The rules of this run's own file broker.
    pub fn own_file_rules(&self) -> Option<&FileRules> {
        self.files.as_ref().filter(|it| !it.is_handed_over)
    }

    /// The guards under which changes are held, if there are any. The run then has a judge.
    pub fn guards(&self) -> Option<&Guards> {
        let guards = self.files.as_ref().map(|it| &it.guards);
        guards.filter(|it| !it.is_empty())
    }

    /// Whether seccomp reports calls to the broker.
    pub fn has_listener(&self) -> bool {
        self.network.has_broker
            || self.own_file_rules().is_some()
            || self.brokers_signals
            || self.is_explained
    }

    /// Whether init becomes the broker, which saves a process. The kernel must then end the run with it,
    /// and it must have no clock to watch, no socket to make, and nothing to close or remove afterwards.
    /// A report is such a thing: init keeps it open until the last process has gone.
    pub fn is_init_broker(&self) -> bool {
        self.has_listener()
            && self.view.as_ref().is_some_and(|it| it.has_pid_namespace)
            && self.policy.limit(policy_format::Limit::WallTime).is_none()
            && !self.is_reported
            && !self.network.has_gateway()
            && self.network.listen.is_empty()
            && !self.layers.need_supervisor()
            && self.cgroup.is_none()
            && self.scratch.paths().next().is_none()
    }

    /// Whether System V IPC is allowed without a rule, because it reaches nothing of the host's.
    pub fn allows_system_v(&self) -> bool {
        self.view.as_ref().is_some_and(|it| it.has_ipc_namespace) && !self.policy.has(&Rule::Strict)
    }

    /// Whether it takes the right to write `path` to change its mode, times or attributes.
    pub fn guards_metadata_at(&self, path: &Path) -> bool {
        let by_broker = |it: &FileRules| it.protects_metadata || it.is_brokered(path);
        self.view.is_some() || self.files.as_ref().is_some_and(by_broker)
    }

    /// The unenforced rules for which the loader refuses to start the program.
    pub fn refusals(&self, best_effort: bool) -> impl Iterator<Item = &UnenforcedRule> {
        self.unenforced
            .iter()
            .filter(move |unenforced| match unenforced.outcome {
                Outcome::Warned => false,
                Outcome::Droppable => !best_effort,
                Outcome::Refused => true,
            })
    }

    /// Whether `restriction` is in effect on `place`. A mask needs the path to exist when the program starts.
    pub(super) fn covers(&self, restriction: &Restriction, place: &Place) -> bool {
        place.kind != Kind::Absent
            || restriction.enforcement != Enforcement::Masks
            || self.seatbelt.is_some()
            || self.layers.store.as_ref() == Some(&place.path)
    }

    /// The paths that the policy restricts to no effect, because they are absent.
    pub fn unprotected(&self) -> impl Iterator<Item = &Path> {
        let stated = self.restrictions.iter().filter(|it| it.is_stated());
        let absent = stated.flat_map(|restriction| {
            (restriction.places.iter()).filter(|place| !self.covers(restriction, place))
        });
        absent.map(|place| place.path.as_path())
    }
}
