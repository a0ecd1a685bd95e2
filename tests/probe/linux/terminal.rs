//! Operations on terminals.

use super::{Attempt, done, parse, sys};
use nix::unistd::{getpgrp, tcgetpgrp};
use std::fs::File;
use std::io::{self, IsTerminal};

pub fn attempt(words: &[&str]) -> Attempt {
    // The kernel ignores the high half of an ioctl's number; a careless filter does not.
    const HIGH_BITS: u64 = 1 << 32;
    Ok(Some(match *words {
        ["openpty"] => done(nix::pty::openpty(None, None)?),
        ["is-terminal"] => (io::stdin().is_terminal() && io::stdout().is_terminal()).to_string(),
        ["is-foreground"] => (tcgetpgrp(io::stdin())? == getpgrp()).to_string(),
        ["window-size", path] => {
            let (rows, columns) = sys::window_size(&File::open(path)?)?;
            format!("{rows} {columns}")
        }
        ["resize", path, rows, columns] => done(sys::set_window_size(
            &File::open(path)?,
            parse(rows),
            parse(columns),
        )?),
        ["raw-mode"] => {
            use nix::sys::termios::{SetArg, cfmakeraw, tcgetattr, tcsetattr};
            let before = tcgetattr(io::stdin())?;
            let mut raw = before.clone();
            cfmakeraw(&mut raw);
            tcsetattr(io::stdin(), SetArg::TCSANOW, &raw)?;
            done(tcsetattr(io::stdin(), SetArg::TCSANOW, &before)?)
        }
        ["type"] => done(sys::type_space(libc::TIOCSTI)?),
        ["type-high-bits"] => done(sys::type_space(libc::TIOCSTI | HIGH_BITS)?),
        ["console"] => done(sys::type_space(libc::TIOCLINUX)?),
        ["console-high-bits"] => done(sys::type_space(libc::TIOCLINUX | HIGH_BITS)?),
        _ => return Ok(None),
    }))
}
