//! Labelled rows of text.

const WIDTH: usize = 100;

#[derive(Default)]
pub struct Screen(pub String);

impl Screen {
    /// With no line, there is no row.
    pub fn row(&mut self, mut label: &str, lines: impl IntoIterator<Item = String>) {
        for line in lines {
            self.0 += &format!("{:<9} {line}\n", std::mem::take(&mut label));
        }
    }

    pub fn append(&mut self, other: Screen) {
        self.0 += &other.0
    }
}

/// As many of `words` as fit on a line.
pub fn inline(words: impl ExactSizeIterator<Item = String>) -> Option<String> {
    let (count, mut length) = (words.len(), 0);
    let shown = Vec::from_iter(words.map(|it| format!("{it:.60}")).take_while(|it| {
        length += it.len() + 2;
        length <= WIDTH - 10 || length == it.len() + 2
    }));
    let more = if shown.len() < count {
        format!(" and {} more", count - shown.len())
    } else {
        String::new()
    };
    (count > 0).then(|| shown.join(", ") + &more)
}

/// One word that a shell reads back as `bytes`, and that is safe on a terminal.
pub fn for_shell(bytes: &[u8]) -> String {
    match str::from_utf8(bytes) {
        Ok(text)
            if bytes
                .iter()
                .all(|it| it.is_ascii_alphanumeric() || b"/._-:@+,".contains(it)) =>
        {
            text.into()
        }
        Ok(text)
            if bytes
                .iter()
                .all(|it| matches!(it, b' '..=b'~') && !b"'\\".contains(it)) =>
        {
            format!("'{text}'")
        }
        _ => {
            let spell = |byte: &u8| match byte.is_ascii_alphanumeric() || b"/._-".contains(byte) {
                true => char::from(*byte).to_string(),
                false => format!("\\{byte:03o}"),
            };
            format!("$'{}'", String::from_iter(bytes.iter().map(spell)))
        }
    }
}
