//! `sectool remove`: take the stamp off. An ELF file gets its original bytes back.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use policy_format::text::escape;
use serde_json::json;

use crate::stamp::{self, Replacement, Source, Vendor};

/// Take the stamp off an executable; exits 1 if it has none
#[derive(clap::Args)]
pub struct Args {
    /// The stamped executable
    file: PathBuf,
    /// Change a Mach-O file although its vendor has signed it; it loses its Keychain identity
    #[arg(long)]
    replace_signature: bool,
    /// Report in JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode, Box<dyn Error>> {
    let file = escape(&args.file);
    let notes = remove(&args.file, Vendor::from_flag(args.replace_signature))
        .map_err(|error| format!("cannot remove the stamp of {file}: {error}"))?;
    let (removed, notes) = (notes.is_some(), notes.unwrap_or_default());
    if args.json {
        println!(
            "{}",
            json!({ "file": file, "removed": removed, "notes": notes })
        );
    } else if removed {
        notes
            .iter()
            .for_each(|note| eprintln!("sectool: note: {file}: {note}"));
        println!("removed the stamp of {file}");
    } else {
        eprintln!("sectool: {file} has no stamp");
    }
    Ok(if removed {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

/// The notes on the restored file, or `None` if there was no stamp.
fn remove(path: &Path, vendor: Vendor) -> Result<Option<Vec<String>>, stamp::Error> {
    let source = Source::open(path)?;
    let Some(original) = stamp::remove(&source.file, vendor)? else {
        return Ok(None);
    };
    Replacement::write(&source, original, path, None)?
        .commit()
        .map(Some)
}
