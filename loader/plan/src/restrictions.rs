//! Finds the paths that restrictions and `throwaway` cover at launch.
//!
//! A restriction that holds by name needs these too: a match that is a symlink or a hard link has
//! another name. For most `**` patterns, `other_names` makes that search later.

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
    /// A restriction, or `Throwaway`.
    pub kind: Fs,
    pub enforcement: Enforcement,
    /// The paths that it covers at launch.
    pub places: Vec<Place>,
    /// Whether the search for those is left to the file broker, so that there are none here.
    pub(super) is_deferred: bool,
    /// The names that it covers. There are none for the mounts that a layer needs.
    pub(super) glob: Option<Glob>,
    /// What Seatbelt leaves out of a guard.
    pub(super) exceptions: Vec<Glob>,
}

/// How a restriction is enforced on Linux.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Enforcement {
    /// By masks, which cover only what exists at launch.
    Masks,
    /// By name, because no grant covers the name.
    Landlock,
    /// By name, inside a grant.
    Broker,
    /// A guard, under which changes are held. Any other kind of enforcement denies them.
    Judge,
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
            enforcement: Enforcement::Masks,
            places,
            is_deferred: false,
            glob: None,
            exceptions: Vec::new(),
        }
    }

    /// Whether a rule of the policy asks for it.
    pub(super) fn is_stated(&self) -> bool {
        self.glob.is_some() && self.requirement.rule().is_some()
    }

    /// Whether `fs.exempt` applies to it.
    pub(super) fn has_exemptions(&self) -> bool {
        self.kind.hides() && self.is_stated() && self.glob.as_ref().is_some_and(Glob::has_any_depth)
    }

    /// What happens to the run if this restriction cannot be enforced.
    pub(super) fn outcome(&self) -> Outcome {
        if self.kind == Fs::Guard && !self.is_stated() {
            Outcome::Warned
        } else {
            Outcome::Droppable
        }
    }
}

impl Planner<'_> {
    pub(super) fn restrictions(&mut self, grants: &[Grant]) -> Vec<Restriction> {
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
        let deferred = Vec::from_iter(
            wanted
                .iter()
                .map(|(_, kind, glob)| self.is_search_deferred(*kind, glob, grants)),
        );
        // Where no judge searches the project, a guard's links are known only in its top directory.
        let searched = (wanted.iter().zip(&deferred)).filter(|(_, is_deferred)| !**is_deferred);
        let searched = Vec::from_iter(searched.map(|((_, kind, glob), _)| match kind {
            Fs::Guard => glob.without_any_depth(),
            _ => glob.clone(),
        }));
        let mut found = glob::search(&Vec::from_iter(&searched)).into_iter();
        let (mut restrictions, exempt) = (Vec::new(), self.exceptions(Fs::Exempt));
        for ((rule, kind, glob), is_deferred) in wanted.into_iter().zip(deferred) {
            let matches = (!is_deferred)
                .then(|| found.next())
                .flatten()
                .unwrap_or_default();
            let (requirement, places, glob) = (rule.into(), Vec::new(), Some(glob));
            let mut restriction = Restriction {
                requirement,
                kind,
                enforcement: match kind {
                    Fs::Guard if self.has_judge() => Enforcement::Judge,
                    _ => Enforcement::Masks,
                },
                places,
                is_deferred,
                glob,
                exceptions: Vec::new(),
            };
            let exempt = if restriction.has_exemptions() {
                &exempt[..]
            } else {
                &[]
            };
            let paths = matches
                .paths
                .iter()
                .filter(|path| !exempt.iter().any(|it| it.covers(path)));
            paths.for_each(|path| self.cover(&mut restriction, path));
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
            if restriction.enforcement != Enforcement::Judge {
                self.check_hard_links(&restriction);
            }
            restrictions.push(restriction);
        }
        restrictions
    }

    /// Protects this run's log and report, and the files that would set a later run's limits: the policy, the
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
        let outputs = [
            ("--log", &context.log),
            ("--report-fd", &context.report_file),
        ];
        let log = outputs.into_iter().filter_map(|(option, path)| {
            let path = path.clone()?;
            Some((Fs::Deny, format!("{option} {}", escape(&path)), path))
        });
        let restriction = |(kind, name, path): (_, String, PathBuf)| {
            let is_report = context.report_file.as_ref() == Some(&path);
            let restriction = self.built_in(&name, kind, &context.cwd.join(path));
            let has = |kind| restriction.places.iter().any(|it| it.kind == kind);
            // A log or a policy may be a terminal or a pipe, which holds nothing to protect.
            let is_stream = has(Kind::Special) || (kind == Fs::Deny && !has(Kind::File));
            let is_stream = is_stream && !is_report;
            (!is_stream).then_some(restriction)
        };
        let own: Vec<_> = guarded.chain(log).filter_map(restriction).collect();
        for restriction in &own {
            if restriction
                .places
                .iter()
                .any(|it| is_open_by_link(it, grants))
            {
                self.check_hard_links(restriction);
            }
        }
        own
    }

    /// A restriction that every run has, on the name `path`.
    pub(super) fn built_in(&mut self, name: &str, kind: Fs, path: &Path) -> Restriction {
        let mut restriction = Restriction::by_loader(name, kind, Vec::new());
        let place = self.look(&restriction, path);
        restriction.places.extend(place.filter(|it| !it.is_blocked));
        restriction.glob = Some(Glob::literal(path.into()));
        restriction
    }

    fn cover(&mut self, restriction: &mut Restriction, path: &Path) {
        let place = self.look(restriction, path);
        (restriction.places).extend(place.filter(|it| !it.is_blocked || could_enter(&it.path)));
    }

    /// Where `path` leads. If that cannot be determined, reports `restriction` as unenforced.
    fn look(&mut self, restriction: &Restriction, path: &Path) -> Option<Place> {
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
fn could_enter(dir: &Path) -> bool {
    access(dir, AccessFlags::X_OK).is_ok()
        || dir
            .metadata()
            .is_ok_and(|found| found.uid() == geteuid().as_raw())
}
