//! Paths that are valid, but were probably meant as something else and so match nothing.
//!
//! A misspelt restriction protects nothing, and no run shows that.

use policy_format::path::{PathPattern, QUOTES, Token};
use policy_format::text::{escape, quote};
use policy_format::{Fs, Policy, Rule};
use sandbox_plan::Context;
use std::path::PathBuf;

/// Characters that word processors and input methods put in place of `~ * / . -` and a space.
const LOOKALIKES: &str = "～∼˜＊∗／⁄∕．。…–—‑\u{a0}\u{202f}\u{3000}＄？";
/// Directories in `/` that only one of Linux and macOS has. A policy may be meant for the other.
const SYSTEM_DIRECTORIES: [&str; 12] = [
    "Applications",
    "Library",
    "System",
    "Users",
    "Volumes",
    "private", // macOS
    "mnt",
    "proc",
    "root",
    "run",
    "srv",
    "sys",
];

pub fn find<'a>(policy: &'a Policy, context: &Context) -> Vec<(&'a Rule, String)> {
    let typo = |rule: &Rule| {
        let (Rule::Fs(_, path) | Rule::MacFs(_, path) | Rule::Unix(path)) = rule else {
            return None;
        };
        if let Some(mistake) = misspelling(path) {
            let is_meant = !context.matches(path).is_empty();
            return (!is_meant).then(|| format!("this matches nothing here: {mistake}"));
        }
        match rule {
            Rule::Fs(kind, _) if kind.is_restriction() => {
                rooted(path, policy, context).or_else(|| {
                    kind.hides()
                        .then(|| top_level_only(path, policy, context))?
                })
            }
            _ => None,
        }
    };
    let rules = policy.rules().iter();
    rules.filter_map(|rule| Some((rule, typo(rule)?))).collect()
}

/// What looks wrong in the text of `path`.
fn misspelling(path: &PathPattern) -> Option<String> {
    let text = path.as_str();
    // A relative path is stored below `$CWD`.
    let written = text.strip_prefix("$CWD/").unwrap_or(text);
    let first = written.split('/').next().unwrap_or_default();
    let is_quoted = |name: &str| name.starts_with(QUOTES) || name.ends_with(QUOTES);
    let is_list = text.contains([',', ';', '|'])
        || [" .", " /", " ~", " $", " *", ":/", ":~", ":$"]
            .iter()
            .any(|it| text.contains(it));
    let variables = || policy_format::path::BUILT_IN.iter().chain(&["HOME"]);
    let miscased = path.parts().flatten().find_map(|token| match token {
        Token::Variable(name) => {
            variables().find(|it| it.eq_ignore_ascii_case(name) && **it != name)
        }
        _ => None,
    });
    Some(
        if let Some(c) = text.chars().find(|c| LOOKALIKES.contains(*c)) {
            format!(
                "`{c}` is U+{:04X}, not the ASCII character that it looks like",
                c as u32
            )
        } else if written.split('/').any(is_quoted) {
            "the quotation marks are part of the name; remove them".into()
        } else if written.starts_with('!') {
            "`!` does not negate a path, and a restriction can have no exception".into()
        } else if written.starts_with('#') || text.contains(" #") {
            "`#` starts no comment inside a string".into()
        } else if first.ends_with(':') {
            "a path cannot be a URL, or have a drive letter".into()
        } else if is_list {
            r#"it is read as one path; write several as a list, ["a", "b"]"#.into()
        } else if first.len() > 2 && first.starts_with('%') && first.ends_with('%') {
            "a variable is written $NAME, and the home directory is ~".into()
        } else if let Some(name) = miscased.or(variables().find(|it| **it == first)) {
            format!("the variable is written ${name}")
        } else if text.split('/').skip(1).any(|name| name == "~") {
            "`~` is the home directory only at the start of a path".into()
        } else {
            return None;
        },
    )
}

/// A leading `/` that was meant as in `.gitignore`, where it stands for the project.
fn rooted(path: &PathPattern, policy: &Policy, context: &Context) -> Option<String> {
    let top = path.as_str().strip_prefix('/')?.split('/').next()?;
    if matches!(top, "" | "**") {
        return None;
    }
    let in_project = format!("$CWD{path}");
    let exists = |pattern: &str| !matches(pattern, context).is_empty();
    let is_granted = policy.rules().iter().any(|rule| {
        matches!(rule, Rule::Fs(kind, grant) | Rule::MacFs(kind, grant)
            if !kind.is_restriction() && grant.as_str().split('/').take(2).eq(["", top]))
    });
    let is_known = is_granted || SYSTEM_DIRECTORIES.contains(&top) || exists(&format!("/{top}"));
    let is_typo = !is_known || exists(&in_project) && !exists(path.as_str());
    is_typo.then(|| {
        format!(
            "this matches nothing here: a leading `/` is the root of the file system; \
             for a path in the project, write {}",
            quote(&in_project)
        )
    })
}

/// A bare name that was meant as in `.gitignore`, where it matches at any depth.
fn top_level_only(path: &PathPattern, policy: &Policy, context: &Context) -> Option<String> {
    let name = path.as_str().strip_prefix("$CWD/")?;
    if name.contains('/') || !context.matches(path).is_empty() {
        return None;
    }
    // `**` would make each check walk the whole tree.
    let nested = ["*", "*/*"]
        .iter()
        .flat_map(|depth| matches(&format!("$CWD/{depth}/{name}"), context));
    let mut nested = nested.peekable();
    nested.peek()?;
    let denied = policy.rules().iter().flat_map(|rule| match rule {
        Rule::Fs(Fs::Deny | Fs::Redact, path) => context.matches(path),
        _ => Vec::new(),
    });
    let denied: Vec<_> = denied.collect();
    let open = nested.find(|path| !denied.iter().any(|it| path.starts_with(it)))?;
    Some(format!(
        "this matches nothing here, and does not cover {}; for any depth, write {}",
        escape(&open),
        quote(&format!("$CWD/**/{name}"))
    ))
}

fn matches(pattern: &str, context: &Context) -> Vec<PathBuf> {
    pattern
        .parse()
        .map_or(Vec::new(), |it| context.matches(&it))
}
