//! The job control of an interactive shell, for one job, with a line for each thing that it sees.

use super::sys;
use nix::sys::signal::{SigSet, Signal, killpg};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, getpgrp, setpgid, setsid, tcsetpgrp};
use std::process::Command;
use std::{env, io};

pub fn run(command: &[&str]) -> io::Result<()> {
    setsid()?;
    sys::adopt_terminal()?;
    let job = Command::new(env::current_exe()?)
        .arg("--foreground")
        .args(command)
        .spawn()?;
    let job = Pid::from_raw(job.id() as i32);
    loop {
        let status = waitpid(job, Some(WaitPidFlag::WUNTRACED))?;
        hand_terminal_to(getpgrp())?;
        match status {
            WaitStatus::Stopped(_, signal) => println!("shell: stopped by {signal}"),
            WaitStatus::Signaled(_, signal, _) => break println!("shell: killed by {signal}"),
            WaitStatus::Exited(_, status) => break println!("shell: exit {status}"),
            other => println!("shell: {other:?}"),
        }
        loop {
            let mut line = String::new();
            io::stdin().read_line(&mut line)?;
            match line.trim() {
                "fg" => break,
                "" => return Ok(()),
                other => println!("shell: read {other}"),
            }
        }
        hand_terminal_to(job)?;
        println!("shell: continued");
        killpg(job, Signal::SIGCONT)?;
    }
    Ok(())
}

/// What a shell's child does before exec.
pub fn take_terminal() -> io::Result<()> {
    setpgid(Pid::from_raw(0), Pid::from_raw(0))?;
    hand_terminal_to(getpgrp())?;
    println!("shell: started {}", getpgrp());
    Ok(())
}

fn hand_terminal_to(group: Pid) -> nix::Result<()> {
    let background_write = SigSet::from(Signal::SIGTTOU);
    background_write.thread_block()?;
    tcsetpgrp(io::stdin(), group)?;
    background_write.thread_unblock()
}
