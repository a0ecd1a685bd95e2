//! Finding the sealed policy in an executable, and what the executable needs in order to start.
//!
//! The file is untrusted. Only its headers and the stamp are read, and every size that a header
//! claims is checked against the file and against a limit before memory is allocated for it.
//! Nothing is memory-mapped, because another process may change or truncate the file.

mod contents;
pub mod elf;
mod error;
mod linkage;
pub mod macho;
mod part;
mod script;
mod stamp;
pub mod stub;

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

pub use contents::Contents;
pub use error::Error;
pub use linkage::{Linkage, is_library, linkage};
pub use part::MAX_TABLE_SIZE;
pub use script::{Shebang, shebang};
pub use stamp::{MAX_STAMP_SIZE, Stamp};

/// What a file is, going by its first bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Elf,
    Script,
    MachO,
    Other,
}

/// What `file` is. Like every function in this module, it leaves the file's position alone.
pub fn kind(file: &File) -> io::Result<Kind> {
    let mut start = [0; 8];
    let read = file.read_at(&mut start, 0)?;
    Ok(match start[..read] {
        [0x7f, b'E', b'L', b'F', ..] => Kind::Elf,
        [b'#', b'!', ..] => Kind::Script,
        [0xce | 0xcf, 0xfa, 0xed, 0xfe, ..] | [0xfe, 0xed, 0xfa, 0xce | 0xcf, ..] => Kind::MachO,
        // A Java class has this magic too, followed by a version of 45 or more.
        [0xca, 0xfe, 0xba, 0xbe | 0xbf, 0, 0, 0, 1..45] => Kind::MachO,
        _ => Kind::Other,
    })
}

/// The stamps in `file`, which all hold the same policy. Only a universal file has more than one.
pub fn stamps(file: &File) -> Result<Vec<Stamp>, Error> {
    match kind(file)? {
        Kind::Elf => Ok(Vec::from_iter(elf::Elf::open(file)?.stamp()?)),
        Kind::MachO => macho::stamps(file),
        Kind::Script | Kind::Other => Ok(Vec::new()),
    }
}

/// The sealed policy in `file`, or `None` if it carries none.
pub fn read_stamp(file: &File) -> Result<Option<Vec<u8>>, Error> {
    Ok(stamps(file)?.into_iter().next().map(|stamp| stamp.sealed))
}
