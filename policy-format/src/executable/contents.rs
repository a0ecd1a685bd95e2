//! Passing over the bytes of a large file, in order to hash them.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

/// Small enough to stay in the processor's cache between the read and the hash.
const CHUNK: u64 = 128 << 10;

pub trait Contents {
    /// Passes `consume` the bytes in `range`, in order and in constant memory. The size of each chunk
    /// but the last is a multiple of 64 KiB.
    fn for_each_chunk(
        &self,
        range: Range<u64>,
        consume: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<()>;
}

/// Reads, and so is safe on a file that another process changes or truncates.
impl Contents for File {
    fn for_each_chunk(
        &self,
        range: Range<u64>,
        mut consume: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut buffer = vec![0; CHUNK as usize];
        for start in range.clone().step_by(CHUNK as usize) {
            let chunk = &mut buffer[..CHUNK.min(range.end - start) as usize];
            self.read_exact_at(chunk, start)?;
            consume(chunk)?;
        }
        Ok(())
    }
}
