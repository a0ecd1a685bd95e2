//! `sectool allow`: add a rule to the project's policy.

use crate::policy_file::{Entry, PolicyFile};
use crate::project::{Found, Project, Record, Source, Standing};
use crate::{output, risks, why};
use clap::ValueEnum;
use policy_format::net::Endpoint;
use policy_format::text::escape;
use policy_format::{Fs, Policy, Rule};
use sandbox_enforce::Machine;
use sandbox_plan::decide::{Cause, Caveat, Decider, Fix, Operation};
use sandbox_plan::{Context, Plan};
use std::error::Error;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Add a rule to this project's sandbox.toml, and approve that; a host applies to its runs at once
#[derive(clap::Args)]
pub struct Args {
    operation: Verb,
    /// A path; for connect also HOST, HOST:PORT or a URL; for listen a port
    target: OsString,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Verb {
    /// Read a file, or all in a directory
    Read,
    /// Change a file, or all in a directory; on a guarded path, take the guard off
    Write,
    /// Run a file, or all in a directory
    Execute,
    /// Connect to a host or a Unix socket
    Connect,
    /// Let the host reach the run's server on a port
    Listen,
}

pub fn run(args: Args) -> Result<ExitCode> {
    Project::refuse_inside_run("allow")?;
    let project = Project::find()?;
    let (context, name, _lock) = (&project.context, escape(project.file()), project.lock()?);
    let earlier = project.record()?;
    let mut file = open(&project, earlier.as_ref())?;
    let before = file.loaded()?;
    if project.file().exists()
        && !matches!(
            Standing::of(&before, earlier.as_ref(), context)?,
            Standing::Usable
        )
    {
        return Err(format!("{name} is not as you approved it, so nothing was added\n  read it, then run `sectool trust`").into());
    }
    let about_target = |why| format!("{}: {why}", escape(&args.target));
    let rules = rules(&args, &before.policy, context).map_err(about_target)?;
    let Some(rule) = rules.first() else {
        output::text(&format!(
            "the policy allows that already; see `sectool why . OPERATION {}`\n",
            escape(&args.target)
        ))?;
        return Ok(ExitCode::SUCCESS);
    };
    for rule in rules.iter().filter(|it| !before.policy.has(it)) {
        file.add(&Entry {
            line: rule.line(),
            comment: String::new(),
            warning: None,
        })?;
    }
    let after = file.loaded()?;
    // A file that it extends may have changed meanwhile.
    if before.digests[1..] != after.digests[1..] {
        return Err(
            format!("a file that {name} extends has just changed, so nothing was added").into(),
        );
    }
    let plan = Plan::new(after.policy.clone(), context, &Machine::probed());
    let admission = sandbox_launch::admit(&mut context.clone(), &after.policy, None, false);
    admission
        .and_then(|it| it.check_plan(&plan, context))
        .map_err(|it| it.message)?;
    // An exemption lifts only the `**` patterns on its own path. If another rule stands for good, nothing is saved.
    if is_exemption(rule) {
        let left = self::rules(&args, &after.policy, context).map_err(about_target)?;
        if left.iter().any(is_exemption) {
            eprintln!(
                "warning: {} is still hidden, through a link that has a hidden name\n  allow each such link too",
                escape(&args.target)
            );
        }
    }
    warn(rule, &plan, context);

    let mut record = Record::new(Source::of(&after), earlier);
    if let Rule::Fs(Fs::Read, path) = rule {
        let found = context.literal(path).map(|it| Found::in_file(&it));
        record
            .credentials
            .extend(found.into_iter().flatten().map(|it| it.digest));
    }
    file.save()?;
    project.save(&record)?;
    let when = match rule {
        #[cfg(target_os = "linux")]
        Rule::Allow(entry) => crate::runs::allow(project.root(), entry)?,
        _ => "it applies from the next start".to_owned(),
    };
    let rules = Vec::from_iter(rules.iter().map(Rule::to_string)).join(" and ");
    output::text(&format!("{name} has {rules}; {when}\n"))?;
    Ok(ExitCode::SUCCESS)
}

/// Where there is no file, a new one starts as the default policy.
fn open(project: &Project, record: Option<&Record>) -> Result<PolicyFile> {
    if project.load_file()?.is_some() {
        return PolicyFile::open(&project.file());
    }
    match record.map_or_else(|| project.draft(), |it| Ok(it.source.clone()))? {
        Source::Default { toml } => PolicyFile::with_text(project.file(), &toml),
        Source::File { .. } => Err(format!(
            "{} has gone since you approved it; put it back, or run `sectool trust`",
            escape(project.file())
        )
        .into()),
    }
}

/// The rule that `policy` needs, if any. The exemption of a symlink's target is followed by the link's own.
fn rules(args: &Args, policy: &Policy, context: &Context) -> Result<Vec<Rule>> {
    let text = args.target.to_str().unwrap_or_default();
    let (operation, kind) = match args.operation {
        _ if args.target.is_empty() => return Err("TARGET is empty".into()),
        Verb::Listen => {
            let port = text.parse().ok().filter(|port| *port != 0);
            return Ok(vec![Rule::Listen(
                port.ok_or("a port is a number from 1 to 65535")?,
            )]);
        }
        Verb::Connect if policy.has(&Rule::Unrestricted) && !why::is_socket_path(&args.target) => {
            return Ok(Vec::new());
        }
        Verb::Connect => match endpoint(text) {
            Ok(entry) => return Ok(vec![Rule::Allow(entry)]),
            Err(why) if !why::is_socket_path(&args.target) => return Err(why.into()),
            Err(_) => (Operation::Connect, None),
        },
        Verb::Read => (Operation::Read, Some(Fs::Read)),
        Verb::Write => (Operation::Write, Some(Fs::Write)),
        Verb::Execute => (Operation::Execute, Some(Fs::Execute)),
    };
    let plan = Plan::new(policy.clone(), context, &Machine::probed());
    let (decider, path) = (Decider::new(&plan, context), on_host(&args.target, &plan));
    let rule = for_path(&decider, operation, kind, &path)?;
    let link = (rule.as_ref().filter(|it| is_exemption(it)))
        .and_then(|_| decider.exemption_of_link(&path));
    Ok(rule.into_iter().chain(link).collect())
}

/// The rule that allows `operation` on `path`, as a grant of this `kind` if that is what it takes.
pub fn for_path(
    decider: &Decider,
    operation: Operation,
    kind: Option<Fs>,
    path: &Path,
) -> Result<Option<Rule>> {
    let decision = decider.path(operation, path)?;
    let path = decision.path.as_deref().ok_or("no rule can name it")?;
    let own = decider.pattern(path).ok_or("no rule can name it")?;
    if let Some(exemption) = decider.exemption(&decision) {
        return Ok(Some(exemption));
    }
    Ok(Some(match (decision.cause, &decision.fix, kind) {
        _ if decision.is_allowed => return Ok(None),
        (_, Some(Fix::Add(rule @ Rule::Fs(Fs::Unguard, _))), _) => rule.clone(),
        (Cause::Ungranted | Cause::Private(_), _, None) => Rule::Unix(own),
        // The smallest grant that lets a run make it would be all of its directory.
        (Cause::Ungranted | Cause::Private(_), _, Some(Fs::Write)) if !path.exists() => {
            Rule::Fs(Fs::Create, own)
        }
        (Cause::Ungranted | Cause::Private(_), _, Some(kind)) => Rule::Fs(kind, own),
        (cause, ..) => {
            let caveat = decision.caveat.filter(|it| *it == Caveat::Backup);
            let caveat = caveat.map_or(String::new(), |it| format!("; {it}"));
            return Err(format!("it is denied {cause}, and no grant changes that{caveat}").into());
        }
    }))
}

fn is_exemption(rule: &Rule) -> bool {
    matches!(rule, Rule::Fs(Fs::Exempt, _))
}

/// An entry of `net.allow`, from one or from a URL.
fn endpoint(text: &str) -> std::result::Result<Endpoint, String> {
    let text = match text.contains("://") {
        false => text.into(),
        true => match why::authority(text)? {
            (host, 80 | 443) => host.to_string(),
            (host, port) => format!("{host}:{port}"),
        },
    };
    // No name leads to loopback.
    let rest = text
        .strip_prefix("localhost")
        .filter(|it| it.is_empty() || it.starts_with(':'));
    rest.map_or(text.clone(), |rest| format!("127.0.0.1{rest}"))
        .parse()
}

/// A run names a file of the user's by its place in the private home, or with a `~` that no shell expands.
fn on_host(target: &OsStr, plan: &Plan) -> PathBuf {
    let (path, home) = (Path::new(target), plan.home.as_ref());
    let in_home = || Some(home?.real.join(path.strip_prefix("~").ok()?));
    home.and_then(|it| it.on_host(path))
        .or_else(in_home)
        .unwrap_or(path.into())
}

fn warn(rule: &Rule, plan: &Plan, context: &Context) {
    let risk = risks::find(plan, context)
        .into_iter()
        .find(|it| it.0 == rule)
        .map(|it| it.1);
    let exposed =
        || Decider::new(plan, context).exposed_credential(&Fix::Add(rule.clone()), context);
    let risk = match rule {
        Rule::Fs(Fs::Unguard, _) => {
            Some("what a run writes there can run outside the sandbox later".into())
        }
        Rule::Fs(Fs::Create, _) if risk.is_none() => {
            Some("it does not exist, so each run makes it as a directory".into())
        }
        _ => risk.or_else(|| Some(format!("this exposes a credential: {}", escape(exposed()?)))),
    };
    risk.inspect(|risk| eprintln!("warning: {rule}\n  {risk}"));
}
