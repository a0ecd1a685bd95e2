//! A view is the run's mount namespace. This plans its mounts: what stays writable, what is private
//! to the run, and what is masked.

use super::grants::{self, Access, Grant};
use super::masks::{Effect, Mask};
use super::paths::{Tree, within};
use super::resolve::Kind;
use std::path::{Path, PathBuf};

pub const TMP: &str = "/tmp";
pub const SHM: &str = "/dev/shm";
pub const RESOLV_CONF: &str = "/etc/resolv.conf";
pub const TERMINALS: &str = "/dev/pts";

/// In each list, a parent comes before its children.
#[derive(Clone, Debug, Default)]
pub struct View {
    /// False only if all of `/` is granted for writing.
    pub rest_is_read_only: bool,
    /// The directories that the run has to itself.
    pub private: Vec<&'static str>,
    /// The host's trees that are mounted again: write grants, and what a private directory covers.
    pub binds: Vec<Bind>,
    /// The symlinks on the way to a grant that a private directory covers.
    pub links: Vec<PathBuf>,
    /// What must not be renamed: the ancestors of masks, and the symlinks that lead to them.
    pub pins: Vec<PathBuf>,
    pub masks: Vec<(PathBuf, Effect)>,
    pub has_pid_namespace: bool,
    /// System V IPC is then the run's own, and so allowed.
    pub has_ipc_namespace: bool,
    /// A grant of /dev/pts is for the terminals that the run makes, not for the user's others.
    pub has_own_terminals: bool,
}

#[derive(Clone, Debug)]
pub struct Bind {
    pub path: PathBuf,
    pub is_directory: bool,
    pub is_writable: bool,
}

/// Whether the policy asks for the host's own /tmp.
pub(super) fn shares_tmp(grants: &[Grant]) -> bool {
    grants.iter().any(|grant| match grant.access {
        Access::Write => within(TMP, &grant.place.path),
        _ => grant.place.path.as_os_str() == TMP,
    })
}

impl View {
    pub(super) fn new(grants: &[Grant], masks: &[Mask], has_pid_namespace: bool) -> View {
        let writable = grants::writable(grants);
        let mut view = View {
            rest_is_read_only: !writable.covers(Path::new("/")),
            has_pid_namespace,
            ..View::default()
        };
        if !shares_tmp(grants) {
            view.private.push(TMP);
        }
        if Path::new(SHM)
            .symlink_metadata()
            .is_ok_and(|shm| shm.is_dir())
        {
            view.private.push(SHM);
        }
        let mut wanted = Tree::new();
        if shares_tmp(grants) {
            wanted.entry(Path::new(TMP), true);
        }
        for Grant { place, access, .. } in grants {
            let is_written = *access == Access::Write && place.kind != Kind::Special;
            let path = place.path.as_os_str();
            let is_whole = ["/", SHM, TERMINALS].iter().any(|whole| path == *whole);
            view.has_own_terminals |= path == TERMINALS;
            if !is_whole && (is_written || view.is_private(&place.path)) {
                wanted.entry(
                    &place.path,
                    matches!(place.kind, Kind::Directory | Kind::Absent),
                );
            }
            let links = place.links.iter().filter(|link| view.is_private(link));
            let links: Vec<_> = links.cloned().collect();
            view.links.extend(links);
        }
        // For each bind: whether it is writable, and whether a private directory covers it.
        let mut bound = Tree::new();
        for (path, &is_directory) in wanted.iter() {
            let (is_writable, is_private) = (writable.covers(path), view.is_private(path));
            if bound.above(path).next() != Some(&(is_writable, is_private)) {
                bound.entry(path, (is_writable, is_private));
                view.binds.push(Bind {
                    path: path.into(),
                    is_directory,
                    is_writable,
                });
            }
        }
        let is_bound = |path: &Path| bound.above(path).any(|(_, is_private)| *is_private);
        view.links.retain(|link| !is_bound(link));
        view.links.sort();
        view.links.dedup();
        let visible = masks
            .iter()
            .filter(|mask| !view.is_private(&mask.path) || is_bound(&mask.path));
        view.add_masks(visible.collect(), &writable);
        view
    }

    fn add_masks(&mut self, masks: Vec<&Mask>, writable: &Tree<()>) {
        let mut effects = Tree::new();
        for mask in masks {
            let strongest = effects.entry(&mask.path, mask.effect);
            *strongest = mask.effect.max(*strongest);
            for dir in mask.path.ancestors().skip(1) {
                if dir.parent().is_some_and(|parent| writable.covers(parent)) {
                    effects.entry(dir, Effect::Pin);
                }
            }
        }
        for (path, &effect) in effects.iter() {
            let inherited = path.parent().and_then(|dir| effects.above(dir).max());
            match (effect, inherited) {
                (Effect::Pin, None | Some(Effect::Pin)) => self.pins.push(path.into()),
                _ if inherited < Some(&effect) => self.masks.push((path.into(), effect)),
                _ => {}
            }
        }
    }

    /// Whether `path` lies in one of the private directories.
    pub fn is_private(&self, path: &Path) -> bool {
        self.private.iter().any(|dir| within(path, dir))
    }
}
