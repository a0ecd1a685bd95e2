//! The attempts that only macOS has.

use sandbox_enforce::Machine;
use sandbox_sys::probes::macos as sys;
use serde::{Deserialize, Serialize};
use std::ffi::CString;
use std::io;

#[derive(Clone, Serialize, Deserialize)]
pub enum Attempt {
    /// Asks the kernel whether a lookup would be allowed. The service is real, so it is not contacted.
    Service(String),
    Arguments(i32),
}

impl Attempt {
    pub fn make(self) -> io::Result<()> {
        match self {
            Attempt::Service(name) if Machine::may_look_up(&CString::new(&*name)?) => Ok(()),
            Attempt::Service(_) => Err(io::Error::from_raw_os_error(libc::EPERM)),
            Attempt::Arguments(pid) => sys::read_arguments(pid),
        }
    }
}
