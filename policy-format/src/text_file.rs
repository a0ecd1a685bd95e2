//! Reading a policy, a host configuration or a list of signers as an editor may have saved it.

/// `bytes` without a UTF-8 byte order mark. An error says how the file must be saved instead.
pub fn check_format(bytes: &[u8]) -> Result<&[u8], String> {
    if matches!(
        bytes,
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [0, ..] | [_, 0, ..]
    ) {
        return Err("this file is UTF-16 or binary; save it as UTF-8".into());
    }
    let mut lines = bytes.split(|byte| *byte == b'\n');
    if let Some(index) = lines.position(|line| line.trim_ascii().contains(&b'\r')) {
        return Err(format!(
            "line {} ends in a carriage return (CR) alone; save the file with LF or CRLF line ends",
            index + 1
        ));
    }
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes))
}

/// The text of a file that must be UTF-8 throughout, as TOML is.
pub fn decode(bytes: &[u8]) -> Result<&str, String> {
    let bytes = check_format(bytes)?;
    str::from_utf8(bytes).map_err(|error| {
        let line = bytes[..error.valid_up_to()].split(|b| *b == b'\n').count();
        format!("line {line} is not UTF-8; save the file as UTF-8")
    })
}

/// What to append to a TOML syntax error at `offset` of `text`, if pasting is its likely cause.
pub fn paste_hint(text: &str, offset: usize) -> &'static str {
    let (before, after) = text.split_at(text.floor_char_boundary(offset));
    let line = &text[before.rfind('\n').map_or(0, |at| at + 1)..];
    match after.chars().next() {
        _ if line.trim_start().starts_with("```") => "; remove this Markdown fence",
        Some('“' | '”' | '„' | '‘' | '’') => "; use straight quotes",
        Some('\u{a0}') => "; this is a no-break space",
        _ => "",
    }
}
