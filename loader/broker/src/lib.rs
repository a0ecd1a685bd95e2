//! Serves the system calls that seccomp reports, in a confined process that holds no secret.
//!
//! [`FileBroker`] makes the calls on files where a restriction lies inside a grant.
//! [`Connector`] connects for the program where the kernel cannot tell a wanted connection from
//! another. Under `--explain`, the [`Observer`] first reports what each call will be denied.
#![cfg(target_os = "linux")]
#![forbid(unsafe_code)]

mod caller;
mod dial;
mod files;
mod gateway;
mod inherited;
mod interest;
mod listeners;
mod network;
mod observe;
mod request;
mod scheduling;
mod server;
pub mod signals;

pub use caller::{Answer, Caller};
pub use files::{FileBroker, Recording};
pub use gateway::{GatewayAnswer, GatewayLink, GatewayRequest};
pub use inherited::OpenFile;
pub use interest::Interest;
pub use listeners::Listeners;
pub use network::{Brokering, Connector};
pub use observe::{
    Attempt, Observer, Profile, Surroundings, decode, is_harmless_call, is_harmless_path,
    names_a_target,
};
pub use request::{Arguments, Request};
pub use server::Server;
