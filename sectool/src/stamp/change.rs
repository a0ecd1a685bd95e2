//! What stamping a file, or removing its stamp, is asked to do and results in.

use super::Image;

/// What a file is to become.
pub struct Change<'a> {
    pub(super) image: Image<'a>,
    pub before: State,
    /// What the user may not expect of the result.
    pub(super) notes: Vec<String>,
}

/// Whether a file has a stamp.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Unstamped,
    Stamped,
    /// It has a stamp, but another tool has rewritten it since it was stamped.
    Rewritten,
}

/// What to do about a Mach-O file that was signed with a certificate. Any change voids its signature.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Vendor {
    Keep,
    Replace,
}

impl Vendor {
    pub fn from_flag(replace: bool) -> Self {
        if replace { Self::Replace } else { Self::Keep }
    }
}
