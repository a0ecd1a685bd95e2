//! The smallest grant that allows an access, as a person would write it.

use super::walk::Walk;
use super::{Decider, Operation};
use crate::plan::{Kind, within};
use policy_format::path::PathPattern;
use policy_format::text::is_hidden;
use policy_format::{Fs, Rule};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

impl Decider<'_> {
    pub(super) fn grant_for(&self, operation: Operation, walk: &Walk) -> Option<Rule> {
        let (path, dir) = (walk.path.as_path(), walk.directory());
        let (kind, path) = match operation {
            Operation::Connect => return self.pattern(path).map(Rule::Unix),
            Operation::Read | Operation::List => (Fs::Read, path),
            Operation::Execute => (Fs::Execute, path),
            Operation::Write => (Fs::Write, path),
            Operation::MakeDirectory if walk.kind() == Kind::Absent => (Fs::Create, path),
            _ if path.parent()? == dir => (Fs::Write, dir),
            _ => (Fs::Create, path.parent()?),
        };
        let pattern = self.pattern(path)?;
        // A directory to create cannot have a wildcard.
        match kind == Fs::Create && pattern.parts().flatten().any(|token| token.is_wildcard()) {
            true => Some(Rule::Fs(Fs::Write, self.pattern(dir)?)),
            false => Some(Rule::Fs(kind, pattern)),
        }
    }

    /// The absolute, resolved `path` as a policy names it, with `$CWD` or `~` where they fit.
    pub fn pattern(&self, path: &Path) -> Option<PathPattern> {
        let (cwd, home) = (self.plan.cwd.as_path(), self.index.home.as_deref());
        // The loader refuses a `$CWD` that is or holds the home directory.
        let project = Some(cwd).filter(|cwd| !home.is_some_and(|home| within(home, cwd)));
        let starts = [("$CWD", project), ("~", home)].into_iter();
        let mut starts = starts.filter_map(|(name, dir)| {
            let dir = dir.filter(|dir| dir.parent().is_some())?;
            Some((name, path.strip_prefix(dir).ok()?))
        });
        let (start, rest) = starts.next().unwrap_or(("", path));
        format!("{start}/{}", literally(rest)).parse().ok()
    }
}

/// A wildcard stands in for what a policy cannot spell.
fn literally(path: &Path) -> String {
    let mut text = String::new();
    for chunk in path.as_os_str().as_bytes().utf8_chunks() {
        for c in chunk.valid().chars() {
            match c {
                '$' | '*' | '?' | '\\' | '[' | '{' => text.extend(['\\', c]),
                c if is_hidden(c) => text.push('?'),
                c => text.push(c),
            }
        }
        if !chunk.invalid().is_empty() && (!text.ends_with('*') || text.ends_with("\\*")) {
            text.push('*');
        }
    }
    if text.ends_with(char::is_whitespace) {
        text.pop();
        text.push('?');
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::ffi::OsStr;

    #[test]
    fn any_name_has_a_spelling_that_a_policy_accepts() {
        for (name, spelled) in [
            (&b"/a$b*[c]"[..], r"/a\$b\*\[c]"),
            (b"/a\nb ", "/a?b?"),
            (b"/a\xff\xfeb", "/a*b"),
        ] {
            assert_eq!(literally(OsStr::from_bytes(name).as_ref()), spelled);
            assert!(spelled.parse::<PathPattern>().is_ok());
        }
    }
}
