//! What a helper could do if it were taken over. The test makes the calls in its place, by ptrace.

use crate::injector::{self, Event};
use harness::promise::HELPERS;
use harness::*;
use nix::errno::Errno;
use nix::sys::ptrace;
use nix::sys::uio::{RemoteIoVec, process_vm_writev};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use std::io::IoSlice;

type Outcome = Result<u64, Errno>;

const JUDGE: &str = "sandbox-judge";

/// A process that is stopped at the entry of a call.
struct Puppet(Pid);

impl Puppet {
    /// Puts `bytes` below its stack, and returns their address.
    fn put(&self, bytes: &[u8]) -> u64 {
        let base = ptrace::getregs(self.0).unwrap().rsp - 2048;
        let target = RemoteIoVec {
            base: base as usize,
            len: bytes.len(),
        };
        process_vm_writev(self.0, &[IoSlice::new(bytes)], &[target]).unwrap();
        base
    }

    fn put_path(&self, path: &str) -> u64 {
        self.put(format!("{path}\0").as_bytes())
    }

    fn step(&self) -> WaitStatus {
        ptrace::syscall(self.0, None).unwrap();
        waitpid(self.0, Some(WaitPidFlag::__WALL)).unwrap()
    }

    /// Makes another call first, and leaves the process at the entry of its own again.
    fn call(&self, number: i64, [rdi, rsi, rdx]: [u64; 3]) -> Outcome {
        let own = ptrace::getregs(self.0).unwrap();
        let other = libc::user_regs_struct {
            orig_rax: number as u64,
            rdi,
            rsi,
            rdx,
            ..own
        };
        ptrace::setregs(self.0, other).unwrap();
        if let WaitStatus::PtraceEvent(_, _, libc::PTRACE_EVENT_EXEC) = self.step() {
            return Ok(0);
        }
        let result = ptrace::getregs(self.0).unwrap().rax as i64;
        // The `syscall` instruction has two bytes.
        let again = libc::user_regs_struct {
            rip: own.rip - 2,
            rax: own.orig_rax,
            ..own
        };
        ptrace::setregs(self.0, again).unwrap();
        self.step();
        u64::try_from(result).map_err(|_| Errno::from_raw(-result as i32))
    }

    fn open(&self, path: &str, flags: i32) -> Outcome {
        self.call(
            libc::SYS_openat,
            [libc::AT_FDCWD as u64, self.put_path(path), flags as u64],
        )
    }

    fn connect(&self, path: &str) -> Outcome {
        let socket = self.call(
            libc::SYS_socket,
            [libc::AF_UNIX as u64, libc::SOCK_STREAM as u64, 0],
        )?;
        let address = [&(libc::AF_UNIX as u16).to_ne_bytes(), path.as_bytes()].concat();
        self.call(
            libc::SYS_connect,
            [socket, self.put(&address), address.len() as u64],
        )
    }

    fn execute(&self, path: &str) -> Outcome {
        self.call(libc::SYS_execve, [self.put_path(path), 0, 0])
    }
}

/// From inside `helper`: opens a key, connects to a socket of the host, and executes a program. That
/// happens just before its confinement, or just after.
fn attempts(
    world: &World,
    helper: &str,
    flags: &str,
    setup: &str,
    is_confined: bool,
) -> [Outcome; 3] {
    let guard = if helper == JUDGE {
        "fs.guard = 'kept'"
    } else {
        ""
    };
    let policy = world.policy(&format!(
        "fs.write = '.'\nsecrets.API_KEY.hosts = 'api.test'\nnet.local = true\n{guard}"
    ));
    let args = format!("--policy {policy} {flags} probe 'write new'");
    let (mut outcomes, mut has_filter) = (None, false);
    injector::trace(
        world.direct().after(setup),
        &args,
        "the attempts",
        |event| {
            let Event::Call(pid, _, number) = event else {
                return true;
            };
            let mut registers = ptrace::getregs(pid).unwrap();
            // Otherwise the test could not write the arguments of its calls.
            if number == libc::SYS_prctl && registers.rdi == libc::PR_SET_DUMPABLE as u64 {
                registers.rsi = 1;
                ptrace::setregs(pid, registers).unwrap();
            }
            let field =
                |name: &str| std::fs::read_to_string(format!("/proc/{pid}/{name}")).unwrap();
            // The program has the broker's name until its exec, but is not a child of init.
            let parent = || {
                field("stat")
                    .rsplit_once(") ")
                    .unwrap()
                    .1
                    .split(' ')
                    .nth(1)
                    .unwrap()
                    .to_owned()
            };
            let name_of = |pid: &str| std::fs::read_to_string(format!("/proc/{pid}/comm")).unwrap();
            if field("comm").trim() != helper || name_of(&parent()).trim() == helper {
                return true;
            }
            // A helper whose filter were taken out would never get there, and that fails the test too.
            let is_due = if is_confined {
                has_filter
            } else {
                number == libc::SYS_landlock_create_ruleset
            };
            has_filter |= number == libc::SYS_seccomp;
            if is_due {
                let puppet = Puppet(pid);
                outcomes = Some([
                    puppet.open(&world.absolute("~/.ssh/id_ed25519"), libc::O_RDONLY),
                    puppet.connect(&world.absolute("~/socket")),
                    puppet.execute("/usr/bin/true"),
                ]);
            }
            !is_due
        },
    );
    outcomes.unwrap_or_else(|| panic!("{helper} was never confined"))
}

fn assert_confined(helper: &str, flags: &str, setup: &str) {
    check(HELPERS, |world| {
        if !host().namespaces || host().landlock < 9 {
            cannot_run("it needs user namespaces, and Landlock for Unix sockets (Linux 7.1)");
        }
        let server = Server::unix(world, "~/socket");
        let confined = attempts(world, helper, flags, setup, true);
        // Landlock gives EACCES and seccomp EPERM. The broker makes Unix sockets for the program.
        let connect = if helper == "sandbox-broker" {
            Errno::EACCES
        } else {
            Errno::EPERM
        };
        // The judge may execute git.
        let execute = if helper == JUDGE {
            Errno::EACCES
        } else {
            Errno::EPERM
        };
        assert_eq!(confined, [Errno::EACCES, connect, execute].map(Err));
        server.assert_untouched();
        let unconfined = attempts(world, helper, flags, setup, false);
        assert!(unconfined.iter().all(Outcome::is_ok), "{unconfined:?}");
        server.assert_reached();
    });
}

#[test]
fn the_gateway_reaches_no_key_socket_or_program() {
    assert_confined("sandbox-gateway", "", "pid");
    assert_confined("sandbox-gateway", "", "forbid-user-namespaces");
}

#[test]
fn the_broker_reaches_no_key_socket_or_program() {
    assert_confined("sandbox-broker", "", "forbid-user-namespaces");
}

#[test]
fn the_observer_reaches_no_key_socket_or_program() {
    assert_confined("sandbox-broker", "--explain", "pid");
    assert_confined("sandbox-broker", "--explain", "forbid-user-namespaces");
}

#[test]
fn the_scanner_reaches_no_key_socket_or_program() {
    assert_confined("sandbox-scanner", "--review", "pid");
}

#[test]
fn the_judge_reaches_no_key_socket_or_other_program() {
    assert_confined(JUDGE, "", "pid");
    assert_confined(JUDGE, "", "forbid-user-namespaces");
}
