//! Hashing the new file through a memory map, which saves copying all of a large executable.
//!
//! Only the new file is mapped, and only while it has no name. An executable that the user names
//! is always read instead: an updater may rewrite or truncate it at any time, and with a map that
//! would end sectool with SIGBUS rather than with an error.

use std::fs::File;
use std::io;
use std::ops::Range;

use policy_format::executable::Contents;
use sandbox_sys::mapping::map_unnamed;

/// How much is mapped at once, so that memory does not grow with the file.
const WINDOW: u64 = 4 << 20;

pub struct Mapped<'a>(pub &'a File);

impl Contents for Mapped<'_> {
    fn for_each_chunk(
        &self,
        range: Range<u64>,
        mut consume: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        for start in range.clone().step_by(WINDOW as usize) {
            let window = start..range.end.min(start + WINDOW);
            match map_unnamed(self.0, window.clone())? {
                Some(bytes) => consume(&bytes)?,
                None => self.0.for_each_chunk(window, &mut consume)?,
            }
        }
        Ok(())
    }
}
