//! The entry stub: the first code that runs in a file from `sectool embed --self`.
//!
//! It never runs where it lies here. `sectool` copies it from the loader's `.sandbox_stub` section, to just
//! after its parameters, which docs/format.md lists. It asks the seccomp filter whether this file's
//! policy is in force. If so it starts the program, and if not the loader that the file carries.
//! It does for either what the kernel would: it maps the dynamic linker, and fills in the auxiliary vector.

use crate::environment::variables;
use std::arch::global_asm;

#[cfg(target_arch = "x86_64")]
global_asm!(
    include_str!("constants.s"),
    include_str!("x86_64.s"),
    include_str!("texts.s")
);
#[cfg(target_arch = "aarch64")]
global_asm!(
    include_str!("constants.s"),
    include_str!("aarch64.s"),
    include_str!("texts.s")
);

/// The linker keeps the stub only in an executable that calls this.
pub fn keep_stub() {
    unsafe extern "C" {
        static sandbox_stub: u8;
    }
    std::hint::black_box(&raw const sandbox_stub);
}

/// Gives back the first letter of each `LD_` variable, which the stub hides from the loader's own C library.
/// It is called first in `main`.
pub fn reveal_linker_variables() {
    let mut next = variables();
    // SAFETY: the list ends with a null pointer, and each entry is a C string on the stack, where the
    // kernel has put it. There is no other thread yet, and no reference to an entry is alive.
    unsafe {
        while !(*next).is_null() {
            if std::ffi::CStr::from_ptr(*next)
                .to_bytes()
                .starts_with(b"\x01D_")
            {
                (*next).cast::<u8>().write(b'L');
            }
            next = next.add(1);
        }
    }
}
