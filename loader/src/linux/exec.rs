//! The last step: becoming the program.

use crate::error::{Error, Result, Step};
use crate::launch::Job;
use crate::plan::{Environment, Plan};
use crate::program;
use nix::errno::Errno;
use nix::fcntl::AtFlags;
use nix::unistd::{execve, execveat};
use policy_format::executable;
use policy_format::text::escape;
use std::ffi::{CString, OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;

pub struct Exec<'a> {
    job: &'a Job,
    /// The stamped file, as the view shows it.
    reopened: Option<File>,
    path: CString,
    args: Vec<CString>,
    env: Vec<CString>,
}

impl<'a> Exec<'a> {
    pub fn prepare(plan: &Plan, job: &'a Job, environment: &Environment) -> Result<Exec<'a>> {
        let c = |text: &OsStr| CString::new(text.as_bytes()).step("pass on an argument");
        let pair = |(name, value): &(OsString, OsString)| {
            c(&[name, value].map(AsRef::<OsStr>::as_ref).join("=".as_ref()))
        };
        if let Some(file) = &job.stamped {
            job.admission.check_unchanged(file)?;
        }
        // /proc/self/exe leads to the mount that the file was opened on, and the host's is writable.
        let reopened = job.stamped.as_ref().filter(|_| plan.view.is_some());
        Ok(Exec {
            job,
            reopened: reopened.map(|file| reopen(job, file)).transpose()?,
            path: c(job.path.as_ref())?,
            args: job
                .command
                .iter()
                .map(|arg| c(arg))
                .collect::<Result<_>>()?,
            env: environment.0.iter().map(pair).collect::<Result<_>>()?,
        })
    }

    /// Returns only if the program cannot start.
    pub fn run(self) -> Error {
        let Err(mut errno) = match self.reopened.as_ref().or(self.job.stamped.as_ref()) {
            Some(file) => execveat(file, c"", &self.args, &self.env, AtFlags::AT_EMPTY_PATH),
            None => execve(&self.path, &self.args, &self.env),
        };
        let kind = || executable::kind(&program::open(&self.job.path)?);
        // A shell runs a text file without `#!` as a shell script.
        if errno == Errno::ENOEXEC
            && self.job.stamped.is_none()
            && kind().is_ok_and(|kind| kind == executable::Kind::Other)
        {
            let args = [&[c"sh".into(), self.path], &self.args[1..]].concat();
            Err(errno) = execve(c"/bin/sh", &args, &self.env);
        }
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
