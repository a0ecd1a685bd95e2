//! Operations on the probe's own process and on others.

use super::{Attempt, done, misuse, parse, sys};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{self, SigSet, Signal};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{self, Pid};
use std::fs::{self, File};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::process::exit;
use std::time::Duration;
use std::{env, hint, io, thread};

pub fn attempt(words: &[&str]) -> Attempt {
    Ok(Some(match *words {
        ["print", ref text @ ..] => text.join(" "),
        ["env", name] => env::var(name).map_err(|_| nix::Error::ENOENT)?,
        ["pid"] => unistd::getpid().to_string(),
        ["ids"] => format!("{} {}", unistd::getuid(), unistd::getgid()),
        ["status", field] => status(field)?,
        ["descriptors"] => {
            let open = (0..2048)
                .filter(|&fd| sys::is_open(fd))
                .map(|fd| fd.to_string());
            open.collect::<Vec<_>>().join(" ")
        }
        ["open-as", fd, path] => done(sys::leak_as(File::open(path)?, parse(fd))?),
        ["handle-as", fd, path] => {
            let handle = File::options()
                .read(true)
                .custom_flags(libc::O_PATH)
                .open(path)?;
            done(sys::leak_as(handle, parse(fd))?)
        }
        ["read-descriptor", fd] => sys::read(parse(fd))?,
        ["limit", name] => {
            let (soft, hard) = getrlimit(resource(name))?;
            format!("{soft} {hard}")
        }
        ["set-limit", name, to] => done(setrlimit(resource(name), parse(to), parse(to))?),
        ["limit-other", pid] => done(sys::forbid_core_dumps(parse(pid))?),
        ["signal", pid, name] => done(signal::kill(
            Pid::from_raw(parse(pid)),
            parse::<Signal>(name),
        )?),
        ["block", name] => done(SigSet::from(parse::<Signal>(name)).thread_block()?),
        ["ignore", name] => done(sys::set_ignored(parse(name), true)?),
        ["exit", status] => exit(parse(status)),
        ["die", name] => {
            setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
            // The runtime handles or ignores some signals; SIGKILL has no disposition to reset.
            sys::set_ignored(parse(name), false).ok();
            done(signal::kill(unistd::getpid(), parse::<Signal>(name))?)
        }
        ["thread"] => done(thread::Builder::new().spawn(|| ())?.join()),
        // The operations that follow run in a child.
        ["fork"] => match sys::fork()? {
            None => String::new(),
            Some(child) => match waitpid(child, None)? {
                WaitStatus::Exited(_, status) => exit(status),
                WaitStatus::Signaled(_, signal, _) => exit(128 + signal as i32),
                other => misuse(&format!("{other:?}")),
            },
        },
        ["daemon"] => daemon()?,
        ["children", count] => done(children(parse(count))?),
        ["kill-child"] => done(children(1)?),
        ["allocate", mebibytes] => {
            done(hint::black_box(vec![1u8; parse::<usize>(mebibytes) << 20]))
        }
        ["spin"] => loop {
            hint::spin_loop();
        },
        ["hop", lanes] => hop(parse(lanes))?,
        ["hang"] => hang(),
        ["report-signals"] => report_signals()?,
        _ => return Ok(None),
    }))
}

/// A fork storm of a fixed size: each of `lanes` processes forks and exits, over and over, so none
/// keeps its pid for long. They stop when nobody reads standard output any more.
fn hop(lanes: usize) -> io::Result<String> {
    // Its zombies count as processes, and other tests need some too.
    let (most, _) = getrlimit(Resource::RLIMIT_NPROC)?;
    setrlimit(Resource::RLIMIT_NPROC, most / 3, most / 3)?;
    for _ in 0..lanes {
        if sys::fork()?.is_none() {
            let stdout = io::stdout();
            while poll(&mut [PollFd::new(stdout.as_fd(), PollFlags::empty())], 0u8) == Ok(0) {
                if let Ok(Some(_)) = sys::fork() {
                    break;
                }
            }
            exit(0)
        }
    }
    Ok(String::new())
}

fn status(field: &str) -> io::Result<String> {
    let status = fs::read_to_string("/proc/self/status")?;
    let value = status
        .lines()
        .find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    Ok(value.ok_or(nix::Error::ENOENT)?.trim().to_owned())
}

fn resource(name: &str) -> Resource {
    match name {
        "open_files" => Resource::RLIMIT_NOFILE,
        "file_size" => Resource::RLIMIT_FSIZE,
        "cpu_time" => Resource::RLIMIT_CPU,
        _ => misuse(&format!("unknown limit `{name}`")),
    }
}

/// Outlasts any test's time-out, yet leaves nothing behind for good when a test fails.
fn hang() -> ! {
    thread::sleep(Duration::from_secs(200));
    exit(98)
}

/// Leaves an orphan in a session of its own that ignores polite signals and holds standard output.
fn daemon() -> io::Result<String> {
    if let Some(child) = sys::fork()? {
        return Ok(done(waitpid(child, None)?));
    }
    unistd::setsid()?;
    SigSet::all().thread_block()?;
    if sys::fork()?.is_some() {
        exit(0);
    }
    hang()
}

/// Has `count` children alive at once, then kills them.
fn children(count: usize) -> io::Result<()> {
    let forks: Vec<_> = (0..count)
        .map(|_| Ok(sys::fork()?.unwrap_or_else(|| hang())))
        .collect();
    for &child in forks.iter().flatten() {
        signal::kill(child, Signal::SIGKILL)?;
        waitpid(child, None)?;
    }
    forks
        .into_iter()
        .try_for_each(|fork: io::Result<Pid>| fork.map(drop))
}

/// Prints the name of each signal that arrives, until SIGTERM.
fn report_signals() -> io::Result<String> {
    use Signal::*;
    let watched = [
        SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGTERM, SIGWINCH,
    ];
    let watched = SigSet::from_iter(watched);
    watched.thread_block()?;
    println!("ready");
    loop {
        let signal = watched.wait()?;
        println!("{signal}");
        if signal == SIGTERM {
            exit(0);
        }
    }
}
