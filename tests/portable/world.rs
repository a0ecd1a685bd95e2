//! A scratch home and project, and servers on loopback.

use crate::binaries::binary;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::process::{self, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, thread};

pub struct World {
    root: PathBuf,
}

#[derive(Debug)]
pub struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl World {
    pub fn new() -> World {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let name = format!(
            "portable-{}-{}",
            process::id(),
            COUNT.fetch_add(1, Ordering::Relaxed)
        );
        // A view hides /tmp, and the usual place on a Mac leaves no room for a socket's name.
        let root = fs::canonicalize("/var/tmp").unwrap().join(name);
        fs::create_dir(&root).unwrap();
        for dir in ["home/project", "tmp"] {
            fs::create_dir_all(root.join(dir)).unwrap();
        }
        World { root }
    }

    /// `name` starts in the project, whose parent is the home directory.
    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join("home/project").join(name)
    }

    pub fn file(self, name: &str, text: &str) -> World {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
        self
    }

    pub fn policy(&self, text: &str) -> String {
        let path = self.root.join("policy.toml");
        fs::write(&path, text).unwrap();
        path.to_str().unwrap().into()
    }

    pub fn command(&self, program: impl Into<PathBuf>) -> Command {
        let mut command = Command::new(program.into());
        command.current_dir(self.path("")).env_clear();
        command.env("HOME", self.root.join("home"));
        command.env("TMPDIR", self.root.join("tmp"));
        command.env("PATH", "/usr/bin:/bin").stdin(Stdio::null());
        command
    }

    pub fn confined(&self, policy: &str, script: &str) -> Command {
        let mut command = self.command(binary("sandbox-load"));
        command.args(["--policy", &self.policy(policy), "sh", "-c", script]);
        command
    }

    pub fn sh(&self, policy: &str, script: &str) -> Output {
        output(&mut self.confined(policy, script))
    }

    pub fn sectool(&self, args: &[&str]) -> Output {
        output(self.command(binary("sectool")).args(args))
    }

    /// `script` starts and fails under `closed`, and then works under `open`.
    #[track_caller]
    pub fn assert_takes(&self, closed: &str, open: &str, script: &str) {
        let script = format!("if ({script}) >/dev/null; then echo worked; else echo failed; fi");
        self.sh(closed, &script).assert_stdout("failed");
        self.sh(open, &script).assert_stdout("worked");
    }

    pub fn serve_unix(&self, name: &str) {
        let listener = UnixListener::bind(self.path(name)).unwrap();
        thread::spawn(move || listener.incoming().flatten().for_each(answer));
    }
}

impl Drop for World {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.root);
    }
}

pub fn output(command: &mut Command) -> Output {
    let output = command.output().unwrap();
    Output {
        status: output.status,
        stdout: String::from_utf8_lossy(&output.stdout).trim_end().into(),
        stderr: String::from_utf8_lossy(&output.stderr).into(),
    }
}

impl Output {
    #[track_caller]
    pub fn assert_stdout(&self, expected: &str) -> &Self {
        assert_eq!(self.stdout, expected, "{self:?}");
        self
    }

    #[track_caller]
    pub fn assert_status(&self, expected: i32) -> &Self {
        assert_eq!(self.status.code(), Some(expected), "{self:?}");
        self
    }
}

/// The port of a web server that says "hello".
pub fn serve() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || listener.incoming().flatten().for_each(answer));
    port
}

fn answer(mut client: impl Read + Write) {
    let lines = BufReader::new(&mut client).lines().map_while(Result::ok);
    lines.take_while(|line| !line.is_empty()).for_each(drop);
    let _ =
        client.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\nConnection: close\r\n\r\nhello");
}
