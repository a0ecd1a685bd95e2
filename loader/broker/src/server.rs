//! The loop that takes each reported call.

use crate::caller::{Answer, Caller};
use crate::files::{FileBroker, INTERRUPT};
use crate::network::Connector;
use crate::observe::Observer;
use crate::signals;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard};

/// The parts of the broker that this run needs.
pub struct Server<'a, 'b> {
    pub observer: Option<Observer<'a>>,
    /// The thread that sees the program end settles its last changes.
    pub files: Option<&'a Mutex<FileBroker<'b>>>,
    pub connector: Option<Connector>,
    pub guards_signals: bool,
}

impl<'a, 'b> Server<'a, 'b> {
    /// May return when no process is left that could make a call.
    pub fn serve(mut self, listener: OwnedFd) -> nix::Result<()> {
        sandbox_sys::set_sync_wake_up(&listener, true);
        if self.files.is_some() {
            sandbox_sys::interrupt_on(INTERRUPT)?;
        }
        let listener = Arc::new(listener);
        loop {
            let patience = self.files().and_then(|it| it.patience());
            let wait = || {
                let mut polled = [PollFd::new(listener.as_fd(), PollFlags::POLLIN)];
                poll(
                    &mut polled,
                    PollTimeout::from(patience.map(|it| it.as_millis() as u16)),
                )?;
                Caller::after_poll(&listener, &polled[0])
            };
            let next = match patience {
                Some(_) => wait(),
                None => Caller::next(&listener)
                    .and_then(|caller| caller.map_or_else(wait, |it| Ok(Some(it)))),
            };
            match next {
                Ok(Some(caller)) => self.serve_one(caller),
                Ok(None) | Err(Errno::EINTR) => {
                    self.with_files(None, |files| files.settle(false));
                }
                Err(Errno::EPIPE) => return Ok(()),
                Err(errno) => return Err(errno),
            }
        }
    }

    fn files(&self) -> Option<MutexGuard<'a, FileBroker<'b>>> {
        self.files
            .map(|it| it.lock().expect("a panic ends the process"))
    }

    /// Reports the changes that `act` has held.
    fn with_files<T>(
        &self,
        caller: Option<&Caller>,
        act: impl FnOnce(&mut FileBroker) -> T,
    ) -> Option<T> {
        let mut files = self.files()?;
        let outcome = act(&mut files);
        for path in files.take_held() {
            self.observer
                .iter()
                .for_each(|it| it.note_held(&path, caller));
        }
        Some(outcome)
    }

    fn serve_one(&mut self, caller: Caller) {
        if let Some(Err(denied)) = self.observer.as_mut().map(|it| it.see(&caller)) {
            return caller.answer(Err(denied));
        }
        let is_answered = self.with_files(Some(&caller), |files| files.serve(&caller));
        let mut unanswered = (is_answered != Some(true)).then_some(caller);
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
