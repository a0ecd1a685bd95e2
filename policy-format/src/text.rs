//! Text that came from a policy, a path or a peer, on its way to a person.

use std::ffi::OsStr;
use std::fmt::Write;

/// Whether a terminal would act on `c`, hide it, or reorder the text around it.
pub fn is_hidden(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{ad}' | '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}'
            | '\u{2060}'..='\u{2069}' | '\u{feff}')
}

/// Whether `text` is printable ASCII. Most is, and that is quick to tell.
pub fn is_plain_ascii(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
}

/// `text` on one line, with hidden characters and invalid UTF-8 spelled out.
pub fn escape(text: impl AsRef<OsStr>) -> String {
    if let Some(plain) = text.as_ref().to_str().filter(|text| is_plain_ascii(text)) {
        return plain.into();
    }
    let mut out = String::new();
    for chunk in text.as_ref().as_encoded_bytes().utf8_chunks() {
        chunk.valid().chars().for_each(|c| push(&mut out, c));
        out.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    out
}

/// `text` as a quoted string that is valid in both TOML and JSON, and safe on a terminal.
pub fn quote(text: &str) -> String {
    let mut out = String::with_capacity(text.len() + 2) + "\"";
    for c in text.chars() {
        if matches!(c, '"' | '\\') {
            out.push('\\');
        }
        push(&mut out, c);
    }
    out + "\""
}

fn push(out: &mut String, c: char) {
    match c {
        '\n' => out.push_str("\\n"),
        '\t' => out.push_str("\\t"),
        c if is_hidden(c) => write!(out, "\\u{:04x}", c as u32).expect("a String grows"),
        c => out.push(c),
    }
}

/// The candidate that `word` is most likely a slip for.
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

/// Whether `name` fits `pattern`, in which `*` stands for any run of characters.
pub fn fits(pattern: &str, name: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else {
        return pattern == name;
    };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(first).and_then(|n| n.strip_suffix(last));
    middle
        .split('*')
        .fold(between, |left, part| Some(left?.split_once(part)?.1))
        .is_some()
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
    fn only_near_misses_are_suggested() {
        assert_eq!(closest("wirte", ["read", "write"]), Some("write"));
        for far in ["banana", "ｗｏｒｋｓｐａｃｅ", ""] {
            assert_eq!(closest(far, ["read", "write", "c"]), None);
        }
    }

    #[test]
    fn a_star_fits_any_run_but_the_ends_do_not_overlap() {
        assert!(fits("A_*", "A_") && fits("*a*b*", "xaxbx") && fits("*", ""));
        assert!(!fits("ab*ba", "aba") && !fits("*a*b*", "ba") && !fits("a", "ab"));
    }
}
