//! Paths as a policy writes them: symbolic, with variables and wildcards.

use crate::text::{is_hidden, is_plain_ascii, is_refused_in_policy};
use crate::variable::Variable;
use std::fmt::{self, Display};
use std::path::Path;
use std::str::FromStr;

/// The run's own temporary directory, never the host's.
pub const TEMP_DIR: &str = "$TMPDIR";

/// The variables that never come from the environment.
pub const BUILT_IN: [&str; 5] = ["CWD", "EXE_DIR", "GIT_REPO_DIR", "SANDBOX_LOADER", "TMPDIR"];

/// Quotation marks, which end up inside a path when it is pasted from a document or a shell.
pub const QUOTES: [char; 11] = ['"', '\'', '`', '“', '”', '„', '‘', '’', '‚', '«', '»'];

const MAX_LENGTH: usize = 4096;

/// A path in one canonical spelling: it starts with `/`, `~` or a variable, and has no `.` parts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PathPattern {
    text: String,
    is_literal: bool,
}

/// One piece of the text between two slashes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token<'a> {
    Text(&'a str),
    /// `NAME` or `NAME:-FALLBACK`, which [`with_fallback`] takes apart.
    Variable(&'a str),
    /// `\xHH`, for a byte that cannot be written as text.
    Byte(u8),
    /// `~`
    Home,
    /// `?`
    AnyOne,
    /// `*`
    AnyRun,
    /// `**`
    AnyDepth,
}

impl Token<'_> {
    pub fn is_wildcard(self) -> bool {
        matches!(self, Token::AnyOne | Token::AnyRun | Token::AnyDepth)
    }
}

impl PathPattern {
    pub fn has_any_depth(&self) -> bool {
        self.parts().flatten().any(|it| it == Token::AnyDepth)
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The tokens of each part. An absolute path starts with an empty part.
    pub fn parts(&self) -> impl Iterator<Item = Vec<Token<'_>>> {
        split(&self.text).enumerate().map(|(i, part)| match part {
            "~" if i == 0 => vec![Token::Home],
            _ => tokens(part).expect("checked when it was parsed"),
        })
    }

    /// The path itself, if it has no variable, wildcard or escape.
    pub fn as_literal(&self) -> Option<&str> {
        self.is_literal.then_some(&self.text)
    }
}

/// A variable's name, and the path that stands for it when it is unset.
pub fn with_fallback(variable: &str) -> (&str, Option<&str>) {
    let mut pairs = variable.as_bytes().windows(2);
    match pairs.position(|it| it == b":-") {
        Some(at) => (&variable[..at], Some(&variable[at + 2..])),
        None => (variable, None),
    }
}

/// The first part and the rest. A leading variable's fallback may hold slashes.
fn split_first(text: &str) -> (&str, Option<&str>) {
    let braces = text.starts_with("${").then(|| text.find('}')).flatten();
    let from = braces.unwrap_or(0);
    match text[from..].find('/') {
        Some(at) => (&text[..from + at], Some(&text[from + at + 1..])),
        None => (text, None),
    }
}

fn split(path: &str) -> impl Iterator<Item = &str> {
    let (first, rest) = split_first(path);
    let rest = rest.into_iter().flat_map(|rest| rest.split('/'));
    std::iter::once(first).chain(rest)
}

fn is_literal(text: &str) -> bool {
    text.starts_with('/') && text.bytes().all(is_plain)
}

fn is_plain(byte: u8) -> bool {
    !matches!(byte, b'$' | b'*' | b'?' | b'\\' | b'[' | b'{')
}

fn tokens(part: &str) -> Result<Vec<Token<'_>>, String> {
    if part == "**" {
        return Ok(vec![Token::AnyDepth]);
    }
    let mut tokens = Vec::with_capacity(3);
    let mut rest = part;
    while let Some(first) = rest.bytes().next() {
        let (token, length) = match first {
            b'*' if rest.starts_with("**") => {
                return Err("`**` stands alone between slashes, as in \"**/*.pem\"".into());
            }
            b'*' => (Token::AnyRun, 1),
            b'?' => (Token::AnyOne, 1),
            b'$' => variable(rest)?,
            b'\\' if rest[1..].starts_with(['$', '*', '?', '\\', '[', ']', '{', '}', '~']) => {
                (Token::Text(&rest[1..2]), 2)
            }
            b'\\' => match escaped_byte(rest) {
                Some(byte) => (Token::Byte(byte), 4),
                None => return Err("directories are separated by `/`; `\\` only escapes".into()),
            },
            // Read as text, these would make a restriction match nothing, silently.
            b'[' | b'{' => {
                let hint = "the wildcards are `*`, `?` and `**`: write one entry for each choice";
                let bracket = char::from(first);
                return Err(format!("{hint}, or '\\{bracket}' for the character itself"));
            }
            _ => {
                let length = rest.bytes().take_while(|b| is_plain(*b)).count();
                (Token::Text(&rest[..length]), length)
            }
        };
        tokens.push(token);
        rest = &rest[length..];
    }
    Ok(tokens)
}

