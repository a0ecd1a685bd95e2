//! Inherited descriptors, in a view. Each leads to the host's own mounts, past every mask and layer.

use crate::Job;
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl, open, readlink};
use nix::sys::stat::{Mode, fstat};
use nix::unistd::{Whence, lseek};
use policy_format::Rule;
use sandbox_plan::error::{Error, Result, Step};
use sandbox_plan::platform::open_exact;
use sandbox_plan::{Plan, View, within};
use sandbox_sys as sys;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::path::Path;

/// Refuses a directory, and reopens a restricted file on a read-only mount. It comes before any
/// mount of the view. A file that the caller opened for writing is meant to be written, and stays.
pub fn sanitize_inherited_fds(view: &View, plan: &Plan, job: &Job) -> Result<()> {
    for fd in job.inherited.iter().filter_map(|fd| sys::inherited(*fd)) {
        let step = format!("pass on descriptor {}", fd.as_raw_fd());
        let (found, flags) = (
            fstat(fd).step(&step)?,
            fcntl(fd, FcntlArg::F_GETFL).step(&step)?,
        );
        match found.st_mode & libc::S_IFMT {
            libc::S_IFDIR => {
                return Err(Error::refused(format_args!(
                    "descriptor {} is a directory, which would lead past this run's restrictions",
                    fd.as_raw_fd()
                )));
            }
            libc::S_IFREG if found.st_nlink > 0 && flags & libc::O_ACCMODE == libc::O_RDONLY => {
                let path = readlink(own_path(&fd).as_str()).step(&step)?;
                if is_protected(path.as_ref(), view, plan) {
                    reopen_read_only(fd, path.as_ref()).step(&step)?;
                }
            }
            _ => {}
        }
    }
    Ok(())
}

/// The rest stay as they are, because a copy does not share its position with the caller.
fn is_protected(path: &Path, view: &View, plan: &Plan) -> bool {
    let masks = view.masks.iter().map(|(dir, _)| dir);
    let layers = plan.layers.throwaway.iter().map(|(dir, _)| dir);
    let review = plan.layers.reviewed();
    plan.policy.has(&Rule::ProtectMetadata)
        || masks
            .chain(layers)
            .chain(review)
            .any(|dir| within(path, dir))
}

/// Otherwise `/dev/stdin` would open the file again for writing, and `fchmod` would work.
fn reopen_read_only(fd: BorrowedFd, path: &Path) -> nix::Result<()> {
    let tree = sys::clone_tree(&open_exact(path)?)?;
    sys::make_read_only(&tree)?;
    let copy = open(own_path(&tree).as_str(), OFlag::O_CLOEXEC, Mode::empty())?;
    let (old, new) = (fstat(fd)?, fstat(&copy)?);
    if (old.st_dev, old.st_ino) != (new.st_dev, new.st_ino) {
        return Err(Errno::ESTALE);
    }
    lseek(&copy, lseek(fd, 0, Whence::SeekCur)?, Whence::SeekSet)?;
    sys::replace(fd, &copy)
}

fn own_path(fd: &impl AsRawFd) -> String {
    format!("/proc/self/fd/{}", fd.as_raw_fd())
}
