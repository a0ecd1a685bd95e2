//! The part of `sectool` that is fuzzed. It is internal, and may change in any release.
#![doc(hidden)]

pub mod stamp;
