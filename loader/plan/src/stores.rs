//! Protects the stores, the directories in which `--review` keeps pending changes. A run can neither
//! open a store nor create one with forged changes.

use super::grants::{self, Access, Grant};
use super::layers::Layers;
use super::paths::within;
use super::planner::Planner;
use super::resolve::{Kind, Place};
use super::restrictions::{Restriction, could_enter};
use super::{Context, Outcome, Requirement};
use crate::platform;
use nix::errno::Errno;
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::{AccessFlags, access, getegid, geteuid};
use policy_format::Fs;
use policy_format::text::escape;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const STATE: &str = ".local/state";
const STORE: &str = "sandbox-load/review";
const STORE_GUARD: &str = "the guard on pending changes";
const ENTER: AccessFlags = AccessFlags::X_OK;
const CHANGE: AccessFlags = AccessFlags::W_OK;

/// Where pending changes are kept: first the place in use, then the usual one, if that is another.
pub fn stores(context: &Context) -> impl Iterator<Item = PathBuf> {
    let chosen = context.variable("XDG_STATE_HOME").map(PathBuf::from);
    let usual = context.home().map(|home| home.join(STATE));
    let states = chosen.filter(|dir| dir.is_absolute()).into_iter();
    states.chain(usual).map(|dir| dir.join(STORE))
}

impl Planner<'_> {
    /// Denies the run access to the stores. This needs a view only if a grant covers one.
    pub(super) fn guard_stores(
        &mut self,
        grants: &[Grant],
        layers: &mut Layers,
    ) -> Vec<Restriction> {
        let mut guards = Vec::new();
        let mut paths: Vec<_> = stores(self.context).collect();
        let named = paths.len();
        paths.extend(self.accounts_store());
        for (index, path) in paths.into_iter().enumerate() {
            let is_used = index == 0 && named > 0 && layers.need_supervisor();
            let place = self.guarded(path, index < named, is_used, grants, layers);
            guards.extend(place.map(|place| {
                let name = format!("{STORE_GUARD} in {}", escape(&place.path));
                Restriction::by_loader(&*name, Fs::Deny, vec![place])
            }));
        }
        if layers.need_supervisor() && layers.store.is_none() {
            let rule = match &layers.review {
                Some(_) => &Requirement::Review,
                None => &layers.throwaway[0].1,
            };
            let reason = "it takes a directory to keep changes in";
            let remedy = "set HOME or XDG_STATE_HOME to a directory of your own";
            self.cannot_enforce(Outcome::Refused, rule, reason, remedy);
        }
        guards
    }

    /// The path to deny for the store at `path`. Notes in `layers` whether it is used, or must be created.
    fn guarded(
        &mut self,
        path: PathBuf,
        may_be_made: bool,
        is_used: bool,
        grants: &[Grant],
        layers: &mut Layers,
    ) -> Option<Place> {
        let guard = Restriction::by_loader(STORE_GUARD, Fs::Deny, Vec::new());
        let mut place = self.look(&guard, &path)?;
        let is_reached = is_reached(&place, grants);
        if !is_reached && !is_used {
            return None;
        }
        let is_closed = std::mem::take(&mut place.is_blocked);
        // An earlier run may have removed a parent's permissions, which this one could restore with `chmod`.
        let is_there = place.kind == Kind::Directory && (!is_closed || could_enter(&place.path));
        let is_used = is_used && !is_closed;
        let forgery = match is_used || is_there {
            true => None,
            false => forgery(&place, is_closed, grants, &self.context.cwd),
        };
        let forgery = forgery.filter(|_| self.host.namespaces().is_ok());
        let is_made = is_used || (may_be_made && matches!(forgery, Some(Forgery::Making)));
        if is_used {
            layers.store = Some(place.path.clone());
        }
        if is_made {
            layers.made_stores.push(place.path.clone());
        }
        let is_denied = match forgery {
            _ if is_there || is_made => is_reached && !is_masked(&place),
            Some(Forgery::Replacing(obstacle)) => {
                // An absent store cannot be masked. Restricting it still pins the entries that lead to it.
                place.links.push(obstacle);
                place.path = if is_closed { path } else { place.path };
                place.kind = Kind::Absent;
                true
            }
            _ => !is_closed && grants.iter().any(|it| within(&it.place.path, &place.path)),
        };
        is_denied.then_some(place)
    }

    /// Where the user's other runs keep their changes, if this one has another HOME or none. It is
    /// never made from here: in a container, that home may be the project.
    fn accounts_store(&mut self) -> Option<PathBuf> {
        let home = platform::home_of_account().inspect_err(|error| {
            let remedy = "let the loader read that file";
            self.cannot_enforce(Outcome::Droppable, STORE_GUARD, &error.message, remedy)
        });
        let home = home.ok()?;
        let home = home.filter(|it| Some(it) != self.context.home().as_ref())?;
        Some(home.join(STATE).join(STORE))
    }
}

