//! Copy-on-write layers: `--review` and `fs.throwaway`.

use super::context::repository;
use super::grants::{self, Access, Grant};
use super::paths::within;
use super::planner::Planner;
use super::resolve::{Kind, Place};
use super::restrictions::Restriction;
use super::stored_restrictions::StoredRestriction;
use super::{Outcome, REVIEW, Requirement, abi, aliases};
use nix::unistd::{getegid, geteuid};
use policy_format::Fs;
use policy_format::text::escape;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// `--review`, or `--review=NAME`.
#[derive(Clone, Debug)]
pub struct Review {
    pub name: Option<String>,
}

pub fn is_review_name(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(is_allowed)
}

/// A directory whose changes are kept for review.
#[derive(Debug)]
pub struct Reviewed {
    pub root: PathBuf,
    /// The paths in it that `sectool changes apply` must leave alone.
    pub restrictions: Vec<StoredRestriction>,
    /// The paths in it that are guarded, which `sectool changes` marks.
    pub guards: Vec<StoredRestriction>,
    /// Where below `root` git keeps the project's index.
    pub git_index: Option<PathBuf>,
}

#[derive(Debug, Default)]
pub struct Layers {
    /// `--review`, with its layer on the working directory.
    pub review: Option<(Review, Reviewed)>,
    /// A review's second layer, on the git repository of a linked worktree or a submodule.
    pub repository: Option<Reviewed>,
    /// The directories of `fs.throwaway`, each with its rule. None lies in another.
    pub throwaway: Vec<(PathBuf, Requirement)>,
    /// Whether throwaway changes go to the store. Before Linux 6.6, tmpfs cannot hold a layer.
    pub is_on_disk: bool,
    /// The directory that keeps layers on disk, if this run uses it.
    pub store: Option<PathBuf>,
    /// The same directory, whether or not this run has layers. Held changes are kept below it.
    pub state: Option<PathBuf>,
    /// The directories of `fs.create` that are made in a layer.
    pub created: Vec<PathBuf>,
}

impl Layers {
    /// The directories under review. A bare repository can hold the project, so it comes first.
    pub fn reviewed(&self) -> impl Iterator<Item = &PathBuf> {
        let project = self.review.iter().map(|(_, project)| project);
        self.repository.iter().chain(project).map(|it| &it.root)
    }

    pub fn need_supervisor(&self) -> bool {
        self.review.is_some() || self.is_on_disk
    }
}

