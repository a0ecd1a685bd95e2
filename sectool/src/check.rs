//! `sectool check`: errors, risky grants and likely typos.

use crate::subject::{Failure, Subject};
use crate::{output, risks, typos};
use policy_format::Rule;
use policy_format::text::escape;
use sandbox_enforce::Machine;
use serde::Serialize;
use serde_json::json;
use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;

/// Report errors, risky grants and likely typos; exits 1 if the loader would refuse FILE on any host
#[derive(clap::Args)]
pub struct Args {
    /// A policy file or a stamped executable
    file: PathBuf,
    /// Exit 1 on a warning too
    #[arg(long)]
    deny_warnings: bool,
    /// Report in JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
pub struct Finding {
    rule: Option<String>,
    /// `file:line`
    origin: Option<String>,
    message: String,
}

pub fn run(args: Args) -> Result<ExitCode, Box<dyn Error>> {
    let (errors, warnings) = match Subject::read(&args.file) {
        Ok(subject) => (Vec::new(), warnings(&subject)?),
        Err(Failure::Unstamped(message) | Failure::Invalid(message)) => (
            vec![Finding {
                rule: None,
                origin: None,
                message,
            }],
            Vec::new(),
        ),
        Err(unreadable) => return Err(unreadable.into()),
    };
    let is_ok = errors.is_empty() && (warnings.is_empty() || !args.deny_warnings);
    if args.json {
        output::json(&json!({ "ok": is_ok, "errors": errors, "warnings": warnings }))?;
        return Ok(output::verdict(is_ok));
    }
    print(&errors, &warnings);
    if is_ok {
        output::text(&format!("{}: ok\n", escape(&args.file)))?;
    }
    Ok(output::verdict(is_ok))
}

pub fn print(errors: &[Finding], warnings: &[Finding]) {
    for (label, findings) in [("error", errors), ("warning", warnings)] {
        for Finding {
            rule,
            origin,
            message,
        } in findings
        {
            let origin = origin
                .as_ref()
                .map(|origin| format!("{origin}: "))
                .unwrap_or_default();
            let rule = rule
                .as_ref()
                .map(|rule| format!("{rule}\n  "))
                .unwrap_or_default();
            eprintln!("{label}: {origin}{rule}{message}");
        }
    }
}

pub fn warnings(subject: &Subject) -> std::io::Result<Vec<Finding>> {
    let finding = |rule: &Rule, message| Finding {
        rule: Some(rule.to_string()),
        origin: subject.origin(rule),
        message,
    };
    let (plan, context) = subject.plan(&Machine::probed())?;
    let risks = risks::find(&plan, &context).into_iter();
    let risks = risks.chain(typos::find(&plan.policy, &context));
    Ok(risks.map(|(rule, risk)| finding(rule, risk)).collect())
}
