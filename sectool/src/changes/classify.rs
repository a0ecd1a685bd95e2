//! Which changes run outside the sandbox later, and which a report sums up in one line.
//!
//! Each directory is judged once and passes its result to what it holds, so a deep tree costs no
//! more than its paths are long. Only the host's ignore files count: a run cannot hide a change by
//! ignoring it.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::iter::successors;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use policy_format::autorun::{self, GIT, Root};
use sandbox_changes::{Change, Type};

use super::git;
use super::side::Side;
use crate::tools::Tools;

const GUARDED: &str = "whatever the policy guards it for";

/// A path that stands for all the changes at or below it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    Git(Rc<Path>),
    Ignored(Rc<Path>),
}

#[derive(Clone, Default)]
pub struct Class {
    /// Who will run it, outside any sandbox.
    pub runner: Option<&'static str>,
    pub group: Option<Group>,
}

#[derive(Clone, Default)]
struct Directory {
    class: Class,
    rules: Option<Rc<IgnoreFile>>,
}

struct IgnoreFile {
    dir: PathBuf,
    rules: Gitignore,
    /// The next one to consult if none of these rules matches.
    outer: Option<Rc<IgnoreFile>>,
}

pub struct Classifier<'s> {
    tools: &'s Tools,
    side: &'s Side,
    changed: HashSet<&'s OsStr>,
    directories: HashMap<OsString, Directory>,
    /// `None` if git cannot tell. Then no file counts as ignored, since it might be tracked.
    tracked: OnceCell<Option<BTreeSet<PathBuf>>>,
}

