//! OpenSSH's `allowed_signers` file: on each line, principals, options, a key type and a key.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::sshsig::{KEY_TYPE, Key, NAMESPACE};
use crate::text::escape;

const MAX_SIZE: u64 = 4 << 20;

/// The keys that may sign a stamp, as of the moment at which they were read.
#[derive(Debug)]
pub struct Signers(Vec<Key>);

impl Signers {
    /// An error names the file and the line.
    pub fn load(path: &Path) -> Result<Signers, String> {
        let (name, mut bytes) = (escape(path), Vec::new());
        File::open(path)
            .and_then(|file| file.take(MAX_SIZE + 1).read_to_end(&mut bytes))
            .map_err(|error| format!("cannot read {name}: {error}"))?;
        if bytes.len() as u64 > MAX_SIZE {
            return Err(format!("{name}: a list of signers is at most 4 MiB"));
        }
        let now = SystemTime::now().duration_since(UNIX_EPOCH);
        let now = now.map_err(|_| "the clock is set before 1970")?.as_secs();
        let mut keys = Vec::new();
        for (index, line) in String::from_utf8_lossy(&bytes).lines().enumerate() {
            let key = key_in(line, now as i64);
            keys.extend(key.map_err(|why| format!("{name}:{}: {why}", index + 1))?);
        }
        Ok(Signers(keys))
    }

    pub fn allow(&self, key: &Key) -> bool {
        self.0.contains(key)
    }
}

/// The key that `line` lets sign stamps at the time `now`, if there is one.
fn key_in(line: &str, now: i64) -> Result<Option<Key>, String> {
    const SHAPE: &str = "expected a name, then a public key: release@example.com ssh-ed25519 AAAA…";
    let line = line.trim();
    if line.is_empty() || line.starts_with('#') {
        return Ok(None);
    }
    let words = split(line, char::is_whitespace).filter(|word| !word.is_empty());
    let words: Vec<_> = words.skip(1).take(3).collect();
    let (options, (kind, bytes)) = match (public_key(&words), words.split_first()) {
        (Some(key), _) => (None, key),
        (None, Some((options, rest))) => (Some(options), public_key(rest).ok_or(SHAPE)?),
        (None, None) => return Err(SHAPE.into()),
    };
    let mut applies = kind == KEY_TYPE;
    for option in options.iter().flat_map(|all| split(all, |c| c == ',')) {
        applies &= permits(option, now)?;
    }
    match applies {
        true => Ok(Some(Key::parse(&bytes).ok_or("the key is damaged")?)),
        false => Ok(None),
    }
}

/// The type and the bytes of the key that `words` start with. A key of any type repeats its type.
fn public_key<'a>(words: &[&'a str]) -> Option<(&'a str, Vec<u8>)> {
    let [kind, text, ..] = words else {
        return None;
    };
    let bytes = STANDARD.decode(text).ok()?;
    (bytes.get(4..)?.starts_with(kind.as_bytes())).then_some((kind, bytes))
}

fn permits(option: &str, now: i64) -> Result<bool, String> {
    let (name, value) = option.split_once('=').unwrap_or((option, ""));
    let value = value.strip_prefix('"').and_then(|v| v.strip_suffix('"'));
    let time = |text| seconds(text).ok_or(r#"a time is written "YYYYMMDD[HHMM[SS]]Z""#);
    match (name.to_ascii_lowercase().as_str(), value) {
        // Such a key vouches for certificates, and a stamp holds none.
        ("cert-authority", None) => Ok(false),
        ("namespaces", Some(patterns)) => Ok(lists_namespace(patterns)),
        ("valid-after", Some(text)) => Ok(now >= time(text)?),
        ("valid-before", Some(text)) => Ok(now <= time(text)?),
        _ => Err(format!("unknown or unquoted option {}", escape(option))),
    }
}

/// Splits at each `separator` that is outside double quotes.
fn split(text: &str, separator: fn(char) -> bool) -> impl Iterator<Item = &str> {
    let mut quoted = false;
    text.split(move |c| {
        quoted ^= c == '"';
        !quoted && separator(c)
    })
}

fn lists_namespace(patterns: &str) -> bool {
    let mut excluded = patterns.split(',').filter_map(|p| p.strip_prefix('!'));
    patterns.split(',').any(fits_namespace) && !excluded.any(fits_namespace)
}

/// In `pattern`, `*` is any run of characters and `?` any one.
fn fits_namespace(pattern: &str) -> bool {
    let name = NAMESPACE.as_bytes();
    // Which prefixes of the name fit the pattern so far, by their length.
    let mut fit: Vec<bool> = (0..=name.len()).map(|length| length == 0).collect();
    for byte in pattern.bytes() {
        let next = |length: usize| match byte {
            b'*' => fit[..=length].contains(&true),
            _ => length > 0 && fit[length - 1] && (byte == b'?' || byte == name[length - 1]),
        };
        fit = (0..=name.len()).map(next).collect();
    }
    fit[name.len()]
}

/// The seconds since 1970. A time without `Z` is in UTC too, or `TZ` could prolong a key's life.
fn seconds(text: &str) -> Option<i64> {
    let digits = text.strip_suffix(['Z', 'z']).unwrap_or(text);
    if ![8, 12, 14].contains(&digits.len()) || !digits.bytes().all(|b| b.is_ascii_digit()) {
        return None;
    }
    let all: i64 = format!("{digits:0<14}").parse().ok()?;
    let [second, minute, hour, day, month] = [0, 1, 2, 3, 4].map(|n| all / 100_i64.pow(n) % 100);
    if !(1..=12).contains(&month)
        || !(1..=31).contains(&day)
        || hour > 23
        || minute.max(second) > 59
    {
        return None;
    }
    // Years count from March, which puts the leap day last.
    let year = all / 100_i64.pow(5) - i64::from(month < 3);
    let day_of_year = (153 * ((month + 9) % 12) + 2) / 5 + day - 1;
    let days = year * 365 + year / 4 - year / 100 + year / 400 + day_of_year - 719_468;
    Some(((days * 24 + hour) * 60 + minute) * 60 + second)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_those_of_date() {
        assert_eq!(seconds("19700101"), Some(0));
        assert_eq!(seconds("20240229123456Z"), Some(1_709_210_096));
        assert_eq!(seconds("210003010001"), Some(4_107_542_460));
        for wrong in ["", "2024", "20241301", "20240100", "+2024011", "2024010124"] {
            assert_eq!(seconds(wrong), None, "{wrong}");
        }
    }
}
