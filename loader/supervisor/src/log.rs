//! The `--log` file. The program decides much of what is written there, so an earlier run must not
//! get to decide where.

use nix::fcntl::{FcntlArg, OFlag, fcntl, openat};
use nix::sys::stat::Mode;
use policy_format::text::escape;
use sandbox_plan::platform::open_exact;
use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

/// How many bytes of records wait in memory while the file takes none.
const MAX_WAITING: usize = 4 << 20;

/// `path` is absolute.
pub fn open(path: &Path) -> io::Result<File> {
    // These name the caller's own descriptors.
    if ["/dev/stdout", "/dev/stderr"]
        .iter()
        .any(|it| path == Path::new(it))
        || ["/dev/fd", "/proc/self/fd"]
            .map(Path::new)
            .iter()
            .any(|it| path.parent() == Some(it))
    {
        return File::options().append(true).open(path);
    }
    // One at the top, such as /tmp on a Mac, is the system's.
    let is_link = |step: &&Path| step.iter().count() > 2 && step.is_symlink();
    if let Some(link) = path.ancestors().find(is_link) {
        let link = escape(link);
        return Err(io::Error::other(format!(
            "{link} is a symlink; give the real path"
        )));
    }
    let (dir, name) = path
        .parent()
        .zip(path.file_name())
        .ok_or(io::ErrorKind::IsADirectory)?;
    // A FIFO that nobody reads must not hold the start up.
    let flags = OFlag::O_WRONLY | OFlag::O_APPEND | OFlag::O_CREAT | OFlag::O_CLOEXEC;
    let flags = flags | OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_NOCTTY;
    let dir = open_exact(dir.canonicalize()?)?;
    let file = File::from(openat(&dir, name, flags, Mode::S_IRUSR | Mode::S_IWUSR)?);
    if file.metadata()?.nlink() > 1 {
        return Err(io::Error::other("it has other hard links"));
    }
    fcntl(&file, FcntlArg::F_SETFL(OFlag::O_APPEND))?;
    // A crash or a full disk may have cut the last line short, and the next must not continue it.
    let flags = OFlag::O_CLOEXEC | OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_NOCTTY;
    let mut last = [b'\n'];
    if let Some(end) = file.metadata()?.len().checked_sub(1)
        && let Ok(reader) = openat(&dir, name, flags, Mode::empty())
        && File::from(reader).read_at(&mut last, end).is_ok()
        && last != [b'\n']
    {
        (&file).write_all(b"\n")?;
    }
    Ok(file)
}

/// Appends whole lines. Those that the file does not take wait, and are tried again with the next.
pub struct Log {
    file: File,
    waiting: VecDeque<String>,
    waiting_bytes: usize,
    /// How many lines found no room to wait.
    dropped: usize,
    /// The file ends in a part of a line that could not be taken back.
    is_torn: bool,
    has_warned: bool,
}

impl Log {
    pub fn new(file: File) -> Log {
        Log {
            file,
            waiting: VecDeque::new(),
            waiting_bytes: 0,
            dropped: 0,
            is_torn: false,
            has_warned: false,
        }
    }

    /// Returns a warning, the first time that the file takes no line.
    pub fn append(&mut self, line: String) -> Option<String> {
        if self.waiting_bytes + line.len() <= MAX_WAITING {
            self.waiting_bytes += line.len();
            self.waiting.push_back(line);
        } else {
            self.dropped += 1;
        }
        let error = self.write_waiting().err()?;
        let is_first = !std::mem::replace(&mut self.has_warned, true);
        is_first.then(|| format!("warning: cannot write the log, and will keep trying: {error}"))
    }

    /// Tries a last time. Returns a message with the lines that are still waiting, if any is lost.
    pub fn finish(&mut self) -> Option<String> {
        let error = self.write_waiting().err();
        let lost = self.dropped + self.waiting.len();
        let mut message =
            (lost > 0).then(|| format!("the log lacks {lost} of this run's records"))?;
        if let Some(error) = error {
            message += &format!(": {error}\n  here are {} of them:\n", self.waiting.len());
            message.extend(self.waiting.drain(..));
        }
        Some(message.trim_end().into())
    }

    fn write_waiting(&mut self) -> io::Result<()> {
        while let Some(line) = self.waiting.front() {
            if self.is_torn {
                (&self.file).write_all(b"\n")?;
                self.is_torn = false;
            }
            // One call as a rule, so that the lines of several runs do not mix.
            let mut written = 0;
            while written < line.len() {
                match (&self.file).write(&line.as_bytes()[written..]) {
                    Ok(count @ 1..) => written += count,
                    failed => {
                        self.is_torn = written > 0 && self.take_back(written as u64).is_none();
                        return Err(failed.err().unwrap_or(io::ErrorKind::WriteZero.into()));
                    }
                }
            }
            self.waiting_bytes -= line.len();
            self.waiting.pop_front();
        }
        Ok(())
    }

    /// Removes the last `count` bytes that were written, unless another run has appended since.
    fn take_back(&self, count: u64) -> Option<()> {
        let end = (&self.file).stream_position().ok()?;
        let is_last = self.file.metadata().ok()?.len() == end;
        self.file
            .set_len(end.checked_sub(count).filter(|_| is_last)?)
            .ok()
    }
}
