//! What a run has changed in its project, and the files that were saved first. docs/undo.md has the rules.
//!
//! The [`Recorder`] writes a `journal`: each path's state before the run's first change to it, and after
//! each. A [`History`] reads that back. `sectool undo` records its own changes in the same way.

mod build_output;
mod history;
mod journal;
mod marks;
mod recorder;
mod saves;

pub use build_output::build_directory;
pub use history::{History, Item, Left, in_git_directory};
pub use journal::{Access, Content, Entry, JOURNAL, Old, Save, State, Tally};
pub use recorder::{Recorder, Touch};
pub use saves::drop_saves;
