//! The supervisor's loop: from the helpers' messages to the user, and the user's signals to the program.

use super::approvals::{ApprovalQueue, Waiting};
use super::gateway::{TIME_TO_FINISH, TIME_TO_REFRESH};
use super::judge::Judge;
use super::messages::{
    Ending, FromGateway, FromInit, FromParent, Proceed, Reported, ToGateway, ToParent,
};
use super::output::Output;
use super::signals::{self, Signals};
use super::start::{Gateway, Helpers};
use super::{broker, helper};
use crate::report::{self, ExecWatch};
use nix::sys::wait::waitpid;
use sandbox_enforce::{Job, Stop, descriptors};
use sandbox_events::control::ControlSocket;
use sandbox_events::{Journal, Outputs};
use sandbox_plan::Plan;
use sandbox_plan::error::{Error, Result, Step};
use sandbox_sys::{self as sys, is_readable, process_tree, wait_for};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

struct Supervisor<'a> {
    plan: &'a Plan,
    helpers: Helpers,
    journal: &'a mut Journal,
    audience: Audience<'a>,
    /// The broker holds a call back until its event has been written.
    is_broker_waiting: bool,
}

/// What the loop listens to, and what outlasts it.
pub struct Watched<'a> {
    pub signals: &'a Signals,
    pub judge: Option<&'a mut Judge>,
    pub start: &'a mut Start,
}

/// Whether the program has started, for `--report-fd`.
#[derive(Default)]
pub struct Start {
    pub watch: Option<ExecWatch>,
    is_reported: bool,
}

impl Start {
    fn step(&mut self, output: &Output) {
        if let Some(has_started) = self.watch.as_mut().and_then(ExecWatch::step) {
            (self.watch, self.is_reported) = (None, has_started);
            has_started.then(|| output.report(report::start_line()));
        }
    }

    /// No process of the run is left. Says whether a start has been reported.
    pub fn finish(mut self, output: &Output) -> bool {
        while self.watch.is_some() {
            self.step(output)
        }
        self.is_reported
    }
}

struct Audience<'a> {
    output: &'a Output,
    approvals: ApprovalQueue,
}

impl Outputs for Audience<'_> {
    fn log(&self, line: &str) {
        self.output.log(line)
    }

    fn broadcast(&self, line: &str) {
        self.approvals.broadcast(line)
    }

    fn tell(&self, message: &str) {
        self.output.tell(message)
    }

    fn report(&self, line: &str) {
        self.output.report(line.into())
    }
}

