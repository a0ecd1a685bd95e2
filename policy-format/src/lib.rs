//! The policy: its TOML, its sealed form and its place in an executable.
//!
//! This crate is internal to sandbox-load. Its Rust items may change in any release.
#![forbid(unsafe_code)]

pub mod accounts;
pub mod autorun;
pub mod compare;
pub mod copies;
pub mod credentials;
pub mod env;
pub mod executable;
pub mod git_file;
pub mod macos;
pub mod net;
pub mod path;
mod policy;
pub mod presets;
pub mod providers;
mod rule;
pub mod sealed;
pub mod signature;
mod source;
pub mod syscalls;
pub mod text;
pub mod text_file;
pub mod units;
mod variable;
pub mod wildcard;

pub use policy::Policy;
pub use rule::{Fs, Limit, Line, Rule};
pub use source::{Error, Loaded, MAX_TEXT, Text, compose, load, load_text, parse};
