//! What is known about a layer, besides its files. It is stored as a magic, a version byte, then `postcard`.
//!
//! Every type that is reached from [`Record`] is part of that version.

use super::directories::DirectoryInodes;
use super::tree::{Node, Time};
use sandbox_plan::StoredRestriction;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;

const MAGIC: &[u8] = b"sandbox-load review\n";
const VERSION: u8 = 1;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Record {
    /// The host's directory that the layer lies on.
    pub(super) root: OsString,
    pub(super) root_inode: u64,
    /// This and the next three are of the latest start, if the run was resumed.
    pub command: Vec<OsString>,
    pub started: Time,
    pub(super) boot: String,
    pub(super) is_finished: bool,
    /// A host file that is not in the ledger is as the program saw it, if its ctime is earlier.
    pub(super) since: Time,
    /// The restrictions of every start.
    pub(super) restrictions: Vec<StoredRestriction>,
    pub(super) ledger: Ledger,
    /// It is not stored: the ledger that is written from it takes its place.
    #[serde(skip)]
    pub(super) directories: DirectoryInodes,
}

/// For each path that a run has touched, what its change is based on. It is written when the run
/// ends, and before and after it is applied.
pub type Ledger = BTreeMap<OsString, Seen>;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Seen {
    pub base: Base,
    /// What the layer had here.
    pub layer: Option<Node>,
    /// The host had the same as the layer. Until the layer has something else, the run does not change this path.
    pub is_settled: bool,
    /// The program saw nothing of the host's below this path.
    pub hides: bool,
}

/// What the program's version of a path started from.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Base {
    Absent,
    Was(Node),
    /// The host changed it while the run went on.
    Unknown,
}

impl Record {
    pub(super) fn encode(&self) -> io::Result<Vec<u8>> {
        postcard::to_extend(self, [MAGIC, &[VERSION]].concat()).map_err(io::Error::other)
    }

    pub(super) fn decode(bytes: &[u8]) -> io::Result<Record> {
        let damaged = || io::Error::other("its record is damaged");
        match bytes.strip_prefix(MAGIC) {
            Some([VERSION, payload @ ..]) => match postcard::take_from_bytes(payload) {
                Ok((record, [])) => Ok(record),
                _ => Err(damaged()),
            },
            Some([version, ..]) => Err(io::Error::other(format!(
                "its record has version {version}, which needs a later release"
            ))),
            _ => Err(damaged()),
        }
    }
}
