//! Finding a run.

use std::cmp::Reverse;
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use policy_format::text::{closest, escape};
use sandbox_changes::{Run, Slot, State, Store, about, is_name};
use sandbox_judge::Project;
use sandbox_plan::{Context, stores};

pub struct Runs {
    /// There is none before the first run.
    store: Option<Store>,
    guards: sandbox_judge::State,
    pub cwd: PathBuf,
}

/// Adds the run's name to an error, and keeps its kind.
pub fn naming(name: &str) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("run {}: {error}", escape(name)))
}

pub fn state(run: &Run) -> io::Result<State> {
    Ok(match run.slot.is_busy()? {
        true => State::Running,
        false => run.final_state(),
    })
}

fn has_lost_record(slot: &Slot) -> bool {
    matches!((slot.has_files(), slot.is_busy()), (Ok(true), Ok(false)))
}

impl Runs {
    pub fn here() -> io::Result<Runs> {
        let context = Context::here()?;
        let unset = || io::Error::other("neither HOME nor XDG_STATE_HOME is set");
        let path = stores(&context).next().ok_or_else(unset)?;
        let store = match path.canonicalize() {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            found => Some(Store::open(&found.map_err(about(&path))?)?),
        };
        store.iter().for_each(Store::sweep);
        let (guards, cwd) = (sandbox_judge::State::in_store(&path), context.cwd.clone());
        Ok(Runs { store, guards, cwd })
    }

    /// The projects that have held changes.
    pub fn held(&self) -> io::Result<Vec<Project>> {
        let mut all = self.guards.projects()?;
        all.retain(Project::has_held);
        all.sort_by(|a, b| a.root.cmp(&b.root));
        Ok(all)
    }

    /// Those of them that are this directory or lie above it, nearest first.
    pub fn held_here(&self) -> Vec<Project> {
        let around = self.cwd.ancestors().map(|dir| self.guards.project(dir));
        around.filter(Project::has_held).collect()
    }

    /// The held changes that `name` stands for. A review comes first.
    pub fn held_for(&self, name: Option<&str>) -> io::Result<Option<Project>> {
        let Some(name) = name else {
            let here = self.held_here().into_iter().next();
            return Ok(here.filter(|_| self.of_this_project().is_ok_and(|it| it.is_empty())));
        };
        if !name.starts_with(Project::NAME_PREFIX) || self.slot(Some(name)).is_ok() {
            return Ok(None);
        }
        let mut named = self.held()?;
        named.retain(|it| it.name() == name);
        // A name is short, so a run can find a directory that has the same one.
        named.sort_by_key(|it| (self.cwd.starts_with(&it.root), it.root.as_os_str().len()));
        match &named[..] {
            [.., _, last] if !self.cwd.starts_with(&last.root) => Err(io::Error::other(format!(
                "several projects' changes are called {name}; run this in the one that you mean"
            ))),
            _ => Ok(named.pop()),
        }
    }

    /// The latest first. A record that cannot be read is reported.
    pub fn all(&self) -> io::Result<Vec<Run>> {
        let mut runs = Vec::new();
        if let Some(store) = &self.store {
            for name in store.names()? {
                match store.slot(&name).and_then(Run::open) {
                    Ok(run) => runs.push(run),
                    Err(error) if error.kind() == ErrorKind::NotFound => {
                        // Otherwise it is just starting, or has just gone.
                        if store.slot(&name).is_ok_and(|slot| has_lost_record(&slot)) {
                            eprintln!(
                                "sectool: warning: run {name} has files but no record; \
                                 `sectool changes discard {name}` deletes it"
                            );
                        }
                    }
                    Err(error) => eprintln!("sectool: warning: {}", naming(&name)(error)),
                }
            }
        }
        runs.sort_by_key(|run| Reverse(run.project.record.started));
        Ok(runs)
    }

    /// The runs on this directory, or else on the nearest one above it that has any.
    pub fn of_this_project(&self) -> io::Result<Vec<Run>> {
        let mut runs = self.all()?;
        let has_runs = |dir: &&std::path::Path| runs.iter().any(|run| run.project.root() == *dir);
        let project = self.cwd.ancestors().find(has_runs);
        runs.retain(|run| Some(run.project.root()) == project);
        Ok(runs)
    }

    fn slot(&self, name: Option<&str>) -> io::Result<Slot> {
        let Some(name) = name else {
            let latest = self.of_this_project()?.into_iter().next();
            let problem = "no run has changes for this directory; see `sectool changes list --all`";
            return latest.map(|run| run.slot).ok_or(io::Error::other(problem));
        };
        let names = self.store.as_ref().map_or(Ok(Vec::new()), Store::names)?;
        match &self.store {
            Some(store) if is_name(name) && names.iter().any(|it| it == name) => store.slot(name),
            _ => {
                let hint = match closest(name, names.iter().map(String::as_str)) {
                    Some(near) => format!("did you mean {near}?"),
                    None => "see `sectool changes list --all`, or put paths after `--`".into(),
                };
                let name = escape(name);
                Err(io::Error::other(format!("there is no run {name}; {hint}")))
            }
        }
    }

    pub fn open(&self, name: Option<&str>) -> io::Result<Run> {
        let slot = self.slot(name)?;
        let name = slot.name.clone();
        Run::open(slot).map_err(naming(&name))
    }

    pub fn lock(&self, name: Option<&str>) -> io::Result<Slot> {
        let slot = self.slot(name)?;
        let name = slot.name.clone();
        slot.locked().map_err(naming(&name))
    }
}
