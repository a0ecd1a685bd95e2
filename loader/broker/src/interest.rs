//! Which uses of a system call a part of the broker must hear of.

use crate::caller::Caller;
use libc::{O_ACCMODE, O_CLOEXEC, O_CREAT, O_DIRECTORY, O_NOCTTY, O_NOFOLLOW, O_PATH, O_TRUNC};

/// The flags with which an open can change a file.
pub const CHANGING: i32 = O_ACCMODE | O_CREAT | O_TRUNC;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interest {
    /// The opens that can change a file, by the flags in this argument.
    Writing(u8),
    /// The same, and those with the flags that `shm_open` has.
    WritingOrShared(u8),
    /// All opens but those of a mere path, and those of a directory for reading.
    Opening(u8),
    /// Also a directory that is not opened as `opendir` does it, which shells must not have interrupted.
    OpeningOrWalking(u8),
    /// Those for which the argument has the value.
    Equal(u8, i32),
    /// Those for which the argument is not 0.
    NonZero(u8),
    /// Those for which the bits of the argument that a mask selects have the value.
    Masked(u8, i32, i32),
    All,
}

impl Interest {
    /// Under `--explain`, more calls are reported than the other parts have asked for.
    #[inline(always)]
    pub(crate) fn includes(self, caller: &Caller) -> bool {
        let bits = |at: u8, mask| caller.int(at.into()) & mask;
        let shared = O_NOFOLLOW | O_CLOEXEC;
        let is_writing = |at| bits(at, O_PATH) == 0 && bits(at, CHANGING) != 0;
        let is_opening = |at| is_writing(at) || bits(at, O_PATH | O_DIRECTORY) == 0;
        match self {
            Interest::Writing(at) => is_writing(at),
            Interest::WritingOrShared(at) => {
                is_writing(at) || bits(at, shared | O_PATH | O_DIRECTORY | O_NOCTTY) == shared
            }
            Interest::Opening(at) => is_opening(at),
            Interest::OpeningOrWalking(at) => {
                is_opening(at) || bits(at, O_PATH | libc::O_NONBLOCK) == 0
            }
            Interest::Equal(at, value) => bits(at, -1) == value,
            Interest::NonZero(at) => bits(at, -1) != 0,
            Interest::Masked(at, mask, value) => bits(at, mask) == value,
            Interest::All => true,
        }
    }
}
