//! `--explain`: for each call that seccomp reports, the plan's own answer to it.
//!
//! The observer only watches. A call that it lets continue is still the kernel's to deny.

mod advice;
mod attempt;
mod calls;
mod files;
mod harmless;
mod variables;

pub use attempt::{Attempt, decode, names_a_target};
pub use harmless::{is_harmless_call, is_harmless_path};

use crate::caller::Caller;
use crate::gateway::GatewayLink;
use crate::inherited::{self, OpenFile};
use crate::listeners::{Listeners, is_served_outside};
use advice::{Adviser, is_git_server, served_repository};
use nix::errno::Errno;
use nix::unistd::Pid;
use policy_format::Rule;
use policy_format::net::Host;
use policy_format::syscalls::Syscall;
use policy_format::text::escape;
use sandbox_events::{Denial, Program, Reporter};
use sandbox_plan::decide::{Cause, Caveat, Decider, Decision, Operation};
use sandbox_plan::{Context, DNS_PORT, Ip, Plan, in_process_directory, within};
use sandbox_sys::process_tree;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The policy's system call profile. Under `--explain`, seccomp leaves its denials to the observer.
pub struct Profile<'a> {
    /// The error that a call with these arguments gets, if it is denied.
    pub error: &'a dyn Fn(Syscall, &[u64; 6]) -> Option<Errno>,
    /// The calls whose denials seccomp does not report.
    pub unseen: &'a [&'a str],
}

/// What the observer needs to know of the run, besides its plan.
pub struct Surroundings {
    pub gateway: Option<GatewayLink>,
    pub proxy_port: Option<u16>,
    /// The host's, if the run has a network namespace.
    pub host_listeners: Option<Listeners>,
    pub inherited: Vec<OpenFile>,
}

pub struct Observer<'a> {
    plan: &'a Plan,
    adviser: Adviser<'a>,
    decider: Decider<'a>,
    reporter: Reporter,
    profile: Profile<'a>,
    surroundings: Surroundings,
    /// The process id of the program. Until its exec there is none, and the caller is the loader.
    main: Option<u32>,
    /// The process that is about to become git's server for a push or a fetch.
    git_server: Option<u32>,
    /// The directories above the project that a program has listed on its way down from the root.
    walked: BTreeSet<(u32, PathBuf)>,
    dropped: variables::Dropped<'a>,
}

impl<'a> Observer<'a> {
    pub fn new(
        plan: &'a Plan,
        context: &'a Context,
        reporter: Reporter,
        profile: Profile<'a>,
        surroundings: Surroundings,
    ) -> Self {
        let decider = Decider::new(plan, context);
        let unseen = profile
            .unseen
            .iter()
            .filter_map(|name| Syscall::named(name));
        for call in unseen.filter(|call| !decider.call(*call).is_allowed) {
            reporter.note_blind_spot(format!("uses of {call}, which the policy denies"));
        }
        if plan.policy.has(&Rule::Kill) {
            let kill = Rule::Kill;
            reporter.note_blind_spot(format!("which calls end a process, while {kill}"));
        }
        if plan
            .files
            .as_ref()
            .is_some_and(|it| it.has_shared_directories())
        {
            reporter.note_blind_spot("which terminals and shared memory it is denied".into());
        }
        let adviser = Adviser::new(context);
        // The loader's own exec is not observed.
        if let Some(program) = &context.program
            && let Ok(start) = decider.path(Operation::Execute, program)
            && let (Cause::ThirtyTwoBit, Some(path)) = (start.cause, &start.path)
            && let Some(denial) = adviser.denial(&decider, "execute", escape(path), &start)
        {
            reporter.record(denial);
        }
        Observer {
            plan,
            adviser,
            decider,
            reporter,
            profile,
            surroundings,
            main: None,
            git_server: None,
            walked: BTreeSet::new(),
            dropped: variables::Dropped::new(plan),
        }
    }

    /// Records what the call will be denied. Returns the error of a call that the profile denies.
    pub fn see(&mut self, caller: &Caller) -> nix::Result<()> {
        let call = caller.syscall().ok_or(Errno::ENOSYS)?;
        if let Some(errno) = (self.profile.error)(call, &caller.call.data.args) {
            self.record(self.denied_call(call, caller), caller);
            return Err(errno);
        }
        if self.main.is_none() {
            self.main = call.name().starts_with("execve").then_some(caller.call.pid);
            return Ok(());
        }
        self.decider.look_through(caller.proc("root").into());
        match attempt::decode(call, caller, Some(self.plan)) {
            Ok(mut attempts) => {
                if self
                    .git_server
                    .take_if(|it| *it == caller.call.pid)
                    .is_some()
                {
                    attempts.extend(git_servers_first_read(caller));
                }
                for attempt in &attempts {
                    if let Some(denial) = self.judge(attempt, caller) {
                        self.record(denial, caller);
                    }
                }
            }
            Err(Errno::EPERM | Errno::EACCES) => self.reporter.note_blind_spot(format!(
                "what {} asks for: it forbids looking at its memory",
                caller.program()
            )),
            // The call fails too.
            Err(_) => {}
        }
        Ok(())
    }

