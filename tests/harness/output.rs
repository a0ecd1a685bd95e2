//! What a command did, and assertions about it.

use nix::sys::signal::Signal;
use std::fmt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

/// Landlock, seccomp, a read-only mount and a mount point each have their own way of saying no.
const DENIALS: [&str; 4] = ["EACCES", "EPERM", "EROFS", "EBUSY"];

pub struct Output {
    pub(crate) command: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Output {
            command,
            status,
            stdout,
            stderr,
        } = self;
        write!(
            f,
            "$ {command}\n{status}\nstdout:\n{stdout}stderr:\n{stderr}"
        )
    }
}

impl Output {
    /// The probe's answer to each operation: `ok`, `ok VALUE` or the name of an errno.
    pub fn answers(&self) -> Vec<&str> {
        self.stdout
            .lines()
            .filter_map(|line| Some(line.split_once(" => ")?.1))
            .collect()
    }

    /// Whether every operation succeeded.
    pub fn succeeded(&self) -> bool {
        self.all(|answer| answer == "ok" || answer.starts_with("ok "))
    }

    /// What the last operation gave; all must have succeeded.
    #[track_caller]
    pub fn value(&self) -> String {
        self.assert_ok().answers().last().unwrap()[2..]
            .trim_start()
            .to_owned()
    }

    #[track_caller]
    pub fn assert_ok(&self) -> &Self {
        self.require(self.succeeded(), "every operation to succeed")
    }

    #[track_caller]
    pub fn assert_value(&self, value: &str) -> &Self {
        self.require(self.value() == value, &format!("the value `{value}`"))
    }

    #[track_caller]
    pub fn assert_answers(&self, answers: &[&str]) -> &Self {
        self.require(
            self.answers() == answers,
            &format!("the answers {answers:?}"),
        )
    }

    #[track_caller]
    pub fn assert_denied(&self) -> &Self {
        self.assert_denied_or(&[])
    }

    /// Every operation was denied, or failed with one of `errors`.
    #[track_caller]
    pub fn assert_denied_or(&self, errors: &[&str]) -> &Self {
        self.assert_errno(&[&DENIALS, errors].concat())
    }

    /// Every operation failed with one of `errors`.
    #[track_caller]
    pub fn assert_errno(&self, errors: &[&str]) -> &Self {
        let holds = self.all(|answer| errors.contains(&answer));
        self.require(
            holds,
            &format!("every operation to fail with one of {errors:?}"),
        )
    }

    #[track_caller]
    pub fn assert_status(&self, status: i32) -> &Self {
        self.require(
            self.status.code() == Some(status),
            &format!("exit status {status}"),
        )
    }

    #[track_caller]
    pub fn assert_killed_by(&self, signal: Signal) -> &Self {
        self.require(
            self.status.signal() == Some(signal as i32),
            &format!("death by {signal}"),
        )
    }

    /// The command succeeded and printed `text`, give or take a final newline.
    #[track_caller]
    pub fn assert_stdout(&self, text: &str) -> &Self {
        self.assert_status(0).require(
            self.stdout.trim_end() == text,
            &format!("the output `{text}`"),
        )
    }

    /// Standard error mentions `text`.
    #[track_caller]
    pub fn assert_says(&self, text: &str) -> &Self {
        self.require(
            self.stderr.contains(text),
            &format!("a message with `{text}`"),
        )
    }

    #[track_caller]
    pub fn assert_silent(&self) -> &Self {
        self.require(self.stderr.is_empty(), "nothing on standard error")
    }

    /// The loader gave up with one of its own statuses and a message, and the program printed nothing.
    #[track_caller]
    pub fn assert_not_started(&self) -> &Self {
        let holds = matches!(self.status.code(), Some(125..=127)) && self.stdout.is_empty();
        self.require(holds, "the program not to start")
            .assert_says("sandbox-load")
    }

    /// The loader refused, and named `cause`.
    #[track_caller]
    pub fn assert_refused(&self, cause: &str) -> &Self {
        self.assert_not_started()
            .assert_status(125)
            .assert_says(cause)
    }

    fn all(&self, holds: impl Fn(&str) -> bool) -> bool {
        let answers = self.answers();
        self.status.success() && !answers.is_empty() && answers.into_iter().all(holds)
    }

    #[track_caller]
    fn require(&self, holds: bool, expected: &str) -> &Self {
        assert!(holds, "expected {expected}\n{self}");
        self
    }
}
