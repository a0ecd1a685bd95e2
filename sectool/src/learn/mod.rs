//! `sectool learn`: a policy from one unconfined run.
//!
//! `record` runs the command and notes its accesses. `missing` finds those that the policy so far
//! would deny, and `generalize`, `hosts` and `programs` turn them into the rules that a person would
//! write.

mod generalize;
mod hosts;
mod missing;
mod programs;
mod record;
mod trace;

use crate::output;
use crate::policy_file::PolicyFile;
use missing::MissingRules;
use policy_format::Rule;
use policy_format::text::escape;
use sandbox_enforce::Machine;
use sandbox_launch::find_command;
use sandbox_plan::{Context, Host, Plan};
use serde_json::json;
use std::error::Error;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

/// Run a command UNCONFINED, and write the policy that it needed; exits 1 if the command failed
#[derive(clap::Args)]
pub struct Args {
    /// The policy to write, or to add to
    #[arg(short, long, value_name = "POLICY")]
    output: PathBuf,
    /// Also allow only the system calls that the run made
    #[arg(long)]
    strict_syscalls: bool,
    /// Report in JSON, as the last line of output
    #[arg(long)]
    json: bool,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> Result<ExitCode, Box<dyn Error>> {
    let (name, file) = (escape(&args.command[0]), escape(&args.output));
    let mut context = Context::here()?;
    let program = find_command(&args.command[0]).map_err(|e| format!("cannot run {name}: {e}"))?;
    context.program = Some(context.cwd.join(&program));
    // The policy is read before the run too, so that an error in it does not waste the run.
    let so_far = PolicyFile::open(&args.output)?.policy()?;
    let is_strict = so_far.has(&Rule::Strict) || args.strict_syscalls;
    // The test for namespaces needs a single-threaded process, and recording starts threads.
    let machine = Machine::probed();
    machine.namespaces();

    eprintln!("sectool: this run of {name} is NOT CONFINED: it can do all that you can");
    let so_far = Plan::new(so_far, &context, &machine);
    let record = record::run(&program, &args.command, &so_far, &context, is_strict)?;
    let mut missing =
        MissingRules::new(PolicyFile::open(&args.output)?, &record, context, &machine)?;
    missing.find(&args.command, is_strict)?;
    let (added, mut warnings, mut notes) = missing.save()?;
    warnings.extend(record.closed.iter().map(|path| {
        format!(
            "the run tried to open {}, a credential, which stayed closed; to open it, grant it in {file} and learn again",
            escape(path)
        )
    }));
    if record.status != 0 {
        let status = record.status;
        notes.push(format!(
            "{name} ended with status {status}, so the policy may be incomplete"
        ));
    }
    if args.json {
        let status = record.status;
        output::json(
            &json!({ "status": status, "added": added, "warnings": warnings, "notes": notes }),
        )?;
    } else {
        match added.len() {
            0 => eprintln!("sectool: {file} allows all of this run"),
            count => eprintln!("sectool: added {count} to {file}; read it before you rely on it"),
        }
        warnings.iter().for_each(|it| eprintln!("!! WARNING: {it}"));
        notes.iter().for_each(|note| eprintln!("note: {note}"));
    }
    Ok(output::verdict(record.status == 0))
}
