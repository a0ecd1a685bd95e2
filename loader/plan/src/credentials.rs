//! Refuses a grant that reaches credentials only through the value of a variable.
//!
//! `$CWD` is meant for a project. If the run starts in `~/.ssh`, or in `~/.config` with `gh`'s token
//! below it, the policy's author has not chosen to grant those. A rule that spells the path has.

use super::Outcome;
use super::grants::{Access, Grant};
use super::paths::within;
use super::planner::Planner;
use super::resolve::Kind;
use policy_format::credentials::{self, Location};
use policy_format::path::PathPattern;
use policy_format::text::escape;
use policy_format::{Fs, Rule};
use std::path::{Path, PathBuf};

impl Planner<'_> {
    pub(super) fn refuse_accidental_credentials(&mut self, grants: &[Grant], home: Option<&Path>) {
        let locations = self.credential_locations(home.unwrap_or("/root".as_ref()));
        let (mut accidental, mut deliberate) = (Vec::new(), Vec::new());
        for grant in grants {
            let exposed = self.exposed_by_variable(grant, &locations);
            if exposed.is_empty() {
                deliberate.push(grant);
            }
            accidental.extend(exposed.into_iter().map(|path| (grant, path)));
        }
        let mut refused = None;
        for (grant, exposed) in accidental {
            let is_granted_anyway = (deliberate.iter())
                .any(|other| within(&exposed, &other.place.path) && other.includes(grant.access));
            if is_granted_anyway || refused == grant.rule || self.is_denied(&exposed) {
                continue;
            }
            refused = grant.rule;
            let Some(rule) = grant.rule.map(|index| &self.policy.rules()[index]) else {
                continue;
            };
            let path = escape(&grant.place.path);
            let (reason, remedy) = match exposed == grant.place.path {
                true => (
                    format!(
                        "it comes out as {path}, which is or lies in a directory of credentials"
                    ),
                    "start in a project's directory; if you mean this one, add its path to fs.write or fs.read",
                ),
                false => (
                    format!(
                        "it comes out as {path}, which holds the credentials in {}",
                        escape(exposed)
                    ),
                    "start in a project's directory, or add the path of those credentials to fs.deny; to expose them, add it to fs.write or fs.read",
                ),
            };
            self.cannot_enforce(Outcome::Refused, rule, reason, remedy);
        }
    }

    /// Directories are followed to where they really are, such as into a repository of dotfiles.
    fn credential_locations(&mut self, home: &Path) -> Vec<Location> {
        let mut locations = self.context.credential_locations(home);
        locations.retain_mut(|location| match location.kind {
            credentials::Kind::Directory => {
                let place = self.resolver.existing(&location.path);
                // A variable that points at all of home does not make each project a credential.
                let place = place.filter(|place| !within(home, &place.path));
                place.map(|place| location.path = place.path).is_some()
            }
            kind => kind != credentials::Kind::Settings,
        });
        locations
    }

    /// The credentials that `grant` covers although its rule does not name them.
    fn exposed_by_variable(&mut self, grant: &Grant, locations: &[Location]) -> Vec<PathBuf> {
        let path = &grant.place.path;
        // A variable such as `$SSH_AUTH_SOCK` names one socket, and the rule asks for just that.
        let Some(Rule::Fs(_, pattern) | Rule::MacFs(_, pattern)) =
            (grant.rule.map(|index| &self.policy.rules()[index]))
                .filter(|_| grant.access != Access::Connect)
        else {
            return Vec::new();
        };
        let Some((variable, value)) = self.context.last_variable(pattern) else {
            return Vec::new();
        };
        let others = || locations.iter().filter(|it| !it.is_set_by(variable));
        let is_in_credentials = |path: &Path| {
            let is_key_directory =
                |dir| credentials::is_named(credentials::Kind::DirectoryName, dir);
            let is_expected = |it: &Location| it.is_set_by(variable) && within(path, &it.path);
            !locations.iter().any(is_expected)
                && (others().any(|it| within(path, &it.path)) || path.iter().any(is_key_directory))
        };
        let is_inside = is_in_credentials(path);
        // Where a variable has moved a credential into the project, it is one of the project's files.
        let held = others().filter(|it| it.is_default && within(&it.path, path));
        let held: Vec<_> = held
            .map(|it| it.path.clone())
            .filter(|it| it.exists())
            .collect();
        if !is_inside && held.is_empty() {
            return Vec::new();
        }
        // Likewise, a variable such as `$KUBECONFIG` names one file.
        let value = self.resolver.existing(&value);
        let Some(value) = value.filter(|value| value.kind == Kind::Directory) else {
            return Vec::new();
        };
        // `$HOME/.config` says where it leads. `$CWD`, `$CWD/..` and `$CWD/*` do not.
        let is_spelled = (self.root_of(pattern)).is_some_and(|root| !within(&value.path, root));
        match is_inside {
            _ if is_spelled && !is_in_credentials(&value.path) => Vec::new(),
            true => vec![path.clone()],
            false => held,
        }
    }

    /// The real path of all that comes before the first wildcard of `pattern`.
    fn root_of(&mut self, pattern: &PathPattern) -> Option<PathBuf> {
        let root = self.context.expand(pattern).ok()?.root;
        Some(self.resolver.resolve(&root).ok()?.path)
    }

    fn is_denied(&mut self, path: &Path) -> bool {
        self.policy.rules().iter().any(|rule| match rule {
            Rule::Fs(Fs::Deny | Fs::Redact, pattern) => (self.context.expand(pattern).ok())
                .and_then(|glob| glob.resolved(&mut self.resolver))
                .is_some_and(|glob| glob.covers(path)),
            _ => false,
        })
    }
}
