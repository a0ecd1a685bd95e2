//! The part of `sectool` that is fuzzed. It is internal, and may change in any release.
#![doc(hidden)]
#![forbid(unsafe_code)]

pub mod stamp;
