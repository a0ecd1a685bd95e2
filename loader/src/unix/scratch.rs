//! What the loader makes on the host, and how it goes away again.

use crate::error::{Error, Result, Step};
use crate::plan::{Kind, Plan, Scratch};
use crate::platform::{open_exact, temp_dirs_in_use};
use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::stat::{Mode, mkdirat};
use nix::unistd::{Pid, geteuid};
use policy_format::text::escape;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::{Duration, SystemTime};

/// Its time is that of the latest sweep.
const SWEPT: &str = ".swept";
const SWEEP_EVERY: Duration = Duration::from_secs(600);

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

pub fn create(scratch: &Scratch, ca_bundle: Option<[&[u8]; 2]>) -> Result<()> {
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
    if let Some(temp) = &scratch.temp {
        mkdir(temp).step_at("create", temp)?;
    }
    if let (Some(path), Some(bundle)) = (&scratch.ca_bundle, ca_bundle) {
        File::create_new(path)
            .and_then(|mut file| bundle.iter().try_for_each(|part| file.write_all(part)))
            .step_at("write", path)?;
    }
    Ok(())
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

/// Nothing stays behind an unsupervised run to clean up, so now and then a later run does.
fn sweep(parent: &Path) -> io::Result<()> {
    let is_old = |found: fs::Metadata| {
        found
            .modified()
            .is_ok_and(|at| at.elapsed().is_ok_and(|age| age > SWEEP_EVERY))
    };
    if !parent.join(SWEPT).symlink_metadata().map_or(true, is_old) {
        return Ok(());
    }
    let marker = open_marker(&parent.join(SWEPT))?;
    marker.set_modified(SystemTime::now())?;
    let mut in_use = None;
    for entry in fs::read_dir(parent)? {
        let entry = entry?;
        let name = entry.file_name();
        let pid = name
            .to_str()
            .and_then(|name| name.split_once('-')?.0.parse().ok());
        // The age protects a run in another pid namespace, whose pid means nothing here.
        if pid.is_some_and(|pid| {
            nix::sys::signal::kill(Pid::from_raw(pid), None) == Err(Errno::ESRCH)
        }) && entry.metadata().is_ok_and(is_old)
            && !in_use
                .get_or_insert_with(|| temp_dirs_in_use(parent))
                .iter()
                .any(|dir| dir.starts_with(entry.path()))
        {
            let _ = remove(&entry.path());
        }
    }
    Ok(())
}

fn open_marker(path: &Path) -> io::Result<File> {
    use std::os::unix::fs::OpenOptionsExt;
    File::options()
        .append(true)
        .create(true)
        .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
        .open(path)
}

/// Removes a file or a tree, following no symlink. No process of its run is left.
pub fn remove(path: &Path) -> io::Result<()> {
    if !path.symlink_metadata()?.is_dir() {
        return fs::remove_file(path);
    }
    match fs::remove_dir_all(path) {
        // Go, for one, leaves read-only directories.
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            let mut pending = vec![path.to_owned()];
            while let Some(dir) = pending.pop() {
                fs::set_permissions(&dir, Permissions::from_mode(0o700))?;
                let entries = fs::read_dir(dir)?.flatten();
                pending.extend(
                    entries
                        .filter(|e| e.file_type().is_ok_and(|t| t.is_dir()))
                        .map(|e| e.path()),
                );
            }
            fs::remove_dir_all(path)
        }
        removed => removed,
    }
}
