//! The policy: its TOML, its sealed form and its place in an executable.
//!
//! This crate is internal to sandbox-load. Its Rust items may change in any release.
#![forbid(unsafe_code)]

pub mod executable;
pub mod net;
pub mod text;
