//! The broker's process: the program's parent, which also serves the calls that seccomp reports.
//!
//! It must be the program's ancestor, or Yama and Landlock would keep it from reading a call's
//! arguments. Its main thread is the [`Parent`], and a second one serves the calls.

use super::helper;
use super::messages::{Ending, FromInit, Proceed, Reported, channel};
use super::parent::{Parent, Program, SupervisorChannel};
use crate::report::ExecNotice;
use policy_format::syscalls::Syscall;
use sandbox_broker::{
    Brokering, Connector, FileBroker, GatewayLink, Interest, Listeners, Observer, OpenFile,
    Recording, Server, Surroundings, names_a_target, signals,
};
use sandbox_enforce::seccomp::{self, Denials, Report};
use sandbox_enforce::view::HostTree;
use sandbox_enforce::{Listener, helpers};
use sandbox_events::{Event, Reporter};
use sandbox_plan::error::{Result, Step};
use sandbox_plan::{Context, Plan};
use sandbox_sys::channel::Channel;
use sandbox_sys::stream::Stream;
use sandbox_sys::{self as sys, process_tree, wait_for};
use std::convert::Infallible;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// A change of the user's that follows the run's own sooner than this may pass for the run's.
const SETTLE_EVERY: Duration = Duration::from_millis(500);

/// As the user is told of it.
pub const NAME: &str = "the program's parent, the broker,";

/// The process that this one reports to.
#[derive(Clone, Copy)]
pub enum Superior<'a> {
    Init(&'a Channel<Ending, Proceed>),
    /// This process is init itself, and pid 1.
    Supervisor(&'a Channel<FromInit, Proceed>),
}

impl<'a> Superior<'a> {
    /// Once the program has started, input there means that the run is to end.
    fn descriptor(self) -> BorrowedFd<'a> {
        match self {
            Superior::Init(channel) => channel.as_fd(),
            Superior::Supervisor(channel) => channel.as_fd(),
        }
    }

    /// Returns when the program may start.
    fn wait(self) -> Result<()> {
        match self {
            Superior::Init(init) => match init.receive().step("hear from the run's init")? {
                Some(Proceed) => Ok(()),
                None => sys::exit(0),
            },
            // This process heard the supervisor's word while it was still init.
            Superior::Supervisor(_) => Ok(()),
        }
    }

    /// The program dies with this process, and init ends the rest.
    fn end(self, ending: Result<Ending>) -> ! {
        // The thread that comes first knows why the run ends.
        static FIRST: Mutex<()> = Mutex::new(());
        let _first = FIRST.lock();
        let _ = match self {
            Superior::Init(init) => init.send(&ending.into()),
            Superior::Supervisor(supervisor) => {
                process_tree::end_namespace();
                supervisor.send(&FromInit::Ended(ending.into(), None))
            }
        };
        sys::exit(0)
    }
}

/// What the broker needs to serve calls.
pub struct CallService {
    pub events: Channel<Event, Reported>,
    pub gateway: Option<GatewayLink>,
    pub judge: Option<Stream>,
    pub recording: Recording,
    pub brokering: Brokering,
    /// The observer explains a run by what the host has, and the run's namespaces hide.
    pub host_listeners: Option<Listeners>,
    pub host_tree: Option<HostTree>,
}

impl CallService {
    pub fn descriptors(&self) -> impl Iterator<Item = RawFd> {
        let gateway = self.gateway.iter().map(|link| link.0.as_raw_fd());
        gateway
            .chain([self.events.as_raw_fd()])
            .chain(self.host_listeners.iter().map(AsRawFd::as_raw_fd))
    }
}

/// Without `calls` this process is only the parent. It then reads nothing of the program's.
pub fn run(
    program: &Program,
    superior: Superior,
    supervisor: SupervisorChannel,
    calls: Option<CallService>,
) -> ! {
    let Err(error) = serve(program, superior, supervisor, calls);
    superior.end(Err(error))
}

