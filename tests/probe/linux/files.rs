//! Operations on files.

use super::{Attempt, done, parse, sys};
use nix::sys::stat::{Mode, SFlag, makedev, mknod};
use nix::sys::time::TimeVal;
use nix::unistd;
use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};
use std::process::{Command, Stdio};
use std::{env, io};

pub fn attempt(words: &[&str]) -> Attempt {
    let writing = || File::options().append(true).create(true).clone();
    let private = Mode::S_IRUSR | Mode::S_IWUSR;
    Ok(Some(match *words {
        ["read", path] => String::from_utf8_lossy(&fs::read(path)?).into_owned(),
        ["open", path] => done(File::open(path)?),
        // A guard says no when the file is closed.
        ["write", path] => {
            let mut file = writing().open(path)?;
            file.write_all(b"+")?;
            done(unistd::close(file)?)
        }
        ["fill", path, size] => done(fs::write(path, vec![0; parse(size)])?),
        ["copy", from, to] => done(fs::copy(from, to)?),
        ["truncate", path] => done(unistd::truncate(path, 0)?),
        ["ftruncate", path] => done(File::options().write(true).open(path)?.set_len(0)?),
        // Linux truncates on O_TRUNC even when the file is not opened for writing.
        ["open-truncating", path] => done(
            File::options()
                .read(true)
                .custom_flags(libc::O_TRUNC)
                .open(path)?,
        ),
        // Access mode 3 asks for neither reading nor writing, so Landlock checks neither.
        ["open-truncating-mode-3", path] => {
            let flags = nix::fcntl::OFlag::from_bits_retain(libc::O_ACCMODE | libc::O_TRUNC);
            done(nix::fcntl::open(path, flags, Mode::empty())?)
        }
        ["openat2-truncating", path] => {
            let how = nix::fcntl::OpenHow::new().flags(nix::fcntl::OFlag::O_TRUNC);
            done(nix::fcntl::openat2(nix::fcntl::AT_FDCWD, path, how)?)
        }
        ["list", path] => list(path)?,
        ["stat", path] => done(fs::symlink_metadata(path)?),
        ["readlink", path] => fs::read_link(path)?.display().to_string(),
        ["mkdir", path] => done(fs::create_dir(path)?),
        ["rmdir", path] => done(fs::remove_dir(path)?),
        ["remove", path] => done(fs::remove_file(path)?),
        ["rename", from, to] => done(fs::rename(from, to)?),
        ["link", from, to] => done(fs::hard_link(from, to)?),
        ["symlink", target, path] => done(symlink(target, path)?),
        ["mkfifo", path] => done(unistd::mkfifo(path, private)?),
        ["mknod-null", path] => done(mknod(path, SFlag::S_IFCHR, private, makedev(1, 3))?),
        ["chmod", path] => done(fs::set_permissions(path, Permissions::from_mode(0o750))?),
        ["fchmod", path] => done(File::open(path)?.set_permissions(Permissions::from_mode(0o750))?),
        ["utimes", path] => done(nix::sys::stat::utimes(
            path,
            &TimeVal::new(1, 0),
            &TimeVal::new(1, 0),
        )?),
        ["setxattr", path] => done(sys::set_attribute(path)?),
        ["entropy-ioctl", path] => done(sys::count_entropy(&File::open(path)?)?),
        ["cd", path] => done(env::set_current_dir(path)?),
        ["cwd"] => env::current_dir()?.display().to_string(),
        ["run", program, ref args @ ..] => {
            let mut command = Command::new(program);
            let output = command.args(args).stdin(Stdio::inherit()).output()?;
            if !output.status.success() {
                return Err(io::Error::other(format!("{output:?}")));
            }
            String::from_utf8_lossy(&output.stdout).into_owned()
        }
        _ => return Ok(None),
    }))
}

fn list(path: &str) -> io::Result<String> {
    let names = fs::read_dir(path)?.map(|entry| Ok(entry?.file_name().display().to_string()));
    let mut names = names.collect::<io::Result<Vec<_>>>()?;
    names.sort();
    Ok(names.join(" "))
}
