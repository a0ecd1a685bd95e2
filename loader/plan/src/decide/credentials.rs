//! Whether a path would expose a credential. It judges by names.

use crate::{Context, within};
use policy_format::credentials::{self, Kind, Location};
use std::path::{Path, PathBuf};

/// Where this user's credentials are.
pub struct Credentials {
    /// With symlinks resolved.
    pub home: PathBuf,
    /// Each as it is named, and again with symlinks resolved.
    pub locations: Vec<Location>,
    ssh_agent: Option<PathBuf>,
}

impl Credentials {
    pub fn new(context: &Context) -> Credentials {
        let home = real(context.home().unwrap_or_else(|| "/root".into()));
        let mut locations = context.credential_locations(&home);
        locations.retain(|location| !within(&home, &location.path));
        for mut location in locations.clone() {
            location.path = real(location.path);
            locations.push(location);
        }
        let ssh_agent = context.variable("SSH_AUTH_SOCK");
        Credentials {
            home,
            locations,
            ssh_agent: ssh_agent.map(|path| real(context.cwd.join(path))),
        }
    }

    /// Whether reading all of `path` would expose a credential. It lists no directory.
    pub fn is_exposed_by(&self, path: &Path) -> bool {
        self.known_at(path, false).next().is_some()
    }

    /// `path` if it is a credential or holds the home directory, and the known locations below it.
    pub(super) fn known_at(&self, path: &Path, is_written: bool) -> impl Iterator<Item = PathBuf> {
        let locations = self.locations.iter().map(|location| &location.path);
        let is_among_keys = locations.clone().any(|keys| within(path, keys))
            || (path.iter()).any(|name| credentials::is_named(Kind::DirectoryName, name));
        let is_credential = within(&self.home, path)
            || credentials::is_likely_secret(path)
            || (is_among_keys && (is_written || !credentials::is_public(path)));
        let below = locations.filter(move |keys| within(keys, path) && keys.exists());
        (is_credential.then(|| path.into()).into_iter()).chain(below.cloned())
    }

    pub(super) fn is_sensitive_socket(&self, path: &Path) -> bool {
        credentials::is_control_socket(path)
            || (self.ssh_agent.as_ref()).is_some_and(|agent| within(agent, path))
            || (self.locations.iter()).any(|keys| within(path, &keys.path))
    }
}

pub(super) fn real(path: PathBuf) -> PathBuf {
    (path.canonicalize()).unwrap_or_else(|_| path.components().collect())
}
