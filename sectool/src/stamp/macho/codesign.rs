//! Apple's code signature, ad hoc: the hash of each page, with no certificate. An arm64 Mac runs
//! nothing without one. Its numbers are big-endian.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use object::LittleEndian as LE;
use object::macho::{CS_ADHOC, CS_LINKER_SIGNED, CSMAGIC_BLOBWRAPPER, CSMAGIC_CODEDIRECTORY};
use object::macho::{CSMAGIC_EMBEDDED_SIGNATURE, CSMAGIC_REQUIREMENTS};
use policy_format::executable::Error::Malformed;
use policy_format::executable::macho::{Slice, name};
use policy_format::text::escape;
use ring::digest::{SHA256, digest};

use super::{Error, Image, Piece};

const PART: &str = "code signature";
const PAGE_BITS: u8 = 12;
const PAGE: u64 = 1 << PAGE_BITS;
const HASH_SIZE: usize = 32;
const HASH_TYPE: u8 = 2;

/// The slots of a signature's parts.
mod slot {
    use std::ops::RangeInclusive;

    pub const DIRECTORY: u32 = 0;
    /// These two are hashes of things outside the signature: Info.plist and a bundle's resources.
    pub const OUTSIDE: [u32; 2] = [1, 3];
    pub const REQUIREMENTS: u32 = 2;
    /// Requirements, entitlements in XML and DER, and launch constraints.
    pub const SPECIAL: RangeInclusive<u32> = 1..=11;
    pub const MORE_DIRECTORIES: RangeInclusive<u32> = 0x1000..=0x1004;
    pub const CERTIFICATES: u32 = 0x10000;
}

/// The versions of the code directory that brought a field.
const WITH_SEGMENT: u32 = 0x20400;
const WITH_RUNTIME: u32 = 0x20500;

/// What the new signature takes over from the old.
pub struct Identity {
    identifier: Vec<u8>,
    flags: u32,
    segment_flags: u64,
    /// The version of the hardened runtime.
    runtime: Option<u32>,
    parts: BTreeMap<u32, Vec<u8>>,
    outside: BTreeMap<u32, Vec<u8>>,
    /// The identifier, safe on a terminal, if a certificate vouched for it.
    pub vendor: Option<String>,
}

/// Hashes that are yet to be filled in.
#[derive(Clone)]
pub struct Pages {
    code: Range<u64>,
    hashes: u64,
}

impl Default for Identity {
    /// As a linker signs. `codesign` replaces such a signature without `--force`.
    fn default() -> Self {
        Self {
            identifier: b"a.out".into(),
            flags: CS_LINKER_SIGNED.0,
            segment_flags: object::macho::CS_EXECSEG_MAIN_BINARY.0,
            runtime: None,
            parts: BTreeMap::new(),
            outside: BTreeMap::new(),
            vendor: None,
        }
    }
}

impl Identity {
    /// Reads the signature in `range` of `slice`, all but its page hashes and certificates.
    pub fn read(slice: &Slice, range: &Range<u64>) -> Result<Self, Error> {
        let read = |at: u64, size: u64| match at + size <= range.end - range.start {
            true => slice.read(PART, range.start + at, size),
            false => Err(Malformed(PART)),
        };
        let word = |at: u64| read(at, 4).map(|bytes| number(&bytes));
        if word(0)? != u64::from(CSMAGIC_EMBEDDED_SIGNATURE) || word(8)? > 32 {
            return Err(Malformed(PART).into());
        }
        let (mut identity, mut directories) = (Self::default(), Vec::new());
        for entry in (0..word(8)?).map(|index| 12 + 8 * index) {
            let (slot, at) = (word(entry)? as u32, word(entry + 4)?);
            if slot == slot::DIRECTORY || slot::MORE_DIRECTORIES.contains(&slot) {
                // Up to the page hashes.
                directories.push(read(at, word(at + 16)?)?);
            } else if slot::SPECIAL.contains(&slot) {
                // A part's length counts its magic and itself.
                let size = Some(word(at + 4)?).filter(|size| *size >= 8);
                identity
                    .parts
                    .insert(slot, read(at, size.ok_or(Malformed(PART))?)?);
            }
        }
        // An old signature has a directory for SHA-1 first.
        let best = directories.iter().find(|it| it.get(37) == Some(&HASH_TYPE));
        let directory = best.or(directories.first());
        Ok(directory
            .and_then(|directory| identity.with(directory))
            .ok_or(Malformed(PART))?)
    }

    fn with(mut self, directory: &[u8]) -> Option<Self> {
        let field = |at: usize, size: usize| directory.get(at..at + size).map(number);
        (field(0, 4)? == u64::from(CSMAGIC_CODEDIRECTORY)).then_some(())?;
        let version = field(8, 4)? as u32;
        self.flags = field(12, 4)? as u32;
        let text = directory.get(field(20, 4)? as usize..)?;
        self.identifier = text[..text.iter().position(|byte| *byte == 0)?].into();
        if version >= WITH_SEGMENT {
            self.segment_flags = field(80, 8)?;
        }
        if version >= WITH_RUNTIME {
            self.runtime = Some(field(88, 4)? as u32);
        }
        for slot in slot::OUTSIDE {
            if field(37, 1)? == u64::from(HASH_TYPE) && u64::from(slot) <= field(24, 4)? {
                let hash = directory.rchunks_exact(HASH_SIZE).nth(slot as usize - 1)?;
                self.outside.insert(slot, hash.into());
            }
        }
        if self.flags & CS_ADHOC.0 == 0 {
            self.vendor = Some(escape(&*String::from_utf8_lossy(&self.identifier)));
            // They name the certificate, so no ad-hoc signature would meet them.
            self.parts
                .insert(slot::REQUIREMENTS, words(&[CSMAGIC_REQUIREMENTS, 12, 0]));
        }
        Some(self)
    }

