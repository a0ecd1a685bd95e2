//! `sectool run`: choose the policy for a command in this project, and become the loader.

use crate::agents::{Agent, ClaudeState};
use crate::defaults::pattern;
use crate::project::{Found, Project, Record, Source, Standing};
use crate::tools::find_loader;
use policy_format::text::escape;
use policy_format::{Fs, Loaded, Policy, Rule};
use rustix::io::{FdFlags, fcntl_setfd};
use sandbox_plan::error::REFUSED;
use sandbox_plan::{Context, IdealHost, Plan, program, within};
use std::convert::Infallible;
use std::error::Error;
use std::ffi::OsString;
use std::io::{self, IsTerminal, Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Run a command under this project's policy, with a private home; exits as the loader does
#[derive(clap::Args)]
#[command(override_usage = "sectool run [LOADER OPTION...] [--] COMMAND [ARG...]")]
pub struct Args {
    /// Options of sandbox-load, such as --explain; then the command and its arguments
    #[arg(
        required = true,
        trailing_var_arg = true,
        allow_hyphen_values = true,
        value_name = "COMMAND"
    )]
    words: Vec<OsString>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let Err(error) = start(&args.words);
    eprintln!("sectool: {error}");
    Ok(REFUSED.into())
}

fn start(words: &[OsString]) -> Result<Infallible> {
    let (options, command) = split(words)?;
    let (project, loader) = (Project::find()?, find_loader()?);
    let context = &project.context;
    let (loaded, record) = approved(&project)?;
    let agent = Agent::named(command[0].as_ref());
    let origin = if loaded.files.is_empty() {
        "the default".into()
    } else {
        escape(project.file())
    };
    let origin = agent.map_or(origin.clone(), |it| {
        format!("{origin}, with the preset {}", it.preset)
    });
    let policy = loaded
        .policy
        .with(&own_files(&loaded, &command[0], context))?;
    let push = record
        .push
        .as_ref()
        .map(|it| policy_format::parse("the project's remote", &format!("base = false\n{it}")));
    let policy = push
        .transpose()?
        .map_or(Ok(policy.clone()), |it| policy.over(&it.policy))?;
    let policy = agent
        .map(|it| it.add_to(&policy, context))
        .transpose()?
        .unwrap_or(policy);

    let is_private = policy.has(&Rule::PrivateHome(true));
    let claude = agent
        .filter(|it| it.command == "claude" && is_private)
        .and_then(|_| ClaudeState::read(context));
    let mut found = Found::in_run(&policy, context);
    found.extend(
        claude
            .iter()
            .flat_map(|it| Found::in_text(&it.source, &it.part.to_string())),
    );
    hand_over(found, &project, record)?;
    if let Some(agent) = agent
        && let Some(home) = Plan::new(policy.clone(), context, &IdealHost::default()).home
    {
        let failed = |error| {
            format!(
                "cannot prepare the private home {}: {error}",
                escape(&home.dir)
            )
        };
        agent
            .seed(&home, context, claude.as_ref())
            .map_err(failed)?;
    }

    // The loader gets the very policy that was checked, and does not read the files again.
    let file = unnamed(&policy)
        .map_err(|error| format!("cannot hand the policy to the loader: {error}"))?;
    let error = Command::new(&loader)
        .args([
            "--policy",
            &format!("/dev/fd/{}", file.as_raw_fd()),
            "--project",
        ])
        .arg(project.root())
        .args(["--record", &origin])
        .args(options)
        .arg("--")
        .arg(&command[0])
        .args(agent.map_or(&[][..], |it| it.arguments(context, command)))
        .args(&command[1..])
        .exec();
    Err(format!("cannot run {}: {error}", escape(&loader)).into())
}

/// The loader's options, and the command.
fn split(words: &[OsString]) -> Result<(&[OsString], &[OsString])> {
    let parser = sandbox_launch::command()
        .no_binary_name(true)
        .disable_help_flag(true)
        .disable_version_flag(true);
    let matches = parser.try_get_matches_from(words).map_err(|error| {
        let text = error.to_string();
        let problem = text
            .lines()
            .next()
            .unwrap_or_default()
            .trim_start_matches("error: ");
        format!(
            "{}\n  see `sectool run --help`",
            escape(problem.replace(
                "the following required arguments were not provided:",
                "no COMMAND was given"
            ))
        )
    })?;
    if let Some(name) = ["policy", "project", "record"]
        .into_iter()
        .find(|it| matches.contains_id(it))
    {
        return Err(
            format!("`sectool run` sets --{name} itself; to choose it, use sandbox-load").into(),
        );
    }
    let length = matches.get_raw("PROGRAM").map_or(0, |it| it.len());
    let (options, command) = words.split_at(words.len() - length);
    Ok((
        options.strip_suffix(&["--".into()]).unwrap_or(options),
        command,
    ))
}