/// How the program could put a store of its own where there is none, or none that it can reach.
enum Forgery {
    Making,
    /// By first moving this away, or a directory or a symlink that leads to it.
    Replacing(PathBuf),
}

fn forgery(store: &Place, is_closed: bool, grants: &[Grant], cwd: &Path) -> Option<Forgery> {
    let writable = grants::writable(grants);
    let way = || store.links.iter().chain([&store.path]);
    way().find(|path| writable.covers(path))?;
    let nearest = store.path.ancestors().find(|path| path.exists())?;
    if !is_closed && could(nearest, CHANGE) {
        return Some(Forgery::Making);
    }
    // In a view, root has no capability over another user's directory. If one above the working
    // directory is closed, no view could start there, so nothing can be pinned.
    let is_unenterable = |dir: &&Path| dir.is_dir() && !could(dir, ENTER);
    if cwd.ancestors().any(|dir| is_unenterable(&dir)) {
        return None;
    }
    let nearest = nearest
        .ancestors()
        .filter(is_unenterable)
        .last()
        .unwrap_or(nearest);
    let entries = store.links.iter().map(PathBuf::as_path).chain([nearest]);
    let mut above = entries.flat_map(|entry| entry.ancestors().skip(1));
    above.find(|dir| writable.covers(dir) && could(dir, CHANGE))?;
    Some(Forgery::Replacing(nearest.into()))
}

/// Whether the program could get `wanted` access to `dir`. It may `chmod` what it owns, and has none
/// of root's capabilities.
fn could(dir: &Path, wanted: AccessFlags) -> bool {
    let Some(found) = dir.metadata().ok().filter(|found| found.is_dir()) else {
        return false;
    };
    let shift = if is_in_group(found.gid()) { 3 } else { 0 };
    let mode_allows = (found.mode() >> shift) & wanted.bits().cast_unsigned() != 0;
    match access(dir, wanted) {
        Err(Errno::EROFS) => false,
        _ if found.uid() == geteuid().as_raw() => true,
        allowed => allowed.is_ok() && (!geteuid().is_root() || mode_allows),
    }
}

fn is_in_group(group: u32) -> bool {
    // `nix` has no `getgroups` for macOS, where no store is kept.
    #[cfg(target_os = "linux")]
    if nix::unistd::getgroups().is_ok_and(|groups| groups.contains(&group.into())) {
        return true;
    }
    getegid().as_raw() == group
}

/// Whether a grant lies above or in `store`, by its path or as a bind mount of a directory above.
fn is_reached(store: &Place, grants: &[Grant]) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|found| (found.dev(), found.ino()));
    // Most users have no store, so their runs skip these `stat` calls.
    let above = store
        .path
        .ancestors()
        .filter(|_| store.kind == Kind::Directory);
    let above: Vec<_> = above.filter_map(identity).collect();
    grants.iter().any(|Grant { place, access, .. }| {
        let is_own_data = *access != Access::Execute && place.kind == Kind::Directory;
        (store.links.iter().chain([&store.path])).any(|path| within(path, &place.path))
            || within(&place.path, &store.path)
            || (is_own_data
                && !above.is_empty()
                && identity(&place.path).is_some_and(|it| above.contains(&it)))
    })
}

/// Whether the loader runs inside a sandbox that hides the store already.
fn is_masked(store: &Place) -> bool {
    access(&store.path, AccessFlags::X_OK).is_err()
        && statvfs(&store.path).is_ok_and(|mount| mount.flags().contains(FsFlags::ST_RDONLY))
}