    /// Appends a signature for `image`, whose size fits 32 bits, with room for the page hashes.
    pub fn append(&self, slice: &Slice, image: &mut Image) -> Result<(), Error> {
        let code_size = image.size();
        let directory = self.directory(slice, code_size)?;
        let hashes_size = code_size.div_ceil(PAGE) * HASH_SIZE as u64;
        let mut parts = self.parts.clone();
        if self.flags & CS_LINKER_SIGNED.0 == 0 {
            parts.insert(slot::CERTIFICATES, words(&[CSMAGIC_BLOBWRAPPER, 8]));
        }
        let count = parts.len() as u32 + 1;
        let mut index = vec![slot::DIRECTORY, 12 + 8 * count];
        let mut end = 12 + 8 * count + directory.len() as u32 + hashes_size as u32;
        for (slot, part) in &parts {
            index.extend([*slot, end]);
            end += part.len() as u32;
        }
        let header = words(&[CSMAGIC_EMBEDDED_SIGNATURE, end, count]);
        image.push(Piece::New([header, words(&index), directory].concat()));
        image.pages.push(Pages {
            code: 0..code_size,
            hashes: image.size(),
        });
        image.push(Piece::Zeros(hashes_size));
        parts
            .into_values()
            .for_each(|part| image.push(Piece::New(part)));
        Ok(())
    }

    /// The code directory, up to the page hashes that end it.
    fn directory(&self, slice: &Slice, code_size: u64) -> Result<Vec<u8>, Error> {
        let (_, text) = slice
            .segment(name("__TEXT"))?
            .ok_or(Malformed("__TEXT segment"))?;
        let hash = |slot: u32| match (self.parts.get(&slot), self.outside.get(&slot)) {
            (Some(part), _) => digest(&SHA256, part).as_ref().to_vec(),
            (None, outside) => outside.cloned().unwrap_or(vec![0; HASH_SIZE]),
        };
        let special = *self
            .parts
            .keys()
            .chain(self.outside.keys())
            .max()
            .unwrap_or(&0);
        // Their hashes count backwards from the first page's.
        let special_hashes = (1..=special).rev().flat_map(hash).collect();
        let runtime = self
            .runtime
            .map_or(Vec::new(), |runtime| words(&[runtime, 0]));
        let identifier_at = 88 + runtime.len() as u32;
        let identifier = [&self.identifier[..], &[0]].concat();
        let hashes_at = identifier_at + identifier.len() as u32 + special * HASH_SIZE as u32;
        let pages = code_size.div_ceil(PAGE) as u32;
        let start = words(&[
            CSMAGIC_CODEDIRECTORY,
            hashes_at + pages * HASH_SIZE as u32,
            self.runtime.map_or(WITH_SEGMENT, |_| WITH_RUNTIME),
            self.flags | CS_ADHOC.0,
            hashes_at,
            identifier_at,
            special,
            pages,
            code_size as u32,
        ]);
        let hashing = vec![HASH_SIZE as u8, HASH_TYPE, 0, PAGE_BITS];
        // No scatter list, no team, and no 64-bit size.
        let unused = vec![0; 24];
        let segment = [
            text.fileoff.get(LE),
            text.filesize.get(LE),
            self.segment_flags,
        ];
        let segment = segment.map(u64::to_be_bytes).concat();
        Ok([
            start,
            hashing,
            unused,
            segment,
            runtime,
            identifier,
            special_hashes,
        ]
        .concat())
    }
}

impl Pages {
    pub fn moved_by(self, offset: u64) -> Self {
        Self {
            code: self.code.start + offset..self.code.end + offset,
            hashes: self.hashes + offset,
        }
    }

    /// Hashes the pages of `file`, in constant memory.
    pub fn fill_in(&self, file: &File) -> io::Result<()> {
        const CHUNK: u64 = 64 * PAGE;
        let (mut buffer, mut hashes) = (vec![0; CHUNK as usize], Vec::new());
        for start in self.code.clone().step_by(CHUNK as usize) {
            let chunk = &mut buffer[..CHUNK.min(self.code.end - start) as usize];
            file.read_exact_at(chunk, start)?;
            hashes.clear();
            for page in chunk.chunks(PAGE as usize) {
                hashes.extend(digest(&SHA256, page).as_ref());
            }
            let done = (start - self.code.start) / PAGE;
            file.write_all_at(&hashes, self.hashes + done * HASH_SIZE as u64)?;
        }
        Ok(())
    }
}

fn number(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .fold(0, |sum, byte| sum << 8 | u64::from(*byte))
}

fn words(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_be_bytes()).collect()
}
