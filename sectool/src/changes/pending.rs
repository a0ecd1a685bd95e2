//! The changes of a run that the user has asked about, with all that is known of each.

use std::io::{self, ErrorKind};
use std::ops::Deref;
use std::path::{Component, Path, PathBuf};

use sandbox_changes::{Change, Run};
use sandbox_plan::Context;

use super::choice::Choice;
use super::classify::{Classifier, Group};
use super::git::{self, history::History};
use super::runs;
use super::side::{Kind, Side};
use crate::names;
use crate::tools::Tools;

pub struct Pending {
    pub run: Run,
    /// In the order of the run's layers. A repository that is no longer there has none.
    pub sides: Vec<Side>,
    pub chosen: Vec<Item>,
    tools: Tools,
}

pub struct Item {
    pub change: Change,
    /// An index into [`Pending::sides`].
    pub side: usize,
    /// The path as reports give it.
    pub name: PathBuf,
    /// Who will run it, outside any sandbox.
    pub runner: Option<&'static str>,
    /// What stands for it in a summary. Its path is as reports give it.
    pub group: Option<Group>,
    pub alters_history: bool,
}

impl Deref for Item {
    type Target = Change;

    fn deref(&self) -> &Change {
        &self.change
    }
}

impl Item {
    /// `git apply` refuses a path in a `.git`, or outside the project.
    pub fn fits_a_patch(&self) -> bool {
        self.name.is_relative() && !matches!(self.group, Some(Group::Git(_)))
    }
}

impl Pending {
    pub fn new(run: Run, choice: &Choice, cwd: &Path) -> io::Result<Pending> {
        let mut context = Context::here()?;
        context.cwd = run.project.root().into();
        let tools = Tools::new(&context);
        let sides = open_sides(&tools, &run)?;
        let resolve = |path: &PathBuf| resolve(path, cwd, &sides);
        let only = choice.paths.iter().chain(&choice.after_dashes);
        let only = only.map(resolve).collect::<io::Result<Vec<_>>>()?;
        let except = choice.except.iter().map(resolve);
        let except = except.collect::<io::Result<Vec<_>>>()?;

        let mut chosen = Vec::new();
        for (index, side) in sides.iter().enumerate() {
            let mut classifier = Classifier::new(&tools, side);
            let changes = side.scan.changes.iter();
            for change in changes.filter(|it| is_chosen(index, it, &only, &except)) {
                let class = classifier.classify(change);
                let is_in_git = matches!(class.group, Some(Group::Git(_)));
                chosen.push(Item {
                    change: change.clone(),
                    side: index,
                    name: side.name(&change.path),
                    runner: class.runner,
                    group: match class.group {
                        Some(Group::Git(dir)) => Some(Group::Git(side.name(&dir).into())),
                        other => other,
                    },
                    alters_history: is_in_git && git::alters_history(side, change),
                });
            }
        }
        Ok(Pending {
            run,
            sides,
            chosen,
            tools,
        })
    }

    /// The chosen changes of one side that `apply` takes.
    pub fn applicable(&self, side: usize) -> impl Iterator<Item = &Item> {
        (self.chosen.iter()).filter(move |item| item.side == side && item.skip.is_none())
    }

    /// What the chosen changes do to each git repository, with the index of its side.
    pub fn histories(&self) -> Vec<(usize, History)> {
        let mut all = Vec::new();
        for (index, side) in self.sides.iter().enumerate() {
            let in_git = self.applicable(index).filter(|item| !item.fits_a_patch());
            let found = git::history::read(&self.tools, side, in_git.map(|item| &item.change));
            all.extend(found.into_iter().map(|history| (index, history)));
        }
        all
    }

    /// Compares the layers with the host again.
    pub fn rescan(&mut self) -> io::Result<()> {
        self.sides = open_sides(&self.tools, &self.run)?;
        Ok(())
    }

    /// Whether some changes could not be looked at.
    pub fn is_partial(&self) -> bool {
        self.sides.len() < self.run.layers().count()
    }
}

fn open_sides(tools: &Tools, run: &Run) -> io::Result<Vec<Side>> {
    let open = |layer, kind| {
        let mut side = Side::open(run, layer, kind).map_err(runs::naming(&run.slot.name))?;
        git::conflicts::resolve(tools, &mut side, layer);
        io::Result::Ok(side)
    };
    let mut sides = vec![open(&run.project, Kind::Project)?];
    if let Some(layer) = &run.repository {
        match open(layer, Kind::Repository) {
            Err(error) if error.kind() == ErrorKind::NotFound && !layer.root().exists() => {
                eprintln!("sectool: warning: {error}; its commits are kept until that is back");
            }
            side => sides.push(side?),
        }
    }
    Ok(sides)
}

/// A path that the user has named: the index of a side, and the path below its root.
type Selection = (usize, PathBuf);

fn is_chosen(side: usize, change: &Change, only: &[Selection], except: &[Selection]) -> bool {
    let path = &change.path;
    let is_made = change.new.is_some_and(|new| new.is_directory())
        && !change.old.is_some_and(|old| old.is_directory());
    let covers = |(chosen_side, chosen): &Selection, takes_parents: bool| match *chosen_side == side
    {
        true => path.starts_with(chosen) || (takes_parents && chosen.starts_with(path)),
        // As in any other project, the top directory includes the repository.
        false => *chosen_side == 0 && chosen.as_os_str().is_empty(),
    };
    (only.is_empty() || only.iter().any(|it| covers(it, is_made)))
        && !except
            .iter()
            .any(|it| covers(it, change.removes_directory()))
}

/// `given` is a name itself, or a name as a report has quoted it.
fn resolve(given: &Path, cwd: &Path, sides: &[Side]) -> io::Result<Selection> {
    let unquoted = names::unquote(given.as_os_str()).and_then(|it| find(it.as_ref(), cwd, sides));
    let problem = match (find(given, cwd, sides), unquoted) {
        (Some(found), None) | (None, Some(found)) => return Ok(found),
        (None, None) => format!("the run has no change at {}", names::show(given)),
        (Some(_), Some(_)) => format!(
            "{} is one file's name, and another's in quotes; start the one that you mean with ./",
            policy_format::text::escape(given)
        ),
    };
    Err(io::Error::other(problem))
}

/// From outside the project, a relative path starts at its top. It need not exist on the host, so
/// no symlink in it is followed.
pub fn absolute(given: &Path, cwd: &Path, project: &Path) -> PathBuf {
    let start = if cwd.starts_with(project) {
        cwd
    } else {
        project
    };
    let mut absolute = PathBuf::new();
    for component in start.join(given).components() {
        match component {
            Component::ParentDir => drop(absolute.pop()),
            _ => absolute.push(component),
        }
    }
    absolute
}

fn find(given: &Path, cwd: &Path, sides: &[Side]) -> Option<Selection> {
    let project = &*sides[0].root;
    let absolute = absolute(given, cwd, project);
    sides.iter().enumerate().find_map(|(index, side)| {
        // `.git` stands for the repository, wherever that lies.
        let alias = absolute.strip_prefix(project.join(".git")).ok();
        let path = alias.filter(|_| side.is_repository());
        let path = path.or(absolute.strip_prefix(&side.root).ok())?;
        let has_change = side.scan.changes.iter().any(|it| it.path.starts_with(path));
        (has_change || absolute == project).then(|| (index, path.into()))
    })
}