/// The project's policy, once the user has approved it.
fn approved(project: &Project) -> Result<(Loaded, Record)> {
    let name = escape(project.file());
    match (project.load_file()?, project.record()?) {
        (Some(file), record) => match (
            Standing::of(&file, record.as_ref(), &project.context)?,
            record,
        ) {
            (Standing::Usable, Some(record)) => Ok((file, record)),
            (standing, record) => {
                let mut lines = if let Standing::Unapproved(lines) = standing {
                    lines
                } else {
                    Vec::new()
                };
                let news = match (
                    record.as_ref().is_some_and(Record::has_file),
                    lines.is_empty(),
                ) {
                    (true, _) => "has changed since you approved it, and may allow more:",
                    (false, true) => "is new to you. It allows no more than the default policy.",
                    (false, false) => "is new to you. Beside the default policy, it has:",
                };
                let before = record.as_ref().and_then(|it| it.push.clone());
                let record = project.approve(Source::of(&file), record)?;
                lines.extend(
                    record
                        .push
                        .iter()
                        .filter(|it| Some(*it) != before.as_ref())
                        .map(|it| format!("+ {}", it.trim_end())),
                );
                ask(
                    &format!("{name} {news}"),
                    &lines,
                    "Use it?",
                    "read it, then approve it with `sectool trust`",
                )?;
                let _lock = project.lock()?;
                project.save(&record).map(|()| (file, record))
            }
        },
        (None, Some(record)) if record.has_file() => {
            let remedy = "put it back, or go on with the default policy after `sectool trust`";
            Err(format!("{name} has gone since you approved it\n  {remedy}").into())
        }
        (None, Some(record)) => Ok((record.policy()?, record)),
        (None, None) => {
            let (source, _lock) = (project.draft()?, project.lock()?);
            // Another first run may have been quicker, and has started by now.
            let record = project.record()?.unwrap_or(Record::new(source, None));
            project.save(&record)?;
            Ok((record.policy()?, record))
        }
    }
}

fn hand_over(mut found: Vec<Found>, project: &Project, record: Record) -> Result<()> {
    found.retain(|it| !record.credentials.contains(&it.digest));
    if found.is_empty() {
        return Ok(());
    }
    let remedy = "move each to a credential helper or a variable; or let this project's runs read them with `sectool trust`";
    let places = Vec::from_iter(found.iter().map(|it| it.place.clone()));
    ask(
        "the run could read these credentials:",
        &places,
        "Hand them over?",
        remedy,
    )?;
    let (_lock, mut record) = (project.lock()?, project.record()?.unwrap_or(record));
    record
        .credentials
        .extend(found.into_iter().map(|it| it.digest));
    project.save(&record)
}

fn ask(news: &str, lines: &[String], question: &str, remedy: &str) -> Result<()> {
    let text = lines
        .iter()
        .fold(news.to_owned(), |text, line| format!("{text}\n  {line}"));
    if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        return Err(format!("{text}\n  {remedy}").into());
    }
    eprint!("sectool: {text}\n{question} [y/N] ");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(format!("nothing was started\n  {remedy}").into()),
    }
}

/// Guards the policy's files as the loader would, and grants the package that the command is part of.
fn own_files(loaded: &Loaded, command: &OsString, context: &Context) -> Vec<Rule> {
    let rule = |kind, path: &Path| Some(Rule::Fs(kind, pattern("", path).parse().ok()?));
    let found = program::find(command, context.variable("PATH"))
        .ok()
        .map(|it| context.start().join(it));
    // A symlink in the project could lead to any package.
    let is_in_project = |path: &Path| {
        let mut links = path.ancestors().filter(|it| it.is_symlink());
        links.any(|it| {
            it.with_file_name("")
                .canonicalize()
                .is_ok_and(|dir| within(dir, &context.cwd))
        })
    };
    let found = found.filter(|it| !is_in_project(it));
    let real = found.as_ref().and_then(|it| it.canonicalize().ok());
    // A virtual environment's `python` is a symlink out of it.
    let beside = found.and_then(|it| it.parent()?.canonicalize().ok());
    let is_package =
        |dir: &&Path| dir.ends_with("node_modules") || dir.join("pyvenv.cfg").is_file();
    let mut places = real.iter().chain(&beside);
    let package = places.find_map(|it| it.ancestors().filter(is_package).last());
    let package =
        package.filter(|it| !within(&context.cwd, it) && !crate::defaults::holds_home(it, context));
    let guards = loaded
        .files
        .iter()
        .filter_map(|it| rule(Fs::Guard, &it.canonicalize().ok()?));
    // After `python -m venv .`, the directory is also someone's project.
    let parts = package.map_or(Vec::new(), |it| match it.ends_with("node_modules") {
        true => vec![it.into()],
        false => ["bin", "include", "lib", "lib64", "pyvenv.cfg"]
            .map(|name| it.join(name))
            .into(),
    });
    let parts = parts
        .iter()
        .filter(|it: &&std::path::PathBuf| !it.is_symlink());
    guards
        .chain(parts.filter_map(|it| rule(Fs::Execute, it)))
        .collect()
}

fn unnamed(policy: &Policy) -> io::Result<std::fs::File> {
    let mut file = tempfile::tempfile()?;
    file.write_all(policy.to_toml().as_bytes())?;
    file.rewind()?;
    fcntl_setfd(&file, FdFlags::empty())?;
    Ok(file)
}
