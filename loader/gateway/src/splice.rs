//! Bulk data from socket to socket through a pipe, without a copy in this process. Linux only.

use crate::broken::Broken;
use nix::fcntl::{FcntlArg, OFlag, SpliceFFlags, fcntl, splice};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Mutex, MutexGuard, PoisonError};
use tokio::io::Interest;
use tokio::net::TcpStream;
use tokio::sync::Semaphore;

const PIPE_SIZE: usize = 1 << 20;
/// Pipes count against an allowance that all of the user's programs share, so there are few.
const MAX_PIPES: usize = 8;

static IN_USE: Semaphore = Semaphore::const_new(MAX_PIPES);
/// Empty pipes, for reuse.
static SPARE: Mutex<Vec<(OwnedFd, OwnedFd)>> = Mutex::new(Vec::new());

fn spare() -> MutexGuard<'static, Vec<(OwnedFd, OwnedFd)>> {
    SPARE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn new_pipe() -> Option<(OwnedFd, OwnedFd)> {
    let pipe = nix::unistd::pipe2(OFlag::O_CLOEXEC).ok()?;
    // A pipe of the default size works too, only slower.
    let _ = fcntl(&pipe.1, FcntlArg::F_SETPIPE_SZ(PIPE_SIZE as i32));
    Some(pipe)
}

fn transfer(from: impl AsFd, to: impl AsFd, most: usize) -> io::Result<usize> {
    Ok(splice(
        from,
        None,
        to,
        None,
        most,
        SpliceFFlags::SPLICE_F_NONBLOCK,
    )?)
}

/// Moves bytes for as long as `from` has some ready. Moves none if no pipe is to be had.
pub async fn copy_ready(from: &TcpStream, to: &TcpStream) -> Result<(), Broken> {
    let Ok(_permit) = IN_USE.try_acquire() else {
        return Ok(());
    };
    let Some((outlet, inlet)) = spare().pop().or_else(new_pipe) else {
        return Ok(());
    };
    loop {
        // The socket's readiness stays set: splice also stops at urgent data, which only a read passes.
        let mut held = match transfer(from, &inlet, PIPE_SIZE) {
            Ok(0) => break,
            Ok(count) => count,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
            Err(_) => return Err(Broken::Source),
        };
        while held > 0 {
            let sent = to.async_io(Interest::WRITABLE, || transfer(&outlet, to, held));
            held -= sent.await.ok().filter(|n| *n > 0).ok_or(Broken::Sink)?;
        }
        // Other connections share this thread.
        tokio::task::yield_now().await;
    }
    spare().push((outlet, inlet));
    Ok(())
}
