//! From the command line to a plan, and on to its enforcement.

use crate::cli::{self, Options, Request};
use crate::error::{Error, REFUSED, Result, Step, tell};
use crate::plan::{Context, Outcome, Plan};
use crate::platform::{self, Machine};
use crate::program::{self, Stamped};
use crate::unix::descriptors;
use crate::{admission, launcher, unix};
use policy_format::Policy;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::path::{Path, PathBuf};

/// What to start.
pub struct Job {
    pub path: PathBuf,
    /// The file whose stamp was read. This one runs, whatever `path` has come to mean since.
    pub stamped: Option<File>,
    /// The stamp's digest, by which its file can tell that it is confined already.
    pub badge: Option<[u8; 32]>,
    pub admission: admission::Admission,
    pub command: Vec<OsString>,
    /// The descriptors that the program inherits.
    pub inherited: Vec<RawFd>,
    pub log: Option<File>,
    pub context: Context,
}

/// Why a plan was not carried out.
pub enum Stop {
    /// The plan counts on namespaces that this host refuses. Another plan may still work.
    #[cfg_attr(target_os = "macos", expect(dead_code))]
    NoNamespaces(Error),
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Stop {
        Stop::Failed(error)
    }
}

/// Returns only if the program did not take this process's place. `role` is [`launcher::LOADER`],
/// unless `sectool wrap` has made this executable a launcher.
pub fn main(role: &[u8]) -> u8 {
    let status = match launcher::is_loader(role) {
        true => obey_command_line(),
        false => launcher::run(),
    };
    status.unwrap_or_else(|error| {
        tell(&error);
        error.status
    })
}

fn obey_command_line() -> Result<u8> {
    let print = |text: &str| io::stdout().write_all(text.as_bytes()).step("write");
    match cli::parse(std::env::args_os().skip(1))? {
        Request::Help => print(cli::HELP).map(|()| 0),
        Request::Version => {
            print(concat!("sandbox-load ", env!("CARGO_PKG_VERSION"), "\n")).map(|()| 0)
        }
        Request::Run(options) => run(options, None),
    }
}

/// Runs the command of `options`. `own` is this executable, if it confines itself.
pub fn run(mut options: Options, own: Option<(PathBuf, Stamped)>) -> Result<u8> {
    let inherited = descriptors::inherited(&options.keep)?;
    let mut context = Context::here().step("find the current directory")?;
    let (mut path, stamped) = match own {
        Some((path, stamped)) => (path, Some(stamped)),
        None => {
            let path = program::find(&options.command[0], context.variable("PATH"));
            (path.map_err(|error| not_found(&options, error))?, None)
        }
    };
    let (mut policy, mut stamped, badge) = source(&options, &path, stamped, &mut context)?;
    let admission = admission::admit(&mut context, &policy, stamped.as_ref(), options.best_effort)?;
    if !policy.command().is_empty() {
        (path, options.command) = launcher::command(&policy, &options.command[1..])?;
        stamped = None;
    }
    let open_log = |path| unix::log::open(&context.cwd.join(path)).step_at("open the log", path);
    let log = options.log.as_ref().map(open_log).transpose()?;
    let own = stamped.iter().chain(&log).map(File::as_raw_fd);
    descriptors::close_all_but(own.chain(inherited.iter().copied()).collect())?;
    (context.program, context.log) = (Some(context.cwd.join(&path)), options.log);
    context.is_explained = options.explain;
    let job = Job {
        path,
        stamped,
        badge,
        admission,
        command: options.command,
        inherited,
        log,
        context,
    };

    // Trying namespaces out costs as much as using them, so the first plan counts on them.
    let mut failure = None;
    for machine in [Machine::hopeful(), Machine::tried()] {
        let mut plan = Plan::with_review(policy, &job.context, &machine, options.review.as_ref());
        let mut is_refused = false;
        for unkept in plan.refusals(options.best_effort) {
            tell(format_args!("cannot enforce {unkept}"));
            is_refused = true;
        }
        if is_refused {
            return Ok(REFUSED);
        }
        job.admission.check_plan(&plan, &job.context)?;
        match platform::enforce(&mut plan, &job) {
            // Taking the plan apart would only keep the user waiting.
            Ok(status) => unix::sys::exit(status),
            Err(Stop::Failed(error)) => return Err(error),
            Err(Stop::NoNamespaces(error)) => failure = Some(error),
        }
        policy = plan.policy;
    }
    Err(failure.expect("both plans failed"))
}

fn not_found(options: &Options, error: io::Error) -> Error {
    let mut error = Error::cannot_run(options.command[0].as_ref(), error);
    let is_unnamed = options.review.as_ref().is_some_and(|it| it.name.is_none());
    if is_unnamed && options.command.len() > 1 {
        error.message += "\n  to name a review, write --review=NAME";
    }
    error
}

/// The policy to enforce; and if it is a stamp, its file and its digest.
fn source(
    options: &Options,
    program: &Path,
    stamped: Option<Stamped>,
    context: &mut Context,
) -> Result<(Policy, Option<File>, Option<[u8; 32]>)> {
    if let Some(file) = &options.policy {
        let loaded = policy_format::load(file).map_err(Error::refused)?;
        context.sources = loaded.files;
        return Ok((loaded.policy, None, None));
    }
    let stamped = stamped.map_or_else(|| program::open_stamped(program), Ok)?;
    context.sources.push(program.into());
    Ok((stamped.policy, Some(stamped.file), Some(stamped.digest)))
}

/// Says what `plan` leaves out. It is called once it is certain that this is the plan that runs.
pub fn warn(plan: &Plan) {
    for unkept in &plan.unkept {
        match unkept.outcome {
            Outcome::Warned => tell(format_args!("warning: cannot enforce {unkept}")),
            _ => tell(format_args!("warning: --best-effort dropped {unkept}")),
        }
    }
}
