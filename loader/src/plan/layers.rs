//! Copy-on-write layers: `--review` and `fs.throwaway`.

use super::fences::Fence;
use super::grants::{self, Access, Grant};
use super::paths::within;
use super::resolve::{Kind, Place};
use super::restrictions::Restriction;
use super::{Outcome, Planner, abi, aliases};
use nix::unistd::{getegid, geteuid};
use policy_format::Fs;
use policy_format::text::escape;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub const REVIEW: &str = "--review";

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

#[derive(Debug, Default)]
pub struct Layers {
    /// Its layer lies on the working directory.
    pub review: Option<(Review, Vec<Fence>)>,
    /// Directories with their rules. None lies in another.
    pub throwaway: Vec<(PathBuf, String)>,
    /// Whether throwaway changes go to the store. Before Linux 6.6, tmpfs cannot hold a layer.
    pub is_on_disk: bool,
    /// The store, if this run uses it.
    pub store: Option<PathBuf>,
    /// The stores that the loader makes if they are absent: that one, and those that the run could forge.
    pub made_stores: Vec<PathBuf>,
    /// The directories of `fs.create` that are made in a layer.
    pub created: Vec<PathBuf>,
}

impl Layers {
    pub fn need_supervisor(&self) -> bool {
        self.review.is_some() || self.is_on_disk
    }
}

/// Why a directory cannot have a layer, and the remedy.
type Obstacle = (String, &'static str);

impl Planner<'_> {
    /// Afterwards, each place of a `Throwaway` restriction is absent or gets a layer.
    pub(super) fn layers(
        &mut self,
        review: Option<&Review>,
        grants: &mut [Grant],
        restrictions: &mut Vec<Restriction>,
    ) -> Layers {
        let mut layers = Layers::default();
        if let Some(review) = review {
            layers.review = Some((review.clone(), self.fences(restrictions)));
            restrictions.extend(self.repository_elsewhere(grants));
        }
        let mut added = Vec::new();
        let mut existing = Vec::new();
        for wanted in restrictions.iter_mut().filter(|r| r.kind == Fs::Throwaway) {
            for place in std::mem::take(&mut wanted.places) {
                let is_made = |g: &Grant| within(&g.place.path, &place.path);
                if place.kind == Kind::Absent && !grants.iter().any(is_made) {
                    wanted.places.push(place);
                } else if let Some((reason, remedy)) = self.obstacle(&place) {
                    self.unkept(Outcome::Droppable, &wanted.name, reason, remedy);
                    self.withhold_writing(grants, &place.path);
                    added.push(Restriction::own(&wanted.name, Fs::ReadOnly, vec![place]));
                } else {
                    added.push(self.other_mounts(&wanted.name, &place.path));
                    existing.extend((place.kind != Kind::Absent).then(|| place.path.clone()));
                    (layers.throwaway).push((place.path.clone(), wanted.name.clone()));
                    let kind = Kind::Directory;
                    wanted.places.push(Place { kind, ..place });
                }
            }
        }
        layers.throwaway.sort();
        (layers.throwaway).dedup_by(|later, earlier| within(&later.0, &earlier.0));
        layers.is_on_disk =
            !layers.throwaway.is_empty() && self.host.landlock().is_ok_and(|it| it < abi::TCP);
        added.extend(self.guard_stores(grants, &mut layers));
        if review.is_some() {
            let project = Place::new(self.context.cwd.clone(), Kind::Directory);
            self.check_review(&project, &layers);
            existing.push(project.path.clone());
            added.push(self.other_mounts(REVIEW, &project.path));
            added.push(Restriction::own(REVIEW, Fs::Throwaway, vec![project]));
        }
        for place in grants.iter_mut().map(|grant| &mut grant.place) {
            if place.kind == Kind::Absent && existing.iter().any(|dir| within(&place.path, dir)) {
                place.kind = Kind::Directory;
                layers.created.push(place.path.clone());
            }
        }
        restrictions.extend(added.into_iter().filter(|r| !r.places.is_empty()));
        layers
    }

    fn obstacle(&self, place: &Place) -> Option<Obstacle> {
        let path = escape(&place.path);
        if let Err(lack) = self.host.namespaces() {
            return Some((format!("it takes {}", lack.what), lack.remedy));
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

    /// Without a view, only the loss of a whole grant keeps a path inside it from being written.
    fn withhold_writing(&self, grants: &mut [Grant], path: &Path) {
        for grant in grants.iter_mut().filter(|g| g.access == Access::Write) {
            if self.host.namespaces().is_err() && within(path, &grant.place.path) {
                grant.access = Access::Read;
            }
        }
    }

    /// A bind mount of the same files would lead under the layer.
    fn other_mounts(&self, name: &str, dir: &Path) -> Restriction {
        let paths = aliases::of(dir, self.host.mounts().as_deref().unwrap_or_default());
        let places = paths.into_iter().map(|at| Place::new(at, Kind::Directory));
        Restriction::own(name, Fs::ReadOnly, places.collect())
    }

    /// Nothing here can be dropped: the run would write the real project.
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
            return self.unkept(Outcome::Refused, &REVIEW, reason, remedy);
        }
        let own = (geteuid().as_raw(), getegid().as_raw());
        if (project.path.metadata()).is_ok_and(|found| (found.uid(), found.gid()) != own) {
            self.unkept(
                Outcome::Warned,
                &format_args!("{REVIEW} on files of another owner or group"),
                "the kernel cannot copy them to a layer, so changing one fails with EOVERFLOW",
                "run as the project's owner and, with `sg`, its group",
            );
        }
    }

    /// A linked worktree's branch and index lie outside it. Written there, they would change at once.
    fn repository_elsewhere(&mut self, grants: &[Grant]) -> Option<Restriction> {
        let pattern = "$GIT_REPO_DIR".parse().ok()?;
        let path = self.context.literal(&pattern)?;
        if within(&path, &self.context.cwd) || !grants::writable(grants).covers(&path) {
            return None;
        }
        let name = format!("{REVIEW} on {}", escape(&path));
        self.unkept(
            Outcome::Warned,
            &name,
            "the repository lies outside the project, so what git writes there vanishes at exit",
            "commit after you apply the changes to the files",
        );
        let place = Place::new(path, Kind::Directory);
        Some(Restriction::own(&name, Fs::Throwaway, vec![place]))
    }
}
