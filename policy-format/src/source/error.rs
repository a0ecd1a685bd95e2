//! Errors in a policy file, with file, line, caret and suggestion.

use crate::text::{closest, escape};
use crate::text_file::paste_hint;
use std::fmt::{self, Display};
use std::ops::Range;

/// How many characters of a long line are shown on each side of the fault.
const CONTEXT: usize = 80;
/// The hint for a duplicate key, which usually comes from pasting a suggested line into a policy.
const MERGE: &str = "; keep a key's items in one list, and a [table]'s keys under its heading";

/// The text of a policy file or preset.
#[derive(Debug)]
pub struct Source {
    pub name: String,
    pub text: String,
}

/// A message about a policy file. Its text is escaped, and so safe to print on a terminal.
#[derive(Debug)]
pub struct Error(String);

impl Error {
    pub(super) fn about(name: &str, message: impl Display) -> Error {
        Error(format!("{name}: {message}"))
    }
}

impl Source {
    /// `file:line`
    pub fn place(&self, offset: usize) -> String {
        let breaks = self.text.bytes().take(offset).filter(|b| *b == b'\n');
        format!("{}:{}", self.name, breaks.count() + 1)
    }

    pub fn error(&self, span: Range<usize>, message: &str) -> Error {
        if self.text.is_empty() {
            return Error::about(&self.name, escape(message));
        }
        let start = self.text.floor_char_boundary(span.start);
        let (before, after) = self.text.split_at(start);
        let before = before.rsplit('\n').next().unwrap_or_default();
        let after = after.lines().next().unwrap_or_default();
        let after = &after[..after.floor_char_boundary(CONTEXT)];
        let column = before.chars().count();
        let before: String = before
            .chars()
            .skip(column.saturating_sub(CONTEXT))
            .collect();
        let shown = |text: &str| escape(text.replace('\t', " "));
        let width = |text: &str| shown(text).chars().count();
        let carets = width(&after[..after.floor_char_boundary(span.len())]).max(1);
        Error(format!(
            "{}:{}: {}\n  | {}{}\n  | {}{}",
            self.place(start),
            column + 1,
            escape(&message[..message.floor_char_boundary(600)]),
            shown(&before),
            shown(after),
            " ".repeat(width(&before)),
            "^".repeat(carets),
        ))
    }

    pub fn toml_error(&self, error: &toml::de::Error) -> Error {
        let span = error.span().unwrap_or_default();
        let message = reword(error.message()).unwrap_or_else(|| {
            let hint = match error.message().starts_with("duplicate key") {
                true => MERGE,
                false => paste_hint(&self.text, span.start),
            };
            let message = error.message().replace("a map", "a table");
            message
                .replace("i64", "a number")
                .replace("u64", "a whole number")
                + hint
        });
        self.error(span, &message)
    }
}

/// Adds a suggestion to serde's "unknown field `x`, expected one of `a`, `b`".
fn reword(message: &str) -> Option<String> {
    let (kind, rest) = match message.strip_prefix("unknown field `") {
        Some(rest) => ("key", rest),
        None => ("value", message.strip_prefix("unknown variant `")?),
    };
    let (word, expected) = rest.rsplit_once("`, expected ")?;
    let known: Vec<&str> = expected.split('`').skip(1).step_by(2).collect();
    if kind == "key" && ["fs", "net", "env", "secrets", "syscalls", "limits"].contains(&word) {
        return Some(format!(
            "this line lies inside a [table]; put it under [{word}] without `{word}.`, and add that heading if it is missing"
        ));
    }
    Some(unknown(kind, word, &known))
}

pub fn unknown(kind: &str, word: &str, known: &[&str]) -> String {
    match closest(word, known.iter().copied()) {
        Some(near) => format!("unknown {kind} `{word}`; did you mean `{near}`?"),
        None => format!(
            "unknown {kind} `{word}`; expected one of: {}",
            known.join(", ")
        ),
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}
