//! Protects the stores, the directories in which `--review` keeps pending changes. A run can neither
//! open a store nor create one with forged changes.

use super::layers::Layers;
use super::planner::Planner;
use super::resolve::Kind;
use super::restrictions::Restriction;
use super::{Context, Outcome, Requirement};
use crate::grants::Grant;
use crate::paths::within;
use crate::platform;
use nix::errno::Errno;
use nix::sys::stat::stat;
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::{AccessFlags, access, geteuid};
use policy_format::Fs;
use policy_format::text::escape;
use std::path::{Path, PathBuf};

const STATE: &str = ".local/state";
const STORE: &str = "sandbox-load/review";
const STORE_GUARD: &str = "the guard on pending changes";

/// Where pending changes are kept: first the place in use, then the usual one, if that is another.
pub fn stores(context: &Context) -> impl Iterator<Item = PathBuf> {
    let chosen = context.variable("XDG_STATE_HOME").map(PathBuf::from);
    let usual = context.home().map(|home| home.join(STATE));
    let states = chosen.filter(|dir| dir.is_absolute()).into_iter();
    states.chain(usual).map(|dir| dir.join(STORE))
}

pub fn logins_directory(context: &Context) -> Option<PathBuf> {
    stores(context).next().map(|store| store.join("_logins"))
}

impl Planner<'_> {
    /// Denies the run access to the stores, and notes in `layers` the one that it uses.
    pub(super) fn guard_stores(
        &mut self,
        layers: &mut Layers,
        grants: &[Grant],
    ) -> Vec<Restriction> {
        let mut guards = Vec::new();
        let used = stores(self.context).next();
        for path in Vec::from_iter(stores(self.context).chain(self.accounts_store())) {
            let name = format!("{STORE_GUARD} in {}", escape(&path));
            let mut guard = self.built_in(&name, Fs::Deny, &path);
            if used.as_ref() == Some(&path) {
                layers.state = guard.places.first().map(|place| place.path.clone());
                layers.store = layers.state.clone().filter(|_| layers.need_supervisor());
            }
            guard
                .places
                .retain(|it| it.kind != Kind::Directory || !is_masked(&it.path));
            guards.push(guard);
        }
        guards.extend(self.guard_other_homes(used.as_deref(), grants));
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

    /// Denies the private homes of other projects, where a grant of the policy covers them.
    fn guard_other_homes(&mut self, store: Option<&Path>, grants: &[Grant]) -> Vec<Restriction> {
        let Some(homes) = store.and_then(|it| self.resolver.existing(&it.with_file_name("homes")))
        else {
            return Vec::new();
        };
        let is_granted = grants
            .iter()
            .any(|it| it.rule.is_some() && within(&homes.path, &it.place.path));
        let all = is_granted
            .then(|| homes.path.read_dir())
            .into_iter()
            .flatten()
            .flatten()
            .flatten();
        let others = all
            .map(|it| it.path())
            .filter(|home| !grants.iter().any(|it| within(&it.place.path, home)));
        others
            .map(|it| self.built_in("the guard on other private homes", Fs::Deny, &it))
            .collect()
    }

    /// Where the user's other runs keep their changes, if this one has another HOME or none.
    fn accounts_store(&mut self) -> Option<PathBuf> {
        let home = platform::home_of_account().inspect_err(|error| {
            let remedy = "let the loader read that file";
            self.cannot_enforce(Outcome::Droppable, STORE_GUARD, &error.message, remedy)
        });
        let home = home.ok()?;
        let home = home.filter(|it| Some(it) != self.context.home().as_ref())?;
        Some(home.join(STATE).join(STORE)).filter(|it| may_exist(it))
    }
}

/// Whether `store` exists or this user could make it, and `true` in any doubt. A system account's
/// home, such as /usr/games, can hold none, and must not cost every run a broker.
fn may_exist(store: &Path) -> bool {
    for dir in store.ancestors() {
        match stat(dir) {
            Err(Errno::ENOENT | Errno::ENOTDIR | Errno::EACCES) => {}
            Ok(found) if dir != store && found.st_uid != geteuid().as_raw() => {
                return access(dir, AccessFlags::W_OK) != Err(Errno::EACCES);
            }
            _ => break,
        }
    }
    true
}

/// Whether the loader runs inside a sandbox that hides the store already.
fn is_masked(store: &Path) -> bool {
    access(store, AccessFlags::X_OK).is_err()
        && statvfs(store).is_ok_and(|mount| mount.flags().contains(FsFlags::ST_RDONLY))
}
