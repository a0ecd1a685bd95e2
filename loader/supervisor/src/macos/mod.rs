//! A supervised run on macOS. It is type-checked, and has never run: see docs/macos.md.
//!
//! ```text
//! supervisor     the pid that the user started; not confined; holds the gateway
//! ├─ program     confined
//! └─ watchdog    ends the run at its deadline, or when the supervisor is gone
//! ```
//!
//! Both are forked before the gateway is made. That loads Apple's Security framework, after which a
//! child may do nothing but exec. So the program waits for its environment on a pipe.

mod watchdog;

use crate::log::Log;
use crate::report;
use crate::{gateway, variables};
use nix::errno::Errno;
use nix::sys::signal::{SigSet, SigmaskHow, Signal, kill};
use nix::unistd::{Pid, getpgrp, getpid, tcgetpgrp};
use policy_format::Limit;
use sandbox_enforce::Job;
use sandbox_enforce::{confine, descriptors, markers, scratch};
use sandbox_events::record::Writer;
use sandbox_events::{Event, Reporter};
use sandbox_gateway::{Admitted, Busy, Sockets};
use sandbox_plan::error::{Error, REFUSED, Result, Step, tell};
use sandbox_plan::seatbelt::Run;
use sandbox_plan::{Environment, Plan};
use sandbox_sys::{self as sys, exit, ignore_children, reraise_signal};
use std::fs::File;
use std::io::{PipeReader, PipeWriter, Read, Write, pipe};
use std::net::{Ipv4Addr, TcpListener};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use watchdog::{Watchdog, WatchdogArgs};

const TIMED_OUT: u8 = 124;

pub fn run(plan: &Plan, job: &Job, mut run: Run, marker: String) -> Result<u8> {
    let wall_time = plan.policy.limit(Limit::WallTime);
    let deadline = wall_time.map(|ms| Instant::now() + Duration::from_millis(ms));
    let log = job.log.as_ref().map(File::try_clone).transpose();
    let log = log
        .step("open the log")?
        .map(|file| Arc::new(Mutex::new(Log::new(file))));
    let listen = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
    let proxy = plan.network.has_gateway().then(listen).transpose();
    let proxy = proxy.step("serve the proxy")?;
    let address = proxy.as_ref().map(TcpListener::local_addr).transpose();
    run.gateway = address.step("serve the proxy")?.map(|it| it.port());

    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK);
    let mask = mask.step("block signals")?;
    // While SIGCHLD is ignored, no status can be collected.
    let ignored_children = ignore_children(false).step("watch children")?;
    let (from_supervisor, to_program) = pipe().step("make a pipe")?;
    let (supervisor, (exec, notice)) = (getpid(), report::watch_exec()?);
    let Some(program) = sys::fork().step("start the program")? else {
        drop((to_program, proxy));
        report::exec_or_exit(notice.as_ref(), || {
            let environment = receive_environment(from_supervisor)?;
            notice.iter().for_each(report::ExecNotice::note_attempt);
            ignore_children(ignored_children)
                .and_then(|_| mask.thread_set_mask())
                .step("restore signals")?;
            confine(plan, job, &environment, &run, Some(supervisor))
        })
    };
    drop((from_supervisor, notice));
    let mut has_started = false;
    let (marker, port) = (&marker, run.gateway);
    let args = WatchdogArgs {
        plan,
        marker,
        program,
        deadline,
    };
    let watchdog = Watchdog::start(args, job);
    let record = Arc::new(Mutex::new(
        crate::record::begin(job).map_err(tell).unwrap_or_default(),
    ));
    let status = match &watchdog {
        Ok(_) => serve(
            plan,
            job,
            proxy.zip(port),
            marker,
            &log,
            record.clone(),
            to_program,
        )
        .and_then(|busy| {
            has_started = exec
                .and_then(|mut it| std::iter::repeat_with(|| it.step()).flatten().next())
                == Some(true);
            has_started.then(|| report::send(&report::start_line()));
            follow(program).inspect(|_| busy.finish())
        }),
        Err(error) => Err(Error::refused(error)),
    };
    if status.is_err() {
        let _ = kill(program, Signal::SIGKILL);
    }
    // If the watchdog was killed, nobody else does this.
    markers::end(marker);
    watchdog?.finish();

    let lost = log.and_then(|log| log.lock().unwrap_or_else(PoisonError::into_inner).finish());
    lost.into_iter().for_each(tell);
    let status = status?;
    let record = record.lock().unwrap_or_else(PoisonError::into_inner).take();
    record
        .and_then(|it| crate::record::end(it, status))
        .into_iter()
        .for_each(tell);
    let is_late = libc::WIFSIGNALED(status) && deadline.is_some_and(|at| Instant::now() >= at);
    let (status, error) = match is_late {
        true => (
            i32::from(TIMED_OUT) << 8,
            Some("limits.wall_time ran out, so the run was ended"),
        ),
        false => (status, None),
    };
    match has_started {
        true => report::send(&report::exit_line(status, error)),
        false => {
            error.into_iter().for_each(tell);
            report::interrupted_line(status).inspect(|it| report::send(it));
        }
    }
    if !libc::WIFSIGNALED(status) {
        return Ok(libc::WEXITSTATUS(status) as u8);
    }
    reraise_signal(libc::WTERMSIG(status));
    Ok(128 + libc::WTERMSIG(status) as u8)
}