fn serve(
    program: &Program,
    superior: Superior,
    supervisor: SupervisorChannel,
    calls: Option<CallService>,
) -> Result<Infallible> {
    helper::identify_as(if calls.is_some() {
        c"sandbox-broker"
    } else {
        c"sandbox-parent"
    })?;
    helper::die_with_parent()?;
    nix::sys::prctl::set_child_subreaper(true).step("adopt orphans")?;
    let own = |parent: &Parent| {
        parent
            .descriptors()
            .map(|fd| fd.as_raw_fd())
            .into_iter()
            .chain([superior.descriptor().as_raw_fd()])
    };
    let Some(calls) = calls else {
        superior.wait()?;
        let parent = Parent::start(program, None, supervisor)?;
        helper::close_all_but(own(&parent))?;
        sys::keep_capabilities(&[]).step("drop capabilities")?;
        superior.end(follow(parent, superior, None))
    };

    let (plan, job) = (program.plan, program.job);
    let brokering = calls.brokering.clone();
    let report = &move |call| report(plan, &brokering, call);
    let inherited: Vec<_> = job
        .inherited
        .iter()
        .filter_map(|fd| OpenFile::behind(*fd))
        .collect();
    let mut kept = Vec::from_iter(calls.descriptors());
    let CallService {
        events,
        gateway,
        judge,
        recording,
        brokering,
        host_listeners,
        host_tree,
    } = calls;
    let is_explained = plan.is_explained;
    let reporter = Reporter::new(
        job.context.log.is_some() || job.context.recording.is_some(),
        move |event| {
            // A supervisor that has gone is noticed by the main thread.
            if events.send(&event).is_ok() && is_explained {
                let _ = events.receive();
            }
        },
    );
    let proxy = program.proxy_port.zip(gateway.clone());
    let connector =
        (plan.network.has_broker).then(|| Connector::new(plan, brokering, proxy, reporter.clone()));
    let connector = connector.transpose()?;
    kept.extend(connector.as_ref().and_then(Connector::descriptor));
    let saves = recording.directory().step("keep the run's record")?;
    let files = (plan.own_file_rules())
        .map(|rules| FileBroker::new(plan, rules, inherited.clone(), judge, recording));
    let files = files.transpose()?;
    kept.extend(files.iter().flat_map(FileBroker::descriptors));
    let files = files.map(Mutex::new);
    let files = files.as_ref();

    helpers::enter_broker_domain(
        plan,
        job,
        program.proxy_port,
        saves.as_ref().map(AsFd::as_fd),
    )?;
    drop(saves);
    let (listeners, programs_end) = channel::<(), ()>()?;
    let wait_for_broker = &|| {
        programs_end.receive()?.ok_or(nix::errno::Errno::EPIPE)?;
        program.notice.iter().for_each(ExecNotice::note_attempt);
        Ok(())
    };
    let hand_over = &|listener: BorrowedFd| programs_end.send_with(&(), Some(listener));
    let parent = Parent::start(
        program,
        Some(Listener {
            report,
            wait_for_broker,
            hand_over,
        }),
        supervisor,
    )?;
    drop(programs_end);
    kept.extend(host_tree.as_ref().map(HostTree::enter).transpose()?);
    helper::close_all_but(own(&parent).chain(kept).chain([listeners.as_raw_fd()]))?;
    helpers::confine_broker(plan)?;

    let (context, proxy_port, listeners) = (&job.context, program.proxy_port, &listeners);
    let serve_calls = move || {
        // Without a listener the program has not started, and its exit status says so.
        let Some((_, listener)) = listeners.receive_with().step("get the seccomp listener")? else {
            return Ok(());
        };
        let listener = listener
            .ok_or(nix::errno::Errno::EMFILE)
            .step("get the seccomp listener")?;
        let surroundings = Surroundings {
            gateway,
            proxy_port,
            host_listeners,
            inherited,
        };
        serve_calls(
            listener,
            plan,
            context,
            files,
            connector,
            reporter,
            surroundings,
        )
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, || {
            if let Err(error) = serve_calls() {
                superior.end(Err(error))
            }
        });
        let may_start = thread
            .step("start the broker's thread")
            .and_then(|_| superior.wait());
        let started = may_start.and_then(|()| listeners.notify(&()).step("let the program start"));
        // To return would be to wait for the thread.
        started.unwrap_or_else(|error| superior.end(Err(error)));
        let is_recorded = plan
            .own_file_rules()
            .is_some_and(|it| it.recorded.is_some());
        let ending = follow(parent, superior, files.filter(|_| is_recorded));
        // The lock is kept, so that no call is served after this.
        let files = files
            .filter(|_| plan.guards().is_some() || is_recorded)
            .map(Mutex::lock);
        for files in files.iter().flatten() {
            files.settle(true);
            files.settle_record();
        }
        superior.end(ending)
    })
}

