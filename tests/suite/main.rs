//! The black-box suite: one file per feature. `docs/testing.md` says how to run it on other hosts.
#![cfg(target_os = "linux")]

mod admission;
mod base;
mod best_effort;
mod by_name;
mod command_line;
mod credentials;
mod deny;
mod deny_in_read;
mod doctor;
mod environment;
mod everyday;
mod explain;
mod grants;
mod guards;
mod helpers;
mod hosts;
mod launchers;
mod limits;
mod net;
mod network;
mod other_processes;
mod own_files;
mod paths;
mod policies;
mod presets;
mod read_only;
mod review;
mod stamps;
mod stored_stamps;
mod supervisor;
mod syscalls;
mod temp;
mod terminal;
mod unix_sockets;
mod why;
