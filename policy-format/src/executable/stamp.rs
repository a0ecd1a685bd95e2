//! The sealed policy, as it is found in an executable of any format.

use std::ops::Range;

/// The largest stamp that is read.
pub const MAX_STAMP_SIZE: u64 = 4 << 20;

/// A sealed policy, and its place in a file.
#[derive(Debug)]
pub struct Stamp {
    pub sealed: Vec<u8>,
    pub offset: u64,
    /// The bytes of the file that its signature covers.
    pub covered: Range<u64>,
    /// The covered bytes that count as zeros, because Apple's code signing changes them.
    pub blanked: Vec<Range<u64>>,
}
