//! The command line. It is read by hand, to keep a parser library out of the trusted code.

use crate::error::{Error, Result};
use crate::plan::{Review, is_review_name};
use policy_format::text::{closest, escape};
use std::ffi::{OsStr, OsString};
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

pub const HELP: &str = "\
Runs an executable inside the limits that it carries.

Usage: sandbox-load [OPTIONS] [--] PROGRAM [ARG...]

Options:
      --policy FILE  Use this policy instead of the stamp; runs any program or script
      --best-effort  Run without the restrictions and limits that this host cannot keep
      --explain      Report each denial, and at exit the lines of policy that would allow them
      --log FILE     Append a JSON line for each connection, and with --explain for each denial
      --review       Keep changes to this directory apart, for `sectool changes`; =NAME names or resumes the run
      --keep-fd N    Pass on descriptor N, besides 0, 1 and 2; may be repeated
  -h, --help         Print this help
  -V, --version      Print the version

The exit status is the program's, or: 124 limits.wall_time ran out, 125 refused or failed,
126 cannot execute, 127 not found.
";

pub enum Request {
    Help,
    Version,
    Run(Options),
}

#[derive(Default)]
pub struct Options {
    pub policy: Option<PathBuf>,
    pub best_effort: bool,
    pub explain: bool,
    pub log: Option<PathBuf>,
    pub review: Option<Review>,
    pub keep: Vec<RawFd>,
    /// The program's name and its arguments.
    pub command: Vec<OsString>,
}

pub fn parse(mut args: impl Iterator<Item = OsString>) -> Result<Request> {
    let mut options = Options::default();
    while let Some(arg) = args.next() {
        if !arg.as_bytes().starts_with(b"-") {
            options.command.push(arg);
            break;
        }
        let mut halves = arg
            .as_bytes()
            .splitn(2, |byte| *byte == b'=')
            .map(OsStr::from_bytes);
        let flag = escape(halves.next().unwrap_or_default());
        let attached = halves.next();
        let mut value = || {
            let value = attached.map(OsString::from).or_else(|| args.next());
            value.ok_or_else(|| usage(format!("{flag} needs a value")))
        };
        match (flag.as_str(), attached) {
            ("--", None) => break,
            ("-h" | "--help", None) => return Ok(Request::Help),
            ("-V" | "--version", None) => return Ok(Request::Version),
            ("--best-effort", None) => options.best_effort = true,
            ("--explain", None) => options.explain = true,
            ("--policy", _) if options.policy.is_none() => options.policy = Some(value()?.into()),
            ("--log", _) if options.log.is_none() => options.log = Some(value()?.into()),
            ("--review", name) if options.review.is_none() => {
                let name = name.map(escape);
                if name.as_deref().is_some_and(|name| !is_review_name(name)) {
                    let rule = "up to 64 letters, digits and `._-`, the first a letter or digit";
                    return Err(usage(format!("--review=NAME takes {rule}")));
                }
                options.review = Some(Review { name });
            }
            ("--policy" | "--log" | "--review", _) => {
                return Err(usage(format!("{flag} is given twice")));
            }
            ("--keep-fd", _) => {
                let number = value()?
                    .to_str()
                    .and_then(|n| n.parse().ok())
                    .filter(|n| *n >= 0);
                options
                    .keep
                    .push(number.ok_or_else(|| usage("--keep-fd takes a number".into()))?);
            }
            _ => {
                let near = closest(
                    &flag,
                    [
                        "--policy",
                        "--best-effort",
                        "--explain",
                        "--log",
                        "--review",
                        "--keep-fd",
                    ],
                );
                let hint = near.map(|near| format!("; did you mean {near}?"));
                return Err(usage(format!(
                    "unknown option {}{}",
                    escape(&arg),
                    hint.unwrap_or_default()
                )));
            }
        }
    }
    options.command.extend(args);
    if options.command.is_empty() {
        return Err(usage("no PROGRAM was given".into()));
    }
    Ok(Request::Run(options))
}

fn usage(problem: String) -> Error {
    Error::refused(problem + "\n  see `sandbox-load --help`")
}
