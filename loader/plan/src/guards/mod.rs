//! Which paths are guarded, and as what. The file broker enforces these answers, and `why` reports them.
//!
//! A path is guarded if a guard of the policy names it, if a guarded file [leads](leads) there, or if it
//! lies in a guarded [git directory](git_directories) and is not inert. Whether a change to one is
//! released is for the judge to say, in the words of [`questions`].

mod following;
mod git_directories;
mod leads;
mod moves;
pub mod questions;
mod rules;
mod walk;

pub use git_directories::is_git_directory;
pub use leads::{Lead, Reach, Target};
pub use rules::{DRAFT, Guard, Guards, Role};
pub use walk::walk;
