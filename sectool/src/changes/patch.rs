//! One file's part of a patch, in git's format. It is written line by line, and never held whole.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use miniz_oxide::deflate::core::{self as deflate, CompressorOxide, TDEFLFlush};
use ring::digest::Algorithm;

use super::edits::{self, Edit, lines};
use super::git::object_id;

pub const FILE: u32 = 0o100644;
pub const EXECUTABLE: u32 = 0o100755;
pub const SYMLINK: u32 = 0o120000;

const CONTEXT: usize = 3;
/// How many bytes one line of a binary patch holds.
const BINARY_LINE: usize = 52;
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
    /// That the line before it has no newline.
    Remark,
    /// Encoded, and of no use to a reader.
    Binary,
}

impl Role {
    /// What a line of this kind starts with.
    pub fn sign(self) -> &'static str {
        match self {
            Role::Same => " ",
            Role::Removed => "-",
            Role::Added => "+",
            _ => "",
        }
    }
}

/// Takes each line, without its sign and its newline.
pub type Sink<'s> = &'s mut dyn FnMut(Role, &[u8]) -> io::Result<()>;

pub struct Style {
    pub hash: &'static Algorithm,
    /// Whether text that is not UTF-8 is encoded too.
    pub is_unicode: bool,
}

pub fn write(
    path: &Path,
    old: Option<&Blob>,
    new: Option<&Blob>,
    style: &Style,
    out: Sink,
) -> io::Result<()> {
    let [a, b] =
        ["a/", "b/"].map(|side| quoted(&[side.as_bytes(), path.as_os_str().as_bytes()].concat()));
    let mut header = vec![format!("diff --git {a} {b}")];
    let mut kept_mode = String::new();
    match (old.map(|it| it.mode), new.map(|it| it.mode)) {
        (None, None) => return Ok(()),
        (None, Some(mode)) => header.push(format!("new file mode {mode:o}")),
        (Some(mode), None) => header.push(format!("deleted file mode {mode:o}")),
        (Some(from), Some(to)) if from == to => kept_mode = format!(" {to:o}"),
        (Some(from), Some(to)) if from == SYMLINK || to == SYMLINK => {
            write(path, old, None, style, out)?;
            return write(path, None, new, style, out);
        }
        (Some(from), Some(to)) => {
            header.extend([format!("old mode {from:o}"), format!("new mode {to:o}")])
        }
    }
    let [before, after] = [old, new].map(|blob| blob.map_or(&[][..], |blob| &blob.bytes));
    let [from, to] = [old, new].map(|blob| match blob {
        Some(blob) => object_id("blob", &blob.bytes, style.hash),
        None => "00".repeat(style.hash.output_len()),
    });
    if from != to {
        header.push(format!("index {from}..{to}{kept_mode}"));
    } else if !kept_mode.is_empty() {
        return Ok(());
    }
    let is_binary =
        |bytes: &[u8]| bytes.contains(&0) || (style.is_unicode && str::from_utf8(bytes).is_err());
    let is_binary = before != after && (is_binary(before) || is_binary(after));
    if is_binary {
        header.push("GIT binary patch".into());
    } else if before != after {
        for (marker, name, blob) in [("---", &a, old), ("+++", &b, new)] {
            // A tab tells where a name with spaces ends.
            header.push(match blob {
                None => format!("{marker} /dev/null"),
                Some(_) if name.contains(' ') => format!("{marker} {name}\t"),
                Some(_) => format!("{marker} {name}"),
            });
        }
    }
    (header.iter()).try_for_each(|line| out(Role::Header, line.as_bytes()))?;
    match is_binary {
        true => literal(after, out).and_then(|()| literal(before, out)),
        false => hunks(before, after, out),
    }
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

fn hunks(before: &[u8], after: &[u8], out: Sink) -> io::Result<()> {
    let edits = edits::find(before, after);
    let is_near = |one: &Edit, next: &Edit| {
        lines(&before[one.old.end..next.old.start])
            .nth(2 * CONTEXT)
            .is_none()
    };
    // Where the last hunk ended in the old text, and how many lines of each text lie before that.
    let (mut done, mut old_line, mut new_line) = (0, 0, 0);
    for hunk in edits.chunk_by(is_near) {
        let (first, last) = (&hunk[0], &hunk[hunk.len() - 1]);
        let lead = lines(&before[..first.old.start]).rev().take(CONTEXT);
        let lead: usize = lead.map(<[u8]>::len).sum();
        let trail = lines(&before[last.old.end..]).take(CONTEXT);
        let trail: usize = trail.map(<[u8]>::len).sum();
        let old = first.old.start - lead..last.old.end + trail;
        let new = first.new.start - lead..last.new.end + trail;

        let skipped = lines(&before[done..old.start]).count();
        let span = |passed: &mut usize, text: &[u8]| {
            let (start, length) = (*passed + skipped, lines(text).count());
            *passed = start + length;
            format!("{},{length}", start + usize::from(length > 0))
        };
        let from = span(&mut old_line, &before[old.clone()]);
        let to = span(&mut new_line, &after[new]);
        out(Role::Hunk, format!("@@ -{from} +{to} @@").as_bytes())?;
        done = old.start;
        for edit in hunk {
            text(Role::Same, &before[done..edit.old.start], out)?;
            text(Role::Removed, &before[edit.old.clone()], out)?;
            text(Role::Added, &after[edit.new.clone()], out)?;
            done = edit.old.end;
        }
        text(Role::Same, &before[done..old.end], out)?;
        done = old.end;
    }
    Ok(())
}

fn text(role: Role, text: &[u8], out: Sink) -> io::Result<()> {
    lines(text).try_for_each(|line| match line {
        [line @ .., b'\n'] => out(role, line),
        _ => out(role, line).and_then(|()| out(Role::Remark, b"\\ No newline at end of file")),
    })
}

/// A whole file, deflated and in base 85.
fn literal(bytes: &[u8], out: Sink) -> io::Result<()> {
    out(Role::Binary, format!("literal {}", bytes.len()).as_bytes())?;
    // The fastest level, in zlib's framing.
    let mut compressor = CompressorOxide::new(deflate::create_comp_flags_from_zip_params(1, 1, 0));
    let (mut pending, mut written) = (Vec::new(), Ok(()));
    deflate::compress_to_output(&mut compressor, bytes, TDEFLFlush::Finish, |deflated| {
        pending.extend_from_slice(deflated);
        let (whole, _) = pending.as_chunks::<BINARY_LINE>();
        written = whole
            .iter()
            .try_for_each(|it| out(Role::Binary, &base85(it)));
        pending.drain(..whole.len() * BINARY_LINE);
        written.is_ok()
    });
    written?;
    if !pending.is_empty() {
        out(Role::Binary, &base85(&pending))?;
    }
    out(Role::Binary, b"")
}

/// One line, which starts with a letter for its length.
fn base85(chunk: &[u8]) -> Vec<u8> {
    let mut line = vec![BASE85[9 + chunk.len()]];
    for group in chunk.chunks(4) {
        let mut word = [0; 4];
        word[..group.len()].copy_from_slice(group);
        let digit = |place| BASE85[(u32::from_be_bytes(word) / 85u32.pow(place) % 85) as usize];
        line.extend((0..5).rev().map(digit));
    }
    line
}
