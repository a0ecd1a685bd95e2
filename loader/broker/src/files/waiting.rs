//! An open that waits, in a thread of its own so that other calls do not.
//!
//! The caller no longer takes signals once the broker has its call. So a second thread watches it,
//! and interrupts the open when a signal is due or the caller has gone.

use crate::caller::{Answer, Caller};
use nix::Result;
use nix::errno::Errno;
use nix::sys::pthread::pthread_kill;
use nix::sys::signal::{SigSet, Signal};
use std::os::fd::OwnedFd;
use std::os::unix::thread::JoinHandleExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{Builder, JoinHandle};
use std::time::Duration;

pub const INTERRUPT: Signal = Signal::SIGURG;
const INTERVAL: Duration = Duration::from_millis(20);

/// The threads inherit the Landlock domain of this one. Each waits for a thread of the program, so the
/// program's limits bound their number.
pub fn answer_later(
    caller: Caller,
    open: impl Fn() -> Result<OwnedFd> + Send + 'static,
    give: impl FnOnce(&Caller, OwnedFd) -> Result<Answer> + Send + 'static,
) -> Result<Answer> {
    spawn(move || {
        caller.answer(match open_while_wanted(&caller, open) {
            Err(Errno::EINTR) => Ok(Answer::Restart),
            opened => opened.and_then(|file| give(&caller, file)),
        })
    })?;
    Ok(Answer::Given)
}

fn open_while_wanted(
    caller: &Caller,
    open: impl Fn() -> Result<OwnedFd> + Send + 'static,
) -> Result<OwnedFd> {
    let (is_cancelled, (send, outcome)) = (Arc::new(AtomicBool::new(false)), mpsc::channel());
    let cancel = is_cancelled.clone();
    let opener = spawn(move || {
        let is_final = |opened: &Result<_>| {
            !matches!(opened, Err(Errno::EINTR)) || is_cancelled.load(Ordering::SeqCst)
        };
        let opened = SigSet::from(INTERRUPT).thread_unblock().and_then(|()| {
            (std::iter::repeat_with(&open).find(is_final)).unwrap_or(Err(Errno::EINTR))
        });
        // The receiver waits for this.
        let _ = send.send(opened);
    })?;
    loop {
        match outcome.recv_timeout(INTERVAL) {
            Ok(opened) => return opened,
            Err(RecvTimeoutError::Disconnected) => return Err(Errno::EIO),
            Err(RecvTimeoutError::Timeout) if !caller.is_waiting() || caller.has_signal() => {
                cancel.store(true, Ordering::SeqCst);
                // If this comes too early, the next round sends another.
                let _ = pthread_kill(opener.as_pthread_t(), INTERRUPT);
            }
            Err(RecvTimeoutError::Timeout) => {}
        }
    }
}

pub fn spawn(work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    (Builder::new().stack_size(128 << 10).spawn(work)).map_err(|_| Errno::ENOMEM)
}
