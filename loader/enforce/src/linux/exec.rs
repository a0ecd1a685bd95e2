//! The last step: becoming the program.

use crate::Job;
use crate::arguments::Arguments;
use nix::fcntl::AtFlags;
use nix::unistd::execveat;
use policy_format::text::escape;
use sandbox_plan::error::{Error, Result, Step};
use sandbox_plan::program;
use sandbox_plan::{Environment, Plan};
use std::fs::File;
use std::os::unix::fs::MetadataExt;

pub struct Exec<'a> {
    job: &'a Job,
    /// The stamped file, as the view shows it.
    reopened: Option<File>,
    arguments: Arguments<'a>,
}

impl<'a> Exec<'a> {
    pub fn prepare(plan: &Plan, job: &'a Job, environment: &Environment) -> Result<Exec<'a>> {
        job.check_unchanged()?;
        // /proc/self/exe leads to the mount that the file was opened on, and the host's is writable.
        let reopened = job.stamped.as_ref().filter(|_| plan.view.is_some());
        Ok(Exec {
            job,
            reopened: reopened.map(|file| reopen(job, file)).transpose()?,
            arguments: Arguments::new(job, &job.path, environment)?,
        })
    }

    /// Returns only if the program cannot start.
    pub fn run(self) -> Error {
        let Some(file) = self.reopened.as_ref().or(self.job.stamped.as_ref()) else {
            return self.arguments.exec();
        };
        let Arguments { args, env, .. } = &self.arguments;
        let Err(errno) = execveat(file, c"", args, env, AtFlags::AT_EMPTY_PATH);
        Error::cannot_run(&self.job.path, errno.into())
    }
}

fn reopen(job: &Job, read: &File) -> Result<File> {
    let file = program::open(&job.path).map_err(|error| Error::cannot_run(&job.path, error))?;
    let identity = |file: &File| {
        file.metadata()
            // A copy-on-write layer shows the same file on another device.
            .map(|m| (m.ino(), m.ctime(), m.ctime_nsec()))
            .step_at("look at", &job.path)
    };
    if identity(&file)? != identity(read)? {
        let path = escape(&job.path);
        return Err(Error::refused(format_args!(
            "{path} was replaced after its stamp was read"
        )));
    }
    Ok(file)
}
