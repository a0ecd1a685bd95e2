//! A supervised run.
//!
//! ```text
//! supervisor     the pid that the user started; not confined; holds the gateway
//! ├─ program     confined
//! └─ keeper      ends the run at its deadline, or when the supervisor is gone
//! ```
//!
//! Both are forked before the gateway is made. That loads Apple's Security framework, after which a
//! child may do nothing but exec. So the program waits for its environment on a pipe.

use super::keeper::{Charge, Keeper};
use super::{marks, sys};
use crate::error::{Error, REFUSED, Result, Step, tell};
use crate::launch::Job;
use crate::plan::seatbelt::Run;
use crate::plan::{Environment, Plan};
use crate::unix::sys::{exit, ignore_children, suffer};
use crate::unix::{descriptors, gateway, scratch, variables};
use nix::errno::Errno;
use nix::sys::signal::{SigSet, SigmaskHow, Signal, kill};
use nix::unistd::{Pid, getpgrp, getpid, tcgetpgrp};
use policy_format::Limit;
use sandbox_gateway::{Log, Sockets};
use std::fs::File;
use std::io::{PipeReader, PipeWriter, Read, Write, pipe};
use std::net::{Ipv4Addr, TcpListener};
use std::time::{Duration, Instant};

const TIMED_OUT: u8 = 124;

pub fn run(plan: &Plan, job: &Job, mut run: Run, mark: String) -> Result<u8> {
    let wall_time = plan.policy.limit(Limit::WallTime);
    let deadline = wall_time.map(|ms| Instant::now() + Duration::from_millis(ms));
    let listen = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
    let proxy = plan.network.has_gateway().then(listen).transpose();
    let proxy = proxy.step("serve the proxy")?;
    let address = proxy.as_ref().map(TcpListener::local_addr).transpose();
    run.gateway = address.step("serve the proxy")?.map(|it| it.port());

    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK);
    let mask = mask.step("block signals")?;
    // While SIGCHLD is ignored, no status can be collected.
    let ignored_children = ignore_children(false).step("watch children")?;
    let (orders, go) = pipe().step("make a pipe")?;
    let supervisor = getpid();
    let Some(program) = sys::fork().step("start the program")? else {
        drop((go, proxy));
        let Err(error) = receive_environment(orders).and_then(|environment| {
            ignore_children(ignored_children)
                .and_then(|_| mask.thread_set_mask())
                .step("restore signals")?;
            super::confine(plan, job, &environment, &run, Some(supervisor))
        });
        tell(&error);
        exit(error.status)
    };
    drop(orders);
    let (mark, port) = (&mark, run.gateway);
    let charge = Charge {
        plan,
        mark,
        program,
        deadline,
    };
    let keeper = Keeper::start(charge, job);
    let status = match &keeper {
        Ok(_) => serve(plan, job, proxy.zip(port), mark, go).and_then(|()| follow(program)),
        Err(error) => Err(Error::refused(error)),
    };
    if status.is_err() {
        let _ = kill(program, Signal::SIGKILL);
    }
    // If the keeper was killed, nobody else does this.
    marks::end(mark);
    keeper?.dismiss();

    let status = status?;
    if !libc::WIFSIGNALED(status) {
        return Ok(libc::WEXITSTATUS(status) as u8);
    }
    if deadline.is_some_and(|at| Instant::now() >= at) {
        tell("limits.wall_time ran out, so the run was ended");
        return Ok(TIMED_OUT);
    }
    suffer(libc::WTERMSIG(status));
    Ok(128 + libc::WTERMSIG(status) as u8)
}

fn receive_environment(mut orders: PipeReader) -> Result<Environment> {
    // The keeper has a copy of the other end, so the length says where the message ends.
    let mut length = [0; size_of::<usize>()];
    if orders.read_exact(&mut length).is_err() {
        exit(REFUSED);
    }
    let mut bytes = vec![0; usize::from_ne_bytes(length)];
    orders.read_exact(&mut bytes).step("get the environment")?;
    (postcard::from_bytes(&bytes).map(Environment)).step("get the environment")
}

/// Starts the gateway, and then lets the program go.
fn serve(
    plan: &Plan,
    job: &Job,
    proxy: Option<(TcpListener, u16)>,
    mark: &str,
    mut go: PipeWriter,
) -> Result<()> {
    let log = job.log.as_ref().map(File::try_clone).transpose();
    let log = Log::new(log.step("open the log")?);
    let (server, mut environment) = gateway::prepare(plan, log, None)?;
    scratch::create(&plan.scratch, server.ca_bundle())?;
    if let Some((listener, port)) = proxy {
        variables::point_at_proxy(&mut environment, &plan.network, port);
        let mark = mark.to_owned();
        // Any process on the host can reach this port, and must not get to use the secrets.
        let sockets = Sockets {
            proxy: Some(listener),
            admit: Some(Box::new(move |peer| marks::is_calling(&mark, peer, port))),
            ..Sockets::default()
        };
        gateway::start(server, sockets)?;
    }
    let bytes = postcard::to_allocvec(&environment.0).step("pass on the environment")?;
    go.write_all(&[&bytes.len().to_ne_bytes(), &bytes[..]].concat())
        .step("pass on the environment")?;
    descriptors::release(job.inherited.iter().copied().filter(|fd| *fd != 2))
}

/// Looks like `program` to a shell, until that ends. Returns its wait status.
fn follow(program: Pid) -> Result<i32> {
    let passing = std::thread::Builder::new().spawn(move || pass_on_signals(program));
    passing.step("pass on signals")?;
    loop {
        match sys::wait(program, libc::WUNTRACED) {
            Err(Errno::EINTR) => {}
            Ok(status) if libc::WIFSTOPPED(status) => {
                suffer(libc::WSTOPSIG(status));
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
