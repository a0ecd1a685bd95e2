//! Finds the paths that `deny`, `read_only`, `guard` and `throwaway` cover at launch.

use super::glob::{self, Glob};
use super::grants::{Access, Grant};
use super::planner::Planner;
use super::resolve::{Kind, Place};
use super::{Outcome, Requirement};
use nix::unistd::{AccessFlags, access, geteuid};
use policy_format::text::escape;
use policy_format::{Fs, Rule};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug)]
pub struct Restriction {
    /// The policy's rule, or what the loader protects by itself.
    pub requirement: Requirement,
    /// `Deny`, `ReadOnly`, `Guard` or `Throwaway`.
    pub kind: Fs,
    /// The paths that it covers. On Linux, those that are absent are not protected.
    pub places: Vec<Place>,
    /// The rule's pattern. There is none for what the loader protects by itself.
    pub(super) glob: Option<Glob>,
}

impl Restriction {
    /// A restriction on fixed paths, which the loader adds.
    pub(super) fn by_loader(
        requirement: impl Into<Requirement>,
        kind: Fs,
        places: Vec<Place>,
    ) -> Restriction {
        Restriction {
            requirement: requirement.into(),
            kind,
            places,
            glob: None,
        }
    }

    /// What happens to the run if this restriction cannot be enforced.
    pub(super) fn outcome(&self) -> Outcome {
        if self.kind == Fs::Guard {
            Outcome::Warned
        } else {
            Outcome::Droppable
        }
    }
}

impl Planner<'_> {
    pub(super) fn restrictions(&mut self) -> Vec<Restriction> {
        let mut wanted = Vec::new();
        for rule in self.policy.rules() {
            let Rule::Fs(kind, pattern) = rule else {
                continue;
            };
            if kind.is_restriction() || *kind == Fs::Throwaway {
                match self.context.expand(pattern) {
                    Ok(glob) => wanted.push((rule, *kind, glob)),
                    Err(unset) => self.cannot_enforce(
                        Outcome::Refused,
                        rule,
                        unset,
                        "set it, or remove the rule",
                    ),
                }
            }
        }
        let found = glob::search(&wanted.iter().map(|w| &w.2).collect::<Vec<_>>());
        let mut restrictions = Vec::new();
        for ((rule, kind, glob), matches) in wanted.into_iter().zip(found) {
            let (requirement, places, glob) = (rule.into(), Vec::new(), Some(glob));
            let mut restriction = Restriction {
                requirement,
                kind,
                places,
                glob,
            };
            matches
                .paths
                .iter()
                .for_each(|path| self.cover(&mut restriction, path));
            for (dir, error) in matches.unlisted {
                match error.kind() {
                    // What cannot be searched for matches is restricted whole.
                    ErrorKind::PermissionDenied if could_enter(&dir) => {
                        self.cover(&mut restriction, &dir)
                    }
                    ErrorKind::PermissionDenied => {}
                    _ => self.unreadable(&restriction, &dir, &error),
                }
            }
            self.check_hard_links(&restriction);
            restrictions.push(restriction);
        }
        restrictions
    }

    /// Protects this run's log, and the files that would set a later run's limits: the policy, the
    /// loader and the host's configuration.
    pub(super) fn loader_restrictions(&mut self, grants: &[Grant]) -> Vec<Restriction> {
        let context = self.context;
        let user_configuration = context.home().map(|home| home.join(".config/sandbox-load"));
        let loader = std::env::current_exe().inspect_err(|error| {
            let (name, reason) = (
                "the guard on the loader",
                format!("cannot find it: {error}"),
            );
            self.cannot_enforce(Outcome::Warned, name, reason, "mount /proc")
        });
        let guarded = (context.sources.iter().cloned())
            .chain(loader)
            .chain(user_configuration)
            .chain([PathBuf::from("/etc/sandbox-load")])
            .map(|path| (Fs::Guard, format!("the guard on {}", escape(&path)), path));
        let log = context.log.clone();
        let log = log.map(|path| (Fs::Deny, format!("--log {}", escape(&path)), path));
        let restriction = |(kind, name, path): (_, String, PathBuf)| {
            let mut restriction = Restriction::by_loader(&*name, kind, Vec::new());
            let place = self.look(&restriction, &context.cwd.join(path))?;
            // A log may be a terminal or a pipe, which holds nothing to protect.
            let is_there = matches!(place.kind, Kind::File | Kind::Directory) && !place.is_blocked;
            restriction.places.push(place);
            is_there.then_some(restriction)
        };
        let own: Vec<_> = guarded.chain(log).filter_map(restriction).collect();
        for restriction in own
            .iter()
            .filter(|it| is_open_by_link(&it.places[0], grants))
        {
            self.check_hard_links(restriction);
        }
        own
    }

    fn cover(&mut self, restriction: &mut Restriction, path: &Path) {
        let place = self.look(restriction, path);
        (restriction.places).extend(place.filter(|it| !it.is_blocked || could_enter(&it.path)));
    }

    /// Where `path` leads. If that cannot be determined, reports `restriction` as unenforced.
    pub(super) fn look(&mut self, restriction: &Restriction, path: &Path) -> Option<Place> {
        let place = self.resolver.resolve(path);
        if let Err(error) = &place
            && error.kind() != ErrorKind::NotFound
        {
            self.unreadable(restriction, path, error);
        }
        place.ok()
    }

    fn unreadable(&mut self, restriction: &Restriction, path: &Path, error: &io::Error) {
        let reason = format!("cannot look at {}: {error}", escape(path));
        self.cannot_enforce(
            restriction.outcome(),
            &restriction.requirement,
            reason,
            "repair or remove that path",
        );
    }

    fn check_hard_links(&mut self, restriction: &Restriction) {
        if let Some(place) = restriction
            .places
            .iter()
            .find(|place| place.has_other_names)
        {
            let reason = format!(
                "{} has other hard links, which would stay open",
                escape(&place.path)
            );
            let remedy = "replace the file with a copy of itself";
            self.cannot_enforce(
                restriction.outcome(),
                &restriction.requirement,
                reason,
                remedy,
            );
        }
    }
}

/// Whether another name of a guarded file could lie in a write grant. Installers and build tools link
/// executables as a rule, so a warning about those would come on most runs.
fn is_open_by_link(place: &Place, grants: &[Grant]) -> bool {
    let found = place.has_other_names.then(|| place.path.metadata().ok());
    found.flatten().is_some_and(|file| {
        let mut written = grants.iter().filter(|grant| grant.access == Access::Write);
        file.mode() & 0o111 == 0
            && file.uid() == geteuid().as_raw()
            && written.any(|it| {
                it.place
                    .path
                    .metadata()
                    .is_ok_and(|dir| dir.dev() == file.dev())
            })
    })
}

/// Whether the program could get into `dir`, if need be after a `chmod`.
pub(super) fn could_enter(dir: &Path) -> bool {
    access(dir, AccessFlags::X_OK).is_ok()
        || dir
            .metadata()
            .is_ok_and(|found| found.uid() == geteuid().as_raw())
}