    /// Records that a change to `path` is held. The `caller` may be a later one than its writer.
    pub fn note_held(&self, path: &Path, caller: Option<&Caller>) {
        let decision = self.decider.held_at(path);
        if let Some(denial) = decision.and_then(|it| self.denial("write", escape(path), &it)) {
            let is_writer = |it: &&Caller| {
                it.syscall()
                    .is_some_and(|it| !it.name().starts_with("execve"))
            };
            let program = caller.filter(is_writer).map(|it| self.program(it));
            self.reporter.record(Denial { program, ..denial })
        }
    }

    fn record(&self, denial: Denial, caller: &Caller) {
        let program = Some(self.program(caller));
        self.reporter.record(Denial { program, ..denial })
    }

    fn judge(&mut self, attempt: &Attempt, caller: &Caller) -> Option<Denial> {
        match attempt {
            Attempt::Path(operation, path) => self.judge_path(*operation, path, caller),
            Attempt::Metadata(path) if self.plan.guards_metadata_at(path) => Some(Denial {
                operation: "change".into(),
                ..self.judge_path(Operation::Write, path, caller)?
            }),
            Attempt::Rename(from, to) => {
                let decision = self.decider.rename(from, to).ok()?;
                let target = format!("{} to {}", escape(from), escape(to));
                Some(Denial {
                    // Programs copy instead.
                    is_harmless: decision.cause == Cause::Crossing,
                    ..self.denial("rename", target, &decision)?
                })
            }
            Attempt::Connect(target) => self.judge_connect(*target, caller),
            Attempt::Aim(target) if target.port() == DNS_PORT => {
                self.reporter.note_client(self.program(caller));
                None
            }
            Attempt::Bind(address) => self.judge_bind(address.port()),
            // With `local`, it may be the run's own.
            Attempt::Abstract(name) if !self.plan.network.local => {
                let decision = self.decider.abstract_socket();
                self.denial("connect", format!("@{}", escape(name)), &decision)
            }
            Attempt::Metadata(_) | Attempt::Aim(_) | Attempt::Abstract(_) => None,
        }
    }

    fn judge_path(&mut self, operation: Operation, path: &Path, caller: &Caller) -> Option<Denial> {
        if operation == Operation::Execute && is_git_server(path) {
            self.git_server = Some(caller.call.pid);
        }
        let decision = self.decider.path(operation, path).ok()?;
        if decision.is_allowed && matches!(operation, Operation::Read | Operation::Execute) {
            let missed = self
                .dropped
                .wanted_by(operation, decision.path.as_deref()?, caller);
            missed.into_iter().for_each(|it| self.record(it, caller));
        }
        let real = decision.path.as_deref().filter(|_| !decision.is_allowed)?;
        // Only the judge knows whether a change is held.
        if matches!(decision.cause, Cause::Held(_))
            || self.is_inherited(operation, real)
            || (decision.cause == Cause::OtherProcess && self.is_own_process(real))
            || (operation == Operation::Connect && self.may_be_own_socket(real))
        {
            return None;
        }
        let name = caller.name();
        if let denial @ Some(_) =
            (self.adviser).repository_denial(&self.decider, &name, operation, &decision)
        {
            return denial;
        }
        let word = match operation {
            Operation::Read | Operation::List if real.is_dir() => "list",
            Operation::Read | Operation::List => "read",
            Operation::Write => "write",
            Operation::Create | Operation::MakeDirectory => "create",
            Operation::Remove => "remove",
            Operation::Execute => "execute",
            Operation::Connect => "connect",
        };
        // `mkdir -p` opens each directory on its way, and does without where it cannot.
        let is_walk =
            word == "list" && (self.is_walk_to_project(real, caller.call.pid) || name == b"mkdir");
        // Many ways to make nested directories try the innermost first, and then make its parents.
        let is_retried =
            operation == Operation::MakeDirectory && matches!(decision.cause, Cause::Private(_));
        // The decider has followed /proc/self to this process.
        let shown = match in_process_directory(real) {
            Some((process, rest)) if process == std::process::id() => {
                Path::new("/proc/self").join(rest)
            }
            _ => real.into(),
        };
        Some(Denial {
            is_harmless: is_walk || is_retried || is_harmless_path(operation, real),
            ..self.denial(word, escape(shown), &decision)?
        })
    }

    fn is_inherited(&self, operation: Operation, path: &Path) -> bool {
        let needed = match operation {
            Operation::Read => libc::O_RDONLY,
            Operation::Write => libc::O_WRONLY,
            _ => return false,
        };
        nix::sys::stat::stat(path)
            .is_ok_and(|it| inherited::allows(&self.surroundings.inherited, &it, needed))
    }

