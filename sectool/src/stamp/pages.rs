//! The page hashes of Apple's code signature.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use policy_format::executable::Contents;
use ring::digest::{SHA256, digest};

use super::Mapped;

pub const PAGE_BITS: u8 = 12;
pub const PAGE: u64 = 1 << PAGE_BITS;

/// Page hashes that are filled in once the rest of the file is written.
#[derive(Clone)]
pub struct Pages {
    /// What they are hashes of.
    pub code: Range<u64>,
    /// Where they go.
    pub hashes: u64,
}

impl Pages {
    pub fn moved_by(self, offset: u64) -> Self {
        Self {
            code: self.code.start + offset..self.code.end + offset,
            hashes: self.hashes + offset,
        }
    }

    /// Hashes the pages of `file`, and writes the hashes, which lie behind those pages.
    pub fn fill_in(&self, file: &File) -> io::Result<()> {
        let mut offset = self.hashes;
        Mapped(file).for_each_chunk(self.code.clone(), |chunk| {
            let mut hashes = Vec::new();
            for page in chunk.chunks(PAGE as usize) {
                hashes.extend(digest(&SHA256, page).as_ref());
            }
            file.write_all_at(&hashes, offset)?;
            offset += hashes.len() as u64;
            Ok(())
        })
    }
}
