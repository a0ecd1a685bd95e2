//! The messages for a decision's parts. All of them are safe to print on a terminal.

use super::{Cause, Caveat, Fix, Restrictor};
use std::fmt::{Display, Formatter, Result};

impl Display for Restrictor<'_> {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Restrictor::Rule(rule) => rule.fmt(f),
            Restrictor::Loader(requirement) => requirement.fmt(f),
            Restrictor::OtherMount => f.write_str("a restriction on another mount of this path"),
        }
    }
}

impl Display for Cause<'_> {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Cause::Granted(rule) => write!(f, "by {rule}"),
            Cause::Restricted(by) => write!(f, "by {by}"),
            Cause::Held(by) => write!(f, "a change is held for `sectool changes`, by {by}"),
            Cause::OwnFile => f.write_str("the program needs it to start, so it takes no grant"),
            Cause::Descriptor => {
                f.write_str("it opens a descriptor of the program again, as far as that allows")
            }
            Cause::Profile => f.write_str("the system call profile allows it"),
            Cause::OwnIpc => f.write_str("the run has System V IPC of its own, not the host's"),
            Cause::Ungranted => f.write_str("no rule grants it"),
            Cause::Pinned(by) => write!(f, "it stays in place, because it leads to {by}"),
            Cause::Split(by) => write!(
                f,
                "with no user namespace, {by} is kept by granting only what lies beside it at launch"
            ),
            Cause::Private(dir) => write!(f, "the run has a {dir} of its own, not the host's"),
            Cause::Crossing => f.write_str(
                "a rename cannot cross between separate grants or gain access; a copy can",
            ),
            Cause::UnderLayer => f.write_str(
                "under fs.throwaway, the host's directories cannot be renamed, nor its sockets reached",
            ),
            Cause::OtherProcess => f.write_str("it belongs to a process outside the run"),
            Cause::ThirtyTwoBit => f.write_str(
                "it is a 32-bit program, which the sandbox kills at its first system call; no policy allows it",
            ),
            Cause::AbstractSocket => f.write_str("the host's abstract sockets are always closed"),
        }
    }
}

impl Display for Fix<'_> {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Fix::Add(rule) => write!(f, "add {rule}"),
            Fix::Remove(rule) => write!(f, "remove {rule}"),
        }
    }
}

impl Display for Caveat<'_> {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Caveat::Unprotected(by) => {
                write!(f, "unprotected: {by} covers only what exists at launch")
            }
            Caveat::Unenforced(by) => write!(f, "unprotected: this host cannot enforce {by} here"),
            Caveat::NamesShow(by) => write!(f, "only the names show: {by} closes the files"),
            Caveat::Released => f.write_str("a version that you had, and harmless settings of git, pass at once"),
            Caveat::Redacted => f.write_str("reading it gives a comment line in place of its contents"),
            Caveat::Backup => f.write_str("it is named like a backup of a hidden file, and is hidden with it"),
            Caveat::Draft(by) => write!(
                f,
                "it is named like an editor's temporary file, so {by} closes it for ten seconds after a change outside the run"
            ),
            Caveat::Missing(rule) => write!(f, "{rule} grants only what exists at launch"),
            Caveat::Private(dir) => write!(f, "this is the run's own {dir}, not the host's"),
            Caveat::ThroughHiddenPath => f.write_str("the way there is hidden, so use the real path"),
            Caveat::PerProcess => f.write_str(
                "the path has a process id, which differs in each run, so only a grant of all of /proc covers it",
            ),
            Caveat::OnlyOnHost => f.write_str("it exists only on the host: the run's `~` is a private home"),
            Caveat::OwnVersion => f.write_str("the run uses a version of its own, in its private home: see `sectool home path`"),
            Caveat::SharedTmp => f.write_str(
                "without user namespaces a run has no /tmp of its own, and a grant there reaches unconfined programs; have the program use $TMPDIR, or see `sectool doctor`",
            ),
            Caveat::Throwaway(rule) => write!(f, "the change vanishes at exit, by {rule}"),
            Caveat::OwnServers => {
                f.write_str("only if the run itself serves there; the host's servers stay closed unless net.allow lists them")
            }
            Caveat::PublicAddress => {
                f.write_str("only if the name leads to a public address, or one in net.allow")
            }
            Caveat::ThroughProxy => f.write_str(
                "only through the proxy variables, and to a public, listed or pinned address",
            ),
        }
    }
}
