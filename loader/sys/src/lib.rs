//! Safe wrappers for the system calls that `nix` does not offer safely, and a little plumbing on
//! top of them. This crate holds all of the product's `unsafe`, and makes no policy decision.

mod environment;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
#[cfg(feature = "mapping")]
pub mod mapping;
pub mod probes;
mod unix;

pub use environment::erase_variables;
#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(target_os = "macos")]
pub use macos::*;
pub use unix::*;

/// Defines the C `main` of a `#![no_main]` executable, which calls `$run: fn() -> u8`.
///
/// Rust's usual start-up ignores SIGPIPE and opens /dev/null for closed standard streams. A program
/// that the executable becomes would inherit both.
#[macro_export]
macro_rules! entry_point {
    ($run:path) => {
        // SAFETY: `no_main` leaves the name free, and this is the signature that the C library calls.
        #[unsafe(no_mangle)]
        extern "C" fn main(
            _: ::std::ffi::c_int,
            _: *const *const ::std::ffi::c_char,
        ) -> ::std::ffi::c_int {
            $crate::use_one_heap();
            $run().into()
        }
    };
}

/// Keeps the C library from mapping a heap for each thread, and from trimming its own while the run starts.
pub fn use_one_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it takes no pointer.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 256 << 10);
    }
}
