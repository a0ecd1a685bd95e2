//! The user's entry in the system's list of accounts.

use crate::error::{Result, Step};
use nix::unistd::getuid;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::OnceLock;

const PASSWD: &str = "/etc/passwd";

pub fn home_of_account() -> Result<Option<PathBuf>> {
    static HOME: OnceLock<Option<PathBuf>> = OnceLock::new();
    if let Some(home) = HOME.get() {
        return Ok(home.clone());
    }
    let home = home_in_passwd().step_at("look for the home directory in", PASSWD)?;
    Ok(HOME.get_or_init(|| home).clone())
}

/// Read by hand, because a static executable cannot load the C library's lookup modules.
fn home_in_passwd() -> io::Result<Option<PathBuf>> {
    let passwd = match File::open(PASSWD) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        passwd => passwd?,
    };
    let (mut passwd, mut line) = (BufReader::new(passwd), Vec::new());
    let uid = getuid().to_string();
    while passwd.read_until(b'\n', &mut line)? > 0 {
        let mut fields = line.split(|byte| *byte == b':');
        if fields.nth(2) == Some(uid.as_bytes()) {
            let home = fields.nth(2).filter(|home| home.starts_with(b"/"));
            return Ok(home.map(|home| OsStr::from_bytes(home).into()));
        }
        line.clear();
    }
    Ok(None)
}
