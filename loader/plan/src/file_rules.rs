//! What the file broker enforces.

use crate::grants::{Access, Grant};
use crate::guards::Guards;
use crate::host::Reported;
use crate::names::Names;
use crate::paths::{Tree, within};
use crate::patterns::Match;
use crate::resolve::Kind;
use crate::view::{SHM, TERMINALS};
use crate::{Context, Scratch, View, platform};
use nix::unistd::{getegid, geteuid};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

#[derive(Default, Serialize, Deserialize)]
pub struct FileRules {
    pub names: Names,
    /// A run inside another has none, because it has no judge.
    #[serde(skip)]
    pub guards: Guards,
    /// Whether a hidden name can lie in a grant.
    pub(super) hides: bool,
    /// Whether it keeps modes, times and attributes outside the write grants.
    pub protects_metadata: bool,
    /// Whether the run lies inside another, whose broker enforces these rules beside its own.
    pub is_handed_over: bool,
    /// Whether the program may use only the entries of /dev/pts and /dev/shm that the run has made.
    pub(super) keeps_to_own_entries: bool,
    /// The line that /etc/passwd lacks for a user from a directory service, which the run cannot reach.
    #[serde(skip)]
    pub account: Option<String>,
    /// The directories above this one can be opened, as bundlers do on their way up.
    #[serde(skip)]
    pub listed_above: Option<PathBuf>,
    /// The project, if the broker records the changes to it.
    #[serde(skip)]
    pub recorded: Option<PathBuf>,
    /// The write grants in which only the broker can change anything.
    brokered: Tree<()>,
    /// The others, and whether each is a device or the like.
    direct: Tree<bool>,
    readable: Tree<()>,
}

impl FileRules {
    /// The `prctl` option by which a loader talks to the broker of the run that it is in. With a
    /// length of 0, the answer is that broker's [`Reported`]. Otherwise it hands over `to_bytes`.
    pub const HAND_OVER: i32 = i32::from_be_bytes(*b"SBOY");
    pub const MAX_SIZE: usize = 256 << 10;

    /// Has the broker smooth what everyday tools stumble over. It must hear of all opens.
    pub(super) fn ease(&mut self, context: &Context) {
        let text = |name| {
            context
                .variable(name)?
                .to_str()
                .filter(|it| !it.contains([':', '\n']))
        };
        let account = || {
            let (name, ids) = (text("USER").or(text("LOGNAME"))?, (geteuid(), getegid()));
            Some(format!(
                "{name}:x:{}:{}::{}:{}\n",
                ids.0,
                ids.1,
                text("HOME")?,
                text("SHELL").unwrap_or("/bin/sh")
            ))
        };
        self.account = matches!(platform::home_of_account(), Ok(None))
            .then(account)
            .flatten();
        self.listed_above = Some(context.cwd.clone());
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_allocvec(self).expect("rules are plain data")
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<FileRules> {
        let rules: FileRules = postcard::from_bytes(bytes).ok()?;
        rules.names.others.is_well_formed().then_some(rules)
    }

    /// Whether a restricted or guarded name can lie in a grant.
    pub fn has_names(&self) -> bool {
        !self.names.is_empty() || !self.guards.is_empty()
    }

    pub fn reported(&self) -> Reported {
        match !self.has_names() && !self.keeps_to_own_entries && self.recorded.is_none() {
            _ if self.hides => Reported::Reads,
            false => Reported::Writes,
            true => Reported::Metadata,
        }
    }

    /// The host's directory of terminals or of shared memory that `path` is in, if the program may use
    /// only its own entries there. It then has no Landlock right there but listing.
    pub fn shared_directory(&self, path: &Path) -> Option<&'static str> {
        let mut shared = [TERMINALS, SHM]
            .into_iter()
            .filter(|_| self.keeps_to_own_entries);
        shared.find(|dir| within(path, dir) && self.readable.get(dir.as_ref()).is_some())
    }

