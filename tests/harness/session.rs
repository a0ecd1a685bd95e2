//! A running command, with a deadline on every wait.

use crate::Output;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, mem, thread};

fn deadline() -> Instant {
    let seconds = env::var("SANDBOX_TEST_TIMEOUT").map_or(30, |text| text.parse().unwrap());
    Instant::now() + Duration::from_secs(seconds)
}

/// Polls for a state whose arrival nothing announces.
#[track_caller]
pub fn eventually(what: &str, mut reached: impl FnMut() -> bool) {
    let deadline = deadline();
    while !reached() {
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        thread::sleep(Duration::from_millis(1));
    }
}

/// The reading end of a pipe or terminal, with what has come through and is not yet consumed.
pub(crate) struct Stream {
    source: Option<File>,
    bytes: Vec<u8>,
}

impl Stream {
    pub(crate) fn new(source: impl Into<OwnedFd>) -> Stream {
        Stream {
            source: Some(File::from(source.into())),
            bytes: Vec::new(),
        }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into_owned()
    }

    /// Reads all `streams` until `enough` holds or all have ended. False if time ran out.
    fn pump(streams: &mut [&mut Stream], enough: impl Fn(&Stream) -> bool) -> bool {
        let deadline = deadline();
        while !enough(streams[0]) {
            let sources = streams.iter().filter_map(|stream| stream.source.as_ref());
            let mut waiting: Vec<_> = sources
                .map(|source| PollFd::new(source.as_fd(), PollFlags::POLLIN))
                .collect();
            if waiting.is_empty() {
                break;
            }
            let left = deadline.saturating_duration_since(Instant::now());
            if left.is_zero() || poll(&mut waiting, PollTimeout::try_from(left).unwrap()) == Ok(0) {
                return false;
            }
            let ready: Vec<bool> = waiting.iter().map(|fd| fd.any() == Some(true)).collect();
            let open = streams.iter_mut().filter(|stream| stream.source.is_some());
            open.zip(ready)
                .filter(|(_, ready)| *ready)
                .for_each(|(stream, _)| stream.read());
        }
        true
    }

    fn read(&mut self) {
        let mut buffer = [0; 16384];
        // A terminal reports its end as an error.
        match self.source.as_ref().unwrap().read(&mut buffer) {
            Ok(0) | Err(_) => self.source = None,
            Ok(length) => self.bytes.extend_from_slice(&buffer[..length]),
        }
    }

    /// The next line, or `None` if the stream ends or time runs out first.
    pub(crate) fn line(&mut self) -> Option<String> {
        Stream::pump(&mut [self], |stream| stream.bytes.contains(&b'\n'));
        let end = self.bytes.iter().position(|&byte| byte == b'\n')?;
        let line: Vec<u8> = self.bytes.drain(..=end).collect();
        Some(String::from_utf8_lossy(&line).trim_end().to_owned())
    }
}

/// A command on pipes, in a process group of its own, which ends when this is dropped.
pub struct Session {
    command: String,
    child: Child,
    reaped: bool,
    stdout: Stream,
    stderr: Stream,
}

impl Session {
    pub(crate) fn start(mut command: Command) -> Session {
        let line = [command.get_program()]
            .into_iter()
            .chain(command.get_args());
        let line = line
            .map(|word| word.to_string_lossy())
            .collect::<Vec<_>>()
            .join(" ");
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let child = command.process_group(0).spawn();
        let mut child = child.unwrap_or_else(|error| panic!("{line}: {error}"));
        let stdout = Stream::new(child.stdout.take().unwrap());
        let stderr = Stream::new(child.stderr.take().unwrap());
        Session {
            command: line,
            child,
            reaped: false,
            stdout,
            stderr,
        }
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    pub fn signal_group(&self, signal: Signal) {
        killpg(self.pid(), signal).unwrap();
    }

    pub fn send(&mut self, line: &str) {
        self.child
            .stdin
            .as_mut()
            .unwrap()
            .write_all(format!("{line}\n").as_bytes())
            .unwrap();
    }

    #[track_caller]
    pub fn line(&mut self) -> String {
        match self.stdout.line() {
            Some(line) => line,
            None => self.give_up("no line came"),
        }
    }

    #[track_caller]
    pub fn expect(&mut self, line: &str) {
        assert_eq!(self.line(), line, "from {}", self.command);
    }

    /// Has a serving probe try `operations`, separated by `;`.
    #[track_caller]
    pub fn ask(&mut self, operations: &str) -> Output {
        let mut stdout = String::new();
        for operation in operations.split(';') {
            self.send(operation);
            stdout += &(self.line() + "\n");
        }
        Output {
            command: self.command.clone(),
            status: <_>::default(),
            stdout,
            stderr: String::new(),
        }
    }

    /// Stops reading standard output, as `head` does.
    pub fn close_stdout(&mut self) {
        self.stdout.source = None;
    }

    /// Waits for the end of standard output, which takes every process that holds it to close it.
    #[track_caller]
    pub fn expect_end_of_stdout(&mut self) {
        if !Stream::pump(&mut [&mut self.stdout], |_| false) {
            self.give_up("standard output stays open");
        }
    }

    /// Closes standard input and waits for the command, and for every process that holds its output.
    #[track_caller]
    pub fn finish(mut self) -> Output {
        self.child.stdin = None;
        if !Stream::pump(&mut [&mut self.stdout, &mut self.stderr], |_| false) {
            self.give_up("it, or a process that it started, does not end");
        }
        eventually("the command exits", || {
            self.child.try_wait().unwrap().is_some()
        });
        self.reaped = true;
        Output {
            command: mem::take(&mut self.command),
            status: self.child.wait().unwrap(),
            stdout: self.stdout.text(),
            stderr: self.stderr.text(),
        }
    }

    #[track_caller]
    fn give_up(&mut self, why: &str) -> ! {
        self.signal_group(Signal::SIGKILL);
        Stream::pump(&mut [&mut self.stderr], |stream| !stream.bytes.is_empty());
        let (stdout, stderr) = (self.stdout.text(), self.stderr.text());
        panic!(
            "{why}\n$ {}\nstdout:\n{stdout}\nstderr:\n{stderr}",
            self.command
        )
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // Until the child is reaped, its id cannot name anyone else's group.
        if !self.reaped {
            killpg(self.pid(), Signal::SIGKILL).ok();
            self.child.kill().ok();
            self.child.wait().ok();
        }
    }
}
