//! Adds entries to a policy file, and keeps its other content and its comments as they are.

use policy_format::Line;
use policy_format::text::escape;
use std::error::Error;
use std::fs;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;
use toml_edit::{Array, DocumentMut, Item, RawString, Value};

const HEADER: &str =
    "# Learned from what a run did. Another run may need more: learn again to add that.\n";
const WARNING: &str = "# !! WARNING";
const WIDTH: usize = 100;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[derive(Clone)]
pub struct PolicyFile {
    path: PathBuf,
    document: DocumentMut,
    /// The comments of a file that has no key yet. They stay at its top.
    header: String,
}

/// One setting or one item of a list, such as `fs.read = "~/notes"`.
#[derive(Clone)]
pub struct Entry {
    pub line: Line,
    pub comment: String,
    pub warning: Option<String>,
}

impl PolicyFile {
    pub fn open(named: &Path) -> Result<PolicyFile> {
        let failed = |error: &dyn Error| format!("cannot add to {}: {error}", escape(named));
        let (path, text) = match named.canonicalize() {
            Ok(path) if !path.is_file() => Err(format!("{} is not a file", escape(named)))?,
            Ok(path) => {
                policy_format::load(named)?;
                (
                    path,
                    policy_format::text_file::decode(&fs::read(named).map_err(|e| failed(&e))?)?
                        .to_owned(),
                )
            }
            Err(e) if e.kind() == ErrorKind::NotFound => {
                (std::path::absolute(named)?, HEADER.into())
            }
            Err(error) => Err(failed(&error))?,
        };
        PolicyFile::with_text(path, &text).map_err(|error| failed(&*error).into())
    }

    pub fn with_text(path: PathBuf, text: &str) -> Result<PolicyFile> {
        let mut document: DocumentMut = text.parse()?;
        let mut header = String::new();
        if document.is_empty() {
            header = format!("{}\n", std::mem::take(&mut document).to_string().trim_end());
        }
        Ok(PolicyFile {
            path,
            document,
            header,
        })
    }

    pub fn add(&mut self, entry: &Entry) -> Result<()> {
        let Line {
            table,
            key,
            value,
            in_list,
        } = &entry.line;
        let (mut value, mut item): (Value, _) = (value.parse()?, self.document.as_item_mut());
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
        let comment = match entry.comment.as_str() {
            "" => String::new(),
            comment => format!("  # {comment}"),
        };
        if !in_list {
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
        // Entries without a comment share lines, since a strict profile lists many system calls.
        let is_plain = comment.is_empty() && entry.warning.is_none() && !before.contains('#');
        let follows_plain = last.is_some_and(|last| !last.contains(WARNING));
        let width = list
            .to_string()
            .trim_end_matches(['\n', ']'])
            .lines()
            .last()
            .map_or(0, str::len);
        let prefix = match &entry.warning {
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

    /// The policy that the file would hold if it were saved now.
    #[cfg(target_os = "linux")]
    pub fn policy(&self) -> Result<policy_format::Policy> {
        Ok(self.loaded()?.policy)
    }

    /// It is read from memory, so nobody can change it on the way.
    pub fn loaded(&self) -> Result<policy_format::Loaded> {
        Ok(policy_format::load_text(
            &self.path,
            format!("{}{}", self.header, self.document).as_bytes(),
        )?)
    }

    pub fn save(&self) -> Result<()> {
        let draft = self.draft()?;
        draft.as_file().sync_all()?;
        Ok(draft.persist(&self.path).map(drop)?)
    }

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
            write!(draft, "{}{}", self.header, self.document).map(|()| draft)
        };
        Ok(write().map_err(|error| format!("cannot write {}: {error}", escape(&self.path)))?)
    }
}

fn text(raw: Option<&RawString>) -> &str {
    raw.and_then(RawString::as_str).unwrap_or_default()
}

/// Takes `item` as a list to append to. A comment after its last value moves behind the new comma.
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
    use policy_format::{Fs, Rule};

    #[test]
    fn a_line_under_a_warning_holds_only_what_the_warning_is_about() {
        let dir = tempfile::tempdir().unwrap();
        let mut file = PolicyFile::open(&dir.path().join("policy.toml")).unwrap();
        for (path, warning) in [("/a", Some("a key")), ("/b", None), ("/c", None)] {
            let entry = Entry {
                line: Rule::Fs(Fs::Read, path.parse().unwrap()).line(),
                comment: String::new(),
                warning: warning.map(String::from),
            };
            file.add(&entry).unwrap();
        }
        let text = file.document.to_string();
        assert!(
            text.contains("a key\n  \"/a\",\n  \"/b\", \"/c\",\n"),
            "{text}"
        );
    }
}
