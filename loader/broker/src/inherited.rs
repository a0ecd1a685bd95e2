//! The files behind the descriptors that the program inherits, which it may open again.

use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::stat::{FileStat, fstat};
use sandbox_sys as sys;
use std::os::fd::RawFd;

#[derive(Clone, Copy)]
pub struct OpenFile {
    device: u64,
    inode: u64,
    access_mode: i32,
}

impl OpenFile {
    pub fn behind(fd: RawFd) -> Option<OpenFile> {
        let fd = sys::inherited(fd)?;
        let (found, flags) = (fstat(fd).ok()?, fcntl(fd, FcntlArg::F_GETFL).ok()?);
        (flags & libc::O_PATH == 0).then_some(OpenFile {
            device: found.st_dev,
            inode: found.st_ino,
            access_mode: flags & libc::O_ACCMODE,
        })
    }
}

/// Whether one of the `inherited` descriptors has `file` open for `access_mode`.
pub fn allows(inherited: &[OpenFile], file: &FileStat, access_mode: i32) -> bool {
    inherited.iter().any(|it| {
        (it.device, it.inode) == (file.st_dev, file.st_ino)
            && [access_mode, libc::O_RDWR].contains(&it.access_mode)
    })
}
