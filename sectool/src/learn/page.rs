//! The policy file that is being added to. What it holds stays as it is, comments and all.

use policy_format::Policy;
use policy_format::text::escape;
use std::error::Error;
use std::fs;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;
use toml_edit::{Array, DocumentMut, Item, RawString, Value};

const OPENING: &str =
    "# Learned from what a run did. Another run may need more: learn again to add that.\n";
const WARNING: &str = "# !! WARNING";
const WIDTH: usize = 100;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[derive(Clone)]
pub struct Page {
    path: PathBuf,
    document: DocumentMut,
    /// The comments of a file that has no key yet. They stay at its top.
    opening: String,
}

/// One setting or one item of a list, such as `fs.read = "~/notes"`.
#[derive(Clone)]
pub struct Line {
    pub toml: String,
    pub comment: String,
    pub warning: Option<String>,
}

impl Page {
    pub fn open(named: &Path) -> Result<Page> {
        let failed = |error: &dyn Error| format!("cannot add to {}: {error}", escape(named));
        let (path, text) = match named.canonicalize() {
            Ok(path) if !path.is_file() => Err(format!("{} is not a file", escape(named)))?,
            Ok(path) => {
                policy_format::load(named)?;
                (path, fs::read_to_string(named).map_err(|e| failed(&e))?)
            }
            Err(e) if e.kind() == ErrorKind::NotFound => {
                (std::path::absolute(named)?, OPENING.into())
            }
            Err(error) => Err(failed(&error))?,
        };
        let mut document: DocumentMut = text.parse().map_err(|e| failed(&e))?;
        let mut opening = String::new();
        if document.is_empty() {
            opening = format!("{}\n", std::mem::take(&mut document).to_string().trim_end());
        }
        Ok(Page {
            path,
            document,
            opening,
        })
    }

    pub fn add(&mut self, line: &Line) -> Result<()> {
        let (keys, value) = line.toml.split_once(" = ").ok_or("a line has a key")?;
        let (mut value, mut item): (Value, _) = (value.parse()?, self.document.as_item_mut());
        let (table, key) = keys.split_once('.').unwrap_or(("", keys));
        if !table.is_empty() {
            item = item[table].or_insert(toml_edit::table());
        }
        // An inline table has no room for a comment.
        if let Some(inline) = item.as_inline_table() {
            let after = inline.decor().suffix().cloned().unwrap_or_default();
            let mut table = inline.clone().into_table();
            table.decor_mut().set_suffix(after);
            *item = table.into();
        }
        let item = &mut item[key];
        let comment = match line.comment.as_str() {
            "" => String::new(),
            comment => format!("  # {comment}"),
        };
        if value.is_bool() || key == "profile" {
            let before = item.as_value().and_then(|old| old.decor().suffix());
            *item = value
                .decorated(" ", text(before).to_owned() + &comment)
                .into();
            return Ok(());
        }
        let mut list = take_list(item);
        let (last, before) = (
            list.iter().last().map(Value::to_string),
            text(Some(list.trailing())),
        );
        // Calls are many and have no comment, so they share lines.
        let is_plain = comment.is_empty() && line.warning.is_none() && !before.contains('#');
        let follows_plain = last.is_some_and(|last| !last.contains(WARNING));
        let width = list
            .to_string()
            .trim_end_matches(['\n', ']'])
            .lines()
            .last()
            .map_or(0, str::len);
        let prefix = match &line.warning {
            _ if is_plain && follows_plain && width + value.to_string().len() + 2 <= WIDTH => {
                " ".into()
            }
            Some(warning) => format!("{}\n  {WARNING}: {warning}\n  ", before.trim_end()),
            None => format!("{}\n  ", before.trim_end()),
        };
        value = value.decorated(prefix, "");
        list.push_formatted(value);
        list.set_trailing_comma(true);
        list.set_trailing(comment + "\n");
        *item = list.into();
        Ok(())
    }

    /// The policy that the page holds now.
    pub fn policy(&self) -> Result<Policy> {
        Ok(policy_format::load(self.draft()?.path())?.policy)
    }

    pub fn save(&self) -> Result<()> {
        let draft = self.draft()?;
        draft.as_file().sync_all()?;
        Ok(draft.persist(&self.path).map(drop)?)
    }

    /// It lies beside the file, because `extends` names other files from there.
    fn draft(&self) -> Result<NamedTempFile> {
        let write = || {
            let mut builder = tempfile::Builder::new();
            builder
                .prefix(".sectool-")
                .permissions(fs::Permissions::from_mode(0o666));
            let mut draft = builder.tempfile_in(self.path.parent().unwrap_or(&self.path))?;
            if let Ok(old) = self.path.metadata() {
                draft.as_file().set_permissions(old.permissions())?;
            }
            write!(draft, "{}{}", self.opening, self.document).map(|()| draft)
        };
        Ok(write().map_err(|error| format!("cannot write {}: {error}", escape(&self.path)))?)
    }
}

fn text(raw: Option<&RawString>) -> &str {
    raw.and_then(RawString::as_str).unwrap_or_default()
}

/// The list at `item`, with whatever follows its last value behind the comma that will come.
fn take_list(item: &mut Item) -> Array {
    let mut list = match std::mem::take(item).into_value() {
        Ok(Value::Array(list)) => list,
        Ok(single) => {
            let mut list = Array::new();
            list.push_formatted(single);
            list.iter_mut()
                .for_each(|it| it.decor_mut().set_prefix("\n  "));
            list
        }
        Err(_) => Array::new(),
    };
    let after = list.iter_mut().last().map(|last| {
        let after = text(last.decor().suffix()).to_owned();
        last.decor_mut().set_suffix("");
        after
    });
    list.set_trailing(after.unwrap_or_default() + text(Some(list.trailing())));
    list
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_under_a_warning_holds_only_what_the_warning_is_about() {
        let dir = tempfile::tempdir().unwrap();
        let mut page = Page::open(&dir.path().join("policy.toml")).unwrap();
        for (path, warning) in [("/a", Some("a key")), ("/b", None), ("/c", None)] {
            let line = Line {
                toml: format!("fs.read = '{path}'"),
                comment: String::new(),
                warning: warning.map(String::from),
            };
            page.add(&line).unwrap();
        }
        let text = page.document.to_string();
        assert!(text.contains("a key\n  '/a',\n  '/b', '/c',\n"), "{text}");
    }
}
