//! Request paths, brought to a form that every server reads the same way.

pub fn percent_decode(text: &str) -> Option<Vec<u8>> {
    let mut parts = text.split('%');
    let mut out = parts.next()?.as_bytes().to_vec();
    for part in parts {
        let (byte, rest) = escaped(part)?;
        out.push(byte);
        out.extend(rest.bytes());
    }
    Some(out)
}

/// A value of a query or a form. What is wrongly escaped stays as it is.
pub fn decode_parameter(text: &str) -> String {
    let text = text.replace('+', " ");
    percent_decode(&text).map_or(text, |it| String::from_utf8_lossy(&it).into())
}

/// The parameters that any server may find in `query`, with their names in lower case.
pub fn parameters(query: &[u8]) -> impl Iterator<Item = (String, String)> {
    query
        .split(|byte| matches!(byte, b'&' | b';'))
        .map(|parameter| {
            let text = String::from_utf8_lossy(parameter);
            let (name, value) = text.split_once('=').unwrap_or((&text, ""));
            (
                decode_parameter(name).trim().to_lowercase(),
                decode_parameter(value),
            )
        })
}

/// Whether any server could find `word` in `text`, in any case and however often it decodes that.
pub fn may_name(text: &[u8], word: &str) -> bool {
    let mut decoded = Vec::new();
    for byte in text {
        decoded.push(*byte);
        while let [.., b'%', high, low] = decoded[..]
            && let Some((byte, _)) = str::from_utf8(&[high, low]).ok().and_then(escaped)
        {
            decoded.truncate(decoded.len() - 3);
            decoded.push(byte);
        }
    }
    String::from_utf8_lossy(&decoded)
        .to_lowercase()
        .contains(&word.to_lowercase())
}

/// `bytes` as the value of a query parameter.
pub fn percent_encode(bytes: &[u8]) -> String {
    let encode = |byte: &u8| match is_unreserved(*byte) {
        true => char::from(*byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    bytes.iter().map(encode).collect()
}

fn is_unreserved(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-._~".contains(&byte)
}

/// The byte that the two digits after a `%` stand for, and the text that follows them.
fn escaped(text: &str) -> Option<(u8, &str)> {
    let (digits, rest) = text.split_at_checked(2)?;
    let byte = u8::from_str_radix(digits, 16).ok();
    Some((byte.filter(|_| !digits.starts_with('+'))?, rest))
}

/// `path` without `.`, `..`, `//` or needless escapes. `None` if servers would disagree on it.
pub fn normalise(path: &str) -> Option<String> {
    let mut segments = Vec::new();
    let mut is_directory = false;
    for raw in path.strip_prefix('/')?.split('/') {
        let decoded = String::from_utf8(percent_decode(raw)?).ok()?;
        // Each of these ends a segment, or is decoded again, on some server.
        let is_ambiguous = |c: char| c.is_control() || "/\\;%?#".contains(c);
        if !raw.is_ascii() || decoded.contains(is_ambiguous) {
            return None;
        }
        is_directory = matches!(decoded.as_str(), "" | "." | "..");
        match decoded.as_str() {
            "" | "." => {}
            ".." => drop(segments.pop()?),
            // Windows drops final dots and spaces.
            other if other.trim_matches(['.', ' ']).is_empty() => return None,
            _ => segments.push(normalise_escapes(raw)?),
        }
    }
    segments.extend(is_directory.then(String::new));
    Some(format!("/{}", segments.join("/")))
}

/// Decodes the escapes that mean nothing (RFC 3986, 6.2.2), and writes the rest in capitals.
fn normalise_escapes(segment: &str) -> Option<String> {
    let mut parts = segment.split('%');
    let mut out = parts.next()?.to_owned();
    for part in parts {
        let (byte, rest) = escaped(part)?;
        out += &percent_encode(&[byte]);
        out += rest;
    }
    Some(out)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_path_come_out_alike() {
        for path in ["/a/b", "//a/./b", "/x/../a/%62", "/a/x/%2e%2E/b"] {
            assert_eq!(normalise(path).unwrap(), "/a/b");
        }
        assert_eq!(normalise("/a/b/..").unwrap(), "/a/");
        assert_eq!(normalise("/").unwrap(), "/");
        assert_eq!(normalise("/%c3%a9%20").unwrap(), "/%C3%A9%20");
    }

    #[test]
    fn a_path_with_two_readings_has_none() {
        let odd =
            "* /.. /a%2fb /a%5Cb /a\\b /a/..;/b /%252e /%00 /%c0%ae /% /%+1 /a/..%20/b /é /a%3f";
        for path in odd.split(' ') {
            assert_eq!(normalise(path), None, "{path}");
        }
    }
}
