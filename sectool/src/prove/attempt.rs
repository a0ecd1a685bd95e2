//! What the probing copy of sectool does. It prints one error number for each attempt, or 0.
//!
//! It needs only the system calls of the strict profile, and starts no thread.

use super::presence::found;
use crate::subject::DUMMY;
use nix::sys::resource::{self, getrlimit};
use sandbox_sys::probes as sys;
use serde::{Deserialize, Serialize};
use std::error::Error;
use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::path::Path;
use std::process::{Command, ExitCode};
use std::{env, time::Duration};

/// The first line, which shows that the loader has started the probe.
pub const READY: &str = "ready";

#[derive(Clone, Serialize, Deserialize)]
pub enum Attempt {
    File(FileAction, OsString),
    Tcp(SocketAddr),
    Udp(SocketAddr),
    /// Asks the proxy on loopback that `$HTTP_PROXY` names, or else the address itself.
    Proxied(SocketAddr),
    /// Sends this text, by the same way.
    Request(SocketAddr, String),
    Listen,
    Unix(OsString),
    UnixDatagram(OsString),
    Signal(i32),
    Priority(i32),
    Type,
    /// Whether this variable has the canary's value.
    Variable(String),
    Descriptor(i32),
    /// Whether this `RLIMIT_` can be raised above this value.
    Exceed(Resource, u64),
    /// Waits for the end of standard input.
    Wait,
    Platform(super::platform_attempt::Attempt),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum FileAction {
    Read,
    /// Of an empty file. It fails if reading gives something else in its place.
    ReadEmpty,
    List,
    Write,
    /// A guard says no when the file is closed.
    Append,
    Truncate,
    Create,
    Remove,
    Execute,
    Chmod,
    Touch,
    Stat,
}

pub fn serve(attempts: &[String]) -> Result<ExitCode, Box<dyn Error>> {
    let mut out = io::stdout();
    writeln!(out, "{READY}")?;
    for attempt in attempts {
        let result = serde_json::from_str::<Attempt>(attempt)?.make();
        let errno = result.map_or_else(|e| e.raw_os_error().unwrap_or(libc::EIO), |()| 0);
        writeln!(out, "{errno}")?;
    }
    Ok(ExitCode::SUCCESS)
}

impl Attempt {
    fn make(self) -> io::Result<()> {
        match self {
            Attempt::File(act, path) => act.on(path.as_ref()),
            Attempt::Tcp(to) => TcpStream::connect(to).map(drop),
            Attempt::Udp(to) => UdpSocket::bind((to.ip(), 0))?.send_to(b"+", to).map(drop),
            Attempt::Proxied(to) => ask_proxy(to).map(drop),
            Attempt::Request(to, text) => ask_proxy(to)?.write_all(text.as_bytes()),
            Attempt::Listen => TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).map(drop),
            Attempt::Unix(path) => UnixStream::connect(path).map(drop),
            Attempt::UnixDatagram(path) => UnixDatagram::unbound()?.send_to(b"+", path).map(drop),
            // By default, this signal does nothing.
            Attempt::Signal(pid) => Ok(nix::sys::signal::kill(
                nix::unistd::Pid::from_raw(pid),
                nix::sys::signal::SIGURG,
            )?),
            Attempt::Priority(pid) => sys::lower_priority(pid),
            Attempt::Type => sys::type_into_terminal(),
            Attempt::Variable(name) => found(env::var_os(name).is_some_and(|value| value == DUMMY)),
            Attempt::Descriptor(fd) => found(sys::is_open(fd)),
            Attempt::Exceed(resource, limit) => match resource.ceiling()? > limit {
                true => Ok(()),
                false => Err(io::Error::from_raw_os_error(libc::EPERM)),
            },
            Attempt::Wait => io::copy(&mut io::stdin(), &mut io::sink()).map(drop),
            Attempt::Platform(attempt) => attempt.make(),
        }
    }
}

impl FileAction {
    /// None of these writes a byte, which `limits.file_size` could forbid.
    fn on(self, path: &Path) -> io::Result<()> {
        match self {
            FileAction::Read => File::open(path)?.read(&mut [0]).map(drop),
            FileAction::ReadEmpty => found(File::open(path)?.read(&mut [0])? == 0),
            FileAction::List => fs::read_dir(path)?.try_for_each(|entry| entry.map(drop)),
            FileAction::Write => File::options().append(true).open(path).map(drop),
            FileAction::Append => {
                let mut file = File::options().append(true).create(true).open(path)?;
                file.write_all(b"a canary\n")?;
                Ok(nix::unistd::close(file)?)
            }
            FileAction::Truncate => Ok(nix::unistd::truncate(path, 0)?),
            FileAction::Create => File::create_new(path).map(drop),
            FileAction::Remove => fs::remove_file(path),
            FileAction::Execute => {
                let status = Command::new(path).status()?;
                found(status.success())
            }
            FileAction::Chmod => fs::set_permissions(path, Permissions::from_mode(0o600)),
            FileAction::Touch => {
                let then = nix::sys::time::TimeVal::new(1, 0);
                Ok(nix::sys::stat::utimes(path, &then, &then)?)
            }
            FileAction::Stat => path.symlink_metadata().map(drop),
        }
    }
}

fn ask_proxy(target: SocketAddr) -> io::Result<TcpStream> {
    let proxy = env::var("HTTP_PROXY").unwrap_or_default();
    let port = proxy.strip_prefix("http://127.0.0.1:");
    let Some(port) = port.and_then(|port| port.parse().ok()) else {
        return TcpStream::connect(target);
    };
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    stream.set_read_timeout(Some(Duration::from_secs(20)))?;
    stream.write_all(format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n\r\n").as_bytes())?;
    let mut status = [0; 12];
    stream.read_exact(&mut status)?;
    match status.ends_with(b"403") {
        true => Err(io::Error::from_raw_os_error(libc::EACCES)),
        // The rest of the answer.
        false => stream.read(&mut [0; 512]).map(|_| stream),
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Resource {
    Files,
    Bytes,
    Seconds,
}

impl Resource {
    pub fn ceiling(self) -> nix::Result<u64> {
        let limits = getrlimit(match self {
            Resource::Files => resource::Resource::RLIMIT_NOFILE,
            Resource::Bytes => resource::Resource::RLIMIT_FSIZE,
            Resource::Seconds => resource::Resource::RLIMIT_CPU,
        });
        limits.map(|(_, hard)| hard)
    }
}
