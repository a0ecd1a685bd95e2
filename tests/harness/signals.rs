//! Makes commands start with default signal handling, however the suite was started.

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use std::sync::Once;

extern "C" fn nothing(_: libc::c_int) {}

/// A shell's `&` and `nohup` ignore signals, and that is inherited. A handler is not, so one that
/// does nothing takes the place of each.
pub(crate) fn stop_passing_on_ignored() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
        let mask = u64::from_str_radix(mask.unwrap().trim(), 16).unwrap();
        let handler = SigHandler::Handler(nothing);
        let action = SigAction::new(handler, SaFlags::SA_RESTART, SigSet::empty());
        for signal in Signal::iterator().filter(|&signal| mask >> (signal as i32 - 1) & 1 == 1) {
            // SAFETY: the handler touches nothing.
            unsafe { sigaction(signal, &action) }.unwrap();
        }
    });
}
