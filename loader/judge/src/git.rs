//! Asking git. Every question that the judge or `sectool` has for git goes through here.
//!
//! A repository's configuration can name programs to run and remotes to fetch from, and a confined
//! program may have written it. So those settings are overridden.

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use policy_format::text::Escaped;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

const TIME_LIMIT: Duration = Duration::from_secs(30);
const LARGEST_ANSWER: usize = 64 << 20;
/// A hook that starts `sectool` has these set, and they would send git to another repository.
const REPOSITORY_VARIABLES: [&str; 7] = [
    "GIT_DIR",
    "GIT_COMMON_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",
];

/// One git command that is being put together.
pub struct Git(Command);

impl Git {
    /// `command` starts git, with no argument yet.
    pub fn new(mut command: Command) -> Git {
        for name in REPOSITORY_VARIABLES {
            command.env_remove(name);
        }
        command.stdin(Stdio::null());
        Git(command)
    }

    /// In the repository that git finds from `dir`.
    pub fn in_directory(self, dir: &Path) -> Git {
        self.args(["-c", "core.fsmonitor=", "-c", "core.hooksPath=/dev/null"])
            .args(["--no-pager", "--no-replace-objects", "--literal-pathspecs"])
            .env("GIT_ALLOW_PROTOCOL", "none")
            .env("GIT_NO_LAZY_FETCH", "1")
            .env("GIT_OPTIONAL_LOCKS", "0")
            .args([OsStr::new("-C"), dir.as_os_str()])
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Git {
        self.0.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Git {
        self.0.env(name, value);
        self
    }

    pub fn input(mut self, file: File) -> Git {
        self.0.stdin(file);
        self
    }

    #[cfg(target_os = "linux")]
    pub fn input_bytes(self, bytes: &[u8]) -> io::Result<Git> {
        use nix::sys::memfd::{MFdFlags, memfd_create};
        let file = File::from(memfd_create("input", MFdFlags::MFD_CLOEXEC)?);
        std::os::unix::fs::FileExt::write_all_at(&file, bytes, 0)?;
        Ok(self.input(file))
    }

    /// What git prints. Any status but 0 is an error, as is too long a wait or too large an answer.
    /// What git itself has given up on is `InvalidData`.
    pub fn answer(self) -> io::Result<Vec<u8>> {
        self.answer_with_status(&[0])
    }

    /// For a command that exits 1 when it finds nothing.
    pub fn matches(self) -> io::Result<Vec<u8>> {
        self.answer_with_status(&[0, 1])
    }

    fn answer_with_status(mut self, expected: &[i32]) -> io::Result<Vec<u8>> {
        let command = self.0.stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn()?;
        let outputs = read_outputs(&mut child).inspect_err(|_| _ = child.kill());
        let status = child.wait()?;
        let [answer, errors] = outputs?;
        if status.code().is_some_and(|code| expected.contains(&code)) {
            return Ok(answer);
        }
        let mut lines = errors.trim_ascii().split(|byte| *byte == b'\n');
        let kind = if status.code() == Some(128) {
            ErrorKind::InvalidData
        } else {
            ErrorKind::Other
        };
        Err(io::Error::new(
            kind,
            match lines.next_back() {
                Some(line @ [_, ..]) => format!("git: {}", Escaped(&line[..line.len().min(200)])),
                _ => format!("git ended with {status}"),
            },
        ))
    }
}

/// Standard output and standard error.
fn read_outputs(child: &mut Child) -> io::Result<[Vec<u8>; 2]> {
    let pipes = [
        child.stdout.take().map(OwnedFd::from),
        child.stderr.take().map(OwnedFd::from),
    ];
    let mut open: Vec<_> = pipes
        .into_iter()
        .flatten()
        .map(File::from)
        .enumerate()
        .collect();
    let (mut outputs, mut buffer) = ([Vec::new(), Vec::new()], vec![0; 64 << 10]);
    let deadline = Instant::now() + TIME_LIMIT;
    while !open.is_empty() {
        let fds = open
            .iter()
            .map(|it| PollFd::new(it.1.as_fd(), PollFlags::POLLIN));
        let mut fds: Vec<_> = fds.collect();
        let left = deadline.saturating_duration_since(Instant::now());
        poll(
            &mut fds,
            PollTimeout::try_from(left).map_err(io::Error::other)?,
        )?;
        let ready = fds.iter().position(|fd| fd.any() != Some(false));
        let Some(ready) = ready.filter(|_| !left.is_zero()) else {
            return Err(io::Error::other("git took too long"));
        };
        let (stream, pipe) = &mut open[ready];
        match pipe.read(&mut buffer)? {
            0 => drop(open.remove(ready)),
            length if outputs[*stream].len() + length > LARGEST_ANSWER => {
                return Err(io::Error::other("git's answer is too large"));
            }
            length => outputs[*stream].extend_from_slice(&buffer[..length]),
        }
    }
    Ok(outputs)
}

/// The name that git gives an object, in hexadecimal.
pub fn object_id(kind: &str, bytes: &[u8], hash: &'static ring::digest::Algorithm) -> String {
    let mut context = ring::digest::Context::new(hash);
    context.update(format!("{kind} {}\0", bytes.len()).as_bytes());
    context.update(bytes);
    hex(context.finish().as_ref())
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|it| format!("{it:02x}")).collect()
}
