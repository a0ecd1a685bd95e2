//! `sectool why`: whether one access is allowed, and by which rule.

use crate::output;
use crate::subject::Subject;
use clap::ValueEnum;
use policy_format::Policy;
use policy_format::autorun::{self, Root};
use policy_format::net::{Endpoint, Host, Hosts};
use policy_format::text::escape;
use sandbox_enforce::Machine;
use sandbox_gateway::{HostRules, Target};
use sandbox_plan::decide::{Cause, Caveat, Decider, Decision, Fix, Operation};
use sandbox_plan::{Context, repository_outside};
use serde_json::json;
use std::error::Error;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Say whether a run started here may do something, and by which rule; exits 1 if it may not
#[derive(clap::Args)]
pub struct Args {
    /// A policy file, a stamped executable, or . for the policy of `sectool run`
    file: PathBuf,
    operation: Verb,
    /// A path; for connect also HOST, HOST:PORT or a URL; for request and push a URL
    target: OsString,
    /// For rename, the new path; for request, the method, by default GET; for push, the branch
    #[arg(required_if_eq_any([("operation", "rename"), ("operation", "push")]))]
    destination: Option<PathBuf>,
    /// Answer for a run with the loader's --best-effort
    #[arg(long)]
    best_effort: bool,
    /// Report in JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Verb {
    /// Read a file, or list a directory
    Read,
    /// Change or create a file, or create entries in a directory
    Write,
    /// Run a file
    Execute,
    /// Connect to a host or a Unix socket
    Connect,
    /// Remove a file or a directory
    Remove,
    /// Rename or move a file or a directory
    Rename,
    /// Send an HTTP request
    Request,
    /// Push a branch over HTTP
    Push,
}

pub fn run(args: Args) -> Result<ExitCode, Box<dyn Error>> {
    if args.target.is_empty() {
        return Err("TARGET is empty".into());
    }
    let subject = Subject::read(&args.file)?;
    let mut context = subject.context()?;
    subject.supply_secrets(&mut context);
    let plan = subject.runnable_plan(&context, &Machine::probed(), args.best_effort)?;
    #[cfg(target_os = "linux")]
    if let Some(rules) = plan.guards().and(plan.own_file_rules()) {
        // As in a run, the guards learn what the guarded files lead to.
        let programs = sandbox_judge::Programs::find(&context, |path| rules.is_writable(path));
        sandbox_judge::Survey::of(rules, &programs)?;
    }
    let decider = Decider::new(&plan, &context);
    let about_target = |why| format!("{}: {why}", escape(&args.target));
    let (target, mut decision) = ask(&decider, &args).map_err(about_target)?;
    let (refusal, note) = within_host(&plan.policy, &args, &mut decision).map_err(about_target)?;
    let reason = refusal.unwrap_or(decision.cause.to_string());
    let note = decision
        .caveat
        .map(|it| it.to_string())
        .into_iter()
        .chain(note)
        .reduce(|a, b| a + "; " + &b);

    let verb = args.operation.to_possible_value().expect("none is skipped");
    let verb = verb.get_name();
    let rule = decision.cause.rule();
    let origin = rule.and_then(|rule| subject.origin(rule));
    let preset = rule.and_then(|rule| subject.preset(rule));
    let exemption = decider.exemption(&decision);
    let link = (exemption.as_ref()).and_then(|_| decider.exemption_of_link(args.target.as_ref()));
    let exemptions = Vec::from_iter(exemption.into_iter().chain(link).map(Fix::Add));
    let exposed = (decision.fix.iter().chain(&exemptions))
        .find_map(|fix| decider.exposed_credential(fix, &context));
    let is_change = matches!(args.operation, Verb::Write | Verb::Rename);
    let written = decision.path.as_ref().filter(|_| is_change);
    let runner = written.and_then(|path| runner(&context, path));
    if args.json {
        let (add, remove) = match &decision.fix {
            Some(Fix::Add(rule)) => (Some(rule.to_string()), None),
            Some(Fix::Remove(rule)) => (None, Some(rule.to_string())),
            None => (None, None),
        };
        let is_unprotected = matches!(
            decision.caveat,
            Some(Caveat::Unprotected(_) | Caveat::Unenforced(_))
        );
        output::json(&json!({
            "allowed": decision.is_allowed,
            "operation": verb,
            "target": target,
            "path": decision.path.as_ref().map(escape),
            "reason": reason,
            "rule": rule.map(ToString::to_string),
            "origin": origin,
            "preset": preset,
            "add": add,
            "remove": remove,
            "credential": exposed.is_some(),
            "runs_outside": runner,
            "unprotected": is_unprotected,
            "note": note,
        }))?;
    } else {
        let source = origin.or(preset.map(|name| format!("preset {name}")));
        let named = [Path::new(&args.target)].into_iter();
        let mut named = named.chain(args.destination.as_deref());
        let is_not_as_named =
            |path: &&PathBuf| named.all(|named| context.start().join(named) != **path);
        let path = decision.path.as_ref().filter(is_not_as_named);
        let reason = reason + &source.map_or(String::new(), |it| format!(" ({it})"));
        output::text(&describe(
            verb,
            &target,
            &decision,
            path,
            [Some(reason), note],
            &exemptions,
            exposed,
        ))?;
        if let Some(runner) = runner {
            output::text(&format!(
                "  what is written there runs outside the sandbox later, by {runner}\n"
            ))?;
        }
    }
    Ok(output::verdict(decision.is_allowed))
}

