//! A file that is yet to be written, made mostly of ranges of one that exists.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use super::pages::Pages;

#[derive(Clone)]
pub struct Image<'a> {
    source: &'a File,
    pieces: Vec<Piece>,
    /// The page hashes of a Mach-O file, which are computed once all else is written.
    pub pages: Vec<Pages>,
}

#[derive(Clone)]
pub enum Piece {
    /// A range of the source.
    Kept(Range<u64>),
    New(Vec<u8>),
    Zeros(u64),
}

impl<'a> Image<'a> {
    pub fn new(source: &'a File, pieces: impl Into<Vec<Piece>>) -> Self {
        Self {
            source,
            pieces: pieces.into(),
            pages: Vec::new(),
        }
    }

    pub fn size(&self) -> u64 {
        self.pieces.iter().map(Piece::size).sum()
    }

    pub fn push(&mut self, piece: Piece) {
        self.pieces.push(piece);
    }

    /// Appends `other`, which must have the same source.
    pub fn append(&mut self, other: Image) {
        let offset = self.size();
        self.pages
            .extend(other.pages.into_iter().map(|pages| pages.moved_by(offset)));
        self.pieces.extend(other.pieces);
    }

    /// Puts `new` in the place of `range`.
    pub fn splice(&mut self, range: Range<u64>, new: impl IntoIterator<Item = Piece>) {
        let (before, after) = (self.cut(0..range.start), self.cut(range.end..u64::MAX));
        self.pieces = before.into_iter().chain(new).chain(after).collect();
    }

    /// The bytes in `range`, which is small, as far as the image has them.
    pub fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        Self::new(self.source, self.cut(range)).write(&mut bytes)?;
        Ok(bytes)
    }

    /// Writes all but the `pages`, in constant memory.
    pub fn write(&self, mut out: impl Write) -> io::Result<()> {
        for piece in &self.pieces {
            let mut source = self.source;
            let written = match piece {
                Piece::Kept(range) => {
                    source.seek(SeekFrom::Start(range.start))?;
                    io::copy(&mut source.take(piece.size()), &mut out)?
                }
                Piece::New(bytes) => out.write_all(bytes).map(|()| piece.size())?,
                Piece::Zeros(size) => io::copy(&mut io::repeat(0).take(*size), &mut out)?,
            };
            if written != piece.size() {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(())
    }

    fn cut(&self, range: Range<u64>) -> Vec<Piece> {
        let (mut start, mut pieces) = (0, Vec::new());
        for piece in &self.pieces {
            let within = |offset: u64| offset.saturating_sub(start).min(piece.size());
            let (from, to) = (within(range.start), within(range.end));
            if from < to {
                pieces.push(match piece {
                    Piece::Kept(kept) => Piece::Kept(kept.start + from..kept.start + to),
                    Piece::New(bytes) => Piece::New(bytes[from as usize..to as usize].into()),
                    Piece::Zeros(_) => Piece::Zeros(to - from),
                });
            }
            start += piece.size();
        }
        pieces
    }
}

impl Piece {
    pub fn size(&self) -> u64 {
        match self {
            Piece::Kept(range) => range.end - range.start,
            Piece::New(bytes) => bytes.len() as u64,
            Piece::Zeros(size) => *size,
        }
    }
}