/// Why a directory cannot have a layer, and the remedy.
type Obstacle = (String, &'static str);

impl Planner<'_> {
    /// Plans the layers. Afterwards, each path of a `Throwaway` restriction is absent or gets a layer.
    pub(super) fn layers(
        &mut self,
        review: Option<&Review>,
        grants: &mut [Grant],
        restrictions: &mut Vec<Restriction>,
    ) -> Layers {
        let mut layers = Layers::default();
        if let Some(review) = review {
            let root = self.context.cwd.clone();
            let project = Reviewed {
                restrictions: self.stored_restrictions(&root, restrictions, false),
                guards: self.stored_restrictions(&root, restrictions, true),
                git_index: Some(".git/index".into()),
                root,
            };
            layers.review = Some((review.clone(), project));
            layers.repository = self.repository_outside(grants, restrictions);
        }
        let mut added = Vec::new();
        let mut existing = Vec::new();
        for wanted in restrictions.iter_mut().filter(|r| r.kind == Fs::Throwaway) {
            for place in std::mem::take(&mut wanted.places) {
                let is_made = |g: &Grant| within(&g.place.path, &place.path);
                if place.kind == Kind::Absent && !grants.iter().any(is_made) {
                    wanted.places.push(place);
                } else if let Some((reason, remedy)) = self.obstacle(&place) {
                    self.cannot_enforce(Outcome::Droppable, &wanted.requirement, reason, remedy);
                    self.withhold_writing(grants, &place.path);
                    added.push(Restriction::by_loader(
                        &wanted.requirement,
                        Fs::ReadOnly,
                        vec![place],
                    ));
                } else {
                    added.push(self.other_mounts(&wanted.requirement, &place.path));
                    existing.extend((place.kind != Kind::Absent).then(|| place.path.clone()));
                    (layers.throwaway).push((place.path.clone(), wanted.requirement.clone()));
                    let kind = Kind::Directory;
                    wanted.places.push(Place { kind, ..place });
                }
            }
        }
        layers.throwaway.sort();
        (layers.throwaway).dedup_by(|later, earlier| within(&later.0, &earlier.0));
        layers.is_on_disk =
            !layers.throwaway.is_empty() && self.host.landlock().is_ok_and(|it| it < abi::TCP);
        added.extend(self.guard_stores(&mut layers, grants));
        if review.is_some() {
            self.check_review(
                &Place::new(self.context.cwd.clone(), Kind::Directory),
                &layers,
            );
            added.extend(self.check_repository(&mut layers));
        }
        for root in layers.reviewed() {
            existing.push(root.clone());
            added.push(self.other_mounts(&Requirement::Review, root));
            let place = Place::new(root.clone(), Kind::Directory);
            added.push(Restriction::by_loader(
                Requirement::Review,
                Fs::Throwaway,
                vec![place],
            ));
        }
        for place in grants.iter_mut().map(|grant| &mut grant.place) {
            if place.kind == Kind::Absent && existing.iter().any(|dir| within(&place.path, dir)) {
                place.kind = Kind::Directory;
                layers.created.push(place.path.clone());
            }
        }
        restrictions.extend(
            added
                .into_iter()
                .filter(|r| r.glob.is_some() || !r.places.is_empty()),
        );
        layers
    }

    fn obstacle(&self, place: &Place) -> Option<Obstacle> {
        let path = escape(&place.path);
        if let Err(missing) = self.host.namespaces() {
            return Some((format!("it needs {}", missing.what), missing.remedy));
        }
        if !matches!(place.kind, Kind::Directory | Kind::Absent) {
            let reason = format!("{path} is not a directory");
            return Some((reason, "name the directory that holds it"));
        }
        let mounts = match self.host.mounts() {
            Ok(mounts) => mounts,
            Err(reason) => return Some((reason.clone(), "mount /proc")),
        };
        let mut points = mounts.iter().map(|mount| &mount.point);
        let inner = points.find(|point| within(point, &place.path) && **point != place.path)?;
        let inner = escape(inner);
        let reason = format!("{path} holds the mount {inner}, so the kernel puts no layer on it");
        Some((
            reason,
            "unmount that, or use a directory that holds no mount",
        ))
    }

    /// Makes each write grant above `path` read-only if there is no view, since nothing narrower can then
    /// keep `path` from being written.
    fn withhold_writing(&self, grants: &mut [Grant], path: &Path) {
        for grant in grants.iter_mut().filter(|g| g.access == Access::Write) {
            if self.host.namespaces().is_err() && within(path, &grant.place.path) {
                grant.access = Access::Read;
            }
        }
    }

    /// Makes every other mount of `dir` read-only, since writing there would bypass the layer.
    fn other_mounts(&self, requirement: &Requirement, dir: &Path) -> Restriction {
        let paths = aliases::of(dir, self.host.mounts().as_deref().unwrap_or_default());
        let places = paths.into_iter().map(|at| Place::new(at, Kind::Directory));
        Restriction::by_loader(requirement, Fs::ReadOnly, places.collect())
    }

    /// Refuses a review that cannot have its layer, even with `--best-effort`: the run would write the
    /// real project.
    fn check_review(&mut self, project: &Place, layers: &Layers) {
        let above = (layers.throwaway.iter()).find(|(dir, _)| within(&project.path, dir));
        let obstacle = match (&layers.store, above) {
            (_, Some((_, rule))) => Some((
                format!("the project lies in {rule}, so no change could be applied"),
                "remove that rule",
            )),
            (Some(store), _) if within(store, &project.path) => Some((
                format!(
                    "the project holds {}, where changes are kept",
                    escape(store)
                ),
                "start in a project's directory, or set XDG_STATE_HOME to one outside it",
            )),
            _ => self.obstacle(project),
        };
        if let Some((reason, remedy)) = obstacle {
            let remedy = match self.host.namespaces() {
                Ok(_) => remedy,
                Err(_) => "see `sectool doctor` for how to allow them",
            };
            return self.cannot_enforce(Outcome::Refused, Requirement::Review, reason, remedy);
        }
        let own = (geteuid().as_raw(), getegid().as_raw());
        if (project.path.metadata()).is_ok_and(|found| (found.uid(), found.gid()) != own) {
            self.cannot_enforce(
                Outcome::Warned,
                &*format!("{REVIEW} on files of another owner or group"),
                "the kernel cannot copy them to a layer, so changing one fails with EOVERFLOW",
                "run as the project's owner and, with `sg`, its group",
            );
        }
    }

    /// The repository of a linked worktree or a submodule, if the run may write it. Without a layer
    /// there, a commit would move the real branch at once.
    fn repository_outside(
        &mut self,
        grants: &[Grant],
        restrictions: &[Restriction],
    ) -> Option<Reviewed> {
        let (root, own) = repository::elsewhere(&self.context.cwd)?;
        grants::writable(grants).covers(&root).then(|| Reviewed {
            restrictions: self.stored_restrictions(&root, restrictions, false),
            guards: self.stored_restrictions(&root, restrictions, true),
            git_index: own.strip_prefix(&root).ok().map(|dir| dir.join("index")),
            root,
        })
    }

    /// Takes the repository's layer out of the plan if it cannot be mounted. Under `--best-effort`,
    /// the restriction that is returned then makes the repository read-only.
    fn check_repository(&mut self, layers: &mut Layers) -> Option<Restriction> {
        let place = Place::new(layers.repository.as_ref()?.root.clone(), Kind::Directory);
        let name = format!("{REVIEW} on {}", escape(&place.path));
        let mut throwaway = layers.throwaway.iter();
        if let Some((_, rule)) = throwaway.find(|(dir, _)| within(&place.path, dir)) {
            let reason = format!("the repository lies in {rule}, so commits vanish at exit");
            self.cannot_enforce(Outcome::Warned, &*name, reason, "remove that rule");
            layers.repository = None;
            return None;
        }
        let (reason, remedy) = match &layers.store {
            // `check_review` has refused the run for that already.
            _ if self.host.namespaces().is_err() => return None,
            Some(store) if within(store, &place.path) => (
                format!("it holds {}, where changes are kept", escape(store)),
                "set XDG_STATE_HOME to a directory outside it",
            ),
            _ => self.obstacle(&place)?,
        };
        self.cannot_enforce(Outcome::Droppable, &*name, reason, remedy);
        layers.repository = None;
        Some(Restriction::by_loader(&*name, Fs::ReadOnly, vec![place]))
    }
}
