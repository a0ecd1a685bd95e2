//! Laying out a private home before a run. Runs have written all that is in it, so no symlink there is followed.

mod adapt;
mod copies;
mod directory;
mod layout;

pub use directory::Directory;
pub use layout::{InUse, prepare, reset};
