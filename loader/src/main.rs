//! `sandbox-load PROGRAM`
#![forbid(unsafe_code)]
#![no_main]

sandbox_sys::entry_point!(run);

fn run() -> u8 {
    #[cfg(target_os = "linux")]
    sandbox_sys::stub::keep_stub();
    // `sectool` changes these bytes in a copy of the file, which the compiler must allow for.
    sandbox_launch::main(std::hint::black_box(sandbox_launch::LOADER.as_bytes()))
}
