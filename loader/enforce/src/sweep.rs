//! Removing the temporary files of runs that have ended.

#[cfg(target_os = "macos")]
use crate::macos::markers::temp_dirs_in_use;
use nix::errno::Errno;
use nix::unistd::Pid;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
#[cfg(target_os = "linux")]
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

/// Its time is that of the latest sweep.
const SWEPT: &str = ".swept";
const SWEEP_EVERY: Duration = Duration::from_secs(600);

/// Nothing stays behind an unsupervised run to clean up, so now and then a later run does.
pub fn sweep(parent: &Path) -> io::Result<()> {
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

/// A run's background processes may outlive its first one.
#[cfg(target_os = "linux")]
fn temp_dirs_in_use(_parent: &Path) -> Vec<PathBuf> {
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    let temp_dir = |process: fs::DirEntry| {
        let environment = fs::read(process.path().join("environ")).ok()?;
        let value = environment
            .split(|byte| *byte == 0)
            .find_map(|pair| pair.strip_prefix(b"TMPDIR="))?;
        Some(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(value).into())
    };
    processes.filter_map(temp_dir).collect()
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
