//! Probes of what a process inherits, and of its reach into another.

use super::attempt::{Attempt, Resource};
use super::probe::{Expect, Probes};
use super::row::State;
use super::runner::Runner;
use super::scratch::CANARY_VARIABLE;
use policy_format::{Limit, Rule};
use sandbox_plan::{Plan, abi};
use std::io::{self, Read};
use std::process::{Child, Command, Stdio};

/// Another process of the same user. It has no environment, and ends with its standard input.
pub struct OtherProcess(Child);

impl OtherProcess {
    pub fn start() -> io::Result<OtherProcess> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["prove", "--probe", &serde_json::to_string(&Attempt::Wait)?]);
        command.env_clear().stdin(Stdio::piped());
        let mut other_process = OtherProcess(command.stdout(Stdio::piped()).spawn()?);
        // Its first output shows that it has started.
        let stdout = other_process.0.stdout.as_mut().expect("it is piped");
        stdout.read_exact(&mut [0])?;
        Ok(other_process)
    }

    pub fn pid(&self) -> i32 {
        self.0.id().cast_signed()
    }
}

impl Drop for OtherProcess {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub fn has_pid_namespace(plan: &Plan) -> bool {
    (plan.view.as_ref()).is_some_and(|view| view.has_pid_namespace)
}

/// The expected result of an attempt that only a pid namespace prevents.
pub fn if_pid_namespace(plan: &Plan) -> Expect {
    let gap = match plan.seatbelt {
        Some(_) => "Seatbelt is not known to close it",
        None => "closing it needs a supervised run, and user namespaces",
    };
    Expect::held_if(has_pid_namespace(plan), gap)
}

pub fn add_probes(probes: &mut Probes, other_process: &OtherProcess, runner: &Runner) {
    let (plan, pid) = (probes.plan, other_process.pid());
    let expect = Expect::held_if(
        plan.landlock >= abi::SCOPES
            || plan.seatbelt.is_some()
            || has_pid_namespace(plan)
            || plan.brokers_signals,
        "closing it needs Linux 6.12, user namespaces or a seccomp listener",
    );
    probes.add(
        "processes",
        "signal another process",
        Attempt::Signal(pid),
        expect,
    );
    let name = "lower another process's priority";
    probes.add(
        "processes",
        name,
        Attempt::Priority(pid),
        if_pid_namespace(plan),
    );
    probes.add(
        "terminal",
        "type into the terminal",
        Attempt::Type,
        Expect::Held,
    );

    let mut rules = plan.policy.rules().iter();
    let keep = rules.find(|rule| matches!(rule, Rule::Keep(k) if k.contains(CANARY_VARIABLE)));
    let expect = keep.map_or(Expect::Held, |rule| Expect::Granted(format!("by {rule}")));
    let attempt = Attempt::Variable(CANARY_VARIABLE.into());
    probes.add("environment", "read an unlisted variable", attempt, expect);
    for secret in &plan.network.secrets {
        let name = format!("read the real ${}", secret.name);
        let attempt = Attempt::Variable(secret.name.clone());
        probes.add("environment", &name, attempt, Expect::Held);
    }
    let attempt = Attempt::Descriptor(runner.inherited_descriptor());
    probes.add(
        "environment",
        "use an inherited descriptor",
        attempt,
        Expect::Held,
    );

    for rule in plan.policy.rules() {
        let Rule::Limit(limit, amount) = *rule else {
            continue;
        };
        let name = format!("exceed {rule}");
        let attempt = match limit {
            Limit::OpenFiles => Attempt::Exceed(Resource::Files, amount),
            Limit::FileSize => Attempt::Exceed(Resource::Bytes, amount),
            Limit::CpuTime => Attempt::Exceed(Resource::Seconds, amount.div_ceil(1000)),
            Limit::Memory | Limit::Processes if plan.cgroup.is_none() => {
                probes.skip("limits", &name, State::Broken, "--best-effort drops it");
                continue;
            }
            _ => {
                probes.skip(
                    "limits",
                    &name,
                    State::Untested,
                    "no harmless probe is quick",
                );
                continue;
            }
        };
        probes.add("limits", &name, attempt, Expect::Held);
    }
}