/// Reads `\xHH` from the start of `text`. A visible ASCII character has no such spelling, so that an
/// escape cannot hide a `/` or a `..` from a reader or from a comparison of policies.
fn escaped_byte(text: &str) -> Option<u8> {
    let digits = text.strip_prefix("\\x")?.get(..2)?;
    let byte = u8::from_str_radix(digits, 16).ok()?;
    (!digits.starts_with('+') && byte != 0 && !byte.is_ascii_graphic()).then_some(byte)
}

/// The text of a pattern that matches `path` and nothing else.
pub fn spell(path: &Path) -> String {
    let escaped = |bytes: &[u8]| String::from_iter(bytes.iter().map(|b| format!("\\x{b:02x}")));
    let (bytes, mut text, mut end) = (path.as_os_str().as_encoded_bytes(), String::new(), 0);
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            let start = end;
            end += c.len_utf8();
            let is_outer_space = c.is_whitespace() && (start == 0 || end == bytes.len());
            match c {
                _ if is_hidden(c) || is_outer_space => text += &escaped(&bytes[start..end]),
                _ if c.is_ascii() && !is_plain(c as u8) => text.extend(['\\', c]),
                '~' if start == 0 => text += "\\~",
                _ => text.push(c),
            }
        }
        end += chunk.invalid().len();
        text += &escaped(chunk.invalid());
    }
    text
}

/// Reads `$NAME`, `${NAME}` or `${NAME:-FALLBACK}` from the start of `text`.
pub(crate) fn variable(text: &str) -> Result<(Token<'_>, usize), String> {
    let (name, length) = match text.strip_prefix("${").and_then(|t| t.split_once('}')) {
        Some((name, _)) => (name, name.len() + 3),
        None => {
            let length = text[1..].bytes().take_while(Variable::may_hold).count() + 1;
            (&text[1..length], length)
        }
    };
    let (bare, fallback) = with_fallback(name);
    let is_fixed = |path: &str| is_literal(path.strip_prefix('~').unwrap_or(path));
    match bare.parse::<Variable>() {
        Ok(_) if fallback.is_some_and(|path| !is_fixed(path)) => {
            Err("a fallback starts with `/` or `~/`, and has no variable or wildcard".into())
        }
        Ok(_) if fallback.is_some() && BUILT_IN.contains(&bare) => Err(format!(
            "the loader gives ${bare} its value, so it takes no fallback"
        )),
        Ok(_) => Ok((Token::Variable(name), length)),
        Err(_) => Err("`$` starts a variable, $NAME or ${NAME}; '\\$' is the character".into()),
    }
}

impl FromStr for PathPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = match is_simple(text) {
            true => text.into(),
            false => canonical(text)?,
        };
        let is_literal = is_literal(&text);
        Ok(PathPattern { text, is_literal })
    }
}

/// Whether `text` is valid and canonical at a glance, as most of a stamp's paths are.
fn is_simple(text: &str) -> bool {
    let is_fine = |part: &[u8]| match part {
        b"" | b"." | b".." => false,
        b"**" => true,
        _ => part.iter().all(|it| it.is_ascii_graphic() && is_plain(*it)),
    };
    let mut parts = text.as_bytes().split(|byte| *byte == b'/');
    (1..=MAX_LENGTH).contains(&text.len())
        && matches!(parts.next(), Some(b"" | b"~" | b"$CWD"))
        && parts.all(is_fine)
}

