//! One file's part of a patch, in git's format.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use ring::digest::{self, Algorithm};
use similar::{ChangeTag, capture_diff_slices_deadline, group_diff_ops};

pub const FILE: u32 = 0o100644;
pub const EXECUTABLE: u32 = 0o100755;
pub const SYMLINK: u32 = 0o120000;

const CONTEXT: usize = 3;
/// After this long, the rest of a file is given as removed and added, which is as correct.
const PATIENCE: Duration = Duration::from_secs(1);
const BASE85: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";

pub struct Blob {
    pub mode: u32,
    pub bytes: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Header,
    Hunk,
    Same,
    Removed,
    Added,
    /// Encoded, and of no use to a reader.
    Binary,
}

/// Without its newline.
pub type Line = (Role, Vec<u8>);

pub struct Style {
    pub hash: &'static Algorithm,
    /// Whether text that is not UTF-8 is encoded too.
    pub is_unicode: bool,
}

pub fn lines(path: &Path, old: Option<&Blob>, new: Option<&Blob>, style: &Style) -> Vec<Line> {
    let [a, b] =
        ["a/", "b/"].map(|side| quoted(&[side.as_bytes(), path.as_os_str().as_bytes()].concat()));
    let mut header = vec![format!("diff --git {a} {b}")];
    let mut kept_mode = String::new();
    match (old.map(|it| it.mode), new.map(|it| it.mode)) {
        (None, None) => return Vec::new(),
        (None, Some(mode)) => header.push(format!("new file mode {mode:o}")),
        (Some(mode), None) => header.push(format!("deleted file mode {mode:o}")),
        (Some(from), Some(to)) if from == to => kept_mode = format!(" {to:o}"),
        (Some(from), Some(to)) if from == SYMLINK || to == SYMLINK => {
            return [lines(path, old, None, style), lines(path, None, new, style)].concat();
        }
        (Some(from), Some(to)) => {
            header.extend([format!("old mode {from:o}"), format!("new mode {to:o}")])
        }
    }
    let [before, after] = [old, new].map(|blob| blob.map_or(&[][..], |blob| &blob.bytes));
    let [from, to] = [old, new].map(|blob| object_name(blob, style.hash));
    if from != to {
        header.push(format!("index {from}..{to}{kept_mode}"));
    } else if !kept_mode.is_empty() {
        return Vec::new();
    }
    let is_binary =
        |bytes: &[u8]| bytes.contains(&0) || (style.is_unicode && str::from_utf8(bytes).is_err());
    let body = if before == after {
        Vec::new()
    } else if is_binary(before) || is_binary(after) {
        header.push("GIT binary patch".into());
        [literal(after), literal(before)].concat()
    } else {
        for (marker, name, blob) in [("---", &a, old), ("+++", &b, new)] {
            // A tab tells where a name with spaces ends.
            header.push(match blob {
                None => format!("{marker} /dev/null"),
                Some(_) if name.contains(' ') => format!("{marker} {name}\t"),
                Some(_) => format!("{marker} {name}"),
            });
        }
        hunks(before, after)
    };
    let header = header.into_iter().map(|line| (Role::Header, line.into()));
    header.chain(body).collect()
}

fn quoted(name: &[u8]) -> String {
    let spell = |byte: &u8| match byte {
        b'"' | b'\\' => format!("\\{}", char::from(*byte)),
        b' '..=b'~' => char::from(*byte).into(),
        _ => format!("\\{byte:03o}"),
    };
    match name.iter().map(spell).collect::<String>() {
        plain if plain.len() == name.len() && !plain.ends_with(' ') => plain,
        spelled => format!("\"{spelled}\""),
    }
}

fn object_name(blob: Option<&Blob>, hash: &'static Algorithm) -> String {
    let Some(Blob { bytes, .. }) = blob else {
        return "00".repeat(hash.output_len());
    };
    let mut context = digest::Context::new(hash);
    context.update(format!("blob {}\0", bytes.len()).as_bytes());
    context.update(bytes);
    let digest = context.finish();
    digest
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

fn hunks(before: &[u8], after: &[u8]) -> Vec<Line> {
    let [old, new] =
        [before, after].map(|text| Vec::from_iter(text.split_inclusive(|byte| *byte == b'\n')));
    let deadline = Some(Instant::now() + PATIENCE);
    let edits = capture_diff_slices_deadline(similar::Algorithm::Myers, &old, &new, deadline);
    let mut lines = Vec::new();
    for hunk in group_diff_ops(edits, CONTEXT) {
        let span = |ranges: Vec<std::ops::Range<usize>>| {
            let length: usize = ranges.iter().map(ExactSizeIterator::len).sum();
            let first = ranges.iter().find(|range| !range.is_empty());
            format!("{},{length}", first.map_or(0, |range| range.start + 1))
        };
        let from = span(hunk.iter().map(|edit| edit.old_range()).collect());
        let to = span(hunk.iter().map(|edit| edit.new_range()).collect());
        lines.push((Role::Hunk, format!("@@ -{from} +{to} @@").into()));
        for change in hunk.iter().flat_map(|edit| edit.iter_changes(&old, &new)) {
            let (role, sign) = match change.tag() {
                ChangeTag::Equal => (Role::Same, b" "),
                ChangeTag::Delete => (Role::Removed, b"-"),
                ChangeTag::Insert => (Role::Added, b"+"),
            };
            let text: &[u8] = change.value();
            lines.push((
                role,
                [sign, text.strip_suffix(b"\n").unwrap_or(text)].concat(),
            ));
            if !text.ends_with(b"\n") {
                lines.push((Role::Same, b"\\ No newline at end of file".into()));
            }
        }
    }
    lines
}

/// A whole file, deflated, in lines that each start with a letter for their length.
fn literal(bytes: &[u8]) -> Vec<Line> {
    let mut lines = vec![format!("literal {}", bytes.len()).into_bytes()];
    for chunk in miniz_oxide::deflate::compress_to_vec_zlib(bytes, 1).chunks(52) {
        let mut line = vec![BASE85[9 + chunk.len()]];
        for group in chunk.chunks(4) {
            let mut word = [0; 4];
            word[..group.len()].copy_from_slice(group);
            let digit = |place| BASE85[(u32::from_be_bytes(word) / 85u32.pow(place) % 85) as usize];
            line.extend((0..5).rev().map(digit));
        }
        lines.push(line);
    }
    lines.push(Vec::new());
    lines.into_iter().map(|line| (Role::Binary, line)).collect()
}
