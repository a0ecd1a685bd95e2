//! OpenSSH's `allowed_signers` file: on each line, principals, options, a key type and a key.

use crate::wildcard;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::Error;
use super::sshsig::{KEY_TYPE, Key, NAMESPACE};
use crate::text::escape;
use crate::text_file;

const MAX_SIZE: u64 = 4 << 20;
const OPTIONS: [&str; 3] = ["namespaces", "valid-after", "valid-before"];

/// The Ed25519 keys of a list, judged at the moment at which the list was read.
#[derive(Debug)]
pub struct Signers {
    /// The list's path, escaped.
    name: String,
    /// Each with its line number.
    entries: Vec<(usize, Entry)>,
}

#[derive(Debug)]
struct Entry {
    key: Key,
    /// Why this line does not let the key sign a stamp.
    exclusion: Option<String>,
}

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
        let bytes = text_file::check_format(&bytes).map_err(|why| format!("{name}: {why}"))?;
        let now = SystemTime::now().duration_since(UNIX_EPOCH);
        let now = now.map_err(|_| "the clock is set before 1970")?.as_secs();
        let mut entries = Vec::new();
        // As for ssh-keygen, names and comments may be in any encoding.
        for (number, line) in (1..).zip(String::from_utf8_lossy(bytes).lines()) {
            let entry = parse(line, now as i64).map_err(|why| format!("{name}:{number}: {why}"))?;
            entries.extend(entry.map(|entry| (number, entry)));
        }
        Ok(Signers { name, entries })
    }

    /// Succeeds if any line lets `key` sign a stamp. Otherwise the error says why none does.
    pub fn check(&self, key: Key) -> Result<(), Error> {
        let name = &self.name;
        let mut why = match self.entries.is_empty() {
            true => format!("{name} lists no Ed25519 key"),
            false => format!("{name} does not list it"),
        };
        for (number, entry) in self.entries.iter().filter(|(_, entry)| entry.key == key) {
            match &entry.exclusion {
                Some(exclusion) => why = format!("{name}:{number}: {exclusion}"),
                None => return Ok(()),
            }
        }
        Err(Error::Untrusted(key, why))
    }
}

/// The entry on `line`, judged at the time `now`. A comment has none, nor has a key of another type.
fn parse(line: &str, now: i64) -> Result<Option<Entry>, String> {
    const SHAPE: &str = "expected a name, any options joined by commas, then a public key, \
                         all on one line: release@example.com ssh-ed25519 AAAA…";
    let line = line.trim();
    if line.is_empty() || line.starts_with('#') {
        return Ok(None);
    }
    let mut words = split(line, char::is_whitespace).filter(|word| !word.is_empty());
    // Read as a name, an option would be ignored, and an expired key would count.
    let name = words.next().unwrap_or_default().to_ascii_lowercase();
    let first_option = name.split(['=', ',']).next().unwrap_or_default();
    if first_option == "cert-authority" || name.contains('=') && OPTIONS.contains(&first_option) {
        return Err("expected a name before the options".into());
    }
    let words: Vec<_> = words.take(3).collect();
    let (options, (kind, bytes)) = match (public_key(&words), words.split_first()) {
        (Some(key), _) => ("", key),
        (None, Some((options, rest))) => (*options, public_key(rest).ok_or(SHAPE)?),
        (None, None) => return Err(SHAPE.into()),
    };
    let mut exclusion = None;
    for option in split(options, |c| c == ',').filter(|option| !option.is_empty()) {
        let why = excludes(option, now)?.map(|why| format!("{why} ({})", escape(option)));
        exclusion = exclusion.or(why);
    }
    if kind != KEY_TYPE {
        return Ok(None);
    }
    let key = Key::parse(&bytes).ok_or("the key is damaged")?;
    Ok(Some(Entry { key, exclusion }))
}

/// The type and the bytes of the key that `words` start with. The bytes of any key repeat its type.
fn public_key<'a>(words: &[&'a str]) -> Option<(&'a str, Vec<u8>)> {
    let [kind, text, ..] = words else {
        return None;
    };
    let bytes = STANDARD.decode(text).ok()?;
    (bytes.get(4..)?.starts_with(kind.as_bytes())).then_some((kind, bytes))
}

/// Why `option` keeps its key from signing a stamp at the time `now`, if it does.
fn excludes(option: &str, now: i64) -> Result<Option<&'static str>, String> {
    const TIME: &str = r#"a time is written "YYYYMMDD[HHMM[SS]]", and may end in Z or UTC"#;
    let (name, value) = option.split_once('=').unwrap_or((option, ""));
    let value = value.strip_prefix('"').and_then(|v| v.strip_suffix('"'));
    let time = |text| seconds(text).ok_or(TIME);
    let (is_excluded, why) = match (name.to_ascii_lowercase().as_str(), value) {
        ("cert-authority", None) => (true, "the key signs certificates, and a stamp holds none"),
        ("namespaces", Some(patterns)) => (
            !lists_namespace(patterns),
            "the key is not allowed for the namespace sandbox-load",
        ),
        ("valid-after", Some(text)) => (now < time(text)?, "the key is not yet valid"),
        ("valid-before", Some(text)) => (now > time(text)?, "the key has expired"),
        (name, _) if OPTIONS.contains(&name) => {
            return Err(format!("the value of {name} needs straight double quotes"));
        }
        _ => return Err(format!("unknown option {}", escape(option))),
    };
    Ok(is_excluded.then_some(why))
}

/// Splits at each `separator` that is outside double quotes. `\"` does not end a quotation.
fn split(text: &str, separator: fn(char) -> bool) -> impl Iterator<Item = &str> {
    let (mut quoted, mut previous) = (false, ' ');
    text.split(move |c| {
        quoted ^= c == '"' && previous != '\\';
        previous = c;
        !quoted && separator(c)
    })
}

fn lists_namespace(patterns: &str) -> bool {
    let mut excluded = patterns.split(',').filter_map(|p| p.strip_prefix('!'));
    patterns.split(',').any(fits_namespace) && !excluded.any(fits_namespace)
}

/// In `pattern`, `*` is any run of characters and `?` any one.
fn fits_namespace(pattern: &str) -> bool {
    let accepts = |item: &u8, byte: &u8| *item == b'?' || item == byte;
    wildcard::matches_each(
        pattern.as_bytes(),
        NAMESPACE.as_bytes(),
        |it| *it == b'*',
        accepts,
    )
}

/// The seconds since 1970. A time with no zone is UTC too, so that `TZ` cannot prolong a key's life.
fn seconds(text: &str) -> Option<i64> {
    let text = text.to_ascii_uppercase();
    let digits = text.strip_suffix('Z').or(text.strip_suffix("UTC"));
    let digits = digits.unwrap_or(&text);
    if ![8, 12, 14].contains(&digits.len()) || !digits.bytes().all(|b| b.is_ascii_digit()) {
        return None;
    }
    let all: i64 = format!("{digits:0<14}").parse().ok()?;
    let [second, minute, hour, day, month] = [0, 1, 2, 3, 4].map(|n| all / 100_i64.pow(n) % 100);
    if !(1..=12).contains(&month)
        || !(1..=31).contains(&day)
        || hour > 23
        || minute > 59
        // ssh-keygen takes leap seconds.
        || second > 61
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
