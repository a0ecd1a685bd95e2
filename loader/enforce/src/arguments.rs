//! The program's arguments and environment, as exec takes them.

use crate::Job;
use nix::errno::Errno;
use nix::unistd::execve;
use policy_format::executable;
use sandbox_plan::Environment;
use sandbox_plan::error::{Error, Result, Step};
use sandbox_plan::program;
use std::ffi::{CString, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub struct Arguments<'a> {
    job: &'a Job,
    path: CString,
    pub args: Vec<CString>,
    pub env: Vec<CString>,
}

impl<'a> Arguments<'a> {
    pub fn new(job: &'a Job, path: &Path, environment: &Environment) -> Result<Arguments<'a>> {
        let c = |text: &OsStr| CString::new(text.as_bytes()).step("pass on an argument");
        let pair = |(name, value): &(OsString, OsString)| {
            c(&[name, value].map(AsRef::<OsStr>::as_ref).join("=".as_ref()))
        };
        let args = job.command.iter().map(|arg| c(arg));
        Ok(Arguments {
            job,
            path: c(path.as_ref())?,
            args: args.collect::<Result<_>>()?,
            env: environment.0.iter().map(pair).collect::<Result<_>>()?,
        })
    }

    /// Returns only if the program cannot start.
    pub fn exec(self) -> Error {
        let Err(mut errno) = execve(&self.path, &self.args, &self.env);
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