    /// Whether a grant below `dir` covers `path`.
    pub fn is_granted_below(&self, dir: &str, path: &Path) -> bool {
        let mut below = path.ancestors().take_while(|it| *it != Path::new(dir));
        below.any(|it| self.readable.get(it).is_some())
    }

    pub fn has_shared_directories(&self) -> bool {
        self.keeps_to_own_entries
    }

    pub fn is_brokered(&self, path: &Path) -> bool {
        self.brokered.covers(path)
    }

    /// Whether the program may change `path` itself, because no restricted name can be there.
    #[inline]
    pub fn is_direct(&self, path: &Path) -> bool {
        self.direct.covers(path)
    }

    /// Whether `path` is in a write grant of files or directories.
    pub fn is_writable(&self, path: &Path) -> bool {
        let is_shared = self
            .shared_directory(path)
            .is_some_and(|dir| path == Path::new(dir));
        !is_shared
            && (self.is_brokered(path) || self.direct.above(path).any(|is_special| !is_special))
    }

    /// Whether a grant covers `path`. The broker's own Landlock rules are wider in places.
    pub fn is_readable(&self, path: &Path) -> bool {
        self.readable.covers(path)
    }

    /// The restriction because of which renaming `from` to `to` gets EXDEV. Outside the brokered grants,
    /// the program could put a directory in a file's place after the broker has looked.
    pub fn stopping_move(&self, from: &Path, to: &Path, is_directory: bool) -> Option<Match> {
        let differing = (is_directory || !self.is_brokered(from))
            .then(|| self.names.differing_below(from, to))?;
        let as_symlink = || (!self.is_brokered(from)).then(|| self.guards.on(to, true))?;
        (differing.or_else(|| self.names.read_only_below(from)))
            .or_else(|| self.guards.stopping_move(from, to))
            .or_else(|| as_symlink().map(|it| it.by))
    }

    /// Sorts the finished `grants`, and the private directories of the `view`.
    pub(super) fn divide(&mut self, grants: &[Grant], view: Option<&View>, scratch: &Scratch) {
        let stated = (grants.iter()).map(|it| (&*it.place.path, it.place.kind, it.access));
        let private = view.iter().flat_map(|view| &view.private).flat_map(|dir| {
            let accesses = scratch.access.iter();
            accesses.map(|access| (Path::new(*dir), Kind::Directory, *access))
        });
        let mut all = Vec::from_iter(stated.chain(private));
        all.sort_unstable_by_key(|(path, ..)| path.as_os_str());
        for (path, kind, access) in all {
            if access != Access::Connect {
                self.readable.entry(path, ());
            }
            let is_temporary = scratch.temp.as_deref() == Some(path)
                || view.is_some_and(|it| it.private.iter().any(|dir| path == Path::new(dir)));
            let is_reached = || match kind {
                _ if self.keeps_to_own_entries && is_shared_directory(path) => true,
                _ if kind != Kind::Special
                    && self
                        .recorded
                        .as_ref()
                        .is_some_and(|it| within(path, it) || within(it, path)) =>
                {
                    true
                }
                _ if kind != Kind::Special
                    && !is_temporary
                    && self.names.others.may_lie_at(path) =>
                {
                    true
                }
                Kind::Directory | Kind::Absent => self.names.reach(path) || self.guards.reach(path),
                Kind::File | Kind::Special => {
                    self.names.matching(path).is_some() || self.guards.on(path, false).is_some()
                }
            };
            match access {
                Access::Write if is_reached() => *self.brokered.entry(path, ()),
                Access::Write if kind != Kind::Special && self.is_brokered(path) => {}
                Access::Write => _ = self.direct.entry(path, kind == Kind::Special),
                _ => {}
            }
        }
    }
}

/// Whether a grant of `path` means the run's own entries there, as it does in a view.
pub(super) fn is_shared_directory(path: &Path) -> bool {
    [TERMINALS, SHM].iter().any(|dir| path == Path::new(dir))
}
