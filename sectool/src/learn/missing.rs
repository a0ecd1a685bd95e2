//! The rules that a policy lacks for a recorded run. The loader's own plan decides what is denied.

use super::generalize::Generalizer;
use super::programs;
use super::record::Record;
use crate::policy_file::{Entry, PolicyFile};
use crate::risks;
use policy_format::net::{Endpoint, Host, Hosts};
use policy_format::syscalls::{Class, Syscall};
use policy_format::text::{escape, quote};
use policy_format::{Fs, Line, Policy, Rule};
use sandbox_broker::{is_harmless_call, is_harmless_path};
use sandbox_enforce::Machine;
use sandbox_plan::decide::{Cause, Credentials, Decider, Fix, Operation};
use sandbox_plan::{Context, Plan, in_process_directory, within};
use std::collections::BTreeSet;
use std::error::Error;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

type Result<T> = std::result::Result<T, Box<dyn Error>>;
type Access = (PathBuf, Operation);

/// The recorded accesses that the run needs and the policy denies.
#[derive(Default)]
struct Denied<'a> {
    ungranted: Vec<&'a Access>,
    restricted: Vec<&'a Access>,
}

fn is_reading((_, operation): &Access) -> bool {
    matches!(operation, Operation::Read | Operation::List)
}

/// System calls that a program makes or not depending on timing, so one run may miss them.
const TIMING_DEPENDENT: [&str; 2] = ["sched_yield", "clock_nanosleep"];

pub struct MissingRules<'a> {
    file: PolicyFile,
    before: Policy,
    record: &'a Record,
    context: Context,
    machine: &'a Machine,
    credentials: Credentials,
    /// The entries to add, each with its rule. An entry of `extends` has none.
    entries: Vec<(Entry, Option<Rule>)>,
    notes: BTreeSet<String>,
}

impl<'a> MissingRules<'a> {
    pub fn new(
        file: PolicyFile,
        record: &'a Record,
        context: Context,
        machine: &'a Machine,
    ) -> Result<Self> {
        let hidden = record.hidden.iter();
        let hidden =
            hidden.map(|it| format!("cannot see what {it} used: it forbids looking at its memory"));
        Ok(MissingRules {
            before: file.policy()?,
            file,
            record,
            credentials: Credentials::new(&context),
            context,
            machine,
            entries: Vec::new(),
            notes: hidden.collect(),
        })
    }

    pub fn find(&mut self, command: &[OsString], is_strict: bool) -> Result<()> {
        // System calls come first: while `openat` is denied, every file would seem denied too.
        self.calls(is_strict)?;
        let denied = self.presets()?;
        self.network()?;
        self.files(denied)?;
        self.variables(command)
    }

    /// Returns the lines that were added, the warnings about them, and what is left to the user.
    pub fn save(mut self) -> Result<(Vec<String>, Vec<String>, Vec<String>)> {
        let plan = self.plan()?;
        let risks = risks::find(&plan, &self.context);
        let decider = Decider::new(&plan, &self.context);
        let warning = |rule: &Rule| {
            let risk = risks.iter().find(|(risky, _)| *risky == rule);
            risk.map(|(_, risk)| risk.clone())
                .or_else(|| self.credential_in(rule, &decider))
        };
        let mut entries = self.entries.clone();
        for (entry, rule) in &mut entries {
            let rules = match rule {
                Some(rule) => vec![rule.clone()],
                None => policy_format::parse("a preset", &entry.line.to_string())?
                    .policy
                    .rules()
                    .to_vec(),
            };
            let mut new = rules.iter().filter(|rule| !self.before.has(rule));
            entry.warning = entry.warning.take().or_else(|| new.find_map(warning));
        }
        entries.sort_by_key(|(_, rule)| rule.clone());
        self.notes.extend(
            plan.refusals(false)
                .map(|it| format!("here the loader cannot enforce {it}")),
        );
        entries
            .iter()
            .try_for_each(|(entry, _)| self.file.add(entry))?;
        self.file.policy()?;
        self.file.save()?;
        let warned =
            |(entry, _): &(Entry, _)| Some(format!("{}: {}", entry.line, entry.warning.as_ref()?));
        let warnings = entries.iter().filter_map(warned).collect();
        let added = entries
            .into_iter()
            .map(|(entry, _)| entry.line.to_string())
            .collect();
        Ok((added, warnings, self.notes.into_iter().collect()))
    }

    fn plan(&self) -> Result<Plan> {
        let mut file = self.file.clone();
        self.entries
            .iter()
            .try_for_each(|(entry, _)| file.add(entry))?;
        Ok(Plan::new(file.policy()?, &self.context, self.machine))
    }

    fn add(&mut self, rule: Rule, comment: &str) {
        if !self
            .entries
            .iter()
            .any(|(_, other)| other.as_ref() == Some(&rule))
        {
            self.entries.push((entry(rule.line(), comment), Some(rule)));
        }
    }

