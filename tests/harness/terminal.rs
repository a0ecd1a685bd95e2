//! A command as the foreground job of a shell on a real pseudo-terminal.

use crate::session::Stream;
use nix::fcntl::OFlag;
use nix::pty::{grantpt, posix_openpt, ptsname_r, unlockpt};
use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::termios::{LocalFlags, SetArg, tcgetattr, tcsetattr};
use nix::unistd::Pid;
use std::fs::File;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::fs::OpenOptionsExt;
use std::process::{Child, Command};

/// The shell adds lines of its own: `shell: exit 3`, `shell: killed by SIGINT`,
/// `shell: stopped by SIGTSTP`, and after `fg`, `shell: continued`.
pub struct Terminal {
    shell: Child,
    /// Unknown before the shell has started it, and once the shell has reaped it.
    job: Option<Pid>,
    device: String,
    keyboard: File,
    screen: Stream,
}

impl Terminal {
    pub(crate) fn start(mut command: Command) -> Terminal {
        let master = posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let device = ptsname_r(&master).unwrap();
        let mut options = File::options();
        let slave = options
            .read(true)
            .write(true)
            .custom_flags(libc::O_NOCTTY)
            .open(&device)
            .unwrap();
        let mut modes = tcgetattr(&slave).unwrap();
        // Only the programs' own output is on the screen, and Ctrl-C discards none of it.
        modes.local_flags.remove(LocalFlags::ECHO);
        modes.local_flags.insert(LocalFlags::NOFLSH);
        tcsetattr(&slave, SetArg::TCSANOW, &modes).unwrap();
        command
            .stdin(slave.try_clone().unwrap())
            .stdout(slave.try_clone().unwrap())
            .stderr(slave);
        let shell = command.spawn().unwrap();
        drop(command);
        let keyboard = File::from(OwnedFd::from(master));
        let screen = Stream::new(keyboard.try_clone().unwrap());
        let mut terminal = Terminal {
            shell,
            job: None,
            device,
            keyboard,
            screen,
        };
        let started = terminal.line();
        let job = started.strip_prefix("shell: started ").expect(&started);
        terminal.job = Some(Pid::from_raw(job.parse().unwrap()));
        terminal
    }

    /// The terminal's path under `/dev`.
    pub fn device(&self) -> &str {
        &self.device
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self
    }

    pub fn resize(&mut self, rows: u16, columns: u16) -> &mut Self {
        // `stty` sets one dimension at a time, and each change is a signal.
        let size = format!("resize {} {rows} {columns}", self.device);
        let status = Command::new(crate::binary("probe"))
            .args(["--after", &size, "true"])
            .status();
        assert!(status.unwrap().success());
        self
    }

    /// Signals the process that the shell started, as `kill $!` does.
    pub fn signal(&mut self, signal: Signal) -> &mut Self {
        kill(self.job.expect("the job has ended"), signal).unwrap();
        self
    }

    #[track_caller]
    pub fn wait_until_the_job_sleeps(&self) {
        let status = format!("/proc/{}/status", self.job.expect("the job has ended"));
        crate::eventually("the job sleeps", || {
            std::fs::read_to_string(&status)
                .unwrap()
                .contains("State:\tS")
        });
    }

    #[track_caller]
    pub fn line(&mut self) -> String {
        let line = self.screen.line().expect("no line came on the terminal");
        if line.starts_with("shell: exit") || line.starts_with("shell: killed") {
            self.job = None;
        }
        line
    }

    #[track_caller]
    pub fn expect(&mut self, line: &str) -> &mut Self {
        assert_eq!(self.line(), line);
        self
    }

    /// Has a serving probe try one operation, and gives its answer, such as `ok 24 80` or `EPERM`.
    #[track_caller]
    pub fn ask(&mut self, operation: &str) -> String {
        let line = self.press(&format!("{operation}\n")).line();
        line.split_once(" => ").expect(&line).1.to_owned()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if let (Some(job), Ok(None)) = (self.job, self.shell.try_wait()) {
            killpg(job, Signal::SIGKILL).ok();
        }
        self.shell.kill().ok();
        self.shell.wait().ok();
    }
}
