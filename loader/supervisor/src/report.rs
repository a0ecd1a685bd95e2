//! `--report-fd`: all that the loader says, as JSON lines. docs/programs.md lists them.
//!
//! Init keeps the descriptor until no process of the run is left, so its end is the end of the run.

use policy_format::text::quote;
use sandbox_enforce::descriptors::{self, Blocking};
use sandbox_events::json_line;
use sandbox_plan::error::{Error, RECIPIENT, Result, Step};
use std::io::{PipeReader, PipeWriter, Read, Write, pipe};
use std::os::fd::{AsRawFd, RawFd};
use std::sync::OnceLock;

static REPORT: OnceLock<Blocking> = OnceLock::new();

/// From now on, nothing goes to standard error.
pub fn open(fd: RawFd) -> Result<()> {
    let unusable = |why| Error::refused(format_args!("--report-fd {fd}: {why}"));
    let given =
        sandbox_sys::inherited(fd).ok_or_else(|| unusable("that descriptor is not open"))?;
    if !descriptors::is_for_writing(given) {
        return Err(unusable("that descriptor is not open for writing"));
    }
    let _ = REPORT.set(Blocking(
        given.try_clone_to_owned().step("open the report")?.into(),
    ));
    let _ = RECIPIENT.set(|message, status| send(&message_line(message, status)));
    Ok(())
}

pub fn descriptor() -> Option<RawFd> {
    REPORT.get().map(|it| it.0.as_raw_fd())
}

/// Where the reader has gone, there is nobody to tell.
pub(crate) fn send(line: &str) {
    REPORT.get().map(|mut it| it.write_all(line.as_bytes()));
}

/// With a `status`, it is why the program does not start.
pub(crate) fn message_line(message: &str, status: Option<u8>) -> String {
    let message = (
        "message",
        Some(quote(message.trim_start_matches("warning: "))),
    );
    match status {
        Some(status) => json_line("refusal", &[message, ("status", Some(status.to_string()))]),
        None => json_line("warning", &[message]),
    }
}

/// The refusal of a run whose wait `status` is that of a signal which came before the exec.
pub(crate) fn interrupted_line(status: i32) -> Option<String> {
    let signal = libc::WIFSIGNALED(status).then(|| libc::WTERMSIG(status))?;
    let message = format!("signal {signal} came before the program started");
    Some(message_line(&message, Some(128 + signal as u8)))
}

pub(crate) fn start_line() -> String {
    json_line("start", &[])
}

/// `status` is the loader's own wait status. With an `error`, the loader has ended the program.
pub(crate) fn exit_line(status: i32, error: Option<&str>) -> String {
    let fields = [
        (
            "status",
            libc::WIFEXITED(status).then(|| libc::WEXITSTATUS(status).to_string()),
        ),
        (
            "signal",
            libc::WIFSIGNALED(status).then(|| libc::WTERMSIG(status).to_string()),
        ),
        ("error", error.map(quote)),
    ];
    json_line("exit", &fields)
}

/// The program's end of a pipe that exec closes. It writes one byte when it tries, and two if it fails.
pub(crate) struct ExecNotice(PipeWriter);

impl ExecNotice {
    /// Nothing is left for the program's process to wait for.
    pub fn note_attempt(&self) {
        // It fails only if the supervisor has gone.
        let _ = (&self.0).write_all(&[0]);
    }
}

/// The supervisor's end.
pub(crate) struct ExecWatch {
    pipe: PipeReader,
    count: usize,
}

/// There are none without a report.
pub(crate) fn watch_exec() -> Result<(Option<ExecWatch>, Option<ExecNotice>)> {
    let ends = REPORT
        .get()
        .map(|_| pipe())
        .transpose()
        .step("make a pipe")?;
    Ok(ends
        .map(|(pipe, writer)| (ExecWatch { pipe, count: 0 }, ExecNotice(writer)))
        .unzip())
}

/// Runs `exec`, which notes its attempt. That returns only if the program does not start, and then says so and exits.
pub(crate) fn exec_or_exit(
    notice: Option<&ExecNotice>,
    exec: impl FnOnce() -> Result<std::convert::Infallible>,
) -> ! {
    let Err(error) = exec();
    notice.map(|it| (&it.0).write_all(&[0; 2]));
    error.tell();
    sandbox_sys::exit(error.status)
}

impl ExecWatch {
    /// Reads once. When the pipe has ended, it says whether the program has started.
    pub fn step(&mut self) -> Option<bool> {
        match self.pipe.read(&mut [0; 2]) {
            Ok(count @ 1..) => self.count += count,
            _ => return Some(self.count == 1),
        }
        None
    }
}

#[cfg(target_os = "linux")]
impl std::os::fd::AsFd for ExecWatch {
    fn as_fd(&self) -> std::os::fd::BorrowedFd<'_> {
        self.pipe.as_fd()
    }
}
