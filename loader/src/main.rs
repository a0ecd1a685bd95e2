//! `sandbox-load PROGRAM`

// Rust's usual start-up ignores SIGPIPE and opens /dev/null for closed standard streams. The
// program would inherit both.
#![no_main]

// SAFETY: `no_main` leaves the name free, and this is the signature that the C library calls.
#[allow(unsafe_code)]
#[unsafe(no_mangle)]
extern "C" fn main(_: std::ffi::c_int, _: *const *const std::ffi::c_char) -> std::ffi::c_int {
    // The compiler must not assume that these bytes stay as they are.
    let role = std::hint::black_box(sandbox_load::internal::LOADER.as_bytes());
    sandbox_load::internal::main(role).into()
}