    /// Whether `path` in /proc is about a process of the run. In a pid namespace, no other is there.
    fn is_own_process(&self, path: &Path) -> bool {
        let pid = path
            .iter()
            .nth(2)
            .and_then(|pid| pid.to_str()?.parse().ok());
        (self.plan.view.as_ref()).is_some_and(|view| view.has_pid_namespace)
            || pid.is_some_and(|pid| process_tree::is_descendant(Pid::from_raw(pid)))
    }

    fn may_be_own_socket(&self, path: &Path) -> bool {
        let is_writable = |decision: Decision| decision.is_allowed;
        let made = self.decider.path(Operation::Remove, path);
        self.plan.network.local && made.is_ok_and(is_writable)
    }

    /// Bun and esbuild open each directory from the root to the project.
    fn is_walk_to_project(&mut self, dir: &Path, thread: u32) -> bool {
        let is_next =
            (dir.parent()).is_none_or(|above| self.walked.contains(&(thread, above.into())));
        let is_walk = is_next && within(&self.plan.cwd, dir) && dir != self.plan.cwd;
        if is_walk {
            self.walked.insert((thread, dir.into()));
        }
        is_walk
    }

    /// The broker and the gateway report what gets as far as them.
    fn judge_connect(&self, target: SocketAddr, caller: &Caller) -> Option<Denial> {
        let (network, port) = (&self.plan.network, target.port());
        self.reporter.note_client(self.program(caller));
        // The kernel takes the unspecified address for loopback.
        let target = match target.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => (Ipv4Addr::LOCALHOST, port).into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => (Ipv6Addr::LOCALHOST, port).into(),
            _ => target,
        };
        let host = match &self.surroundings.gateway {
            Some(gateway) if network.ip == Ip::Private => gateway.host_at(target.ip()),
            _ => Host::Ip(target.ip()),
        };
        let is_loopback = target.ip().is_loopback();
        let reaches_gateway = match host {
            _ if is_loopback
                && [Some(DNS_PORT), self.surroundings.proxy_port].contains(&Some(port)) =>
            {
                true
            }
            Host::Ip(_) if !is_loopback => false,
            _ => network.gateway_ports().contains(&port),
        };
        if network.ip != Ip::Private || reaches_gateway {
            return None;
        }
        let decision = self.decider.host(&host, port);
        let shown = format!("{host}:{port}");
        if decision.caveat == Some(Caveat::OwnServers)
            && (self.surroundings.host_listeners.as_ref())
                .is_some_and(|host| is_served_outside(host, target, caller))
        {
            return Some(Denial {
                operation: "connect".into(),
                reason: "the run serves nothing there, and no rule grants the host's server".into(),
                add: shown.parse().ok().map(Rule::Allow),
                target: shown,
                ..Denial::default()
            });
        }
        self.denial("connect", shown, &decision)
    }

    fn judge_bind(&self, port: u16) -> Option<Denial> {
        let network = &self.plan.network;
        if network.ip == Ip::Private
            && network.local
            && port != 0
            && !network.listen.contains(&port)
        {
            return Some(Denial {
                operation: "listen".into(),
                target: format!("on port {port}"),
                reason: "the run can reach this server, but the host cannot".into(),
                add: Some(Rule::Listen(port)),
                ..Denial::default()
            });
        }
        let is_allowed = network.local || network.ip == Ip::Unrestricted;
        (!is_allowed && port != 0 && !network.listen.contains(&port)).then(|| Denial {
            operation: "listen".into(),
            target: format!("on port {port}"),
            reason: "no rule grants it; net.listen also lets the host reach it".into(),
            add: Some(Rule::Local),
            ..Denial::default()
        })
    }

    fn denial(&self, operation: &'static str, target: String, it: &Decision) -> Option<Denial> {
        self.adviser.denial(&self.decider, operation, target, it)
    }

    fn program(&self, caller: &Caller) -> Program {
        let is_thread_of = |main| Path::new(&caller.proc(&format!("task/{main}"))).exists();
        Program {
            name: caller.program(),
            is_main: self.main.is_some_and(is_thread_of),
        }
    }
}

/// The first read of a server that git has just started. If the view hides its repository, the
/// server gives up after a `stat`, which is not reported.
fn git_servers_first_read(caller: &Caller) -> Option<Attempt> {
    let words = std::fs::read(caller.proc("cmdline")).ok()?;
    let argument = OsStr::from_bytes(words.rsplit(|byte| *byte == 0).nth(1)?);
    let repository = served_repository(&caller.link("cwd").ok()?.join(argument))?;
    Some(Attempt::Path(Operation::Read, repository.join("HEAD")))
}
