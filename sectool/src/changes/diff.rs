//! `sectool changes diff`. What a patch cannot or must not carry goes into comments at its top,
//! which `git apply` ignores.

use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::os::unix::ffi::OsStringExt;

use policy_format::text::{JsonText, escape_json};
use sandbox_changes::{Node, Skip, Tree, Type};

use super::page::Page;
use super::patch::{self, Blob, Sink, Style};
use super::pending::{Item, Pending};
use super::{commits, git, report};
use crate::names;

/// Both versions of a file are held in memory.
const LARGEST_FILE: u64 = 64 << 20;

/// Where in the output a change goes.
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
        _ if item.group.is_some() && item.runner.is_none() && !item.alters_history => {
            Place::Summary
        }
        _ if item.old.iter().chain(&item.new).any(is_large) => Place::Nowhere,
        Some(Skip::Restricted(_)) => Place::Comment,
        Some(_) => Place::Nowhere,
        None if !item.fits_a_patch() => Place::Comment,
        None => Place::Patch,
    }
}

/// What the patch leaves out of a change that it is meant to carry.
fn omission(item: &Item, next: Option<&Item>) -> Option<String> {
    let is_plain =
        |node: &Node| node.kind != Type::File || matches!(node.mode, 0o644 | 0o755 | 0o664 | 0o775);
    let holds_next = next.is_some_and(|next| next.name.starts_with(&item.name));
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
            let size = node.map_or(0, |node| node.size);
            let mut bytes = Vec::with_capacity(size as usize);
            let mut file = tree.file(&item.path)?.take(size);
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

/// Writes the patch for each item that it is given.
fn patcher(pending: &Pending, is_unicode: bool) -> impl Fn(&Item, Sink) -> io::Result<()> {
    let hash = match &pending.sides[..] {
        [_, repository] => git::hash(repository, "".as_ref()),
        sides => git::hash(&sides[0], ".git".as_ref()),
    };
    let style = Style { hash, is_unicode };
    move |item, out| {
        let side = &pending.sides[item.side];
        let old = blob(&side.host, item, item.old)?;
        let new = blob(&side.upper, item, item.new)?;
        patch::write(&item.path, old.as_ref(), new.as_ref(), &style, out)
    }
}

pub fn print(pending: &Pending, is_json: bool) -> io::Result<bool> {
    // After a permission error, `rights::as_owner` runs the command again. So every file is opened
    // before anything is printed.
    for item in
        (pending.chosen.iter()).filter(|it| matches!(place(it), Place::Patch | Place::Comment))
    {
        let side = &pending.sides[item.side];
        for (tree, node) in [(&side.host, item.old), (&side.upper, item.new)] {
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

/// The JSON is written piece by piece, because one patch can be far larger than its file.
fn json(pending: &Pending) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    let run = escape_json(&report::run_json(&pending.run)?.to_string());
    let history = escape_json(&commits::json(pending, &pending.histories()).to_string());
    write!(out, r#"{{"run":{run},"history":{history},"changes":["#)?;
    let write_patch = patcher(pending, true);
    for (index, item) in pending.chosen.iter().enumerate() {
        let object = escape_json(&report::item_json(item).to_string());
        let unclosed = object.strip_suffix('}').expect("it is an object");
        let comma = if index == 0 { "" } else { "," };
        write!(out, r#"{comma}{unclosed},"patch":"#)?;
        if !matches!(place(item), Place::Patch | Place::Comment) {
            write!(out, "null}}")?;
            continue;
        }
        write!(out, "\"")?;
        write_patch(item, &mut |role, line| {
            let line = String::from_utf8_lossy(line);
            write!(out, "{}{}\\n", role.sign(), JsonText(&line))
        })?;
        write!(out, "\"}}")?;
    }
    writeln!(out, "]}}")?;
    out.flush()
}

fn text(pending: &Pending) -> io::Result<()> {
    let mut page = Page::new();
    let (items, histories) = (&pending.chosen, pending.histories());
    let write_patch = patcher(pending, false);
    for line in commits::lines(pending, &histories) {
        page.comment(line)?;
    }
    for (index, item) in items.iter().enumerate() {
        let is_summarised = place(item) == Place::Summary;
        let mut notes = report::notes(item);
        notes.extend(omission(item, items.get(index + 1)).filter(|_| !is_summarised));
        if !notes.is_empty() {
            page.comment(format_args!(
                "{}: {}",
                names::show(&item.name),
                notes.join("; ")
            ))?;
        }
        if place(item) == Place::Comment {
            write_patch(item, &mut |role, line| page.commented_line(role, line))?;
        }
    }
    let summarised = items.iter().filter(|it| place(it) == Place::Summary);
    let summarised = summarised.filter(|it| !commits::account_for(pending, &histories, it));
    for summary in report::summaries(summarised) {
        page.comment(format_args!("not shown: {summary}"))?;
    }
    for item in items.iter().filter(|item| place(item) == Place::Patch) {
        write_patch(item, &mut |role, line| page.line(role, line))?;
    }
    page.finish()
}