    fn denied(&self, plan: &Plan, among: impl IntoIterator<Item = &'a Access>) -> Denied<'a> {
        let (record, decider) = (self.record, Decider::with_cache(plan, &self.context));
        let is_above = |dir: &Path| within(&plan.cwd, dir) && dir != plan.cwd;
        let is_listed = |dir: &Path| record.is_listed(dir);
        // Bun and esbuild open each directory from the root to the project, and go on if they cannot.
        let has_walked = plan.cwd.ancestors().skip(1).all(is_listed);
        let is_passed_through = |dir: &Path| match is_listed(dir) {
            true => has_walked && is_above(dir),
            // SQLite opens a directory only to flush it.
            false => self.generalizer().is_shared(dir) || self.credentials.is_exposed_by(dir),
        };
        let created = plan.policy.rules().iter().filter_map(|rule| match rule {
            Rule::Fs(Fs::Create, path) => self.context.literal(path),
            _ => None,
        });
        let created: Vec<_> = created.collect();
        let is_made_by_loader = |dir: &Path| created.iter().any(|it| within(it, dir));
        let mut denied = Denied::default();
        for access @ (path, operation) in among {
            let is_needless = is_harmless_path(*operation, path)
                || plan.home.as_ref().is_some_and(|it| it.has_own(path))
                || (path.strip_prefix(&self.credentials.home))
                    .is_ok_and(|it| programs::is_unneeded(it, &record.programs))
                || (*operation == Operation::List && is_passed_through(path))
                || (*operation == Operation::MakeDirectory && is_made_by_loader(path))
                || (*operation == Operation::Connect && record.made_above(path).is_some());
            let decision = (!is_needless).then(|| decider.path(*operation, path).ok());
            match decision.flatten() {
                Some(it) if it.is_allowed || it.cause == Cause::OtherProcess => {}
                Some(it) if it.cause.rule().is_some() => denied.restricted.push(access),
                Some(_) => denied.ungranted.push(access),
                None => {}
            }
        }
        denied
    }

    fn generalizer(&self) -> Generalizer<'_> {
        Generalizer {
            record: self.record,
            project: &self.context.cwd,
            credentials: &self.credentials,
        }
    }

