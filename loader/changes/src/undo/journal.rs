//! The journal's format: a header with a tally, and then `postcard` entries. It is only appended to, so
//! a kill can cut short only the last one.

use crate::Time;
use nix::sys::stat::FileStat;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;

/// Its name in a run's directory.
pub const JOURNAL: &str = "files";
const MAGIC: &[u8; 8] = b"SBFILES\x01";
const HEADER: usize = MAGIC.len() + 5 * 8;
/// Past this, only what the project had before the run is recorded.
const MAX_LENGTH: u64 = 256 << 20;
/// Past this, nothing is.
const MAX_READABLE: u64 = 2 << 30;
/// How the name of a saved file starts.
pub const PREFIXES: [&str; 2] = ["file-", "output-"];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Save {
    pub is_output: bool,
    pub number: u32,
    /// Whether it is the very file, which may change through another name. Otherwise it is a copy.
    pub is_link: bool,
}

impl Save {
    pub fn name(&self) -> String {
        format!("{}{}", PREFIXES[usize::from(self.is_output)], self.number)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct State {
    /// With the kind of file.
    pub mode: u32,
    pub size: u64,
    pub inode: u64,
    pub links: u32,
    pub modified: Time,
    pub owner: (u32, u32),
}

impl State {
    #[allow(clippy::unnecessary_cast, reason = "`st_nlink` is wider on x86-64")]
    pub fn of(found: &FileStat) -> State {
        State {
            mode: found.st_mode,
            size: found.st_size.cast_unsigned(),
            inode: found.st_ino,
            links: found.st_nlink as u32,
            modified: (found.st_mtime, found.st_mtime_nsec),
            owner: (found.st_uid, found.st_gid),
        }
    }

    pub fn kind(&self) -> u32 {
        self.mode & libc::S_IFMT
    }

    pub fn is_file(&self) -> bool {
        self.kind() == libc::S_IFREG
    }

    pub fn is_directory(&self) -> bool {
        self.kind() == libc::S_IFDIR
    }
}

/// What a path held.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Old<'a> {
    pub state: State,
    pub content: Content<'a>,
    pub acl: Option<&'a [u8]>,
    /// The size and the time with which the content was saved. A `History` fills it in.
    #[serde(skip)]
    pub saved_as: (u64, Time),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Content<'a> {
    /// The run has changed only the metadata so far, or this kind of file has no content.
    Untouched,
    Saved(Save),
    Lost,
    Target(&'a [u8]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Access {
    Read,
    Write,
    Execute,
    /// An open that would make the file.
    Create,
}

/// A path is relative to the project, except in `Refused` and `Held`.
#[derive(Debug, Serialize, Deserialize)]
pub enum Entry<'a> {
    /// Written before the change. Only a path's first counts, but a second may add the content.
    Before(&'a [u8], #[serde(borrow)] Old<'a>),
    /// The path was absent before, as far as the recorder remembers.
    Made(&'a [u8], State),
    /// The run may still be writing to it.
    After(&'a [u8], Option<State>),
    /// Nobody has it open for writing any more.
    Settled(&'a [u8], State),
    /// This directory has moved away, with all that it held.
    Cleared(&'a [u8]),
    Program(&'a [u8]),
    /// With the program's name.
    Refused(Access, &'a [u8], &'a [u8]),
    Held(&'a [u8]),
    /// A loose object that the run has put into a git repository.
    Object(&'a str),
    /// As `Made`, but written before the change.
    Making(&'a [u8]),
    /// Someone else has written the file since the run last did. The next `Before` counts as its first.
    Foreign(&'a [u8]),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    /// The bytes that are kept: of other files, and of build output.
    pub saved: [u64; 2],
    /// How many files of each kind could not be kept.
    pub lost: [u64; 2],
    /// How many entries found no room.
    pub unrecorded: u64,
}

impl Tally {
    pub fn read(file: &File) -> io::Result<Tally> {
        let mut header = [0; HEADER];
        file.read_exact_at(&mut header, 0)?;
        entries_in(&header)?;
        let number = |at: usize| u64::from_le_bytes(header.as_chunks().0[at + 1]);
        Ok(Tally {
            saved: [number(0), number(1)],
            lost: [number(2), number(3)],
            unrecorded: number(4),
        })
    }

    pub(super) fn write(&self, file: &File) -> io::Result<()> {
        let numbers = self
            .saved
            .iter()
            .chain(&self.lost)
            .chain([&self.unrecorded]);
        file.write_all_at(
            &Vec::from_iter(
                MAGIC
                    .iter()
                    .copied()
                    .chain(numbers.flat_map(|it| it.to_le_bytes())),
            ),
            0,
        )
    }
}

/// What follows the header.
pub(super) fn entries_in(journal: &[u8]) -> io::Result<&[u8]> {
    match journal.split_at_checked(HEADER) {
        None => Ok(&[]),
        Some((header, rest)) if header.starts_with(MAGIC) => Ok(rest),
        Some(_) => Err(io::Error::new(
            ErrorKind::InvalidData,
            "the run's record of files is damaged, or a later release wrote it",
        )),
    }
}

/// Takes the first entry off `rest`.
pub(super) fn next<'a>(rest: &mut &'a [u8]) -> Option<Entry<'a>> {
    let (entry, after) = postcard::take_from_bytes(rest).ok()?;
    *rest = after;
    Some(entry)
}

pub(super) struct Journal {
    pub file: File,
    length: u64,
    pub tally: Tally,
}

impl Journal {
    /// Goes on after the whole entries that `file` has, and shows each of those to `see`.
    pub fn resume(file: File, mut see: impl FnMut(Entry)) -> io::Result<Journal> {
        let mut bytes = vec![0; file.metadata()?.len() as usize];
        file.read_exact_at(&mut bytes, 0)?;
        if bytes.len() < HEADER {
            Tally::default().write(&file)?;
            return Ok(Journal {
                file,
                length: HEADER as u64,
                tally: Tally::default(),
            });
        }
        let mut rest = entries_in(&bytes)?;
        while let Some(entry) = next(&mut rest) {
            see(entry);
        }
        let length = (bytes.len() - rest.len()) as u64;
        file.set_len(length)?;
        Ok(Journal {
            tally: Tally::read(&file)?,
            file,
            length,
        })
    }

    pub fn append(&mut self, entry: &Entry) -> io::Result<()> {
        let bytes =
            postcard::to_extend(entry, Vec::with_capacity(256)).map_err(io::Error::other)?;
        let room = if matches!(entry, Entry::Before(..)) {
            MAX_READABLE
        } else {
            MAX_LENGTH
        };
        let written = match self.length < room {
            true => self
                .file
                .write_all_at(&bytes, self.length)
                .inspect_err(|_| _ = self.file.set_len(self.length)),
            false => Err(ErrorKind::FileTooLarge.into()),
        };
        match written {
            Ok(()) => self.length += bytes.len() as u64,
            Err(_) => self.tally.unrecorded += 1,
        }
        written
    }
}
