//! The files that the user's git configuration needs.

use super::draft::{Draft, pattern};
use crate::tools::Tools;
use sandbox_plan::Context;
use std::path::Path;

const KEYS: &str = r"^(include(if\..*)?\.path|core\.(excludesfile|attributesfile|hookspath)|commit\.(template|gpgsign))$";

/// Grants the files that the user's own configuration names, since git stops without them.
pub fn configuration(tools: &Tools, context: &Context, draft: &mut Draft) {
    let args = [
        "config",
        "--includes",
        "--show-origin",
        "-z",
        "--get-regexp",
        KEYS,
    ];
    let listing = crate::git::anywhere(tools).and_then(|git| git.args(args).matches());
    let listing = String::from_utf8_lossy(listing.as_deref().unwrap_or_default());
    let fields: Vec<_> = listing.split('\0').collect();
    let home = context.home().unwrap_or_default();
    for entry in fields.chunks_exact(2) {
        let origin = Path::new(entry[0].trim_start_matches("file:"));
        let (key, value) = entry[1].split_once('\n').unwrap_or((entry[1], "true"));
        let path = match value.strip_prefix("~/") {
            Some(in_home) => home.join(in_home),
            None if key.starts_with("include") => origin.with_file_name("").join(value),
            None => value.into(),
        };
        let written = match path.strip_prefix(&home) {
            Ok(in_home) => pattern("~/", in_home),
            Err(_) => pattern("", &path),
        };
        let is_in_preset = Path::new(value).is_relative()
            && ["~/.gitconfig", "~/.gitignore"]
                .iter()
                .any(|start| written.starts_with(start));
        match key {
            "commit.gpgsign" if matches!(value, "true" | "yes" | "on" | "1") => draft.note("You sign commits. For an SSH key, extend `ssh-agent`; GnuPG's keys stay out of reach."),
            _ if is_in_preset || path.is_relative() => {}
            "core.hookspath" if path.is_dir() => drop(draft.execute.insert(written, "your git hooks")),
            _ if path.is_file() && path.starts_with(&home) && Path::new(value).is_relative() => {
                draft
                    .copy
                    .insert(written, "your git configuration names it");
            }
            _ if path.is_file() => drop(
                draft
                    .read
                    .insert(written, "your git configuration names it"),
            ),
            _ => {}
        }
    }
}
