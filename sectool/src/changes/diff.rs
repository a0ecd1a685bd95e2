//! `sectool changes diff`. What a patch cannot or must not carry goes into comments at its top,
//! which `git apply` passes over.

use std::io::{self, BufWriter, ErrorKind, IsTerminal, Read, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use policy_format::text::escape;
use sandbox_load::internal::review::{Node, Skip, Tree, Type};

use super::patch::{self, Blob, Line, Role, Style};
use super::pending::{Item, Pending};
use super::{git, report};
use crate::output;

const LARGEST_FILE: u64 = 64 << 20;

#[derive(PartialEq)]
enum Place {
    Patch,
    /// It should be read, but not be applied by git.
    Comment,
    Summary,
    Nowhere,
}

fn place(item: &Item) -> Place {
    let is_large = |node: &Node| node.size > LARGEST_FILE;
    match &item.skip {
        _ if item.group.is_some() && item.runner.is_none() => Place::Summary,
        _ if item.old.iter().chain(&item.new).any(is_large) => Place::Nowhere,
        Some(Skip::Restricted(_)) => Place::Comment,
        Some(_) => Place::Nowhere,
        None if git::is_internal(&item.path) => Place::Comment,
        None => Place::Patch,
    }
}

/// What the patch leaves out of a change that it is meant to carry.
fn omission(item: &Item, next: Option<&Item>) -> Option<String> {
    let is_plain =
        |node: &Node| node.kind != Type::File || matches!(node.mode, 0o644 | 0o755 | 0o664 | 0o775);
    let holds_next = next.is_some_and(|next| next.path.starts_with(&item.path));
    match (item.old, item.new) {
        _ if place(item) == Place::Nowhere && item.skip.is_none() => {
            Some("too large to show".into())
        }
        (Some(old), Some(new)) if old.kind == new.kind && old.mode != new.mode => {
            let is_carried = new.kind == Type::File && (old.mode ^ new.mode) & 0o100 != 0;
            (!is_carried || !is_plain(&new))
                .then(|| format!("mode {:03o} to {:03o}", old.mode, new.mode))
        }
        (_, Some(new)) if new.is_directory() && !holds_next => Some("new empty directory".into()),
        (Some(old), None) if old.is_directory() && !holds_next => {
            Some("deleted empty directory".into())
        }
        (None, Some(new)) if !is_plain(&new) => Some(format!("mode {:03o}", new.mode)),
        _ => None,
    }
}

fn blob(tree: &Tree, item: &Item, node: Option<Node>) -> io::Result<Option<Blob>> {
    let (mode, bytes) = match node.map(|node| (node.kind, node.mode & 0o100)) {
        Some((Type::Symlink, _)) => (patch::SYMLINK, tree.target(&item.path)?.into_vec()),
        Some((Type::File, executable)) => {
            let mut bytes = Vec::new();
            let mut file = tree.file(&item.path)?.take(LARGEST_FILE);
            file.read_to_end(&mut bytes)?;
            (
                if executable == 0 {
                    patch::FILE
                } else {
                    patch::EXECUTABLE
                },
                bytes,
            )
        }
        _ => return Ok(None),
    };
    Ok(Some(Blob { mode, bytes }))
}

fn lines(pending: &Pending, item: &Item, is_unicode: bool) -> io::Result<Vec<Line>> {
    let old = blob(&pending.project, item, item.old)?;
    let new = blob(&pending.layer, item, item.new)?;
    let hash = pending.repository.hash;
    let style = Style { hash, is_unicode };
    Ok(patch::lines(&item.path, old.as_ref(), new.as_ref(), &style))
}

pub fn print(pending: &Pending, is_json: bool) -> io::Result<bool> {
    // A file that cannot be read makes the command start again, so nothing is printed before that.
    for item in
        (pending.chosen.iter()).filter(|it| matches!(place(it), Place::Patch | Place::Comment))
    {
        for (tree, node) in [(&pending.project, item.old), (&pending.layer, item.new)] {
            if node.is_some_and(|node| node.kind == Type::File) {
                tree.file(&item.path)?;
            }
        }
    }
    match if is_json {
        json(pending)
    } else {
        text(pending)
    } {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error),
        _ => Ok(true),
    }
}

fn json(pending: &Pending) -> io::Result<()> {
    let mut changes = Vec::new();
    for item in &pending.chosen {
        let mut change = report::item_json(item);
        change["patch"] = match place(item) {
            Place::Patch | Place::Comment => {
                let lines = lines(pending, item, true)?.into_iter();
                let lines =
                    lines.map(|(_, line)| String::from_utf8_lossy(&line).into_owned() + "\n");
                lines.collect::<String>().into()
            }
            _ => serde_json::Value::Null,
        };
        changes.push(change);
    }
    let run = report::run_json(&pending.run)?;
    output::json(&serde_json::json!({ "run": run, "changes": changes }))
}

fn text(pending: &Pending) -> io::Result<()> {
    let mut page = Page::new();
    let items = &pending.chosen;
    for (index, item) in items.iter().enumerate() {
        let is_summarised = place(item) == Place::Summary;
        let mut notes = report::notes(item);
        notes.extend(omission(item, items.get(index + 1)).filter(|_| !is_summarised));
        if !notes.is_empty() {
            page.comment(&format!("{}: {}", escape(&item.path), notes.join("; ")))?;
        }
        if place(item) == Place::Comment {
            let lines = lines(pending, item, false)?;
            for (_, line) in lines.iter().filter(|(role, _)| *role != Role::Binary) {
                page.comment(&format!("    {}", legible(line)))?;
            }
        }
    }
    for summary in report::summaries(items.iter().filter(|it| place(it) == Place::Summary)) {
        page.comment(&format!("not shown: {summary}"))?;
    }
    for item in items.iter().filter(|item| place(item) == Place::Patch) {
        for (role, line) in lines(pending, item, false)? {
            page.line(role, &line)?;
        }
    }
    page.out.flush()
}

/// Tabs stay. Anything else that a terminal would act on is spelled out.
fn legible(line: &[u8]) -> String {
    let pieces = line.split(|byte| *byte == b'\t');
    let pieces: Vec<_> = pieces
        .map(|it| escape(std::ffi::OsStr::from_bytes(it)))
        .collect();
    pieces.join("\t")
}

struct Page {
    out: BufWriter<io::Stdout>,
    is_terminal: bool,
    has_colour: bool,
}

impl Page {
    fn new() -> Page {
        let is_terminal = io::stdout().is_terminal();
        Page {
            out: BufWriter::new(io::stdout()),
            is_terminal,
            has_colour: is_terminal && std::env::var_os("NO_COLOR").is_none_or(|it| it.is_empty()),
        }
    }

    fn comment(&mut self, text: &str) -> io::Result<()> {
        self.painted(Some("33"), &format!("# {text}"))
    }

    fn line(&mut self, role: Role, line: &[u8]) -> io::Result<()> {
        let colour = match role {
            _ if !self.is_terminal => return self.out.write_all(&[line, b"\n"].concat()),
            Role::Binary => return Ok(()),
            Role::Header => Some("1"),
            Role::Hunk => Some("36"),
            Role::Same => None,
            Role::Removed => Some("31"),
            Role::Added => Some("32"),
        };
        self.painted(colour, &legible(line))
    }

    fn painted(&mut self, colour: Option<&str>, text: &str) -> io::Result<()> {
        match colour.filter(|_| self.has_colour) {
            Some(colour) => writeln!(self.out, "\x1b[{colour}m{text}\x1b[m"),
            None => writeln!(self.out, "{text}"),
        }
    }
}
