//! The judge needs the file broker, which only Linux has.

mod checkouts;
mod conflicts;
mod harmless;
pub mod held;
mod history;
mod holding;
mod index;
mod judge;
mod lfs;
mod objects;
mod pointers;
mod report;
mod repository;
mod serve;
pub mod settings;
mod store;
mod survey;
mod trust;
mod unfinished;
mod verdict;

pub use index::show_to_git;
pub use judge::Judge;
pub use repository::{Programs, WorkTree};
pub use serve::serve;
pub use store::{Project, State};
pub use survey::Survey;
pub use trust::trust_now;