fn report(plan: &Plan, brokering: &Brokering, call: Syscall) -> Report {
    let for_files = plan.own_file_rules().and_then(|it| Interest::of(call, it));
    let for_signals = signals::interest(call).filter(|_| plan.brokers_signals);
    match (brokering.makes(call), for_files.or(for_signals)) {
        (true, _) if call.name() == "socket" => Report::IfIp,
        (true, _) | (_, Some(Interest::All)) => Report::Always,
        _ if plan.is_explained && names_a_target(call) => Report::Always,
        (_, Some(Interest::Writing(flags))) => Report::IfWriting(flags),
        (_, Some(Interest::WritingOrShared(flags))) => Report::IfWritingOrShared(flags),
        (_, Some(Interest::Opening(flags))) => Report::IfOpening(flags),
        (_, Some(Interest::OpeningOrWalking(flags))) => Report::IfOpeningOrWalking(flags),
        (_, Some(Interest::Equal(argument, value))) => Report::IfMasked(argument, -1, value),
        (_, Some(Interest::Masked(argument, mask, value))) => {
            Report::IfMasked(argument, mask, value)
        }
        (_, Some(Interest::NonZero(argument))) => Report::IfNonZero(argument),
        (false, None) => Report::Never,
    }
}

fn serve_calls(
    listener: OwnedFd,
    plan: &Plan,
    context: &Context,
    files: Option<&Mutex<FileBroker>>,
    connector: Option<Connector>,
    reporter: Reporter,
    surroundings: Surroundings,
) -> Result<()> {
    let denials = Denials::of(plan);
    let profile = sandbox_broker::Profile {
        error: &|call, arguments| denials.error(call, arguments),
        unseen: &seccomp::UNSEEN,
    };
    let observer =
        (plan.is_explained).then(|| Observer::new(plan, context, reporter, profile, surroundings));
    let server = Server {
        observer,
        files,
        connector,
        guards_signals: plan.brokers_signals,
    };
    server.serve(listener).step("hear of the program's calls")
}

fn follow(
    mut parent: Parent,
    superior: Superior,
    recorded: Option<&Mutex<FileBroker>>,
) -> Result<Ending> {
    let mut settled = Instant::now();
    loop {
        let timeout = parent
            .timeout()
            .into_iter()
            .chain(recorded.map(|_| SETTLE_EVERY))
            .min();
        let [signals, messages] = parent.descriptors();
        let ready = wait_for(
            [superior.descriptor(), signals, messages].map(Some),
            timeout,
        );
        if let [true, ..] = ready.step("wait for the program")? {
            return Ok(Ending::Program(libc::SIGKILL));
        }
        if let Some(ending) = parent.step()? {
            return Ok(ending);
        }
        // Signals must not wait for a call that saves a large file.
        if settled.elapsed() >= SETTLE_EVERY
            && let Some(Ok(files)) = recorded.map(Mutex::try_lock)
        {
            files.settle_record();
            settled = Instant::now();
        }
    }
}
