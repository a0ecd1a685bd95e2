//! What the loader makes on the host for a run.

pub use crate::sweep::remove;
use crate::sweep::sweep;
use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::stat::{Mode, mkdirat};
use nix::unistd::geteuid;
use policy_format::text::escape;
use sandbox_plan::error::{Error, Result, Step};
use sandbox_plan::platform::open_exact;
use sandbox_plan::{Kind, Plan, Scratch};
use std::fs::{DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::Path;

/// Makes the directories of `fs.create`.
pub fn create_granted(plan: &Plan) -> Result<()> {
    let absent = plan
        .grants
        .iter()
        .filter(|grant| grant.place.kind == Kind::Absent);
    absent
        .map(|grant| &grant.place.path)
        .try_for_each(|path| create_exact(path).step_at("create", path))
}

/// As `mkdir -p`, but through no symlink.
fn create_exact(path: &Path) -> nix::Result<()> {
    let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
        return Ok(());
    };
    if matches!(open_exact(parent), Err(Errno::ENOENT)) {
        create_exact(parent)?;
    }
    match mkdirat(open_exact(parent)?, name, Mode::S_IRWXU) {
        Err(Errno::EEXIST) => Ok(()),
        made => made,
    }
}

/// Makes the run's directories.
pub fn create(scratch: &Scratch) -> Result<()> {
    let Some(parent) = scratch.paths().next().and_then(Path::parent) else {
        return Ok(());
    };
    let mkdir = |path| DirBuilder::new().mode(0o700).create(path);
    let found = parent.symlink_metadata().or_else(|_| {
        // Another run may be making it at the same moment.
        let made = mkdir(parent);
        parent
            .symlink_metadata()
            .map_err(|error| made.err().unwrap_or(error))
    });
    let found = found.step_at("create", parent)?;
    if !found.is_dir() || found.uid() != geteuid().as_raw() || found.mode() & 0o022 != 0 {
        return Err(Error::refused(format_args!(
            "{} is not this user's own directory",
            escape(parent)
        )));
    }
    // What a sweep cannot remove only takes up room.
    let _ = sweep(parent);
    scratch
        .paths()
        .try_for_each(|dir| mkdir(dir).step_at("create", dir))
}

/// Writes `$SANDBOX_POLICY`. It protects nothing, so the program starts without it on a full disk.
pub fn write_summary(plan: &Plan, text: &str) {
    let Some(path) = &plan.scratch.summary else {
        return;
    };
    // Writing past an inherited limit would end this process.
    if getrlimit(Resource::RLIMIT_FSIZE).is_ok_and(|(limit, _)| limit >= text.len() as u64) {
        let _ = File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes()));
    }
}
