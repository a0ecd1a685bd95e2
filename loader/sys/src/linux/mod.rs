//! The wrappers for Linux.

mod brokering;
pub mod channel;
mod descriptors;
pub mod lease;
mod mounts;
pub mod netlink;
mod network;
mod poll;
mod privileges;
mod process;
pub mod process_tree;
mod result;
mod seccomp;
pub mod stream;
pub mod stub;

pub use {
    brokering::*, descriptors::*, mounts::*, network::*, poll::*, privileges::*, process::*,
    seccomp::*,
};
