//! Finding the records of this project's runs, for `log` and `undo`.

use crate::project::Project;
use policy_format::text::escape;
use sandbox_events::record::{self, Events, Run};
use sandbox_plan::stores;
use std::error::Error;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

pub struct Records {
    pub project: Project,
    /// The oldest first.
    pub runs: Vec<Run>,
    #[cfg_attr(
        target_os = "macos",
        expect(dead_code, reason = "only `undo` adds a record")
    )]
    pub dir: PathBuf,
}

impl Records {
    pub fn here(command: &str) -> Result<Records, Box<dyn Error>> {
        Project::refuse_inside_run(command)?;
        let mut project = Project::find()?;
        let store = stores(&project.context)
            .next()
            .ok_or("neither HOME nor XDG_STATE_HOME is set")?;
        let has_runs = |dir: &&Path| record::directory(&store, dir).exists();
        // A run may have removed all that showed where its project was.
        if !has_runs(&project.root())
            && !project.root().join(".git").exists()
            && let Some(root) = project.root().ancestors().find(has_runs)
        {
            let mut context = project.context.clone();
            context.cwd = root.into();
            project = Project::at(context);
        }
        let dir = record::directory(&store, project.root());
        let runs =
            record::runs(&dir).map_err(|error| format!("cannot read {}: {error}", escape(&dir)))?;
        Ok(Records { project, runs, dir })
    }

    /// The newest first.
    pub fn all(&self) -> impl Iterator<Item = io::Result<(&Run, Events)>> {
        let read = self.runs.iter().rev().map(|run| Ok((run, run.events()?)));
        read.filter(|it: &io::Result<_>| {
            !it.as_ref()
                .is_err_and(|error| error.kind() == ErrorKind::NotFound)
        })
    }

    /// With no `name`, the latest that is no undo.
    pub fn find(&self, name: Option<&str>) -> Result<(&Run, Events), Box<dyn Error>> {
        let root = escape(self.project.root());
        let Some(name) = name else {
            let latest = self
                .all()
                .find(|it| !it.as_ref().is_ok_and(|it| it.1.start.undoes.is_some()));
            return Ok(latest.ok_or(format!("no `sectool run` is recorded for {root}"))??);
        };
        let run = self.runs.iter().rfind(|it| it.name == name);
        let run = run.ok_or(format!(
            "{root} has no run {}; see `sectool log --list`",
            escape(name)
        ))?;
        Ok((run, run.events()?))
    }
}

/// The journal of a run's files. There is none where no broker has kept one.
#[cfg(target_os = "linux")]
pub fn journal(run: &Run) -> io::Result<Option<Vec<u8>>> {
    match std::fs::read(run.dir.join(sandbox_changes::undo::JOURNAL)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        bytes => bytes.map(Some),
    }
}
