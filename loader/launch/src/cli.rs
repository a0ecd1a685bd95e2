//! The command line. `--help`, the man page and the shell completions all come from here.

use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Command, ValueHint, value_parser};
use policy_format::text::escape;
use sandbox_plan::error::{Error, Result};
use sandbox_plan::{Review, is_review_name};
use std::ffi::OsString;
use std::os::fd::RawFd;
use std::path::PathBuf;

pub enum Request {
    /// The help or the version.
    Print(String),
    Run(Box<Options>),
}

#[derive(Default)]
pub struct Options {
    pub policy: Option<PathBuf>,
    pub additions: Additions,
    pub report: Option<RawFd>,
    pub project: Option<PathBuf>,
    /// From `sectool run`, which says where its policy came from.
    pub record: Option<String>,
    pub best_effort: bool,
    pub explain: bool,
    pub log: Option<PathBuf>,
    pub review: Option<Review>,
    pub keep: Vec<RawFd>,
    /// The program's name and its arguments.
    pub command: Vec<OsString>,
}

/// What the command line adds to `--policy`, or to an empty policy.
#[derive(Default, PartialEq)]
pub struct Additions {
    pub presets: Vec<String>,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub execute: Vec<PathBuf>,
    pub connect: Vec<String>,
}

pub fn command() -> Command {
    let flag = |name| {
        Arg::new(name)
            .long(name)
            .action(ArgAction::SetTrue)
            .overrides_with(name)
    };
    let file = |name| {
        let option = Arg::new(name)
            .long(name)
            .value_name("FILE")
            .allow_hyphen_values(true);
        option
            .value_parser(value_parser!(PathBuf))
            .value_hint(ValueHint::FilePath)
    };
    let grant = |name| {
        file(name)
            .value_name("PATH")
            .value_hint(ValueHint::AnyPath)
            .action(ArgAction::Append)
    };
    let words = |name, what| {
        Arg::new(name)
            .long(name)
            .value_name(what)
            .action(ArgAction::Append)
    };
    let review_name = OsStringValueParser::new().try_map(|name| {
        let rule =
            "--review=NAME takes up to 64 letters, digits and `._-`, the first a letter or digit";
        name.into_string()
            .ok()
            .filter(|name| is_review_name(name))
            .ok_or(rule)
    });
    Command::new("sandbox-load")
        .version(env!("CARGO_PKG_VERSION"))
        .about("Runs an executable inside the limits that it carries")
        .override_usage("sandbox-load [OPTIONS] [--] PROGRAM [ARG...]")
        .after_help(
            "The exit status is the program's, or: 124 limits.wall_time ran out, 125 refused or failed,\n\
             126 cannot execute, 127 not found.",
        )
        .args([
            file("policy").help("Use this policy, in TOML or JSON, instead of the stamp; - is standard input"),
            words("preset", "NAME").help("Add this preset to --policy, or to an empty policy; may be repeated, as may the next four"),
            grant("read").help("Allow reading PATH, which is taken literally"),
            grant("write").help("Allow reading and changing PATH"),
            grant("execute").help("Allow reading and running PATH"),
            words("connect", "HOST[:PORT]").help("Allow connections to HOST; no port means 80 and 443"),
            (Arg::new("report-fd").long("report-fd").value_name("N"))
                .help("Say everything as JSON lines on descriptor N, and nothing on standard error")
                .value_parser(value_parser!(RawFd).range(0..)),
            file("project")
                .value_name("DIR")
                .value_hint(ValueHint::DirPath)
                .help("Take DIR for $CWD; the program still starts here"),
            Arg::new("record").long("record").hide(true),
            flag("best-effort").help("Run without the restrictions and limits that this host cannot keep"),
            flag("explain").help("Report each denial, and at exit the lines of policy that would allow them"),
            file("log").help("Append a JSON line for each connection, and with --explain for each denial"),
            (Arg::new("review").long("review").value_name("NAME"))
                .help("Keep changes to this directory apart, for `sectool changes`; NAME names or resumes the run")
                .num_args(0..=1)
                .require_equals(true)
                .value_parser(review_name),
            (Arg::new("keep-fd").long("keep-fd").value_name("N"))
                .help("Pass on descriptor N, besides 0, 1 and 2; may be repeated")
                .action(ArgAction::Append)
                .value_parser(value_parser!(RawFd).range(0..)),
            (Arg::new("PROGRAM").help("The program, found as a shell finds it, and its arguments"))
                .required(true)
                .num_args(1..)
                .trailing_var_arg(true)
                .value_parser(value_parser!(OsString))
                .value_hint(ValueHint::CommandWithArguments),
        ])
}

/// `args` starts with the loader's own name.
pub fn parse(args: impl Iterator<Item = OsString>) -> Result<Request> {
    let mut args = Vec::from_iter(args);
    // Most starts have no option, and need not wait for the parser to be set up.
    if args
        .get(1)
        .is_some_and(|it| !it.as_encoded_bytes().starts_with(b"-"))
    {
        let command = args.split_off(1);
        return Ok(Request::Run(Box::new(Options {
            command,
            ..Options::default()
        })));
    }
    let mut matches = match command().try_get_matches_from(args) {
        Ok(matches) => matches,
        Err(error) if error.use_stderr() => return Err(usage(&error)),
        Err(text) => return Ok(Request::Print(text.to_string())),
    };
    let review = matches.contains_id("review").then(|| Review {
        name: matches.remove_one("review"),
    });
    Ok(Request::Run(Box::new(Options {
        policy: matches.remove_one("policy"),
        additions: Additions {
            presets: all(&mut matches, "preset"),
            read: all(&mut matches, "read"),
            write: all(&mut matches, "write"),
            execute: all(&mut matches, "execute"),
            connect: all(&mut matches, "connect"),
        },
        report: matches.remove_one("report-fd"),
        project: matches.remove_one("project"),
        record: matches.remove_one("record"),
        best_effort: matches.get_flag("best-effort"),
        explain: matches.get_flag("explain"),
        log: matches.remove_one("log"),
        review,
        keep: all(&mut matches, "keep-fd"),
        command: all(&mut matches, "PROGRAM"),
    })))
}

fn all<T: Clone + Send + Sync + 'static>(matches: &mut ArgMatches, name: &str) -> Vec<T> {
    matches.remove_many(name).into_iter().flatten().collect()
}

/// The value of `--report-fd`, if it comes before the mistake in a wrong command line.
pub fn report_despite_errors(args: impl Iterator<Item = OsString>) -> Option<RawFd> {
    let matches = command()
        .ignore_errors(true)
        .try_get_matches_from(args)
        .ok()?;
    matches.try_get_one("report-fd").ok()?.copied()
}

/// The first lines of clap's message, in the loader's form and safe on a terminal.
fn usage(error: &clap::Error) -> Error {
    let text = match error.kind() {
        ErrorKind::MissingRequiredArgument => "no PROGRAM was given".into(),
        _ => error.to_string(),
    };
    let lines = text.trim_start_matches("error: ").lines().map(str::trim);
    let problem =
        lines.take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more"));
    let problem = problem
        .filter(|line| !line.is_empty())
        .map(|line| escape(line) + "\n  ");
    Error::refused(String::from_iter(problem) + "see `sandbox-load --help`")
}