/// Returns how the run has ended, and the scanner's message.
pub fn supervise(
    plan: &Plan,
    job: &mut Job,
    helpers: Helpers,
    Watched {
        signals,
        mut judge,
        start,
    }: Watched,
    output: &Output,
    journal: &mut Journal,
    started: Instant,
) -> Result<(Ending, Option<String>), Stop> {
    // Only now, because init inherits this, and needs its own /proc files until its ids are mapped.
    nix::sys::prctl::set_dumpable(false).step("protect the supervisor")?;
    // Inside another sandbox there may be no Unix socket. Then nobody can be asked, which means no.
    let control = ControlSocket::of_run().ok();
    helpers
        .warnings
        .iter()
        .for_each(|warning| output.tell(warning));
    helpers.init.notify(&Proceed).step("reach the run's init")?;
    let adjustable = helpers
        .gateway
        .as_ref()
        .filter(|_| plan.network.is_adjustable);
    let audience = Audience {
        output,
        approvals: ApprovalQueue::new(adjustable.map(|it| it.channel.clone())),
    };
    let mut run = Supervisor {
        plan,
        helpers,
        journal,
        audience,
        is_broker_waiting: false,
    };

    // Signals wait for the program, so that they are not lost if another plan must be tried.
    match run.hear_init()? {
        FromInit::NoNamespaces(why) => {
            let _ = waitpid(run.helpers.init_pid, None);
            return Err(Stop::NoNamespaces(Error::refused(why)));
        }
        FromInit::Ended(ending, review) => return Ok((run.finish(ending), review)),
        FromInit::Started => {}
    }
    helper::erase_variables(&mut job.context, |_| false);
    descriptors::release(job.inherited.iter().copied().filter(|fd| *fd != 2))?;
    sys::keep_capabilities(&[]).step("drop capabilities")?;

    let mut has_parent = true;
    loop {
        // While a writer lags behind, the helpers' events wait in their channels.
        let backlog = output.backlog();
        if backlog.is_none() {
            run.confirm_report()?;
        }
        let Helpers {
            init,
            parent,
            broker,
            gateway,
            ..
        } = &run.helpers;
        let fds = [
            Some(init.as_fd()),
            has_parent.then(|| parent.as_fd()),
            broker
                .as_ref()
                .map(AsFd::as_fd)
                .filter(|_| backlog.is_none()),
            gateway
                .as_ref()
                .map(|it| it.channel.as_fd())
                .filter(|_| backlog.is_none()),
            judge.as_ref().and_then(|it| it.descriptor()),
            Some(signals.as_fd()),
            control.as_ref().map(AsFd::as_fd),
            start.watch.as_ref().map(AsFd::as_fd),
            backlog,
        ];
        let [
            from_init,
            from_parent,
            from_broker,
            from_gateway,
            from_judge,
            has_signal,
            has_caller,
            from_exec,
            _,
        ] = wait_for(fds, None).step("wait for the run")?;
        while has_signal && let Some(signal) = signals.next()? {
            parent
                .notify(&ToParent::Signal(signal))
                .step("pass on a signal")?;
        }
        if from_exec {
            start.step(output);
        }
        if from_broker {
            run.hear_broker()?;
        }
        if from_gateway && let Err(error) = run.hear_gateway() {
            return Ok(run.abort(error)?);
        }
        if from_judge && let Some(Err(error)) = judge.as_mut().map(|it| it.hear()) {
            return Ok(run.abort(error)?);
        }
        if has_caller && let Some(stream) = control.as_ref().and_then(ControlSocket::call_back) {
            run.audience.approvals.admit(stream, plan, job, started);
        }
        if from_init && let FromInit::Ended(ending, review) = run.hear_init()? {
            return Ok((run.finish(ending), review));
        }
        if from_parent {
            has_parent = run.mirror_job_control()?;
        }
    }
}

