//! Keeping a change that is not released, and choosing how the program is answered.

use super::held::{Author, Change, Held, InIndex, version};
use super::judge::{Judge, MAX_PATHS};
use super::settings::{self, Edit};
use super::store::Project;
use crate::git::hex;
use policy_format::wildcard;
use sandbox_plan::guards::Role;
use sandbox_plan::guards::questions::{Content, Proposal, Verdict};
use sandbox_plan::within;
use std::io::{self, ErrorKind};
use std::path::Path;

/// The names under which programs write a file before they rename it. A `?` is a letter or a digit.
const DRAFTS: [&str; 9] = [
    "*~",
    ".*.sw?",
    "*.tmp",
    "*.tmp.*",
    ".tmp??????",
    "tmp????????",
    "sed??????",
    "XX??????",
    ".goutputstream-??????",
];
const HOOKS_PATH: &[u8] = b"core.hookspath";

fn is_draft(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    let accepts = |wanted: &u8, byte: &u8| {
        wanted == byte || (*wanted == b'?' && (byte.is_ascii_alphanumeric() || *byte == b'_'))
    };
    let is_numbered = path
        .extension()
        .or(path.file_name())
        .is_some_and(|it| it.len() > 3 && it.as_encoded_bytes().iter().all(u8::is_ascii_digit));
    is_numbered
        || DRAFTS
            .iter()
            .any(|it| wildcard::matches_each(it.as_bytes(), name, |it| *it == b'*', accepts))
}

fn is_hook(path: &Path) -> bool {
    path.parent().is_some_and(|dir| dir.ends_with("hooks"))
}

/// Keeps a change that is about to be replaced, as a new file beside its path.
fn set_aside(project: &Project, held: &Held) -> io::Result<()> {
    let Change::File {
        new: Some(content), ..
    } = &held.change
    else {
        return Ok(());
    };
    project.hold(&Held {
        path: held
            .path
            .with_added_extension(format!("displaced-{}", hex(&version(content)[..3]))),
        change: Change::File {
            base: None,
            new: Some(content.clone()),
        },
        author: Author::Program,
        in_index: InIndex::No,
    })
}

