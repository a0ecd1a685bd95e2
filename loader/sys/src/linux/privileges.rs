//! Capabilities, and the version of Landlock.

use super::result::done;
use libc::syscall;
use nix::Result;
use nix::errno::Errno;

/// Those that a process of ours may need in the run's user namespace.
#[derive(Clone, Copy, Debug)]
pub enum Capability {
    DacOverride = 1,
    NetBindService = 10,
    SysPtrace = 19,
    SysAdmin = 21,
}

/// Leaves this thread with exactly the capabilities `kept`, which it has. It empties the
/// inheritable set, and with that the ambient set.
pub fn keep_capabilities(kept: &[Capability]) -> Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    let bits = kept.iter().fold(0, |bits, it| bits | 1u32 << *it as u32);
    let (mut header, sets) = ([VERSION_3, 0], [bits, bits, 0, 0, 0, 0]);
    // SAFETY: these are a version 3 header for this thread, and its two triples of sets.
    done(unsafe { syscall(libc::SYS_capset, header.as_mut_ptr(), sets.as_ptr()) })
}

/// The `landlock` crate keeps this to itself, and a plan depends on it.
pub fn landlock_version() -> Result<u32> {
    // SAFETY: with flag 1 the call only reports the version, and takes a null pointer.
    let version = unsafe { syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, 1usize) };
    Errno::result(version).map(|version| version as u32)
}
