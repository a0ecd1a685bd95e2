//! What a policy lacks for a recorded run. The loader's own plan says what is still denied.

use super::page::{Line, Page};
use super::places::Places;
use super::programs;
use super::record::Record;
use crate::risks;
use policy_format::net::{Endpoint, Host, Hosts};
use policy_format::syscalls::{Class, Syscall};
use policy_format::text::{escape, quote};
use policy_format::{Fs, Policy, Rule};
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

/// Accesses that the run needs.
#[derive(Default)]
struct Denied<'a> {
    ungranted: Vec<&'a Access>,
    restricted: Vec<&'a Access>,
}

fn is_reading((_, operation): &Access) -> bool {
    matches!(operation, Operation::Read | Operation::List)
}

/// A run makes these or not, as its timing falls.
const NOW_AND_THEN: [&str; 2] = ["sched_yield", "clock_nanosleep"];

pub struct Lesson<'a> {
    page: Page,
    before: Policy,
    record: &'a Record,
    context: Context,
    machine: &'a Machine,
    credentials: Credentials,
    /// Each with its rule; a preset has none.
    lines: Vec<(Line, Option<Rule>)>,
    notes: BTreeSet<String>,
}

impl<'a> Lesson<'a> {
    pub fn new(
        page: Page,
        record: &'a Record,
        context: Context,
        machine: &'a Machine,
    ) -> Result<Self> {
        let hidden = record.hidden.iter();
        let hidden =
            hidden.map(|it| format!("cannot see what {it} used: it forbids looking at its memory"));
        Ok(Lesson {
            before: page.policy()?,
            page,
            record,
            credentials: Credentials::new(&context),
            context,
            machine,
            lines: Vec::new(),
            notes: hidden.collect(),
        })
    }

    pub fn learn(&mut self, command: &[OsString], is_strict: bool) -> Result<()> {
        // First, because a profile that denies a call would make each file seem denied.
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
        let mut lines = self.lines.clone();
        for (line, rule) in &mut lines {
            let rules = match rule {
                Some(rule) => vec![rule.clone()],
                None => policy_format::parse("a preset", &line.toml)?
                    .policy
                    .rules()
                    .to_vec(),
            };
            let mut new = rules.iter().filter(|rule| !self.before.has(rule));
            line.warning = line.warning.take().or_else(|| new.find_map(warning));
        }
        lines.sort_by_key(|(_, rule)| rule.clone());
        self.notes.extend(
            plan.refusals(false)
                .map(|it| format!("here the loader cannot enforce {it}")),
        );
        lines.iter().try_for_each(|(line, _)| self.page.add(line))?;
        self.page.policy()?;
        self.page.save()?;
        let warned =
            |(line, _): &(Line, _)| Some(format!("{}: {}", line.toml, line.warning.as_ref()?));
        let warnings = lines.iter().filter_map(warned).collect();
        let added = lines.into_iter().map(|(line, _)| line.toml).collect();
        Ok((added, warnings, self.notes.into_iter().collect()))
    }

    fn plan(&self) -> Result<Plan> {
        let mut page = self.page.clone();
        self.lines.iter().try_for_each(|(line, _)| page.add(line))?;
        Ok(Plan::new(page.policy()?, &self.context, self.machine))
    }

    fn add(&mut self, rule: Rule, comment: &str) {
        let line = line(rule.to_string(), comment);
        if !self.lines.iter().any(|(other, _)| other.toml == line.toml) {
            self.lines.push((line, Some(rule)));
        }
    }

    fn denied(&self, plan: &Plan, among: impl IntoIterator<Item = &'a Access>) -> Denied<'a> {
        let (record, decider) = (self.record, Decider::at_rest(plan, &self.context));
        let is_above = |dir: &Path| within(&plan.cwd, dir) && dir != plan.cwd;
        let is_listed = |dir: &Path| record.is_listed(dir);
        // Bun and esbuild open each directory from the root to the project, and go on if they cannot.
        let has_walked = plan.cwd.ancestors().skip(1).all(is_listed);
        let is_passed_through = |dir: &Path| match is_listed(dir) {
            true => has_walked && is_above(dir),
            // SQLite opens a directory only to flush it.
            false => self.places().is_shared(dir) || self.credentials.is_exposed_by(dir),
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
                || (path.strip_prefix(&self.credentials.home))
                    .is_ok_and(|it| programs::is_spared(it, &record.programs))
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

    fn places(&self) -> Places<'_> {
        Places {
            record: self.record,
            project: &self.context.cwd,
            credentials: &self.credentials,
        }
    }

    /// A preset fits if its program ran, it allows some of what is denied, and it forbids none of the run.
    fn presets(&mut self) -> Result<Denied<'a>> {
        let all = &self.record.accesses;
        let mut denied = self.denied(&self.plan()?, all);
        let doings = denied
            .ungranted
            .iter()
            .copied()
            .filter(|it| !is_reading(it));
        let grants = self.places().grants(doings);
        let in_project = |kind| grants.contains(&(self.context.cwd.clone(), kind));
        let is_work = in_project(Fs::Write)
            && (in_project(Fs::Execute) || self.record.programs.contains("git"));
        let workspace = is_work.then_some(("workspace", "work in the project".into()));
        let presets = programs::presets(&self.record.programs);
        let presets = presets.map(|(preset, program)| (preset, format!("it runs {program}")));
        for (preset, why) in workspace.into_iter().chain(presets) {
            self.lines
                .push((line(format!("extends = {}", quote(preset)), &why), None));
            // It may clash with what the file has, as a host does with `net.unrestricted`.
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
                None => _ = self.lines.pop(),
            }
        }
        Ok(denied)
    }

    fn files(&mut self, denied: Denied<'a>) -> Result<()> {
        let plan = self.plan()?;
        let decider = Decider::new(&plan, &self.context);
        for (path, kind) in self.places().grants(denied.ungranted.iter().copied()) {
            if let Some(pattern) = decider.pattern(&path) {
                self.add(Rule::Fs(kind, pattern), &self.use_of(&path, kind));
            }
        }
        // What is left takes a line of its own: sockets, and interpreters, which the kernel opens unseen.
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

    /// What the run did below `place`, for a comment.
    fn use_of(&self, place: &Path, kind: Fs) -> String {
        let below = self.record.accesses.iter().filter(|(path, operation)| {
            let is_of_kind = match operation {
                Operation::Read | Operation::List => kind == Fs::Read,
                Operation::Execute => kind == Fs::Execute,
                _ => matches!(kind, Fs::Write | Fs::Create),
            };
            is_of_kind && within(path, place) && path != place
        });
        let paths: BTreeSet<_> = below.map(|(path, _)| path).collect();
        let example = paths.iter().find(|path| path.is_file());
        let example = example
            .and_then(|path| path.strip_prefix(place).ok())
            .map(escape);
        match (example, paths.len()) {
            (_, 0) if kind == Fs::Read && place.is_dir() => "to list it".into(),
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
        let timed = NOW_AND_THEN.into_iter().filter_map(Syscall::named);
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

fn line(toml: String, comment: &str) -> Line {
    Line {
        toml,
        comment: comment.into(),
        warning: None,
    }
}

fn name(path: &Path) -> String {
    escape(path.file_name().unwrap_or_default())
}
