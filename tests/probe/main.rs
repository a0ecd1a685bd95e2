//! Tries operations and reports what the kernel said.
//!
//! ```text
//! probe read secret ';' tcp 127.0.0.1:80    one line each: `read secret => ok TEXT` or `… => EACCES`
//! probe --serve                             the same, for each line of standard input
//! probe --after 'OP; OP' COMMAND...         silent operations that must succeed, then exec
//! probe --shell COMMAND...                  run COMMAND as the foreground job of a new session
//! probe --args ARG...                       print the arguments, the program's name included
//! ```
//!
//! An argument that starts with `~` or `$NAME` is expanded from the probe's own environment.
//! To add an operation, add an arm to the `attempt` of the module that it belongs to.

#[cfg(target_os = "linux")]
mod linux;

fn main() {
    #[cfg(target_os = "linux")]
    linux::main();
    #[cfg(not(target_os = "linux"))]
    panic!("the probe runs on Linux only");
}
