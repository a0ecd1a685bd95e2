//! `sectool wrap`: a stamped, stand-alone launcher for any command.

use crate::stamp::{self, Replacement, Signer, Source, Vendor};
use crate::{embed, output};
use policy_format::text::escape;
use sandbox_launch::{Role, find_command};
use sandbox_plan::program::read_policy;
use serde_json::json;
use std::error::Error;
use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use tempfile::NamedTempFile;

/// Make a stand-alone executable that confines itself and runs COMMAND
#[derive(clap::Args)]
pub struct Args {
    /// The policy, in TOML or JSON
    policy: PathBuf,
    /// The launcher to write; it replaces no file but an earlier launcher
    #[arg(short, long, value_name = "LAUNCHER")]
    output: PathBuf,
    /// Sign the launcher with this OpenSSH Ed25519 key; - is standard input
    #[arg(long, value_name = "KEY")]
    sign: Option<PathBuf>,
    /// Report in JSON
    #[arg(long)]
    json: bool,
    /// A path, or a name that is looked up on the PATH at each start; then its first arguments
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub fn run(mut args: Args) -> Result<ExitCode, Box<dyn Error>> {
    let name = escape(&args.output);
    let cannot_write = |error: stamp::Error| format!("cannot write {name}: {error}");
    let loaded = embed::load_checked(&args.policy)?;
    // A signed launcher is for other machines too, where these paths mean nothing.
    let files = loaded
        .files
        .iter()
        .zip(loaded.digests)
        .filter(|_| args.sign.is_none());
    let sources = files.filter_map(|(path, digest)| {
        let real = path.canonicalize().ok().filter(|it| it.is_file())?;
        Some((real.into_os_string().into_vec(), digest))
    });
    let policy = loaded.policy.with_sources(sources.collect());
    let mut notes = Vec::new();
    let program = &mut args.command[0];
    if program.is_empty() {
        return Err("COMMAND is empty".into());
    } else if program.as_bytes().contains(&b'/') {
        *program = std::path::absolute(&program)?.into();
    }
    check_output(&args.output, program.as_ref())?;
    if let Err(error) = find_command(program) {
        notes.push(format!(
            "{} cannot be run here yet: {error}",
            escape(&program)
        ));
    }
    let command = args.command.into_iter().map(OsString::into_vec).collect();
    let signer = args.sign.as_deref().map(Signer::open).transpose()?;
    let sealed = stamp::seal(&policy.with_command(command), signer.as_ref());

    let blank = blank_launcher()?;
    // The directory may be missing, as ~/.local/bin is in a new account.
    if let Some(dir) = args.output.parent() {
        fs::create_dir_all(dir)
            .map_err(|error| format!("cannot create {}: {error}", escape(dir)))?;
    }
    let source = Source::open(blank.path()).map_err(cannot_write)?;
    let change = stamp::add(&source.file, &sealed, Vendor::Replace).map_err(cannot_write)?;
    let written = Replacement::write(&source, change, &args.output, signer.as_ref())
        .and_then(Replacement::commit);
    notes.extend(written.map_err(cannot_write)?);
    if args.json {
        output::json(&json!({ "file": name, "notes": notes }))?;
    } else {
        notes
            .iter()
            .for_each(|note| eprintln!("sectool: note: {name}: {note}"));
        output::text(&format!("wrote {name}\n"))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Refuses to overwrite anything but a launcher. A launcher often gets its command's name, so `-o`
/// can easily name the command itself.
fn check_output(output: &Path, program: &Path) -> Result<(), String> {
    let name = escape(output);
    let real = |path: &Path| {
        fs::canonicalize(path)
            .or_else(|_| std::path::absolute(path))
            .ok()
    };
    if program.is_absolute() && real(output) == real(program) {
        return Err(format!(
            "{name} would run itself: give the launcher another path"
        ));
    }
    let is_launcher = || {
        let policy = read_policy(&File::open(output).ok()?).ok()??;
        Some(!policy.command().is_empty())
    };
    if output.symlink_metadata().is_ok() && !(output.is_file() && is_launcher() == Some(true)) {
        return Err(format!(
            "{name} exists and is not a launcher, so it is left alone\n  \
             choose another name, or a directory that comes earlier on the PATH"
        ));
    }
    Ok(())
}

/// A copy of the loader that runs its own stamp.
fn blank_launcher() -> Result<NamedTempFile, Box<dyn Error>> {
    let loader = crate::tools::find_loader()?;
    let name = escape(&loader);
    let bytes = crate::loader_copy::with_role(&loader, Role::Launcher)?;
    let copy = NamedTempFile::new().and_then(|mut copy| {
        copy.write_all(&bytes)?;
        copy.as_file()
            .set_permissions(Permissions::from_mode(0o755))?;
        Ok(copy)
    });
    Ok(copy.map_err(|error| format!("cannot copy {name}: {}", error.kind()))?)
}