/// Who runs the file at `path` without being asked to.
fn runner(context: &Context, path: &Path) -> Option<&'static str> {
    let repository = repository_outside(&context.cwd).map(|(repository, _)| repository);
    let roots = [
        (Root::Project, Some(context.cwd.clone())),
        (Root::Repository, repository),
        (
            Root::Home,
            context.home().and_then(|it| it.canonicalize().ok()),
        ),
    ];
    (roots.into_iter()).find_map(|(root, dir)| autorun::runner(root, path.strip_prefix(dir?).ok()?))
}

/// The target as it was understood, and the decision.
fn ask<'a>(decider: &Decider<'a>, args: &Args) -> Result<(String, Decision<'a>), Box<dyn Error>> {
    let (path, name) = (Path::new(&args.target), escape(&args.target));
    let operation = match (args.operation, &args.destination) {
        (Verb::Rename, Some(to)) => {
            return Ok((
                format!("{name} to {}", escape(to)),
                decider.rename(path, to)?,
            ));
        }
        (Verb::Request | Verb::Push, _) if !name.contains("://") => {
            return Err(format!(
                "{name} is no URL; write `request URL [METHOD]` or `push URL BRANCH`"
            )
            .into());
        }
        (Verb::Request | Verb::Push, _) => {
            let (host, port) = authority(&name)?;
            return Ok((name, decider.host(&host, port)));
        }
        (Verb::Rename, None) | (_, Some(_)) => return Err("only rename takes two paths".into()),
        (Verb::Connect, _) if name.starts_with('@') => {
            return Ok((name, decider.abstract_socket()));
        }
        (Verb::Connect, _) if !is_socket_path(&args.target) => {
            let (host, port) = authority(&name)?;
            return Ok((format!("{host}:{port}"), decider.host(&host, port)));
        }
        (Verb::Connect, _) => Operation::Connect,
        (Verb::Read, _) => Operation::Read,
        (Verb::Write, _) if name.ends_with('/') && !path.exists() => {
            let inside = decider.path(Operation::Write, &path.join("file"))?;
            return Ok((
                name,
                Decision {
                    path: None,
                    ..inside
                },
            ));
        }
        (Verb::Write, _) => Operation::Write,
        (Verb::Execute, _) => Operation::Execute,
        (Verb::Remove, _) => Operation::Remove,
    };
    Ok((name, decider.path(operation, path)?))
}