fn canonical(text: &str) -> Result<String, String> {
    if text.is_empty() {
        return Err("a path cannot be empty; the current directory is \"$CWD\"".into());
    }
    if !is_plain_ascii(text) && text.chars().any(is_refused_in_policy) {
        return Err("this path holds a control or invisible character".into());
    }
    let (first, rest) = split_first(text);
    let rest = rest.unwrap_or_default();
    let (mut path, rest) = match first.bytes().next() {
        Some(b'~') if first != "~" => return Err("`~` is the user's own home: \"~/…\"".into()),
        None | Some(b'~' | b'$') => (String::with_capacity(text.len()) + first, rest),
        Some(_) => (String::from("$CWD"), text),
    };
    for part in rest.split('/').filter(|part| !matches!(*part, "" | ".")) {
        path.push('/');
        path.push_str(part);
    }
    if path.is_empty() {
        path.push('/');
    }
    if text.starts_with(char::is_whitespace) || path.ends_with(char::is_whitespace) {
        return Err("this path starts or ends with a space; if you mean it, write '\\x20'".into());
    }
    if path.len() > MAX_LENGTH {
        return Err(format!("a path has at most {MAX_LENGTH} bytes"));
    }
    let mut after_wildcard = false;
    for part in split(&path) {
        if part == ".." && after_wildcard {
            return Err("`..` cannot follow a wildcard".into());
        }
        if part.bytes().all(is_plain) {
            continue;
        }
        for token in tokens(part)? {
            after_wildcard |= token.is_wildcard();
            if token == Token::Variable("TMPDIR") && path != TEMP_DIR {
                return Err("write \"$TMPDIR\" alone: it is the run's own, empty directory".into());
            }
        }
    }
    Ok(path)
}

impl Display for PathPattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_path_has_one_spelling() {
        for (written, canonical) in [
            (".", "$CWD"),
            ("./src/", "$CWD/src"),
            ("../x", "$CWD/../x"),
            ("**/.env", "$CWD/**/.env"),
            ("//usr/./lib//", "/usr/lib"),
            ("/", "/"),
            ("~/", "~"),
            ("\\~x", "$CWD/\\~x"),
            ("${A}b/$C", "${A}b/$C"),
            ("${A:-~/a/b}//c/", "${A:-~/a/b}/c"),
        ] {
            assert_eq!(written.parse::<PathPattern>().unwrap().as_str(), canonical);
        }
    }

    #[test]
    fn text_that_would_silently_match_nothing_is_an_error() {
        let bad = "|*.{pem,key}|[ab]|a**|~bob/x|a\\b|$|${A|${A:-b}| .env|.env |*/..|a\n|$TMPDIR/x";
        let fallbacks = "${A:-}|${A:-~}|${A:-~b/c}|${A:-/*}|${A:-/$B}|a/${A:-/b}|${TMPDIR:-/tmp}";
        for text in bad.split('|').chain(fallbacks.split('|')) {
            assert!(text.parse::<PathPattern>().is_err(), "{text:?}");
        }
    }

    #[test]
    fn an_escape_cannot_stand_for_visible_text() {
        for text in [r"a\x2fb", r"\x2e\x2e", r"a\x00", r"a\x+1", r"a\x1", r"a\xé"] {
            assert!(text.parse::<PathPattern>().is_err(), "{text:?}");
        }
    }

    #[test]
    fn any_name_has_a_spelling_that_means_just_that_name() {
        use std::os::unix::ffi::OsStrExt;
        let pieces: Vec<_> = b"a|~|*|?|$|\\|x41|[|{| |\n|\xe9|\xc3\xa9|\xc2\xa0|\xe2\x80\x8b"
            .split(|byte| *byte == b'|')
            .collect();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5_000 {
            let name = (0..3).flat_map(|_| *random.choice(&pieces).unwrap());
            let name: Vec<u8> = name.copied().collect();
            let text = spell(std::ffi::OsStr::from_bytes(&name).as_ref());
            let pattern: PathPattern = text.parse().unwrap();
            let meant = pattern
                .parts()
                .skip(1)
                .flatten()
                .flat_map(|token| match token {
                    Token::Text(text) => text.as_bytes().to_vec(),
                    Token::Byte(byte) => vec![byte],
                    other => panic!("{text} has {other:?}"),
                });
            assert_eq!(Vec::from_iter(meant), name, "{text}");
        }
    }

    #[test]
    fn whatever_parses_reads_back_the_same() {
        let pieces = [
            "/", ".", "a", "é", "*", "?", "$", "{", "}", "\\", "~", " ", "${a:-", "$CWD", "/**",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let text: String = (0..6).filter_map(|_| random.choice(pieces)).collect();
            if is_simple(&text) {
                assert_eq!(canonical(&text).as_ref(), Ok(&text));
            }
            if let Ok(path) = text.parse::<PathPattern>() {
                assert!(path.parts().count() > 0);
                assert_eq!(path.as_str().parse(), Ok(path), "{text:?}");
            }
        }
    }
}
