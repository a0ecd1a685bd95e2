//! Many paths on a few lines: a directory stands for all that it holds.

use crate::names::show;
use sandbox_changes::undo::build_directory;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

/// A path, and whether it is a directory.
pub type Entry<'a> = (&'a [u8], bool);

struct Group<'a> {
    /// All its entries are at or below this.
    path: &'a [u8],
    entries: Vec<Entry<'a>>,
}

impl<'a> Group<'a> {
    /// One for each name below `path`, but at most `most`; and how many entries are left over.
    fn split(&self, most: usize) -> (Vec<Group<'a>>, usize) {
        let (mut parts, mut others) = (BTreeMap::<_, Vec<_>>::new(), 0);
        let start = self.path.len() + usize::from(!self.path.is_empty());
        for entry in self.entries.iter().filter(|it| it.0.len() >= start) {
            let path = &entry.0[..entry.0[start..]
                .iter()
                .position(|it| *it == b'/')
                .map_or(entry.0.len(), |at| start + at)];
            // Hidden names are the first to be left over.
            let path = (
                path.get(start) == Some(&b'.') && !path.ends_with(b".git"),
                path,
            );
            if parts.len() == most && parts.last_key_value().is_some_and(|it| *it.0 < path) {
                others += 1;
                continue;
            }
            parts.entry(path).or_default().push(*entry);
            if parts.len() > most {
                others += parts.pop_last().map_or(0, |it| it.1.len());
            }
        }
        (
            Vec::from_iter(
                parts
                    .into_iter()
                    .map(|((_, path), entries)| Group { path, entries }),
            ),
            others,
        )
    }

    /// Whether nobody wants to see its files one by one.
    fn is_whole(&self) -> bool {
        self.entries.iter().all(|it| it.0 == self.path)
            || (self.entries.len() > 2
                && (self.path.ends_with(b".git")
                    || build_directory(&[self.path, b"/"].concat()).is_some()))
    }

    fn line(&self) -> String {
        let (path, files) = (
            if self.path.is_empty() {
                b"."
            } else {
                self.path
            },
            self.entries.iter().filter(|it| !it.1).count(),
        );
        let name = format!("{:.100}", show(OsStr::from_bytes(path)));
        match self.entries[..] {
            [(path, false)] if path == self.path => name,
            _ if files == 0 => format!("{name}/"),
            _ => format!(
                "{name}/ ({files} file{})",
                if files == 1 { "" } else { "s" }
            ),
        }
    }
}

/// At most `most` lines, and one for the rest.
pub fn lines(entries: Vec<Entry>, most: usize) -> Vec<String> {
    let (mut open, others) = Group { path: b"", entries }.split(most);
    let mut done = Vec::new();
    // The smallest groups are opened first, because work comes in small ones.
    while let Some(at) = (0..open.len()).min_by_key(|at| open[*at].entries.len()) {
        let group = open.swap_remove(at);
        match (!group.is_whole()).then(|| group.split(most - open.len() - done.len())) {
            Some((parts, 0)) => open.extend(parts),
            _ => done.push(group),
        }
    }
    done.sort_by_key(|it| it.path);
    done.iter()
        .map(Group::line)
        .chain((others > 0).then(|| format!("and {others} more")))
        .collect()
}
