//! Sockets and name lookup.

use super::result::done;
use libc::syscall;
use nix::errno::Errno;
use nix::{NixPath, Result};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

/// As connect(2), with the address as a program gave it.
pub fn connect(socket: &OwnedFd, address: &[u8]) -> Result<()> {
    // SAFETY: the kernel copies this many bytes, whatever their alignment.
    done(unsafe {
        syscall(
            libc::SYS_connect,
            socket.as_raw_fd(),
            address.as_ptr(),
            address.len(),
        )
    })
}

/// The name of the protocol of the socket that `path` leads to.
pub fn socket_protocol(path: &Path) -> Result<Vec<u8>> {
    let (name, mut value) = (c"system.sockprotoname", [0u8; 32]);
    // SAFETY: both names are C strings, and `value` has the size that is given.
    Errno::result(path.with_nix_path(|path| unsafe {
        libc::getxattr(
            path.as_ptr(),
            name.as_ptr(),
            value.as_mut_ptr().cast(),
            value.len(),
        )
    })?)?;
    Ok(value.into_iter().take_while(|byte| *byte != 0).collect())
}

/// Keeps a static executable from loading the host's name lookup modules, which are built for
/// another C library. No other thread is looking up a name yet.
pub fn use_builtin_name_lookup() {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    {
        unsafe extern "C" {
            fn __nss_configure_lookup(
                database: *const libc::c_char,
                services: *const libc::c_char,
            ) -> libc::c_int;
        }
        // SAFETY: this is the signature in <nss.h>, and both are C strings.
        unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) };
    }
}
