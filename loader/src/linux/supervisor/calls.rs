//! Serving the calls that seccomp reports: the observer sees each, and the broker makes some.

use super::super::caller::{Answer, Caller};
use super::super::net::{Broker, Services};
use super::super::observe::Observer;
use super::super::sys;
use crate::error::{Result, Step};
use crate::plan::Plan;
use nix::errno::Errno;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

pub struct Calls<'a> {
    /// From the program's start until no process of the run is left.
    listener: Option<Arc<OwnedFd>>,
    observer: Option<Observer<'a>>,
    broker: Option<Broker>,
}

impl<'a> Calls<'a> {
    pub fn new(observer: Option<Observer<'a>>) -> Self {
        Calls {
            listener: None,
            observer,
            broker: None,
        }
    }

    pub fn start(&mut self, listener: OwnedFd, plan: &Plan, services: &mut Services) -> Result<()> {
        if plan.network.has_broker {
            self.broker = Some(services.broker()?);
        }
        if let Some(observer) = &mut self.observer {
            observer.proxy_port = services.proxy_port();
        }
        sys::wake_in_step(&listener);
        self.listener = Some(Arc::new(listener));
        Ok(())
    }

    pub fn waiting(&self) -> Option<BorrowedFd<'_>> {
        self.listener.as_ref().map(|listener| listener.as_fd())
    }

    pub fn serve_one(&mut self) -> Result<()> {
        match self.listener.as_ref().map_or(Ok(None), Caller::next) {
            Err(Errno::EPIPE) => self.listener = None,
            next => (next.step("hear of the program's calls")?.into_iter())
                .for_each(|caller| self.serve(caller)),
        }
        Ok(())
    }

    fn serve(&mut self, caller: Caller) {
        if let Some(Err(denied)) = self.observer.as_mut().map(|it| it.see(&caller)) {
            return caller.answer(Err(denied));
        }
        let watched = match &mut self.broker {
            Some(broker) => broker.serve(caller),
            None => Some(caller),
        };
        // It was reported only to be seen, and Landlock has yet to judge it.
        if let Some(caller) = watched {
            caller.answer(Ok(Answer::Continue));
        }
    }
}
