//! Rules that give away more than their author may think, or do not do what they seem to.

use policy_format::autorun::{self, Root};
use policy_format::credentials::{self, Kind};
use policy_format::net::{Host, Hosts};
use policy_format::path::TEMP_DIR;
use policy_format::syscalls::{Class, Syscall};
use policy_format::text::escape;
use policy_format::{Fs, Policy, Rule};
use sandbox_plan::decide::Credentials;
use sandbox_plan::{Context, Plan, within};
use std::path::{Path, PathBuf};

/// Under the home directory. They count even where this PATH lacks them.
const USER_BINS: &[&str] = &[".local/bin", "bin", ".cargo/bin"];
const SYSTEM_BINS: &[&str] = &["/usr/local/bin", "/usr/bin", "/bin"];

pub fn find<'a>(plan: &'a Plan, context: &Context) -> Vec<(&'a Rule, String)> {
    let sensitive = SensitivePaths::new(plan, context);
    let mut risks = Vec::new();
    for (index, rule) in plan.policy.rules().iter().enumerate() {
        // A policy is used on other machines too, so a path counts even if this one lacks it.
        let written = match rule {
            Rule::Fs(Fs::State | Fs::Exempt, _) => None,
            Rule::Fs(kind, path) if !kind.is_restriction() && path.as_str() != TEMP_DIR => {
                context.literal(path)
            }
            Rule::Unix(path) | Rule::MacFs(_, path) => context.literal(path),
            _ => None,
        };
        let resolved = plan.grants.iter().filter(|grant| grant.rule == Some(index));
        let mut paths = written
            .into_iter()
            .chain(resolved.map(|grant| grant.place.path.clone()));
        let risk = paths.find_map(|path| sensitive.risk(rule, &path));
        risks.extend(
            risk.or_else(|| other_risk(rule, &plan.policy))
                .map(|risk| (rule, risk)),
        );
    }
    risks
}

struct SensitivePaths {
    home: PathBuf,
    keys: Vec<PathBuf>,
    bins: Vec<PathBuf>,
    start_up: Vec<PathBuf>,
}

impl SensitivePaths {
    fn new(plan: &Plan, context: &Context) -> SensitivePaths {
        let home = context.home().unwrap_or_else(|| "/root".into());
        let list = |in_home: &[&str], system: &[&str]| -> Vec<PathBuf> {
            in_home
                .iter()
                .chain(system)
                .map(|path| home.join(path))
                .collect()
        };
        // An agent needs its login, and `init` grants a tool's settings if they hold no password.
        let keys = Credentials::new(context).locations.into_iter();
        let keys = keys.filter(|location| matches!(location.kind, Kind::Directory | Kind::File));
        let mut keys: Vec<_> = keys.map(|location| location.path).collect();
        let start_up = Vec::from_iter(autorun::entries(Root::Home).map(|it| it.pattern));
        let mut start_up = list(&start_up, &[]);
        let mut bins = list(USER_BINS, SYSTEM_BINS);
        bins.extend(
            std::env::split_paths(context.variable("PATH").unwrap_or_default())
                .filter(|dir| dir.is_absolute()),
        );
        for restriction in &plan.restrictions {
            let is_open = |path: &PathBuf| {
                !restriction
                    .places
                    .iter()
                    .any(|place| within(path, &place.path))
            };
            keys.retain(|path| !restriction.kind.hides() || is_open(path));
            bins.retain(is_open);
            start_up.retain(is_open);
        }
        SensitivePaths {
            home,
            keys,
            bins,
            start_up,
        }
    }

    fn risk(&self, rule: &Rule, path: &Path) -> Option<String> {
        let is_write = matches!(
            rule,
            Rule::Fs(Fs::Write | Fs::Create, _) | Rule::MacFs(Fs::Write, _)
        );
        if path.extension() == Some("sock".as_ref()) || matches!(rule, Rule::Unix(_)) {
            let risk = "a socket such as Docker's or D-Bus's lets the program run anything outside the sandbox";
            return credentials::is_control_socket(path).then(|| risk.into());
        }
        if within(&self.home, path) {
            return Some("this grants all of the home directory, with its keys; name the parts that are needed".into());
        }
        let is_harmless = !is_write && credentials::is_public(path);
        if let Some(keys) = self
            .keys
            .iter()
            .find(|keys| within(keys, path) || (within(path, keys) && !is_harmless))
        {
            return Some(format!(
                "this exposes keys or credentials in {}",
                escape(keys)
            ));
        }
        let is_written = |target: &&PathBuf| is_write && within(target, path);
        if let Some(dir) = self.bins.iter().find(is_written) {
            return Some(format!(
                "{} is a PATH directory: what the program writes there runs outside",
                escape(dir)
            ));
        }
        let file = self.start_up.iter().find(is_written)?;
        Some(format!(
            "what the program writes to {} runs outside the sandbox later",
            escape(file)
        ))
    }
}

fn other_risk(rule: &Rule, policy: &Policy) -> Option<String> {
    let is_dangerous = |call: Syscall| match call.name() {
        // Landlock keeps these to the run's own processes.
        "ptrace" | "process_vm_readv" | "process_vm_writev" => false,
        name => call.class() == Class::Danger || name == "unshare",
    };
    let is_pinned = |name| {
        policy
            .rules()
            .iter()
            .any(|rule| matches!(rule, Rule::Resolve(pinned, _) if pinned == name))
    };
    let is_allowed = |host: &Host| {
        let mut rules = policy.rules().iter();
        rules.any(|rule| rule.reached().is_some_and(|it| it.hosts.contains(host)))
    };
    let risk = match rule {
        Rule::AllowCall(call) if policy.has(&Rule::DenyCall(*call)) => {
            "syscalls.deny has it too, and wins"
        }
        Rule::AllowCall(call) if call.name().starts_with("io_uring") => {
            "this dangerous system call opens sockets past the filter, so [net] may not hold"
        }
        Rule::AllowCall(call) if is_dangerous(*call) => {
            "this dangerous system call reaches past the sandbox, or into kernel code that exploits favour"
        }
        Rule::MacOpen => "on a Mac, this lets the program start anything outside the sandbox",
        Rule::MacLoopback => "on a Mac, this opens every server on the host's loopback",
        Rule::Keep(names)
            if names.contains("AWS_SECRET_ACCESS_KEY") && names.contains("GITHUB_TOKEN") =>
        {
            "this passes on every variable, with any key among them"
        }
        _ if rule.reached().is_some() => match &rule.reached()?.hosts {
            Hosts::Below(parent) if !parent.as_str().contains('.') => {
                "this covers a whole top-level domain"
            }
            Hosts::Range(range) if range.prefix == 0 => {
                "this covers every address, the host's own too"
            }
            Hosts::Name(name) if name.as_str() == "localhost" && !is_pinned(name) => {
                "a name never leads to loopback; write 127.0.0.1, or net.local for the program's own servers"
            }
            _ => return None,
        },
        Rule::Resolve(name, _) if !is_allowed(&Host::Name(name.clone())) => {
            "a pin allows nothing; add the name to net.allow"
        }
        _ => return None,
    };
    Some(risk.into())
}
