//! Waiting for descriptors.

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use std::os::fd::BorrowedFd;
use std::time::Duration;

/// Whether a read would return at once, with data or with the end of it.
pub fn is_readable(fd: BorrowedFd) -> bool {
    poll(&mut [PollFd::new(fd, PollFlags::POLLIN)], PollTimeout::ZERO) == Ok(1)
}

/// Waits until one of `fds` is readable or `timeout` passes, and says which of them are.
pub fn wait_for<const N: usize>(
    fds: [Option<BorrowedFd>; N],
    timeout: Option<Duration>,
) -> nix::Result<[bool; N]> {
    let present = fds.iter().flatten();
    let mut polled = Vec::from_iter(present.map(|fd| PollFd::new(*fd, PollFlags::POLLIN)));
    let rounded_up = |time: Duration| {
        PollTimeout::try_from(time.as_micros().div_ceil(1000)).unwrap_or(PollTimeout::MAX)
    };
    match poll(&mut polled, timeout.map_or(PollTimeout::NONE, rounded_up)) {
        Err(Errno::EINTR) => {}
        result => drop(result?),
    }
    let mut ready = polled.iter().map(|fd| fd.any() == Some(true));
    Ok(fds.map(|fd| fd.is_some() && ready.next() == Some(true)))
}
