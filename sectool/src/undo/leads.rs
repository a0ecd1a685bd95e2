//! Files that make others run outside. While such a file was gone, what it leads to had no guard.
//!
//! A run keeps the guards that it starts with, so only a later run can have written there.

use super::compare::Comparer;
use crate::project::Project;
use crate::records;
use sandbox_changes::Tree;
use sandbox_changes::undo::{Content, History, JOURNAL, Old, State, Tally, in_git_directory};
use sandbox_events::record::Run;
use sandbox_judge::{Programs, Survey};
use sandbox_plan::guards::{Lead, Reach};
use sandbox_plan::{IdealHost, Plan};
use std::cell::OnceCell;
use std::collections::HashSet;
use std::error::Error;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub struct Leads {
    root: PathBuf,
    /// There is none if the project cannot be surveyed, and then any file may lead to any other.
    plan: Option<Plan>,
    /// What guarded files lead to now, and whether each is included by git's configuration.
    targets: Vec<(PathBuf, bool)>,
    /// The later runs that are no undos, the earliest first.
    later: Vec<Run>,
    /// Whether it is an undo that is being undone.
    is_redo: bool,
    has_later_changes: OnceCell<bool>,
}

impl Leads {
    pub fn new(project: &Project, mut later: Vec<Run>, is_redo: bool) -> Leads {
        let surveyed = (is_redo || !later.is_empty()).then(|| survey(project).ok());
        let (plan, leads): (_, Option<_>) = surveyed.flatten().unzip();
        let target = |it: Lead| {
            let is_include = !it.source.ends_with(".git") && !it.source.is_symlink();
            Some((it.target()?.path, is_include))
        };
        let leads = leads.into_iter().flatten();
        later.sort();
        Leads {
            root: project.root().into(),
            plan,
            targets: leads
                .filter(|it| it.reach == Reach::all_files())
                .filter_map(target)
                .collect(),
            later,
            is_redo,
            has_later_changes: OnceCell::new(),
        }
    }

    /// Whether putting `old` at `path` could make a file of a run's run outside. `own` is the run that is undone.
    pub fn is_risky(&self, comparer: &Comparer, own: &History, path: &Path, old: &Old) -> bool {
        if self.is_redo && old.content != Content::Untouched {
            let path = self.root.join(path);
            if self.plan.is_none() || self.targets.iter().any(|it| path.starts_with(&it.0)) {
                return true;
            }
        }
        let has_later_changes = || self.find_later_changes(comparer, own).unwrap_or(true);
        !self.later.is_empty()
            && self.can_lead(path, old)
            && *self.has_later_changes.get_or_init(has_later_changes)
    }

    fn can_lead(&self, relative: &Path, old: &Old) -> bool {
        let path = self.root.join(relative);
        let is_guarded = |plan: &Plan| plan.guards().is_some_and(|it| it.on(&path, true).is_some());
        match old.content {
            Content::Target(_) => self.plan.as_ref().is_none_or(is_guarded),
            Content::Saved(_) if self.plan.is_none() => true,
            // A directory of that name is guarded without its `HEAD`.
            Content::Saved(_) if path.ends_with("HEAD") => !relative.iter().any(|it| it == ".git"),
            Content::Saved(_) => path.ends_with(".git") || self.targets.contains(&(path, true)),
            _ => false,
        }
    }

    /// Whether any path that a later run has touched is neither as it found it, nor as this run did.
    fn find_later_changes(&self, comparer: &Comparer, own: &History) -> Option<bool> {
        let mut seen = HashSet::new();
        for run in &self.later {
            let (journal, saves) = (
                records::journal(run).ok()??,
                Tree(File::open(&run.dir).ok()?),
            );
            let tally = Tally::read(&File::open(run.dir.join(JOURNAL)).ok()?).ok()?;
            if run.is_going() || tally.unrecorded > 0 {
                return Some(true);
            }
            let history = History::read(&journal).ok()?;
            let items = history
                .items()
                .filter(|it| in_git_directory(it.path).is_none());
            for item in items.filter(|it| seen.insert(it.path.to_vec())) {
                let path = Path::new(OsStr::from_bytes(item.path));
                let now = comparer.look(path).ok()?.as_ref().map(State::of);
                let is_first = || {
                    own.item(item.path)
                        .is_some_and(|it| comparer.is_as_before(path, now, it.old.as_ref()))
                };
                if !(comparer.is_as_saved(path, now, item.old.as_ref(), &saves) || is_first()) {
                    return Some(true);
                }
            }
        }
        Some(false)
    }
}

fn survey(project: &Project) -> Result<(Plan, Vec<Lead>), Box<dyn Error>> {
    let (policy, context) = (project.policy()?.policy, &project.context);
    let (plan, mut leads) = (
        Plan::new(policy, context, &IdealHost::default()),
        Vec::new(),
    );
    if let Some(rules) = plan.guards().and(plan.own_file_rules()) {
        let programs = Programs::find(context, |path| rules.is_writable(path));
        leads = Survey::of(rules, &programs)?.leads;
    }
    Ok((plan, leads))
}