impl Judge<'_> {
    pub(super) fn hold(&mut self, change: &Proposal, edits: Option<Vec<Edit>>) -> Verdict {
        let path = &change.path;
        let is_in_git = !self.rules.guards.git_directories(path).is_empty();
        let is_checkout = change.is_checkout
            && !is_in_git
            && matches!(change.guard.role, Role::File | Role::Fixed);
        let edits = edits.filter(|_| change.old.is_some() && change.new.is_some());
        // An installer of hooks gives up at its first error, and the user could then apply only a part.
        let is_quiet = is_checkout
            || (change.is_checkout && is_hook(path) && change.new.is_some())
            || edits
                .as_ref()
                .is_some_and(|it| self.starts_installing_hooks(path, it))
            || (change.new.is_some() && self.waiting_hooks.iter().any(|dir| within(path, dir)))
            // At each `npm install`, husky removes one of its files and writes the same again.
            || (change.new.is_none() && path.parent().is_some_and(|it| it.ends_with(".husky/_")))
            || (change.old.is_none() && is_draft(path));
        let mut new = change.new.clone();
        if let Some(hook) = new
            .as_mut()
            .filter(|it| is_in_git && is_hook(path) && it.bytes.starts_with(b"#!"))
        {
            hook.mode |= (hook.mode & 0o444) >> 2;
        }
        let base = change.old.as_ref().map(version);
        let change = edits
            .filter(|it| !it.is_empty())
            .map_or(Change::File { base, new }, Change::Settings);
        match self.keep(Held {
            path: path.clone(),
            change,
            author: if is_checkout {
                Author::Git
            } else {
                Author::Program
            },
            in_index: if is_checkout {
                InIndex::Soon
            } else {
                InIndex::No
            },
        }) {
            Ok(()) if is_quiet => Verdict::HoldQuietly,
            Ok(()) => Verdict::Hold,
            Err(error) => {
                let is_full = error.kind() == ErrorKind::QuotaExceeded;
                self.note_problem::<()>(
                    "a change to a guarded file was refused, and could not be held",
                    Err(error),
                );
                Verdict::Refuse(if is_full { libc::EDQUOT } else { libc::EACCES })
            }
        }
    }

    /// Whether `edits` only send git to a directory of hooks that is guarded already.
    fn starts_installing_hooks(&mut self, config: &Path, edits: &[Edit]) -> bool {
        let dir = match edits {
            [Edit { key, new, .. }] if key == HOOKS_PATH && new.len() == 1 => config
                .ancestors()
                .nth(2)
                .map(|root| root.join(self.programs.expand(&new[0]))),
            _ => None,
        };
        let dir = dir.filter(|it| {
            self.rules
                .guards
                .on(&it.join("pre-commit"), false)
                .is_some()
                && self.waiting_hooks.len() < MAX_PATHS
        });
        // Husky has the user's scripts beside its own directory.
        let dir = dir.map(|it| {
            if it.ends_with(".husky/_") {
                it.with_file_name("")
            } else {
                it
            }
        });
        dir.map(|it| self.waiting_hooks.insert(it.components().collect()))
            .is_some()
    }

    fn keep(&mut self, mut held: Held) -> io::Result<()> {
        let project = self.project()?;
        let _lock = project.lock()?;
        if let Some(earlier) = project.held_at(&held.path).unwrap_or(None) {
            if earlier.change != held.change && earlier.is_lost_to(held.author) {
                set_aside(project, &earlier)?;
            }
            if earlier.in_index != InIndex::No {
                held.in_index = earlier.in_index;
            }
            if let (Change::Settings(mut all), Change::Settings(edits)) =
                (earlier.change, &mut held.change)
            {
                all.retain(|earlier| edits.iter_mut().all(|it| !it.follow(earlier)));
                edits.extend(all);
            }
        }
        project.hold(&held)?;
        self.held_paths
            .extend((self.held_paths.len() < MAX_PATHS).then_some(held.path));
        Ok(())
    }

    /// Updates what is held at the path of a `change` that is released.
    pub(super) fn supersede(&self, change: &Proposal) -> io::Result<()> {
        let Some(project) = self.project().ok().filter(|it| it.has_held()) else {
            return Ok(());
        };
        let _lock = project.lock()?;
        match project.held_at(&change.path)? {
            // Git has put another version in its place. `mark_checkouts` drops the entry.
            Some(held)
                if (change.is_checkout && held.is_checkout())
                    || held.in_index == InIndex::Unmerged =>
            {
                if held.is_lost_to(Author::Git) {
                    set_aside(project, &held)?;
                }
                let (base, new) = (change.new.as_ref().map(version), change.new.clone());
                project.hold(&Held {
                    change: Change::File { base, new },
                    author: Author::Git,
                    ..held
                })
            }
            // The program has removed the file only to write it again.
            Some(
                held @ Held {
                    change: Change::File { new: None, .. },
                    ..
                },
            ) if !held.is_checkout() => project.drop_held(&change.path),
            _ => Ok(()),
        }
    }

    /// Git sets a branch's remote and then its upstream, and goes on if the first fails.
    pub(super) fn follows_held_upstream(&self, config: &Path, edits: &[Edit]) -> bool {
        let held = self.project().and_then(|it| it.held_at(config));
        let Ok(Some(Held {
            change: Change::Settings(held),
            ..
        })) = held
        else {
            return false;
        };
        let branch = |edit: &Edit, wanted| match settings::split(&edit.key) {
            ("branch", Some(name), key) if key == wanted => Some(name.to_owned()),
            _ => None,
        };
        let has_remote = |all: &[Edit], name: &String| {
            all.iter()
                .any(|it| branch(it, "remote").as_ref() == Some(name))
        };
        let mut upstreams = edits.iter().filter_map(|it| branch(it, "merge"));
        upstreams.any(|name| has_remote(&held, &name) && !has_remote(edits, &name))
    }

    pub fn held(&self, path: &Path) -> Option<Content> {
        match self.project().ok()?.held_at(path).ok()??.change {
            Change::File { new, .. } => new,
            Change::Settings(_) => None,
        }
    }

    /// Says whether a change was held there.
    pub fn withdraw(&mut self, path: &Path) -> bool {
        let drop = |project: &Project| {
            let _lock = project.lock()?;
            match project.held_at(path)? {
                Some(Held {
                    author: Author::Program,
                    in_index: InIndex::No,
                    change: Change::File { base: None, .. },
                    ..
                }) => project.drop_held(path).map(|()| true),
                _ => Ok(false),
            }
        };
        self.project().and_then(drop).unwrap_or(false)
    }

    /// What this run has changed or held in the directory `from` goes along to `to`.
    pub fn note_move(&mut self, from: &Path, to: &Path) {
        let moved = |path: &Path| to.join(path.strip_prefix(from).unwrap_or(path));
        let changed = Vec::from_iter(self.changed.extract_if(.., |path, _| within(path, from)));
        self.changed.extend(
            changed
                .into_iter()
                .map(|(path, before)| (moved(&path), before)),
        );
        let indexes = Vec::from_iter(self.indexes.extract_if(.., |it| within(it, from)));
        self.indexes.extend(indexes.iter().map(|it| moved(it)));
        for path in Vec::from_iter(self.held_paths.extract_if(.., |it| within(it, from))) {
            let outcome = self.project().cloned().and_then(|project| {
                let held = project.held_at(&path)?.map(|it| Held {
                    path: moved(&path),
                    ..it
                });
                held.map(|it| self.keep(it)).transpose()?;
                project.drop_held(&path)
            });
            self.note_problem("cannot update a held change", outcome);
        }
    }

    /// Drops what this run has held in directories that it has since removed, such as a test's.
    pub(super) fn drop_pointless(&self) -> io::Result<()> {
        let guards = &self.rules.guards;
        // A guarded directory may have gone only because a held file could not be put in it.
        let is_gone = |dir: &Path| {
            !guards.is_named(dir)
                && dir
                    .symlink_metadata()
                    .is_err_and(|it| it.kind() == ErrorKind::NotFound)
        };
        for path in self
            .held_paths
            .iter()
            .filter(|it| guards.top_of(it).ancestors().skip(1).any(is_gone))
        {
            let project = self.project()?;
            let _lock = project.lock()?;
            if project
                .held_at(path)?
                .is_some_and(|it| it.author == Author::Program && !it.is_checkout())
            {
                project.drop_held(path)?;
            }
        }
        Ok(())
    }
}
