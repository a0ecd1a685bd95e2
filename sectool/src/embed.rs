//! `sectool embed`: stamp executables with a policy.

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use policy_format::Policy;
use policy_format::executable::{self, stub::Parameters};
use policy_format::text::escape;
use sandbox_plan::program::read_policy;
use serde_json::json;

use crate::stamp::{self, Replacement, Signer, Source, State, Vendor};
use crate::subject::Subject;
use crate::{check, loader_copy};

/// Stamp a policy into executables, in place by default
#[derive(clap::Args)]
pub struct Args {
    /// The policy, in TOML or JSON
    policy: PathBuf,
    /// The executables; none is changed unless all can be stamped
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Make each ELF file confine itself when it is started directly; it then carries the loader
    #[arg(long = "self")]
    confines_itself: bool,
    /// The sandbox-load to carry, instead of the installed one; repeat it for each architecture
    #[arg(long, value_name = "LOADER")]
    loader: Vec<PathBuf>,
    /// Write a stamped copy here, and leave FILE alone
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// Sign the policy and the whole executable with this OpenSSH Ed25519 key; - is standard input
    #[arg(long, value_name = "KEY")]
    sign: Option<PathBuf>,
    /// Change a Mach-O file although its vendor has signed it; it loses its Keychain identity
    #[arg(long)]
    replace_signature: bool,
    /// Report in JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode, Box<dyn Error>> {
    check_output(&args)?;
    let policy = load_checked(&args.policy)?.policy;
    let signer = args.sign.as_deref().map(Signer::open).transpose()?;
    let sealed = stamp::seal(&policy, signer.as_ref());

    let mut sources: Vec<(&Path, Source)> = Vec::new();
    for path in &args.files {
        let source = Source::open(path).map_err(cannot_stamp(path))?;
        // A pattern such as `bin/*` often names one file twice, through a symlink.
        if sources.iter().all(|(_, other)| other.path != source.path) {
            sources.push((path, source));
        }
    }
    // Every file is checked before any is written, and written before any is replaced.
    let (vendor, mut changes) = (Vendor::from_flag(args.replace_signature), Vec::new());
    for (path, source) in &sources {
        let policy = with_command_of(source, &policy);
        let (sealed, is_launcher) = (
            stamp::seal(&policy, signer.as_ref()),
            !policy.command().is_empty(),
        );
        // A new policy never takes a file's own confinement away.
        let has_stub = match Parameters::in_file(&source.file) {
            Err(executable::Error::Io(error)) => {
                return Err(format!("cannot read {}: {error}", escape(path)).into());
            }
            // Stamping names what is wrong with a malformed file.
            found => found.is_ok_and(|it| it.is_some()),
        };
        let gets_loader = !is_launcher && (args.confines_itself || has_stub);
        let change = if gets_loader {
            let machine = stamp::machine_of(source).map_err(cannot_stamp(path))?;
            let loader = loader_copy::to_embed(machine, &args.loader)
                .map_err(|why| format!("cannot stamp {}: {why}", escape(path)))?;
            stamp::add_with_loader(&source.file, &sealed, &loader, machine)
        } else {
            stamp::add(&source.file, &sealed, vendor)
        };
        changes.push((
            change.map_err(cannot_stamp(path))?,
            gets_loader || is_launcher,
        ));
    }
    let mut written = Vec::new();
    for ((path, source), (change, confines_itself)) in sources.iter().zip(changes) {
        let state = (change.before, confines_itself);
        let output = args.output.as_deref().unwrap_or(path);
        let replacement = Replacement::write(source, change, output, signer.as_ref())
            .map_err(cannot_stamp(path))?;
        written.push((path, output, state, replacement));
    }

    let mut report = Vec::new();
    for (done, (path, output, (state, confines_itself), replacement)) in
        written.into_iter().enumerate()
    {
        let notes = replacement.commit().map_err(|error| match done {
            0 => cannot_stamp(path)(error),
            _ => cannot_stamp(path)(error) + "\n  the files named before it are stamped",
        })?;
        if !args.json {
            notes
                .iter()
                .for_each(|note| eprintln!("sectool: note: {}: {note}", escape(output)));
        }
        report.push((output, state != State::Unstamped, confines_itself, notes));
    }

    if args.json {
        let files = report
            .iter()
            .map(|(file, replaced, confines_itself, notes)| json!({ "file": escape(file), "replaced": replaced, "self": confines_itself, "notes": notes }));
        println!(
            "{}",
            json!({ "stamp_size": sealed.len(), "files": files.collect::<Vec<_>>() })
        );
    } else {
        for (file, replaced, ..) in &report {
            println!(
                "{} {}",
                if *replaced { "restamped" } else { "stamped" },
                escape(file)
            );
        }
        if report
            .iter()
            .any(|(_, _, confines_itself, _)| !confines_itself)
        {
            println!(
                "a direct start is not confined: start it with sandbox-load, or stamp it with --self"
            );
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// The policy at `path`, once what `sectool check` says of it has been printed.
pub fn load_checked(path: &Path) -> Result<policy_format::Loaded, Box<dyn Error>> {
    let loaded = policy_format::load(path)?;
    check::print(&[], &check::warnings(&Subject::Policy(loaded.clone()))?);
    Ok(loaded)
}

/// A launcher gets the new policy, and goes on running its command.
fn with_command_of(source: &Source, policy: &Policy) -> Policy {
    let old = read_policy(&source.file).ok().flatten().unwrap_or_default();
    policy.clone().with_command(old.command().to_vec())
}

fn check_output(args: &Args) -> Result<(), String> {
    let Some(output) = &args.output else {
        return Ok(());
    };
    if args.files.len() > 1 {
        return Err(format!(
            "-o takes one FILE, but {} are given",
            args.files.len()
        ));
    }
    let Ok(real) = fs::canonicalize(output) else {
        return Ok(());
    };
    for (input, what) in [(Some(&args.policy), "policy"), (args.sign.as_ref(), "key")] {
        if input.is_some_and(|input| fs::canonicalize(input).is_ok_and(|input| input == real)) {
            return Err(format!("-o {} would overwrite the {what}", escape(output)));
        }
    }
    Ok(())
}

fn cannot_stamp(path: &Path) -> impl Fn(stamp::Error) -> String {
    move |error| format!("cannot stamp {}: {error}", escape(path))
}
