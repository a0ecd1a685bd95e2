//! Two policies, and the verdict on one difference between them.

use crate::Policy;

pub(super) struct Pair<'a> {
    pub old: &'a Policy,
    pub new: &'a Policy,
}

/// `Ok` if a change allows nothing new. Otherwise, the reason why it may.
pub(super) type Proof = Result<(), &'static str>;

pub(super) fn require(holds: bool, otherwise: &'static str) -> Proof {
    if holds { Ok(()) } else { Err(otherwise) }
}
