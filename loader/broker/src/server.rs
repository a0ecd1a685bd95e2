//! The loop that takes each reported call.

use crate::caller::{Answer, Caller};
use crate::network::Connector;
use crate::observe::Observer;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

/// Returns when no process is left that could make a call.
pub fn serve(
    listener: OwnedFd,
    mut observer: Option<Observer>,
    mut connector: Option<Connector>,
) -> nix::Result<()> {
    sandbox_sys::set_sync_wake_up(&listener);
    let listener = Arc::new(listener);
    loop {
        let mut polled = [PollFd::new(listener.as_fd(), PollFlags::POLLIN)];
        let next = poll(&mut polled, PollTimeout::NONE)
            .and_then(|_| Caller::after_poll(&listener, &polled[0]));
        match next {
            Ok(Some(caller)) => serve_one(caller, observer.as_mut(), connector.as_mut()),
            Ok(None) | Err(Errno::EINTR) => {}
            Err(Errno::EPIPE) => return Ok(()),
            Err(errno) => return Err(errno),
        }
    }
}

fn serve_one(caller: Caller, observer: Option<&mut Observer>, connector: Option<&mut Connector>) {
    if let Some(Err(denied)) = observer.map(|it| it.see(&caller)) {
        return caller.answer(Err(denied));
    }
    let unanswered = match connector {
        Some(connector) => connector.serve(caller),
        None => Some(caller),
    };
    // It was reported only to be seen, and Landlock has yet to judge it.
    if let Some(caller) = unanswered {
        caller.answer(Ok(Answer::Continue));
    }
}