    /// Adds each preset whose program ran, if it allows some denied access and forbids no recorded one.
    /// Returns what is still denied.
    fn presets(&mut self) -> Result<Denied<'a>> {
        let all = &self.record.accesses;
        let mut denied = self.denied(&self.plan()?, all);
        let changes = denied
            .ungranted
            .iter()
            .copied()
            .filter(|it| !is_reading(it));
        let grants = self.generalizer().grants(changes);
        let in_project = |kind| grants.contains(&(self.context.cwd.clone(), kind));
        let is_work = in_project(Fs::Write)
            && (in_project(Fs::Execute) || self.record.programs.contains("git"));
        let workspace = is_work.then_some(("workspace", "work in the project".into()));
        let presets = programs::presets(&self.record.programs);
        let presets = presets.map(|(preset, program)| (preset, format!("it runs {program}")));
        for (preset, why) in workspace.into_iter().chain(presets) {
            let extends = Line {
                table: String::new(),
                key: "extends".into(),
                value: quote(preset),
                in_list: true,
            };
            self.entries.push((entry(extends, &why), None));
            // A preset may conflict with the file: its `net.allow` does with `net.unrestricted`.
            let plan = self
                .plan()
                .ok()
                .filter(|plan| plan.refusals(false).next().is_none());
            let is_better = |left: &Denied| {
                left.ungranted.len() < denied.ungranted.len()
                    && left.restricted.len() == denied.restricted.len()
            };
            match plan.map(|plan| self.denied(&plan, all)).filter(is_better) {
                Some(left) => denied = left,
                None => _ = self.entries.pop(),
            }
        }
        Ok(denied)
    }

    fn files(&mut self, denied: Denied<'a>) -> Result<()> {
        let plan = self.plan()?;
        let decider = Decider::new(&plan, &self.context);
        for (path, kind) in self.generalizer().grants(denied.ungranted.iter().copied()) {
            if let Some(pattern) = decider.pattern(&path) {
                self.add(Rule::Fs(kind, pattern), &self.use_of(&path, kind));
            }
        }
        // Sockets are still denied now, and so are interpreters, which the kernel opens without a
        // system call. Each gets a rule of its own.
        let plan = self.plan()?;
        let decider = Decider::new(&plan, &self.context);
        let agent = self.context.variable("SSH_AUTH_SOCK").map(Path::new);
        let agent = agent.and_then(|path| path.canonicalize().ok());
        let is_left = |it: &&Access| !is_reading(it) || in_process_directory(&it.0).is_some();
        let left = self.denied(&plan, denied.ungranted.into_iter().filter(is_left));
        for (path, operation) in left.ungranted.into_iter().chain(denied.restricted) {
            let decision = decider.path(*operation, path)?;
            match decision.fix {
                _ if agent.as_ref() == Some(path) => self.add(
                    Rule::Unix("$SSH_AUTH_SOCK".parse()?),
                    "it can sign with your keys",
                ),
                Some(Fix::Add(rule @ Rule::Unix(_))) => self.add(rule, "a server of the host"),
                Some(Fix::Add(rule)) => self.add(rule, &format!("for {}", name(path))),
                _ => {
                    let caveat = decision.caveat.map(|caveat| format!("; {caveat}"));
                    let (path, cause, caveat) =
                        (escape(path), decision.cause, caveat.unwrap_or_default());
                    self.notes
                        .insert(format!("{path} stays denied: {cause}{caveat}"));
                }
            }
        }
        Ok(())
    }

    /// The comment for a grant of `dir`: what the run used below it.
    fn use_of(&self, dir: &Path, kind: Fs) -> String {
        let below = self.record.accesses.iter().filter(|(path, operation)| {
            let is_of_kind = match operation {
                Operation::Read | Operation::List => kind == Fs::Read,
                Operation::Execute => kind == Fs::Execute,
                _ => matches!(kind, Fs::Write | Fs::Create),
            };
            is_of_kind && within(path, dir) && path != dir
        });
        let paths: BTreeSet<_> = below.map(|(path, _)| path).collect();
        let example = paths.iter().find(|path| path.is_file());
        let example = example
            .and_then(|path| path.strip_prefix(dir).ok())
            .map(escape);
        match (example, paths.len()) {
            (_, 0) if kind == Fs::Read && dir.is_dir() => "to list it".into(),
            (_, 0) => String::new(),
            (Some(example), 1) => example,
            (Some(example), count) => format!("{example} and {} more", count - 1),
            (None, _) => "directories or temporary files".into(),
        }
    }

    fn network(&mut self) -> Result<()> {
        let (plan, traffic) = (self.plan()?, &self.record.traffic);
        if !traffic.listeners.is_empty() && !plan.policy.has(&Rule::Local) {
            self.add(
                Rule::Local,
                "it serves; net.listen would let you reach its port too",
            );
        }
        let is_listed = |entry: &Endpoint| {
            let host = match &entry.hosts {
                Hosts::Name(name) | Hosts::Below(name) => Host::Name(name.clone()),
                Hosts::Range(range) => Host::Ip(range.first),
            };
            let is_covered =
                |port: &u16| plan.network.endpoints().any(|it| it.matches(&host, *port));
            plan.policy.has(&Rule::Unrestricted) || entry.ports().iter().all(is_covered)
        };
        for entry in traffic.entries().into_iter().filter(|it| !is_listed(it)) {
            let comment = match entry.hosts {
                Hosts::Range(range) if range.first.is_loopback() => "a server of the host",
                _ => "",
            };
            self.add(Rule::Allow(entry), comment);
        }
        Ok(())
    }

    fn calls(&mut self, is_strict: bool) -> Result<()> {
        if is_strict && !self.before.has(&Rule::Strict) {
            self.add(
                Rule::Strict,
                "only the calls below, and those that start a process",
            );
        }
        let plan = self.plan()?;
        let decider = Decider::new(&plan, &self.context);
        let timed = TIMING_DEPENDENT.into_iter().filter_map(Syscall::named);
        for call in self
            .record
            .calls
            .iter()
            .copied()
            .chain(timed.filter(|_| is_strict))
        {
            let decision = decider.call(call);
            match decision.fix {
                _ if decision.is_allowed => {}
                _ if call.class() == Class::Danger && is_harmless_call(call.name()) => {}
                Some(Fix::Add(rule)) => self.add(rule, ""),
                _ => {
                    _ = self
                        .notes
                        .insert(format!("{call} stays denied: {}", decision.cause))
                }
            }
        }
        Ok(())
    }

    fn variables(&mut self, command: &[OsString]) -> Result<()> {
        let plan = self.plan()?;
        for (name, value) in self.context.env.clone() {
            let is_passed = plan.environment.0.iter().any(|(kept, _)| *kept == name)
                || plan.network.secrets.iter().any(|it| name == *it.name);
            let name = name.to_string_lossy();
            match name.parse() {
                _ if is_passed || !programs::may_read(&name, &self.record.programs, command) => {}
                Ok(_) if programs::looks_secret(&name, &value.to_string_lossy()) => {
                    let advice =
                        format!("${name} is not passed on; if it is needed, add [secrets.{name}]");
                    self.notes.insert(advice);
                }
                Ok(names) => self.add(Rule::Keep(names), ""),
                Err(_) => {}
            }
        }
        Ok(())
    }

    /// The warning for a `rule` that exposes a credential.
    fn credential_in(&self, rule: &Rule, decider: &Decider) -> Option<String> {
        let exposed = decider.exposed_credential(&Fix::Add(rule.clone()), &self.context)?;
        let exposed = decider.pattern(&exposed)?;
        Some(format!(
            "this exposes {exposed}, which looks like a credential"
        ))
    }
}

fn entry(line: Line, comment: &str) -> Entry {
    Entry {
        line,
        comment: comment.into(),
        warning: None,
    }
}

fn name(path: &Path) -> String {
    escape(path.file_name().unwrap_or_default())
}
