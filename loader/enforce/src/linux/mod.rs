//! Enforcing a plan on Linux.

pub mod cgroup;
mod child;
mod entry;
mod exec;
mod hand_over;
pub mod helpers;
mod inherited;
mod landlock;
mod listener;
mod machine;
pub mod namespaces;
pub mod seccomp;
pub mod view;

pub use entry::{Listener, Prepared, Supervision, confine, install_listener};
pub use inherited::sanitize_inherited_fds;
pub use machine::{Machine, apparmor_loader_path, has_one_thread, own_executable};
pub use namespaces::gain_owners_rights;
pub use seccomp::has_confinement_marker;
