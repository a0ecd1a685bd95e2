//! What a `--review` run leaves behind, and how it differs from the project.
//!
//! ```text
//! STORE/NAME/             locked while the run lasts, and while it is applied or discarded
//! STORE/NAME/record       see `record`
//! STORE/NAME/layer/       overlayfs's upper directory: all that the program wrote in the project
//! STORE/NAME/work/        overlayfs's work directory
//! STORE/NAME/git-index    git's index as the run found it, if the run has changed it
//! STORE/NAME/guards       the policy's guards, as part of the record's version
//! STORE/NAME/repository/  the same five, for a git repository that lies outside the project
//! STORE/NAME/reserve/     see `reserve`
//! STORE/_guards/          held changes, which are the judge's
//! STORE/_runs/            what each `sectool run` did, and the files that `undo` has saved
//! STORE/.anything/        left by an interrupted removal; whoever can lock it removes it
//! ```
//!
//! The program chooses every name, mode and size in a layer, so nothing here follows a symlink,
//! opens a special file or recurses.
#![cfg(target_os = "linux")]
#![forbid(unsafe_code)]

pub mod acl;
mod active;
mod directories;
mod layer;
pub mod overlay;
mod record;
mod reserve;
mod run;
mod scan;
mod store;
mod tree;
pub mod undo;

pub use active::{ActiveRun, Descriptors, Summary};
pub use layer::{Layer, UPPER, WORK, create_overlay_dirs};
pub use record::Record;
pub use run::{Run, State};
pub use sandbox_plan::is_review_name as is_name;
pub use scan::{APPLYING, Change, Conflict, Counts, LONGEST_PATH, Scan, Skip, is_copied_up};
pub use store::{Slot, Store};
pub use tree::{Node, Time, Tree, Type, about, copy_contents, is_disk_full};
