//! Paths and patterns as the strings of a profile, which is a program in Scheme.

use crate::glob::{Atom, Glob, Part};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The profile's reader has a buffer of 1,024 bytes for a string.
const MAX_STRING: usize = 1000;

/// A string with its quotes, or why there is none.
pub type Spelled = Result<String, &'static str>;

pub fn path(path: &Path) -> Spelled {
    string(path.as_os_str().as_bytes())
}

/// A regular expression for what `glob` matches, and all below that. It has only the constructs
/// of Apple's own profiles: Seatbelt takes `(?:` without complaint, and then matches nothing.
pub fn pattern(glob: &Glob) -> Spelled {
    let mut out = b"^".to_vec();
    let mut names = glob.root.iter().skip(1).peekable();
    while let Some(name) = names.next() {
        out.push(b'/');
        // A directory such as `.claude` may be absent too.
        let spell = if names.peek().is_none() {
            any_case
        } else {
            plain
        };
        (name.as_bytes().iter()).for_each(|byte| spell(&mut out, *byte));
    }
    for part in &glob.parts {
        let Part::Name(atoms) = part else {
            out.extend(b"(/[^/]+)*");
            continue;
        };
        out.push(b'/');
        for atom in atoms {
            match atom {
                Atom::Byte(byte) => any_case(&mut out, *byte),
                Atom::AnyOne => out.extend(b"[^/]"),
                Atom::AnyRun => out.extend(b"[^/]*"),
            }
        }
    }
    out.extend(b"(/|$)");
    string(&out)
}

/// A Mac's file systems ignore case, so what is absent can be made under another spelling.
fn any_case(out: &mut Vec<u8>, byte: u8) {
    match byte.is_ascii_alphabetic() {
        true => out.extend([
            b'[',
            byte.to_ascii_uppercase(),
            byte.to_ascii_lowercase(),
            b']',
        ]),
        false => plain(out, byte),
    }
}

fn plain(out: &mut Vec<u8>, byte: u8) {
    if br"\.^$*+?()[]{}|".contains(&byte) {
        out.push(b'\\');
    }
    out.push(byte);
}

fn string(bytes: &[u8]) -> Spelled {
    let text = str::from_utf8(bytes).map_err(|_| "it is not UTF-8")?;
    // A profile is also printed, so it holds nothing that a terminal would act on.
    if text.chars().any(policy_format::text::is_refused_in_policy) {
        return Err("it holds a control character");
    }
    let escaped = text.replace('\\', r"\\").replace('"', r#"\""#);
    match escaped.len() <= MAX_STRING {
        true => Ok(format!("\"{escaped}\"")),
        false => Err("it is too long"),
    }
}
