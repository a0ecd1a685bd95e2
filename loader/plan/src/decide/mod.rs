//! What a plan does to one access: the answer, the rule behind it, and the way to change it.
//!
//! Nothing here enforces. It predicts the sandbox's answer, and leaves out the ordinary ones, such
//! as a file's mode or its absence. It looks at paths as they are now, and looks up no name.

mod credentials;
mod decider;
mod decision;
mod exposure;
mod files;
mod index;
mod messages;
mod names;
mod network;
mod seatbelt;
mod suggest;
mod summary;
mod variables;
mod walk;

pub use credentials::Credentials;
pub use decider::Decider;
pub use decision::{Cause, Caveat, Decision, Fix, Operation, Restrictor};
pub use summary::summary;
pub use variables::variables_used;
