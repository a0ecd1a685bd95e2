//! The loop that takes each reported call.

use crate::caller::{Answer, Caller};
use crate::files::{FileBroker, INTERRUPT};
use crate::network::Connector;
use crate::observe::Observer;
use crate::signals;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

/// The parts of the broker that this run needs.
pub struct Server<'a> {
    pub observer: Option<Observer<'a>>,
    pub files: Option<FileBroker<'a>>,
    pub connector: Option<Connector>,
    pub guards_signals: bool,
}

impl Server<'_> {
    /// May return when no process is left that could make a call.
    pub fn serve(mut self, listener: OwnedFd) -> nix::Result<()> {
        sandbox_sys::set_sync_wake_up(&listener);
        if self.files.is_some() {
            sandbox_sys::interrupt_on(INTERRUPT)?;
        }
        let listener = Arc::new(listener);
        loop {
            let next = Caller::next(&listener).and_then(|caller| match caller {
                None => {
                    let mut polled = [PollFd::new(listener.as_fd(), PollFlags::POLLIN)];
                    poll(&mut polled, PollTimeout::NONE)?;
                    Caller::after_poll(&listener, &polled[0])
                }
                caller => Ok(caller),
            });
            match next {
                Ok(Some(caller)) => self.serve_one(caller),
                Ok(None) | Err(Errno::EINTR) => {}
                Err(Errno::EPIPE) => return Ok(()),
                Err(errno) => return Err(errno),
            }
        }
    }

    fn serve_one(&mut self, caller: Caller) {
        if let Some(Err(denied)) = self.observer.as_mut().map(|it| it.see(&caller)) {
            return caller.answer(Err(denied));
        }
        let mut unanswered = Some(caller);
        if let Some(files) = &mut self.files {
            unanswered = unanswered.and_then(|caller| files.serve(caller));
        }
        if let Some(connector) = &mut self.connector {
            unanswered = unanswered.and_then(|caller| connector.serve(caller));
        }
        if self.guards_signals {
            unanswered = unanswered.and_then(signals::serve);
        }
        // It was reported only to be seen, and Landlock has yet to judge it.
        if let Some(caller) = unanswered {
            caller.answer(Ok(Answer::Continue));
        }
    }
}