fn receive_environment(mut from_supervisor: PipeReader) -> Result<Environment> {
    // The watchdog has a copy of the other end, so the length says where the message ends.
    let mut length = [0; size_of::<usize>()];
    if from_supervisor.read_exact(&mut length).is_err() {
        exit(REFUSED);
    }
    let mut bytes = vec![0; usize::from_ne_bytes(length)];
    from_supervisor
        .read_exact(&mut bytes)
        .step("get the environment")?;
    (postcard::from_bytes(&bytes).map(Environment)).step("get the environment")
}

/// Starts the gateway, and then lets the program start.
fn serve(
    plan: &Plan,
    job: &Job,
    proxy: Option<(TcpListener, u16)>,
    marker: &str,
    log: &Option<Arc<Mutex<Log>>>,
    record: Arc<Mutex<Option<Writer>>>,
    mut to_program: PipeWriter,
) -> Result<Busy> {
    let reporter = Reporter::new(log.is_some() || job.context.recording.is_some(), {
        let log = log.clone();
        move |event| {
            record
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .iter_mut()
                .for_each(|it| it.add(&event));
            if let Event::Denial(denial) = &event {
                report::send(&denial.line());
            }
            if let (Event::Traffic(traffic), Some(log)) = (event, &log) {
                let mut log = log.lock().unwrap_or_else(PoisonError::into_inner);
                log.append(traffic.line()).into_iter().for_each(tell);
            }
        }
    });
    scratch::create(&plan.scratch)?;
    let server = gateway::prepare(plan, reporter, None)?;
    gateway::write_certificates(plan, None, &server.ca_bundle())?;
    let busy = server.busy();
    let mut environment = gateway::environment(plan, &job.context);
    if let Some((listener, port)) = proxy {
        variables::point_at_proxy(&mut environment, plan, port);
        let marker = marker.to_owned();
        // Any process on the host can reach this port, and must not get to use the secrets.
        let sockets = Sockets {
            proxy: Some(listener),
            admit: Some(Box::new(move |peer| {
                markers::is_calling(&marker, peer, port).then_some(Admitted::ToProxy)
            })),
            ..Sockets::default()
        };
        let thread = std::thread::Builder::new().spawn(move || {
            let Err(error) = server.serve(sockets).step("serve the gateway");
            tell(error);
            // The watchdog notices, and ends the run.
            exit(REFUSED)
        });
        thread.step("start the gateway")?;
    }
    let bytes = postcard::to_allocvec(&environment.0).step("pass on the environment")?;
    to_program
        .write_all(&[&bytes.len().to_ne_bytes(), &bytes[..]].concat())
        .step("pass on the environment")?;
    descriptors::release(job.inherited.iter().copied().filter(|fd| *fd != 2)).map(|()| busy)
}

/// Looks like `program` to a shell, until that ends. Returns its wait status.
fn follow(program: Pid) -> Result<i32> {
    let passing = std::thread::Builder::new().spawn(move || pass_on_signals(program));
    passing.step("pass on signals")?;
    loop {
        match sys::wait(program, libc::WUNTRACED) {
            Err(Errno::EINTR) => {}
            Ok(status) if libc::WIFSTOPPED(status) => {
                reraise_signal(libc::WSTOPSIG(status));
                let _ = kill(program, Signal::SIGCONT);
            }
            status => return status.step("wait for the program"),
        }
    }
}

/// macOS does not say whether a signal came from the terminal, which sends it to the program too.
/// So those that a terminal sends are left alone while the run has one.
fn pass_on_signals(program: Pid) {
    use Signal::*;
    let passed = SigSet::from_iter([SIGHUP, SIGINT, SIGQUIT, SIGALRM, SIGTERM, SIGUSR1, SIGUSR2]);
    let has_terminal = || File::open("/dev/tty").is_ok_and(|it| tcgetpgrp(it) == Ok(getpgrp()));
    while let Ok(signal) = passed.wait() {
        if !matches!(signal, SIGINT | SIGQUIT) || !has_terminal() {
            let _ = kill(program, signal);
        }
    }
}
