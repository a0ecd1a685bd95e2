//! Erasing variables from this process's memory. `unsetenv` only unlinks them.

use libc::c_char;
use std::ffi::CStr;

/// Overwrites the value of each inherited variable with zeros, unless its name `is_kept`. Those
/// variables then read as empty. It is called on the main thread, while no other reads a variable.
pub fn erase_variables(is_kept: impl Fn(&[u8]) -> bool) {
    // The kernel puts inherited variables above the stack. One that lies lower was set by this
    // process, and may be in read-only memory.
    let stack = (&raw const is_kept).addr();
    let mut next = variables();
    // SAFETY: the list ends with a null pointer, and each entry is a C string. Those that are
    // written lie in the stack's mapping, which is writable, and no reference to them is alive.
    unsafe {
        while !next.is_null() && !(*next).is_null() {
            let entry = *next;
            let text = CStr::from_ptr(entry).to_bytes();
            let (length, equals) = (text.len(), text.iter().position(|byte| *byte == b'='));
            if let Some(at) = equals.filter(|at| entry.addr() > stack && !is_kept(&text[..*at])) {
                entry.add(at + 1).write_bytes(0, length - at - 1);
            }
            next = next.add(1);
        }
    }
}

#[cfg(target_os = "linux")]
pub(crate) fn variables() -> *const *mut c_char {
    unsafe extern "C" {
        static mut environ: *const *mut c_char;
    }
    // SAFETY: the C library defines it, and no other thread changes it.
    unsafe { environ }
}

#[cfg(target_os = "macos")]
fn variables() -> *const *mut c_char {
    // SAFETY: it returns the address of the C library's list.
    unsafe { *libc::_NSGetEnviron() }
}
