//! Where the run keeps its own files: its temporary directory and the certificates that it trusts.

use super::grants::{Access, Grant};
use super::planner::Planner;
use super::resolve::{Kind, Place};
use super::view::{self, TMP};
use super::{Certificates, Environment, Home, Ip, Network};
use nix::errno::Errno;
use nix::unistd::{AccessFlags, access, geteuid};
use policy_format::path::TEMP_DIR;
use policy_format::{Fs, Rule};
use std::hash::{BuildHasher, RandomState};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The temporary files that the loader makes on the host. They share a parent, and their names start with
/// the loader's pid.
#[derive(Debug, Default)]
pub struct Scratch {
    /// There is none if the run has a private /tmp, or is granted no temporary directory.
    pub temp: Option<PathBuf>,
    pub certificates: Option<Certificates>,
    /// `$SANDBOX_POLICY`. It lies in the temporary directory, so it needs no grant or clean-up.
    pub summary: Option<PathBuf>,
    /// What the program may do in its temporary directory, and in a view's private ones.
    pub access: Vec<Access>,
}

impl Scratch {
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        let certificates = self.certificates.iter().filter(|it| !it.is_in_view);
        self.temp
            .iter()
            .chain(certificates.map(|it| &it.dir))
            .map(PathBuf::as_path)
    }
}

impl Planner<'_> {
    pub(super) fn scratch(
        &mut self,
        grants: &mut Vec<Grant>,
        environment: &mut Environment,
        home: Option<&Home>,
        network: &Network,
        has_view: bool,
    ) -> Scratch {
        let temp_access = self.policy.rules().iter().filter_map(|rule| match rule {
            Rule::Fs(Fs::Execute, path) if path.as_str() == TEMP_DIR => Some(Access::Execute),
            Rule::Fs(Fs::Write, path) if path.as_str() == TEMP_DIR => Some(Access::Write),
            _ => None,
        });
        let temp_access: Vec<_> = temp_access.collect();
        let has_private_tmp = has_view && !view::shares_tmp(grants);
        let mut grant = |path: &Path, kind, access: &[Access]| {
            let place = Place::new(path.into(), kind);
            grants.extend(
                access
                    .iter()
                    .map(|access| Grant::implied(place.clone(), *access)),
            );
        };
        let mut scratch = Scratch::default();
        if !temp_access.is_empty() {
            scratch.temp = (!has_private_tmp).then(|| self.fresh_path());
            let temp = scratch.temp.as_deref().unwrap_or(Path::new(TMP));
            environment.set_temp(self.policy, self.context, home, temp);
            let summary = temp.join(".sandbox-policy");
            environment.set("SANDBOX_POLICY", &summary);
            scratch.summary = Some(summary);
        }
        if let Some(temp) = &scratch.temp {
            grant(temp, Kind::Directory, &temp_access);
        }
        let has_ca = network.intercepted().next().is_some();
        let goes_out = network.has_gateway() || network.ip == Ip::Unrestricted;
        if goes_out && (has_ca || Certificates::are_named_in(self.context)) {
            // The private /tmp then has the rule by which the program reads them.
            let is_in_view =
                has_private_tmp && network.has_gateway() && temp_access.contains(&Access::Write);
            let dir = match &scratch.temp {
                _ if is_in_view => Path::new(TMP).join(".sandbox-certificates"),
                Some(temp) => temp.with_extension("tls"),
                None => self.fresh_path().with_extension("tls"),
            };
            if !is_in_view {
                grant(&dir, Kind::Directory, &[Access::Read]);
            }
            let certificates = Certificates::new(dir, is_in_view, has_ca, self.policy, environment);
            scratch.certificates = Some(certificates);
        }
        scratch.access = temp_access;
        scratch
    }

    /// A path that nobody can guess, in a directory of this user's own.
    fn fresh_path(&mut self) -> PathBuf {
        let named = self
            .context
            .variable("TMPDIR")
            .map(|dir| self.context.cwd.join(dir));
        // The default TMPDIR of macOS is so long that no socket's name would fit below the run's own.
        let named = named.filter(|dir| !self.host.is_mac() || !dir.starts_with("/var/folders"));
        let candidates = named
            .into_iter()
            .chain([TMP, "/var/tmp"].map(PathBuf::from));
        let mut places = candidates.filter_map(|dir| self.resolver.existing(&dir));
        let found = places.find(|place| place.kind == Kind::Directory);
        let base = found.map_or(TMP.into(), |place| place.path);
        let uid = geteuid().as_raw();
        let random = RandomState::new().hash_one(()) >> 24;
        let name = format!("{}-{random:x}", std::process::id());
        let mut parent = base.join(format!("sandbox-load-{uid}"));
        // The view of an outer run shows that run's certificates there.
        if access(&parent, AccessFlags::W_OK) == Err(Errno::EROFS) {
            parent.set_extension("inner");
        }
        match parent.symlink_metadata() {
            // Another user has taken that name.
            Ok(found) if !found.is_dir() || found.uid() != uid => {
                base.join(format!("sandbox-load-{name}")).join(name)
            }
            _ => parent.join(name),
        }
    }
}
