//! A file that is yet to be written, made mostly of ranges of one that exists.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use policy_format::executable::elf::{Elf, Start};

pub struct Image<'a> {
    source: &'a File,
    /// Takes the place of the source's first bytes.
    pub start: Start,
    /// How many of the source's bytes come first.
    kept: u64,
    /// What follows them.
    pub appended: Vec<u8>,
    /// A range of the source that follows `appended`.
    pub repeated: Range<u64>,
    /// The last bytes.
    pub end: Vec<u8>,
}

impl<'a> Image<'a> {
    /// Exactly `elf`, which is a view of `source`.
    pub fn of(source: &'a File, elf: &Elf) -> Self {
        Self {
            source,
            start: elf.start,
            kept: elf.len,
            appended: Vec::new(),
            repeated: 0..0,
            end: Vec::new(),
        }
    }

    pub fn size(&self) -> u64 {
        let repeated = self.repeated.end - self.repeated.start;
        self.kept + self.appended.len() as u64 + repeated + self.end.len() as u64
    }

    /// Writes the image to `out`, which is empty, in constant memory.
    pub fn write(&self, mut out: &File) -> io::Result<()> {
        self.copy(0..self.kept, out)?;
        out.write_all(&self.appended)?;
        self.copy(self.repeated.clone(), out)?;
        out.write_all(&self.end)?;
        out.write_all_at(
            &self.start[..self.kept.min(self.start.len() as u64) as usize],
            0,
        )
    }

    fn copy(&self, range: Range<u64>, mut out: &File) -> io::Result<()> {
        let (mut source, size) = (self.source, range.end - range.start);
        source.seek(SeekFrom::Start(range.start))?;
        if io::copy(&mut source.take(size), &mut out)? != size {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(())
    }
}