impl<'s> Classifier<'s> {
    pub fn new(tools: &'s Tools, side: &'s Side) -> Classifier<'s> {
        let top = Path::new("");
        let excludes = ignore_file(side, top, ".git/info/exclude", None);
        let directory = Directory {
            class: Class::default(),
            rules: ignore_file(side, top, ".gitignore", excludes),
        };
        Classifier {
            tools,
            side,
            changed: side
                .scan
                .changes
                .iter()
                .map(|it| it.path.as_os_str())
                .collect(),
            directories: HashMap::from([(OsString::new(), directory)]),
            tracked: OnceCell::new(),
        }
    }

    pub fn classify(&mut self, change: &Change) -> Class {
        let path = &*change.path;
        let is_new = |dir: &&Path| !self.directories.contains_key(dir.as_os_str());
        let new_dirs: Vec<_> = path.ancestors().skip(1).take_while(is_new).collect();
        for dir in new_dirs.into_iter().rev() {
            let class = self.class_of(dir, true);
            let rules = match class.group {
                None => ignore_file(self.side, dir, ".gitignore", self.parent(dir).rules.clone()),
                Some(_) => None,
            };
            self.directories
                .insert(dir.into(), Directory { class, rules });
        }
        let is_directory = change
            .new
            .or(change.old)
            .is_some_and(|it| it.is_directory());
        let mut class = self.class_of(path, is_directory);
        class.runner = match change.new.map(|node| node.kind) {
            None | Some(Type::Directory) => None,
            Some(kind) => class
                .runner
                .or_else(|| self.runner_of_file(path, kind, &class))
                .or_else(|| self.is_guarded(path, kind).then_some(GUARDED)),
        };
        if matches!(class.group, Some(Group::Ignored(_))) && self.may_be_tracked(path) {
            class.group = None;
        }
        class
    }

    /// The directories above `path` have been judged.
    fn parent(&self, path: &Path) -> &Directory {
        &self.directories[path.parent().unwrap_or(path).as_os_str()]
    }

    fn class_of(&self, path: &Path, is_directory: bool) -> Class {
        let parent = self.parent(path);
        let group = match &parent.class.group {
            Some(group @ Group::Git(_)) => Some(group.clone()),
            _ if git::is_dot_git(path) => Some(Group::Git(path.into())),
            // A bare repository can also hold other worktrees, whose files are not git's own.
            _ if self.side.is_repository() => {
                git::starts_with_own_name(path).then(|| Group::Git(Path::new("").into()))
            }
            Some(group) => Some(group.clone()),
            None => is_ignored(parent, path, is_directory).then(|| Group::Ignored(path.into())),
        };
        let runner = parent.class.runner.or_else(|| self.runner_at(path));
        Class { runner, group }
    }

    /// Nobody opens an editor in each package under `node_modules`, so ignored directories do not count.
    fn is_in_use(&self, dir: &Path) -> bool {
        !matches!(
            self.directories[dir.as_os_str()].class.group,
            Some(Group::Ignored(_))
        )
    }

    /// Who runs `path` and all that lies below it, to judge by its last names.
    fn runner_at(&self, path: &Path) -> Option<&'static str> {
        let dir = path.parent()?;
        // Git takes any directory with a HEAD for a repository.
        if !matches!(self.parent(path).class.group, Some(Group::Git(_)))
            && autorun::is_run_by_git(path.file_name()?.as_ref())
            && self.changed.contains(dir.join("HEAD").as_os_str())
            && !self.side.is_repository()
            && self.is_in_use(dir)
        {
            return Some(GIT);
        }
        let mut entries = autorun::entries(Root::Project);
        let entry = entries.find(|it| it.directory_of(path).is_some_and(|dir| self.is_in_use(dir)));
        entry.map(|entry| entry.runner)
    }

    fn runner_of_file(&self, path: &Path, kind: Type, class: &Class) -> Option<&'static str> {
        if let Some(Group::Git(dir)) = &class.group {
            // A `.git` file or a symlink can lead git to any hooks.
            let inner = path.strip_prefix(dir).ok()?;
            let runs = git::is_dot_git(path) || kind == Type::Symlink;
            return (runs || autorun::is_run_by_git(inner)).then_some(GIT);
        }
        let name = path.file_name().filter(|_| kind == Type::Symlink)?;
        let entry = autorun::entries(Root::Project).find(|entry| entry.starts_with(name))?;
        self.is_in_use(path.parent()?).then_some(entry.runner)
    }

    /// Whether a guard of the run's policy matches `path`. The table has had its say on git's files.
    fn is_guarded(&self, path: &Path, kind: Type) -> bool {
        let is_left_out =
            |name: &OsStr| name == ".git" || autorun::PACKAGES.iter().any(|it| name == *it);
        let mut guards = self.side.guards.iter();
        !self.side.is_repository()
            && !path.iter().any(is_left_out)
            && guards.any(|it| it.stops(path, kind == Type::Symlink))
    }

    fn may_be_tracked(&self, path: &Path) -> bool {
        let tracked = self
            .tracked
            .get_or_init(|| match self.side.host.look(".git".as_ref()) {
                Ok(None) => Some(BTreeSet::new()),
                _ => crate::git::tracked(self.tools, &self.side.root, &[]).ok(),
            });
        tracked.as_ref().is_none_or(|all| all.contains(path))
    }
}

fn is_ignored(parent: &Directory, path: &Path, is_directory: bool) -> bool {
    let files = successors(parent.rules.as_deref(), |file| file.outer.as_deref());
    let mut verdicts = files.filter_map(|file| {
        Some(
            file.rules
                .matched(path.strip_prefix(&file.dir).ok()?, is_directory),
        )
    });
    verdicts
        .find(|it| !it.is_none())
        .is_some_and(|it| it.is_ignore())
}

/// The rules of the host's file `name` in `dir`, if there is one, on top of `outer`.
fn ignore_file(
    side: &Side,
    dir: &Path,
    name: &str,
    outer: Option<Rc<IgnoreFile>>,
) -> Option<Rc<IgnoreFile>> {
    let Some(text) = git::read(&side.host, &dir.join(name)) else {
        return outer;
    };
    let mut builder = GitignoreBuilder::new(".");
    for line in String::from_utf8_lossy(&text).lines() {
        // A line that is not understood hides nothing.
        let _ = builder.add_line(None, line);
    }
    let rules = builder.build().unwrap_or_else(|_| Gitignore::empty());
    let dir = dir.into();
    Some(Rc::new(IgnoreFile { dir, rules, outer }))
}
