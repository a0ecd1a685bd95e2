//! `sectool verify`: whether a stamp is undamaged, is the expected one, and is signed.

use std::error::Error;
use std::fs::File;
use std::path::PathBuf;
use std::process::ExitCode;

use policy_format::signature::{self, Key, Signers};
use policy_format::text::escape;
use policy_format::{Policy, Rule, executable, sealed};
use serde_json::json;

use crate::output;
use crate::stamp::Source;
use crate::subject::Subject;

/// How many differing rules are named on each side.
const SHOWN: usize = 10;

/// Check that the stamp is undamaged and that its signature, if it has one, is valid; exits 1 if not
#[derive(clap::Args)]
pub struct Args {
    /// The stamped executable
    file: PathBuf,
    /// The stamp must hold exactly this policy: a policy file or another stamped executable
    #[arg(long)]
    policy: Option<PathBuf>,
    /// FILE must be signed by a key in this list, in OpenSSH's format
    #[arg(long, value_name = "ALLOWED_SIGNERS")]
    signers: Option<PathBuf>,
    /// Report in JSON
    #[arg(long)]
    json: bool,
}

#[derive(Default)]
struct Findings {
    /// The key whose signature is valid.
    signer: Option<Key>,
    errors: Vec<String>,
}

pub fn run(args: Args) -> Result<ExitCode, Box<dyn Error>> {
    let expected = args.policy.as_deref().map(Subject::read).transpose()?;
    let signers = args.signers.as_deref().map(Signers::load).transpose()?;
    let name = escape(&args.file);
    let unreadable = |error: &dyn Error| format!("cannot read {name}: {error}");
    let source = Source::open(&args.file).map_err(|error| unreadable(&error))?;
    let expected = expected.as_ref().map(Subject::policy);
    let Findings { signer, errors } = match examine(&source.file, expected, signers.as_ref()) {
        Ok(findings) => findings,
        Err(signature::Error::Executable(executable::Error::Io(error))) => {
            return Err(unreadable(&error).into());
        }
        Err(error) => Findings {
            signer: None,
            errors: vec![error.to_string()],
        },
    };

    let is_ok = errors.is_empty();
    if args.json {
        let signer = signer.map(|key| key.to_string());
        output::json(&json!({ "file": name, "ok": is_ok, "signer": signer, "errors": errors }))?;
    } else if is_ok {
        let signed = match (signer, signers) {
            (None, _) => "not signed".into(),
            (Some(key), Some(_)) => format!("signed by {key}"),
            (Some(key), None) => format!("signed by {key}; pass --signers to judge that key"),
        };
        output::text(&format!("{name}: ok, {signed}\n"))?;
    } else {
        errors
            .iter()
            .for_each(|error| eprintln!("sectool: {name}: {error}"));
    }
    Ok(output::verdict(is_ok))
}

/// Collects what is wrong with `file`. It returns an error only if nothing more can be checked.
fn examine(
    file: &File,
    expected: Option<&Policy>,
    signers: Option<&Signers>,
) -> Result<Findings, signature::Error> {
    let mut findings = Findings::default();
    let stamps = executable::stamps(file)?;
    let Some(stamp) = stamps.first() else {
        findings.errors.push("it has no stamp".into());
        return Ok(findings);
    };
    let found = sealed::open(&stamp.sealed).map_err(signature::Error::Sealed)?;
    // The same policy file gave that stamp, before secrets could be exclusive.
    let is_compared =
        |rule: &&Rule| !(matches!(rule, Rule::SecretExclusive(..)) && found.predates_exclusive());
    if let Some(expected) =
        expected.filter(|it| !it.rules().iter().filter(is_compared).eq(found.rules()))
    {
        findings.errors.push(format!(
            "its policy is not the expected one{}{}",
            rules_only_in("only in the stamp", &found, expected),
            rules_only_in("not in the stamp", expected, &found)
        ));
    }
    match signature::verify(file, &stamps, signers) {
        Ok(key) => findings.signer = Some(key),
        Err(signature::Error::Unsigned) if signers.is_none() => {}
        Err(error @ signature::Error::Executable(_)) => return Err(error),
        Err(error) => findings.errors.push(error.to_string()),
    }
    Ok(findings)
}

/// A line for each rule that `policy` has and `other` lacks.
fn rules_only_in(label: &str, policy: &Policy, other: &Policy) -> String {
    let mut rules = policy.rules().iter().filter(|rule| !other.has(rule));
    let shown = rules.by_ref().take(SHOWN);
    let lines: String = shown.map(|rule| format!("\n  {label}: {rule}")).collect();
    match rules.count() {
        0 => lines,
        more => format!("{lines}\n  {label}: {more} more"),
    }
}