impl Supervisor<'_> {
    fn hear_init(&self) -> Result<FromInit> {
        let message = self
            .helpers
            .init
            .receive()
            .step("hear from the run's init")?;
        let name = match self.plan.is_init_broker() {
            true => broker::NAME,
            false => "the run's init",
        };
        message.ok_or_else(|| helper::was_killed(name))
    }

    /// Says whether the program's parent is still there.
    fn mirror_job_control(&self) -> Result<bool> {
        let Helpers { init, parent, .. } = &self.helpers;
        match parent
            .receive_with()
            .step("hear from the program's parent")?
        {
            None => return Ok(false),
            Some((FromParent::Stopping(signal), _)) => parent
                .notify(&ToParent::Stopping(signal))
                .step("reach the program's parent")?,
            // A second Ctrl-Z can stop this process by itself, and the report is then out of date.
            Some((FromParent::Stopped(_), Some(state))) if !process_tree::is_stopped(&state) => {}
            Some((FromParent::Stopped(signal), _)) => {
                signals::stop_like(signal, [parent.as_fd(), init.as_fd()])?
            }
            Some((FromParent::Continued, _)) => {}
        }
        Ok(true)
    }

    /// The death of the broker is init's to report.
    fn hear_broker(&mut self) -> Result<()> {
        let Some(broker) = &self.helpers.broker else {
            return Ok(());
        };
        match broker.receive().step("hear from the broker")? {
            Some(event) => {
                self.journal.add(event, &self.audience);
                self.is_broker_waiting = self.plan.is_explained;
            }
            None => self.helpers.broker = None,
        }
        Ok(())
    }

    fn confirm_report(&mut self) -> Result<()> {
        match (
            std::mem::take(&mut self.is_broker_waiting),
            &self.helpers.broker,
        ) {
            (true, Some(broker)) => broker.notify(&Reported).step("reach the broker"),
            _ => Ok(()),
        }
    }

    /// It is an error if the gateway has gone.
    fn hear_gateway(&mut self) -> Result<()> {
        let Some(Gateway { channel, .. }) = &self.helpers.gateway else {
            return Ok(());
        };
        let approvals = &self.audience.approvals;
        match channel.receive().step("hear from the gateway")? {
            Some(FromGateway::Event(event)) => self.journal.add(event, &self.audience),
            Some(FromGateway::Question(number, entry)) => approvals.ask(entry, Waiting::new(channel.clone(), number)),
            Some(FromGateway::Withdrawn(number)) => approvals.withdraw(number),
            Some(FromGateway::Allowed(entry)) => approvals.confirm(&entry),
            Some(FromGateway::PortTaken(port)) => self.audience.tell(&format!(
                "warning: the host cannot reach net.listen = {port} while another server has that port"
            )),
            Some(FromGateway::Failed(why)) => return Err(Error::refused(why)),
            None => return Err(helper::was_killed("the gateway")),
        }
        Ok(())
    }

    /// Has init end the run, which keeps a review's changes in order.
    fn abort(mut self, error: Error) -> Result<(Ending, Option<String>)> {
        // To init, any message after the start means the end.
        self.helpers
            .init
            .notify(&Proceed)
            .step("reach the run's init")?;
        let FromInit::Ended(_, review) = self.hear_init()? else {
            return Err(error);
        };
        Ok((self.finish(Err(error).into()), review))
    }

    /// Takes the helpers' last events, and collects the helpers. No process of the program is left.
    fn finish(&mut self, mut ending: Ending) -> Ending {
        while self
            .helpers
            .broker
            .as_ref()
            .is_some_and(|it| is_readable(it.as_fd()))
            && self.hear_broker().is_ok()
        {}
        let has_exited = matches!(ending, Ending::Program(status) if libc::WIFEXITED(status));
        // Of a gateway that fails to start, init knows only that it is gone.
        if let (Some(why), Ending::Failed(_, message)) = (self.end_gateway(has_exited), &mut ending)
        {
            *message = why;
        }
        let _ = waitpid(self.helpers.init_pid, None);
        ending
    }

    /// If the program `has_exited` by itself, the gateway first delivers what that had sent. Returns
    /// the reason that the gateway gives for failing, if it has.
    fn end_gateway(&mut self, has_exited: bool) -> Option<String> {
        let Gateway { process, channel } = self.helpers.gateway.take()?;
        let time = match (self.plan.network.logins.is_some(), has_exited) {
            _ if channel
                .send(&ToGateway::Finish {
                    delivers: has_exited,
                })
                .is_err() =>
            {
                Duration::ZERO
            }
            (true, _) => TIME_TO_REFRESH,
            (false, true) => TIME_TO_FINISH * 2,
            (false, false) => Duration::ZERO,
        };
        let deadline = Instant::now() + time;
        loop {
            let left = deadline.saturating_duration_since(Instant::now());
            if left.is_zero() || wait_for([Some(channel.as_fd())], Some(left)) != Ok([true]) {
                process.kill();
            }
            match channel.receive() {
                Ok(Some(FromGateway::Event(event))) => self.journal.add(event, &self.audience),
                Ok(Some(FromGateway::Failed(why))) => break Some(why),
                Ok(Some(_)) => {}
                Ok(None) | Err(_) => break None,
            }
        }
    }
}
