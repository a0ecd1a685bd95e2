//! Spelling a file's name so that no two look alike, and each can be given back as an argument.

use std::ffi::{OsStr, OsString};
use std::fmt::Write;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use policy_format::text::is_hidden;
use serde_json::Value;

fn is_unclear(c: char) -> bool {
    is_hidden(c) || (c.is_whitespace() && c != ' ')
}

/// An ordinary name stays as it is. Any other is put in double quotes, with escape sequences.
pub fn show(name: impl AsRef<OsStr>) -> String {
    // In a report, two spaces come between a name and its marks.
    let is_ordinary = |text: &&str| {
        !text.contains(|c| is_unclear(c) || matches!(c, '"' | '\\'))
            && !text.contains("  ")
            && text.trim() == *text
    };
    if let Some(text) = name.as_ref().to_str().filter(is_ordinary) {
        return text.into();
    }
    let mut out = String::from('"');
    for chunk in name.as_ref().as_bytes().utf8_chunks() {
        for c in chunk.valid().chars() {
            let _ = match c {
                '"' | '\\' | '\n' | '\t' => write!(out, "{}", c.escape_default()),
                '\u{10000}'.. if is_unclear(c) => write!(out, "\\U{:08x}", u32::from(c)),
                _ if is_unclear(c) => write!(out, "\\u{:04x}", u32::from(c)),
                _ => out.write_char(c),
            };
        }
        out.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    out + "\""
}

/// The name that [`show`] has put in quotes.
pub fn unquote(shown: &OsStr) -> Option<OsString> {
    let mut rest = shown.to_str()?.strip_prefix('"')?.strip_suffix('"')?;
    let mut name = Vec::new();
    while let Some((plain, escape)) = rest.split_once('\\') {
        name.extend(plain.bytes());
        let (letter, after) = escape.split_at_checked(1)?;
        let length = match letter {
            "x" => 2,
            "u" => 4,
            "U" => 8,
            _ => 0,
        };
        let (digits, after) = after.split_at_checked(length)?;
        match letter {
            "n" => name.push(b'\n'),
            "t" => name.push(b'\t'),
            "\"" | "\\" => name.extend(letter.bytes()),
            "x" => name.push(u8::from_str_radix(digits, 16).ok()?),
            _ => {
                let c = char::from_u32(u32::from_str_radix(digits, 16).ok()?)?;
                name.extend(c.encode_utf8(&mut [0; 4]).bytes());
            }
        }
        rest = after;
    }
    name.extend(rest.bytes());
    Some(OsString::from_vec(name))
}

/// The name itself. A JSON string cannot hold one that is not UTF-8, so that is quoted as by [`show`].
pub fn json(name: impl AsRef<OsStr>) -> Value {
    let name = name.as_ref();
    name.to_str()
        .map_or_else(|| show(name), String::from)
        .into()
}

/// The bytes of a name that [`json`] cannot give exactly, and otherwise `null`.
pub fn json_bytes(name: impl AsRef<OsStr>) -> Value {
    let name = name.as_ref();
    name.to_str().is_none().then(|| name.as_bytes()).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_is_read_back_from_how_it_is_shown() {
        let pieces = "a|n|x|u|\\|\"| |\n|\t|\r|é|\u{a0}|\u{e0041}|😀".split('|');
        let pieces: Vec<&[u8]> = pieces.map(str::as_bytes).chain([&b"\xe9"[..]]).collect();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let name = (0..random.usize(1..6)).flat_map(|_| pieces[random.usize(..pieces.len())]);
            let name = OsString::from_vec(name.copied().collect());
            let shown = show(&name);
            assert!(!shown.contains(is_unclear), "{shown}");
            assert_eq!(unquote(shown.as_ref()).unwrap_or(shown.into()), name);
        }
    }
}
