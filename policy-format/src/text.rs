//! Showing untrusted text, such as a path or a peer's words, so that a terminal neither acts on it
//! nor hides any of it.

use std::ffi::OsStr;
use std::fmt::{self, Display, Write};

/// Whether a terminal would act on `c`, hide it, or reorder the text around it. These are the
/// controls, Unicode's `Default_Ignorable_Code_Point`s, and a few more that have no glyph.
pub fn is_hidden(c: char) -> bool {
    is_refused_in_policy(c)
        || matches!(c, '\u{34f}' | '\u{115f}'..='\u{1160}' | '\u{17b4}'..='\u{17b5}'
            | '\u{180b}'..='\u{180f}' | '\u{206a}'..='\u{206f}' | '\u{2800}' | '\u{3164}'
            | '\u{fe00}'..='\u{fe0f}' | '\u{ffa0}' | '\u{fff0}'..='\u{fffc}'
            | '\u{13430}'..='\u{1343f}' | '\u{1bca0}'..='\u{1bca3}' | '\u{1d173}'..='\u{1d17a}'
            | '\u{e0000}'..='\u{e0fff}')
}

/// The hidden characters that a policy's paths and templates cannot hold. The others occur in real
/// names, such as those with emoji. This set is part of the sealed form, so it cannot grow.
pub fn is_refused_in_policy(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{ad}' | '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}'
            | '\u{2060}'..='\u{2069}' | '\u{feff}')
}

/// Whether `text` is printable ASCII. Most is, and that is quick to tell.
pub fn is_plain_ascii(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
}

/// `text` on one line, with hidden characters and invalid UTF-8 spelled out. It is for people:
/// a backslash stays as it is, so the result cannot be read back.
pub fn escape(text: impl AsRef<OsStr>) -> String {
    Escaped(text.as_ref().as_encoded_bytes()).to_string()
}

/// Displays as [`escape`] does, without a copy of the text.
pub struct Escaped<'a>(pub &'a [u8]);

impl Display for Escaped<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.utf8_chunks().try_for_each(|chunk| {
            spell(out, chunk.valid(), Syntax::Toml, is_hidden)?;
            chunk.invalid().escape_ascii().fmt(out)
        })
    }
}

/// `text` as a TOML string that is safe on a terminal.
pub fn quote(text: &str) -> String {
    let inner = fmt::from_fn(|out| spell(out, text, Syntax::Toml, is_special_in_string));
    format!("\"{inner}\"")
}

/// Displays as a JSON string that is safe on a terminal, without the quotation marks.
pub struct JsonText<'a>(pub &'a str);

impl Display for JsonText<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        spell(out, self.0, Syntax::Json, is_special_in_string)
    }
}

/// One line of JSON with the same value as `json`, and with every hidden character spelled out.
pub fn escape_json(json: &str) -> String {
    fmt::from_fn(|out| spell(out, json, Syntax::Json, is_hidden)).to_string()
}

/// The two differ in how they spell a character above U+FFFF.
#[derive(Clone, Copy)]
enum Syntax {
    Toml,
    Json,
}

fn is_special_in_string(c: char) -> bool {
    matches!(c, '"' | '\\') || is_hidden(c)
}

/// Writes `text`, with an escape sequence for each character that `is_special`.
fn spell(
    out: &mut impl Write,
    mut text: &str,
    syntax: Syntax,
    is_special: fn(char) -> bool,
) -> fmt::Result {
    while let Some((at, c)) = text.char_indices().find(|(_, c)| is_special(*c)) {
        out.write_str(&text[..at])?;
        match (c, syntax) {
            ('\n', _) => out.write_str("\\n")?,
            ('\t', _) => out.write_str("\\t")?,
            ('"' | '\\', _) => write!(out, "\\{c}")?,
            ('\u{10000}'.., Syntax::Toml) => write!(out, "\\U{:08x}", u32::from(c))?,
            _ => (c.encode_utf16(&mut [0; 2]).iter())
                .try_for_each(|unit| write!(out, "\\u{unit:04x}"))?,
        }
        text = &text[at + c.len_utf8()..];
    }
    out.write_str(text)
}

/// The candidate that `word` is most likely a typo of.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    if word.len() > 64 {
        return None;
    }
    let word = word.trim().to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| (strsim::osa_distance(&word, candidate), candidate))
        .filter(|(distance, candidate)| {
            let longer = word.chars().count().max(candidate.len());
            !word.is_empty() && *distance <= longer.div_ceil(3)
        })
        .min()
        .map(|(_, candidate)| candidate)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terminal_controls_are_spelled_out() {
        assert_eq!(escape("a\x1b[2J\n\u{202e}é"), "a\\u001b[2J\\n\\u202eé");
        assert_eq!(quote("a\"\\\x07"), r#""a\"\\\u0007""#);
    }

    #[test]
    fn invisible_characters_are_spelled_out_and_read_back_the_same() {
        assert_eq!(escape("a\u{e0041}\u{3164}😀"), r"a\U000e0041\u3164😀");
        let hidden = ('\0'..=char::MAX).filter(|c| is_hidden(*c));
        let text: String = hidden.chain("\"\\é😀".chars()).collect();
        let toml = format!("key = {}", quote(&text));
        let plain_json = serde_json::to_string(&text).unwrap();
        let json = [format!("\"{}\"", JsonText(&text)), escape_json(&plain_json)];
        assert!(json.iter().chain([&toml]).all(|it| !it.contains(is_hidden)));
        let table: std::collections::BTreeMap<String, String> = toml::from_str(&toml).unwrap();
        assert_eq!(table["key"], text);
        for json in json {
            assert_eq!(serde_json::from_str::<String>(&json).unwrap(), text);
        }
    }

    #[test]
    fn only_near_misses_are_suggested() {
        assert_eq!(closest("wirte", ["read", "write"]), Some("write"));
        for far in ["banana", "ｗｏｒｋｓｐａｃｅ", ""] {
            assert_eq!(closest(far, ["read", "write", "c"]), None);
        }
    }
}
