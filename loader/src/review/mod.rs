//! What a `--review` run leaves behind, and how it differs from the project.
//!
//! ```text
//! STORE/NAME/          locked while the run lasts, and while it is applied or discarded
//! STORE/NAME/record    see `record`
//! STORE/NAME/layer/    overlayfs's upper directory: all that the program wrote
//! STORE/NAME/work/     overlayfs's own
//! STORE/.anything/     waste, which whoever can lock it removes
//! ```
//!
//! The program chooses every name, mode and size in the layer, so nothing here follows a symlink,
//! opens a special file or recurses.

mod record;
mod run;
mod scan;
mod store;
mod survey;
mod tree;

pub use crate::plan::is_review_name as is_name;
pub use record::Record;
pub use run::{Run, State};
pub use scan::{APPLYING, Change, Conflict, Counts, Scan, Skip};
pub use store::{LAYER, Slot, Store, WORK};
pub use tree::{Node, Time, Tree, Type, about};
