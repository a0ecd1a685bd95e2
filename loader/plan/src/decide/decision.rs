//! An access, and the answer to it.

use crate::Requirement;
use policy_format::Rule;
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Operation {
    /// Of a directory, this is `List`.
    Read,
    List,
    /// Of a directory, this is creating entries in it. Of an absent path, it is `Create`.
    Write,
    /// Make an entry. Like the next two, it does not follow a final symlink.
    Create,
    /// As `Create`, but `fs.create` can grant just that directory.
    MakeDirectory,
    Remove,
    Execute,
    /// Connect to a Unix socket.
    Connect,
}

#[derive(Clone, Debug)]
pub struct Decision<'a> {
    pub is_allowed: bool,
    pub cause: Cause<'a>,
    /// What was judged: the path behind all symlinks, or the interpreter that it needs.
    pub path: Option<PathBuf>,
    /// The change of policy that would allow it, if it is denied and one would.
    pub fix: Option<Fix<'a>>,
    pub caveat: Option<Caveat<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause<'a> {
    Granted(&'a Rule),
    /// The program, its interpreters and libraries, and the gateway's CA bundle.
    OwnFile,
    /// `/dev/stderr` and the like.
    Descriptor,
    /// The system call profile allows it without being told.
    Profile,
    /// The run has System V IPC of its own.
    OwnIpc,
    Ungranted,
    Restricted(Restrictor<'a>),
    /// A change is not made, but kept for the user to apply.
    Held(Restrictor<'a>),
    /// It is on the way to a restricted path, so it cannot be removed or renamed.
    Pinned(Restrictor<'a>),
    /// With no view, a grant around this restriction is given entry by entry.
    Split(Restrictor<'a>),
    /// The run has a directory of its own in place of this one of the host.
    Private(&'static str),
    /// A rename would cross a mount of the view, or gain access: EXDEV.
    Crossing,
    /// Overlayfs renames no directory of its lower layer, and connects to no socket there.
    UnderLayer,
    /// Another process's entry in /proc. The caller must rule out the processes of the run itself.
    OtherProcess,
    AbstractSocket,
    /// The seccomp filter ends a 32-bit program at its first system call.
    ThirtyTwoBit,
}

/// A restriction of the policy, or one that the loader adds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restrictor<'a> {
    Rule(&'a Rule),
    Loader(&'a Requirement),
    /// A restriction on the same files at another bind mount.
    OtherMount,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fix<'a> {
    Add(Rule),
    Remove(&'a Rule),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caveat<'a> {
    /// The restriction matches, but the path is absent at launch.
    Unprotected(Restrictor<'a>),
    /// The restriction covers the path, but this host cannot keep it.
    Unenforced(Restrictor<'a>),
    /// The restriction closes all that is in the directory, but it can be listed.
    NamesShow(Restrictor<'a>),
    /// The judge releases some changes to a guarded file at once.
    Released,
    /// The open succeeds, and gives a comment line.
    Redacted,
    /// The restriction matches not this name, but the one of which it is a backup.
    Backup,
    /// A tool may save a file that the restriction hides under this name, so the broker closes a new one.
    Draft(Restrictor<'a>),
    /// The grant matches, but the path is absent at launch.
    Missing(&'a Rule),
    /// The path is in the run's own copy of this directory.
    Private(&'static str),
    /// A symlink or `..` leads through what a private directory hides. The fix is for the real path.
    ThroughHiddenPath,
    /// The path is in /proc/PID, so a grant of it would not apply to the next run.
    PerProcess,
    /// The path is in the user's home, and the private home has nothing in its place.
    OnlyOnHost,
    /// The path is in the user's home, and the private home has a version of its own.
    OwnVersion,
    /// The path is in the host's /tmp, and the run has no view.
    SharedTmp,
    /// The change goes to the layer of this `fs.throwaway`.
    Throwaway(&'a Requirement),
    /// Only if the server is a process of the run.
    OwnServers,
    /// Only if the name leads to a public or a listed address.
    PublicAddress,
    /// As `PublicAddress`, and only for a program that honours the proxy variables.
    ThroughProxy,
}

impl<'a> Decision<'a> {
    pub(super) fn allowed(cause: Cause<'a>) -> Self {
        Decision {
            is_allowed: true,
            ..Decision::denied(cause)
        }
    }

    /// Where a restriction is the cause, no grant helps: the fix is to remove it.
    pub(super) fn denied(cause: Cause<'a>) -> Self {
        Decision {
            is_allowed: false,
            cause,
            path: None,
            fix: cause.restriction().map(Fix::Remove),
            caveat: None,
        }
    }

    pub(super) fn denied_without(cause: Cause<'a>, rule: Option<Rule>) -> Self {
        Decision {
            fix: rule.map(Fix::Add),
            ..Decision::denied(cause)
        }
    }

    pub(super) fn with_caveat(self, caveat: Option<Caveat<'a>>) -> Self {
        let caveat = caveat.or(self.caveat);
        Decision { caveat, ..self }
    }
}

impl<'a> Cause<'a> {
    /// The policy's rule that decides, if one does.
    pub fn rule(self) -> Option<&'a Rule> {
        match self {
            Cause::Granted(rule) | Cause::Held(Restrictor::Rule(rule)) => Some(rule),
            _ => self.restriction(),
        }
    }

    pub(super) fn restriction(self) -> Option<&'a Rule> {
        match self {
            Cause::Restricted(Restrictor::Rule(rule))
            | Cause::Pinned(Restrictor::Rule(rule))
            | Cause::Split(Restrictor::Rule(rule)) => Some(rule),
            _ => None,
        }
    }
}
