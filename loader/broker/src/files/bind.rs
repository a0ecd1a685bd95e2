//! Binding a Unix socket for the program, which makes an entry in a directory.

use super::call::{Call, Expected};
use super::locate::ends_in_dots;
use crate::caller::Answer;
use crate::dial::family;
use crate::request::{Name, Node};
use nix::Result;
use nix::errno::Errno;
use nix::sys::socket::{UnixAddr, bind};
use nix::unistd::fchdir;
use std::ffi::OsStr;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

impl Call<'_, '_> {
    pub(super) fn bind(&self) -> Result<Answer> {
        // The kernel has the errors for a bad address, and Landlock denies a socket in a brokered grant.
        let Ok(address) = self.caller.address() else {
            return Ok(Answer::Continue);
        };
        let text = address[2..]
            .split(|byte| *byte == 0)
            .next()
            .unwrap_or_default();
        if family(&address) != libc::AF_UNIX || text.is_empty() {
            return Ok(Answer::Continue);
        }
        let (dir, text, follows) = (libc::AT_FDCWD, OsStr::from_bytes(text).into(), false);
        let name = Name { dir, text, follows };
        if ends_in_dots(&name) {
            return Ok(Answer::Continue);
        }
        let at = self.locate_entry(&name)?;
        if self.rules.is_direct(&at.path) {
            return Ok(Answer::Continue);
        }
        if at.found.is_some() {
            return Err(Errno::EADDRINUSE);
        }
        self.may_change(&at, Expected::Absent)?;
        self.make_guarded(
            &at,
            &Node::Other {
                mode: libc::S_IFSOCK,
                device: 0,
            },
        )?;
        let socket = match self.caller.socket() {
            Err(Errno::EPERM | Errno::EACCES | Errno::ENOSYS) => {
                self.caller.replace_socket(libc::AF_UNIX)
            }
            socket => socket,
        }?;
        // The socket keeps the address that it was bound to, so that is the program's own where it is safe.
        let (is_absolute, start) = (name.text.as_bytes()[0] == b'/', self.caller.link("cwd")?);
        let is_plain =
            start.join(&name.text) == at.path && !(is_absolute && self.broker.is_explained);
        let address = match is_plain {
            true if is_absolute => Ok(&name.text),
            true => fchdir(self.broker.locator.open_directory(&start)?).map(|()| &name.text),
            false => fchdir(&*at.dir).map(|()| &at.name),
        };
        let address = UnixAddr::new(Path::new(address?))?;
        self.take_umask()?;
        self.broker
            .recording
            .before(&at, sandbox_changes::undo::Touch::Write)?;
        self.rights
            .finish(move || bind(socket.as_raw_fd(), &address))
    }
}
