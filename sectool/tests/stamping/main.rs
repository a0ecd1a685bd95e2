//! `sectool embed` and `sectool remove`, through the built binary.
#![cfg(target_os = "linux")]

mod command_line;
mod compatibility;
mod damage;
mod entitlements;
mod layout;
mod linkage;
mod macho;
mod replacing;
mod scratch;
mod signing;
mod synthetic;
mod trailers;
