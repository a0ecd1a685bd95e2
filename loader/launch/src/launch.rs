//! The steps of a launch: read the policy, admit it, plan it, and start the run.

use crate::cli::Options;
use crate::{admission, policy_source, start, wrapped};
use policy_format::Policy;
use sandbox_enforce::{Job, Machine, Stop, descriptors};
use sandbox_plan::error::{Error, REFUSED, Result, Step, tell};
use sandbox_plan::program::{self, Stamped};
use sandbox_plan::{Context, Host, Listener, Plan, Recording};
use sandbox_supervisor::report;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

/// Runs the command of `options`. `own` is this executable, if it confines itself.
pub fn run(mut options: Options, own: Option<(PathBuf, Stamped)>) -> Result<u8> {
    let reports = [options.report.filter(|fd| *fd > 2), report::descriptor()];
    if let Some(fd) = (options.keep.iter()).find(|fd| reports.contains(&Some(**fd))) {
        return Err(Error::refused(format_args!(
            "--keep-fd {fd}: that descriptor is the report's, or is not open"
        )));
    }
    let inherited = descriptors::inherited(&options.keep)?;
    let mut context = Context::here().step("find the current directory")?;
    context.report_file = reports[0].and_then(policy_source::file_behind);
    if let Some(project) = &options.project {
        let project = project.canonicalize().step_at("find", project)?;
        context.start = Some(std::mem::replace(&mut context.cwd, project));
    }
    let (mut path, stamped) = match own {
        Some((path, stamped)) => (path, Some(stamped)),
        None => {
            let path = program::find(&options.command[0], context.variable("PATH"));
            (path.map_err(|error| not_found(&options, error))?, None)
        }
    };
    let (mut policy, mut stamped, digest) = source(&options, &path, stamped, &mut context)?;
    let mut admission =
        admission::admit(&mut context, &policy, stamped.as_ref(), options.best_effort)?;
    if !policy.command().is_empty() {
        wrapped::warn_if_outdated(&policy);
        (path, options.command) = wrapped::command(&policy, &options.command[1..])?;
        stamped = None;
    }
    let open_log = |path| {
        sandbox_supervisor::open_log(&context.start().join(path)).step_at("open the log", path)
    };
    let log = options.log.as_ref().map(open_log).transpose()?;
    let own = stamped
        .iter()
        .chain(&log)
        .map(File::as_raw_fd)
        .chain(report::descriptor());
    descriptors::close_all_but(own.chain(inherited.iter().copied()).collect())?;
    (context.program, context.log) = (
        Some(context.start().join(&path)),
        options.log.map(|it| context.start().join(it)),
    );
    (context.is_explained, context.is_reported) = (options.explain, options.report.is_some());
    // A program that asks for denials cannot know whether it runs in a sandbox itself.
    if context.is_explained
        && context.is_reported
        && Machine::probed().listener() != &Ok(Listener::Free)
    {
        context.is_explained = false;
        tell("warning: --explain sees no denial here, for want of a seccomp listener");
    }
    if let Some(policy) = options.record.take() {
        admission.retention.prune(&context);
        context.recording = Some(Recording {
            policy,
            limit: admission.retention.bytes,
        });
    }
    context.stand_ins = sandbox_supervisor::stand_ins(&policy, &context);
    let mut job = Job {
        path,
        stamped,
        confinement_marker: digest,
        hold: admission.hold.take(),
        command: options.command,
        inherited,
        log,
        context,
    };

    // Trying namespaces out costs as much as using them, so the first plan counts on them.
    let mut failure = None;
    for machine in [Machine::assume_namespaces(), Machine::probed()] {
        let plan = Plan::with_review(policy, &job.context, &machine, options.review.as_ref());
        if let Some(error) = machine.probe_error() {
            return Err(Error::refused(error));
        }
        let mut is_refused = false;
        for (_, unenforced) in
            sandbox_plan::UnenforcedRule::grouped(plan.refusals(options.best_effort))
        {
            Error::refused(format_args!("cannot enforce {unenforced}")).tell();
            is_refused = true;
        }
        if is_refused {
            return Ok(REFUSED);
        }
        admission.check_plan(&plan, &job.context)?;
        match start::start(&plan, &mut job) {
            // Taking the plan apart would only keep the user waiting.
            Ok(status) => sandbox_sys::exit(status),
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
    if let Some(policy) = policy_source::load(options, context)? {
        return Ok((policy, None, None));
    }
    let stamped = stamped.map_or_else(|| program::open_stamped(program), Ok)?;
    context.sources.push(context.start().join(program));
    Ok((stamped.policy, Some(stamped.file), Some(stamped.digest)))
}
