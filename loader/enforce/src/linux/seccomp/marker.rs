//! The confinement marker, by which a program tells that it runs under its own stamp.
//!
//! The filter answers one made-up `prctl`, whose arguments are taken from the stamp's digest. Unlike
//! a variable, that answer cannot be set by accident, or lost on the way to a child.

use super::bpf::{Decision, Test};
use super::compile::fail;
use nix::errno::Errno;
use sandbox_sys as sys;

const OPTION: u32 = u32::from_be_bytes(*b"SBOX");
/// The kernel's own answer to an unknown option is EINVAL.
const ANSWER: Errno = Errno::EALREADY;

fn question(digest: &[u8; 32]) -> [u32; 5] {
    let word = |at: usize| u32::from_le_bytes(digest.as_chunks().0[at]);
    [OPTION, word(0), word(1), word(2), word(3)]
}

/// The decision for `prctl`, which is `otherwise` for every other question.
pub fn decision(digest: &[u8; 32], otherwise: &Decision) -> Decision {
    let tests = question(digest).into_iter().zip(0..5).rev();
    tests.fold(fail(ANSWER as i32), |yes, (value, argument)| {
        let (mask, values) = (u32::MAX, vec![value]);
        Test {
            argument,
            mask,
            values,
        }
        .then(yes, otherwise.clone())
    })
}

pub fn has_confinement_marker(digest: &[u8; 32]) -> bool {
    sys::ask_unknown_prctl(question(digest)) == Err(ANSWER)
}
