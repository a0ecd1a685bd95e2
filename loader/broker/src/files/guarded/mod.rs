//! Guarded files. The program never has one open for writing, and never renames a file onto one.
//! Each change is proposed to the judge, and what that releases is written as a fresh copy.

mod calls;
mod checkouts;
mod fresh;
mod proposals;
mod staged;
mod staging;
mod state;

pub use staged::RESERVED;
pub use state::Guarding;
