//! Makes restrictions override grants. A grant within a restriction shrinks. A restriction within a
//! grant that is not the broker's needs a mask (a mount over the path in the view), or else the grant
//! is split around it.

use super::aliases;
use super::grants::{self, Access, Grant};
use super::paths::{Tree, within};
use super::planner::Planner;
use super::resolve::{Kind, Place};
use super::restrictions::{Enforcement, Restriction};
use policy_format::Fs;
use policy_format::text::escape;
use std::fs;
use std::path::{Path, PathBuf};

/// What a mask does to its path. Each effect includes the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    /// It cannot be renamed, replaced or removed.
    Pin,
    ReadOnly,
    Hide,
}

#[derive(Clone, Debug)]
pub struct Mask {
    pub path: PathBuf,
    pub effect: Effect,
    /// The index of its restriction in `Plan::restrictions`.
    pub restriction: usize,
}

impl Effect {
    pub(super) fn of(restriction: Fs) -> Effect {
        match restriction {
            Fs::Deny | Fs::Redact => Effect::Hide,
            // The layer takes the writes; the directory only has to stay where it is.
            Fs::Throwaway => Effect::Pin,
            _ => Effect::ReadOnly,
        }
    }
}

/// Whether `place` needs a mask although the broker enforces its restriction. The broker hears
/// neither of listing a directory nor of connecting to a socket.
fn is_past_broker(place: &Place, effect: Effect, grants: &[Grant]) -> bool {
    let opens_socket =
        |it: &Grant| it.access == Access::Connect && within(&place.path, &it.place.path);
    effect == Effect::Hide && (place.kind == Kind::Directory || grants.iter().any(opens_socket))
}

/// Drops the grants that lie in a denied place, and the write access of those in a read-only one.
pub(super) fn shrink(grants: &mut Vec<Grant>, restrictions: &[Restriction]) {
    let mut effects = Tree::new();
    for restriction in restrictions
        .iter()
        .filter(|it| it.enforcement != Enforcement::Judge)
    {
        for place in &restriction.places {
            let strongest = effects.entry(&place.path, Effect::Pin);
            *strongest = Effect::of(restriction.kind).max(*strongest);
        }
    }
    grants.retain_mut(|grant| match effects.above(&grant.place.path).max() {
        Some(Effect::Hide) => false,
        Some(Effect::ReadOnly) if grant.access == Access::Write => {
            grant.access = Access::Read;
            grant.place.kind != Kind::Absent
        }
        _ => true,
    });
}

impl Planner<'_> {
    /// The masks for the restricted paths that Landlock alone would leave open. The loader creates the
    /// directory `made` before it mounts these.
    pub(super) fn masks(
        &mut self,
        grants: &[Grant],
        restrictions: &[Restriction],
        made: Option<&PathBuf>,
    ) -> Vec<Mask> {
        let writable = grants::writable(grants);
        let mut masks = Vec::new();
        for (index, restriction) in restrictions.iter().enumerate() {
            if restriction.enforcement == Enforcement::Judge {
                continue;
            }
            let effect = Effect::of(restriction.kind);
            let is_exposed = |path: &Path| match effect {
                Effect::Hide => grants.iter().any(|grant| within(path, &grant.place.path)),
                _ => writable.covers(path),
            };
            let mut add = |path: &Path, effect| {
                masks.push(Mask {
                    path: path.into(),
                    effect,
                    restriction: index,
                });
            };
            for place in &restriction.places {
                if restriction.enforcement != Enforcement::Broker {
                    let links = place.links.iter().filter(|link| writable.covers(link));
                    links.for_each(|link| add(link, Effect::Pin));
                } else if !is_past_broker(place, effect, grants) {
                    continue;
                }
                if place.kind == Kind::Absent && made != Some(&place.path) {
                    continue;
                }
                let mut paths = vec![place.path.clone()];
                if restriction.is_stated() || effect == Effect::Hide {
                    match self.host.mounts() {
                        Ok(mounts) => paths.extend(aliases::of(&place.path, mounts)),
                        Err(reason) => {
                            let (outcome, name) = (restriction.outcome(), &restriction.requirement);
                            self.cannot_enforce(outcome, name, reason.clone(), "mount /proc");
                        }
                    }
                }
                // A Landlock rule holds for an inode, and so along every path that leads through it.
                let is_readable = effect == Effect::Hide && paths.iter().any(|p| is_exposed(p));
                paths.retain(|path| is_readable || is_exposed(path));
                paths.iter().for_each(|path| add(path, effect));
            }
        }
        masks
    }

    /// Enforces `masks` on a host without a view, by replacing each read grant above a denied path with
    /// grants for its other entries. A mask inside a write grant cannot be enforced that way.
    pub(super) fn split(
        &mut self,
        grants: &mut Vec<Grant>,
        restrictions: &[Restriction],
        masks: &[Mask],
        why_no_view: &super::MissingFeature,
    ) {
        let mut hidden = Tree::new();
        for mask in masks {
            let restriction = &restrictions[mask.restriction];
            let write = grants.iter().find(|grant| {
                grant.access == Access::Write && within(&mask.path, &grant.place.path)
            });
            let connects =
                |it: &Grant| it.access == Access::Connect && within(&mask.path, &it.place.path);
            match write {
                // The broker closes all that is in the directory. Only its names can be listed.
                Some(_)
                    if restriction.enforcement == Enforcement::Broker
                        && !grants.iter().any(connects) => {}
                Some(grant) => {
                    let grant = match grant.rule {
                        Some(index) => self.policy.rules()[index].to_string(),
                        None => escape(&grant.place.path),
                    };
                    let reason =
                        format!("it lies inside {grant}, which takes {}", why_no_view.what);
                    self.cannot_enforce(
                        restriction.outcome(),
                        &restriction.requirement,
                        reason,
                        why_no_view.remedy,
                    );
                }
                None => *hidden.entry(&mask.path, false) = !mask.path.is_file(),
            }
        }
        // For each ancestor of a hidden path: whether a directory is hidden below it.
        let mut on_the_way = Tree::new();
        for (path, is_directory) in hidden.iter() {
            for dir in path.ancestors().skip(1) {
                *on_the_way.entry(dir, false) |= is_directory;
            }
        }
        let mut pending = std::mem::take(grants);
        while let Some(grant) = pending.pop() {
            let path = &grant.place.path;
            match on_the_way.get(path) {
                _ if hidden.get(path).is_some() => {}
                Some(hides_directory) if grant.access != Access::Write => {
                    pending.extend(children(&grant));
                    // The right to list a directory extends to all below it.
                    if !hides_directory && grant.access != Access::Connect {
                        grants.push(Grant {
                            access: Access::List,
                            ..grant
                        });
                    }
                }
                _ => grants.push(grant),
            }
        }
    }
}

/// The same grant for each entry of its directory. What cannot be listed is withheld.
fn children(grant: &Grant) -> impl Iterator<Item = Grant> {
    let entries = fs::read_dir(&grant.place.path)
        .into_iter()
        .flatten()
        .flatten();
    entries.filter_map(|entry| {
        let kind = match entry.file_type().ok()? {
            kind if kind.is_symlink() => return None,
            kind if kind.is_dir() => Kind::Directory,
            kind if kind.is_file() => Kind::File,
            _ => Kind::Special,
        };
        Some(Grant {
            place: Place::new(entry.path(), kind),
            spelled: None,
            ..*grant
        })
    })
}
