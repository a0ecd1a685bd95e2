//! The plan, which is plain data.

use crate::glob;
use crate::paths::Tree;
use crate::resolve::{Kind, Place, Resolver};
use crate::{Environment, Grant, Layers, Network, Outcome, Requirement, Restriction, Scratch};
use crate::{UnenforcedRule, View, seatbelt};
use policy_format::Policy;
use std::path::{Path, PathBuf};

pub struct Plan {
    pub policy: Policy,
    pub level: Level,
    /// Whether seccomp reports each access, so that `--explain` can name the denied ones.
    pub is_explained: bool,
    /// The version of Landlock, or 0.
    pub landlock: u32,
    pub cwd: PathBuf,
    pub grants: Vec<Grant>,
    pub restrictions: Vec<Restriction>,
    pub layers: Layers,
    pub view: Option<View>,
    pub network: Network,
    pub environment: Environment,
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
    /// Whether seccomp reports calls to the supervisor.
    pub fn has_listener(&self) -> bool {
        self.network.has_broker || self.is_explained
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

    /// Whether a restriction on `place` is in effect. On Linux, the path must exist when the program starts.
    pub(super) fn covers(&self, place: &Place) -> bool {
        place.kind != Kind::Absent
            || self.seatbelt.is_some()
            || self.layers.made_stores.contains(&place.path)
    }

    /// The paths that the policy restricts to no effect, because they are absent.
    pub fn unprotected(&self) -> impl Iterator<Item = &Path> {
        let stated = self.restrictions.iter().filter(|it| it.glob.is_some());
        let places = stated.flat_map(|restriction| &restriction.places);
        let absent = places.filter(|place| !self.covers(place));
        absent.map(|place| place.path.as_path())
    }

    /// The paths that restrictions match now, but did not cover at launch, each with its rule.
    pub fn appeared(&self) -> Vec<(PathBuf, &Requirement)> {
        let at_launch = self
            .restrictions
            .iter()
            .filter(|r| r.requirement != Requirement::Review);
        let at_launch = at_launch.flat_map(|r| &r.places);
        let at_launch = at_launch.filter(|place| place.kind != Kind::Absent);
        let at_launch: Tree<()> = at_launch.map(|place| place.path.as_path()).collect();
        let (globs, names): (Vec<_>, Vec<_>) = (self.restrictions.iter())
            .filter_map(|r| Some((r.glob.as_ref()?, &r.requirement)))
            .unzip();
        let mut resolver = Resolver::default();
        let mut appeared = Vec::new();
        for (matches, name) in glob::search(&globs).into_iter().zip(names) {
            for path in matches.paths {
                if resolver
                    .existing(&path)
                    .is_some_and(|now| !at_launch.covers(&now.path))
                {
                    appeared.push((path.components().collect(), name));
                }
            }
        }
        appeared
    }
}
