//! Accesses that programs try by themselves and do without, so that their denial is rarely a cause.

use sandbox_plan::decide::Operation;
use sandbox_plan::{in_process_directory, within};
use std::path::Path;

/// Caches and loggers that the C library looks for.
const SOCKETS: &str = "/run/nscd /var/run/nscd /dev/log /run/systemd /var/lib/sss";
/// Hardware facts, and settings that have defaults.
const SETTINGS: &str = "/sys /run/systemd /etc/selinux /etc/machine-id /etc/locale.alias \
    /etc/timezone /etc/host.conf /etc/gai.conf /etc/inputrc /etc/lsb-release /etc/gnutls \
    /etc/gcrypt /etc/bash_completion.d /etc/profile.d /etc/nsswitch.conf";
/// Caches and histories.
const NAMES: &str = "__pycache__ .bash_history .python_history .node_repl_history .lesshst \
    .viminfo .wget-hsts .inputrc claude-cli-nodejs";
/// The files in /proc/PID by which a process tunes how the kernel treats it.
const TUNING: &str =
    "coredump_filter oom_score_adj oom_adj comm timerslack_ns autogroup clear_refs";
/// System calls that have a slower fallback, or that only ask about the machine.
const CALLS: &str = "io_uring_setup io_uring_enter io_uring_register io_setup perf_event_open bpf \
    userfaultfd keyctl name_to_handle_at get_mempolicy set_mempolicy mbind move_pages kcmp";

pub fn is_harmless_path(operation: Operation, path: &Path) -> bool {
    let is_below = |places: &str| places.split(' ').any(|place| within(path, place));
    let is_named = || NAMES.split(' ').any(|name| path.iter().any(|p| p == name));
    let is_tuning = |(_, rest): (_, &Path)| TUNING.split(' ').any(|name| rest.ends_with(name));
    match operation {
        _ if in_process_directory(path).is_some_and(is_tuning) => true,
        Operation::Connect => is_below(SOCKETS),
        Operation::Read | Operation::List => is_below(SETTINGS) || is_named(),
        _ => is_named(),
    }
}

pub fn is_harmless_call(name: &str) -> bool {
    CALLS.split(' ').any(|known| known == name)
}
