//! Resolves the policy's grants to paths on this machine.

use super::Outcome;
use super::glob;
use super::paths::{Tree, within};
use super::planner::Planner;
use super::resolve::{Kind, Place};
use crate::platform;
use policy_format::path::{PathPattern, TEMP_DIR, Token};
use policy_format::text::escape;
use policy_format::{Fs, Rule};
use std::io::ErrorKind;
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// List a directory, but not read its files.
    List,
    Read,
    Execute,
    Write,
    /// Connect to a Unix socket.
    Connect,
}

#[derive(Clone, Debug)]
pub struct Grant {
    pub place: Place,
    pub access: Access,
    /// The index of the rule in the policy. There is none for what every run gets.
    pub rule: Option<usize>,
    /// The path as the rule spells it, if that leads through a symlink.
    pub spelled: Option<PathBuf>,
}

impl Grant {
    /// Whether a second grant of `access` to the same files would reveal or change nothing more.
    pub(super) fn includes(&self, access: Access) -> bool {
        match access {
            Access::Write | Access::Connect => self.access == access,
            _ => self.access != Access::Connect,
        }
    }

    pub(super) fn implied(place: Place, access: Access) -> Grant {
        Grant {
            place,
            access,
            rule: None,
            spelled: None,
        }
    }
}

/// Where `grants` let the program create, remove and rename.
pub(super) fn writable(grants: &[Grant]) -> Tree<()> {
    let writes = grants
        .iter()
        .filter(|g| g.access == Access::Write && g.place.kind != Kind::Special);
    writes.map(|grant| grant.place.path.as_path()).collect()
}

impl Planner<'_> {
    /// The grants of the policy. Absent paths are left out, except those of `fs.create`.
    pub(super) fn grants(&mut self) -> Vec<Grant> {
        let mut wanted = Vec::with_capacity(self.policy.rules().len());
        let is_mac = self.host.is_mac();
        for (index, rule) in self.policy.rules().iter().enumerate() {
            let (access, pattern) = match rule {
                Rule::Fs(_, path) if path.as_str() == TEMP_DIR => continue,
                Rule::MacFs(..) if !is_mac => continue,
                Rule::Fs(Fs::Read, path) | Rule::MacFs(Fs::Read, path) => (Access::Read, path),
                Rule::Fs(Fs::Execute, path) | Rule::MacFs(Fs::Execute, path) => {
                    (Access::Execute, path)
                }
                Rule::MacFs(Fs::Write, path) => (Access::Write, path),
                Rule::Fs(Fs::Write | Fs::Create | Fs::Throwaway, path) => (Access::Write, path),
                Rule::Unix(path) => (Access::Connect, path),
                _ => continue,
            };
            // A grant with an unset variable grants nothing.
            if let Ok(glob) = self.context.expand(pattern) {
                wanted.push((index, access, has_variable(pattern), glob));
            }
        }
        let found = glob::search(&wanted.iter().map(|w| &w.3).collect::<Vec<_>>());
        let mut grants = Vec::with_capacity(wanted.len());
        let has_any_variable = wanted.iter().any(|wanted| wanted.2);
        for ((index, access, has_variable, _), matches) in wanted.into_iter().zip(found) {
            let rule = &self.policy.rules()[index];
            for path in matches.paths {
                let place = match self.resolver.resolve(&path) {
                    Ok(place) if place.is_blocked => continue,
                    Ok(place) if place.kind != Kind::Absent => place,
                    Ok(place) if matches!(rule, Rule::Fs(Fs::Create, _)) => place,
                    // These are kept although absent, so that a profile printed on Linux shows them.
                    Ok(place) if matches!(rule, Rule::MacFs(..)) => Place {
                        kind: Kind::Directory,
                        ..place
                    },
                    _ => continue,
                };
                let home = match has_variable.then(|| self.real_home()).transpose() {
                    Ok(home) => home.flatten(),
                    Err(why) => {
                        let reason =
                            format!("cannot tell whether it holds the home directory: {why}");
                        self.cannot_enforce(
                            Outcome::Refused,
                            rule,
                            reason,
                            "set HOME to that directory",
                        );
                        continue;
                    }
                };
                if home.is_some_and(|home| within(home, &place.path)) {
                    let path = escape(&place.path);
                    let reason =
                        format!("it comes out as {path}, which is or holds the home directory");
                    let remedy = "start in a project's directory, or write `~` to mean all of home";
                    self.cannot_enforce(Outcome::Refused, rule, reason, remedy);
                    continue;
                }
                grants.push(Grant {
                    spelled: (!place.links.is_empty()).then(|| path.components().collect()),
                    place,
                    access,
                    rule: Some(index),
                });
            }
        }
        let grants = self.without_planted_links(grants);
        if has_any_variable {
            let home = self.real_home().unwrap_or_default();
            self.refuse_accidental_credentials(&grants, home.as_deref());
        }
        grants
    }

    /// Drops each grant that follows a symlink in a writable directory, since an earlier run may have
    /// left that link to widen this one.
    fn without_planted_links(&mut self, grants: Vec<Grant>) -> Vec<Grant> {
        let writable = writable(&grants);
        let planted = |g: &Grant| {
            g.place
                .links
                .iter()
                .find(|link| writable.covers(link))
                .cloned()
        };
        let mut sound = grants;
        let suspect = Vec::from_iter(sound.extract_if(.., |grant| planted(grant).is_some()));
        for grant in suspect {
            let is_granted_anyway = sound.iter().any(|other| {
                within(&grant.place.path, &other.place.path) && other.includes(grant.access)
            });
            if is_granted_anyway {
                sound.push(grant);
            } else if let (Some(index), Some(link)) = (grant.rule, planted(&grant)) {
                let (link, target) = (escape(link), escape(&grant.place.path));
                let reason =
                    format!("{link} is a symlink in a writable place, and leads to {target}");
                let remedy = "grant that place by its own name, if you mean it";
                self.cannot_enforce(Outcome::Warned, &self.policy.rules()[index], reason, remedy);
            }
        }
        sound
    }

    pub(super) fn real_home(&mut self) -> Result<Option<PathBuf>, String> {
        let home = match self.context.home() {
            None => platform::home_of_account().map_err(|error| error.message)?,
            named => named,
        };
        match home.map(|home| self.resolver.resolve(&home)).transpose() {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error.to_string()),
            place => Ok(place.ok().flatten().map(|place| place.path)),
        }
    }
}

fn has_variable(pattern: &PathPattern) -> bool {
    pattern.as_literal().is_none()
        && pattern
            .parts()
            .flatten()
            .any(|token| matches!(token, Token::Variable(_)))
}