/// Narrows the `decision` on a host to one request or push. Returns the reason if that is refused, and a note.
fn within_host<'a>(
    policy: &'a Policy,
    args: &Args,
    decision: &mut Decision<'a>,
) -> Result<(Option<String>, Option<String>), Box<dyn Error>> {
    let is_about_host = matches!(args.operation, Verb::Connect | Verb::Request | Verb::Push)
        && decision.path.is_none();
    let url = escape(&args.target);
    let Some((host, port)) = authority(&url)
        .ok()
        .filter(|_| is_about_host && decision.is_allowed)
    else {
        return Ok((None, None));
    };
    let (rules, target) = (HostRules::new(policy), Target { host, port });
    let word = args.destination.as_ref().map_or("GET".into(), escape);
    let rest = url
        .split_once("://")
        .map_or(&*url, |it| it.1)
        .split(['?', '#'])
        .next()
        .unwrap_or_default();
    let path = rest.split_once('/').map_or("", |it| it.1);
    let verdict = match args.operation {
        Verb::Request => rules.whole_request(&target, &word.to_uppercase(), &format!("/{path}")),
        Verb::Push => {
            let (path, branch) = (
                path.trim_end_matches('/'),
                word.trim_start_matches("refs/heads/"),
            );
            let reference = if branch.starts_with("refs/") {
                branch.into()
            } else {
                format!("refs/heads/{branch}")
            };
            let request =
                rules.whole_request(&target, "POST", &format!("/{path}/git-receive-pack"));
            request.and_then(|by| Ok(rules.push(&target, path, &reference, false)?.or(by)))
        }
        _ => Ok(None),
    };
    match verdict {
        Ok(rule) => {
            let stated = rule.and_then(|rule| policy.rules().iter().find(|it| **it == rule));
            decision.cause = stated.map_or(decision.cause, Cause::Granted);
            let exclusive = rules
                .exclusive(&target)
                .map(|it| format!("only with the run's own credentials, by {it}"));
            let has_rules = args.operation == Verb::Connect && rules.limits_requests(&target);
            Ok((
                None,
                exclusive
                    .into_iter()
                    .chain(
                        has_rules.then(|| {
                            "only some requests pass: ask with `request` or `push`".into()
                        }),
                    )
                    .reduce(|a, b| a + "; " + &b),
            ))
        }
        Err(denial) => {
            let fix = denial.lacking(Some(&target)).map(Fix::Add);
            *decision = Decision {
                is_allowed: false,
                cause: Cause::Ungranted,
                path: None,
                fix,
                caveat: None,
            };
            Ok((Some(escape(denial.to_string())), None))
        }
    }
}

pub fn is_socket_path(target: &OsStr) -> bool {
    let (bytes, found) = (target.as_bytes(), Path::new(target).metadata());
    let is_url = bytes.windows(3).any(|three| three == b"://");
    (bytes.contains(&b'/') && !is_url) || found.is_ok_and(|found| found.file_type().is_socket())
}

/// Reads `HOST`, `HOST:PORT` or a URL. A bare host means HTTPS.
pub fn authority(text: &str) -> Result<(Host, u16), String> {
    let (scheme, rest) = text.split_once("://").unwrap_or(("https", text));
    let rest = rest.split(['/', '?', '#']).next().unwrap_or_default();
    let Endpoint { hosts, port } = rest.rsplit('@').next().unwrap_or_default().parse()?;
    let host = match hosts {
        Hosts::Name(name) => Host::Name(name),
        Hosts::Range(range) => Host::Ip(range.first),
        Hosts::Below(_) => return Err("ask about one host, not a pattern".into()),
    };
    let usual = match scheme.to_ascii_lowercase().as_str() {
        "https" | "wss" => Some(443),
        "http" | "ws" => Some(80),
        "ssh" => Some(22),
        _ => None,
    };
    Ok((host, port.or(usual).ok_or("give the port, as HOST:PORT")?))
}

fn describe(
    verb: &str,
    target: &str,
    decision: &Decision,
    other_path: Option<&PathBuf>,
    [reason, note]: [Option<String>; 2],
    exemptions: &[Fix],
    exposed: Option<PathBuf>,
) -> String {
    let answer = match decision.is_allowed {
        true => "allowed",
        false => "denied",
    };
    let fix = match (&decision.fix, decision.cause) {
        (Some(fix @ Fix::Remove(_)), Cause::Restricted(_)) => {
            Some(format!("no grant beats a restriction: first {fix}"))
        }
        (fix, _) => fix.as_ref().map(|fix| format!("to allow it, {fix}")),
    };
    let exemptions = (exemptions.iter().map(Fix::to_string)).reduce(|a, b| a + " and " + &b);
    let details = [
        other_path.map(|path| format!("it leads to {}", escape(path))),
        reason,
        note,
        fix,
        exemptions.map(|it| format!("or, for this path alone, {it}")),
        exposed.map(|path| format!("!! EXPOSES A CREDENTIAL: that opens {}", escape(path))),
    ];
    let details = details.iter().flatten().map(|line| format!("  {line}\n"));
    format!("{answer}: {verb} {target}\n") + &details.collect::<String>()
}
