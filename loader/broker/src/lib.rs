//! Serves the system calls that seccomp reports, in a confined process that holds no secret.
//!
//! [`Connector`] connects for the program where the kernel cannot tell a wanted connection from
//! another. Under `--explain`, the [`Observer`] first reports what each call will be denied.
#![cfg(target_os = "linux")]
#![forbid(unsafe_code)]

mod caller;
mod dial;
mod gateway;
mod listeners;
mod network;
mod observe;
mod server;

pub use caller::{Answer, Caller};
pub use gateway::{GatewayLink, GatewayRequest};
pub use listeners::Listeners;
pub use network::{Brokering, Connector};
pub use observe::{
    Attempt, Observer, OpenFile, Profile, Surroundings, decode, is_harmless_call, is_harmless_path,
    names_a_target,
};
pub use server::serve;
