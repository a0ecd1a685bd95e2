//! Runs an executable inside the limits that it carries.
//!
//! An agent's author needs one function, [`confine_self`].
#![forbid(unsafe_code)]

/// Confines this program to the policy that is stamped into its executable.
///
/// Call it first in `main`, before any thread starts: so before an async runtime does, too. It
/// starts the executable again under its policy, as `sandbox-load` would, and returns in that second
/// start. What `main` does before the call therefore happens twice, the first time unconfined.
///
/// It returns only in a confined process. If the executable has no stamp, or the host cannot keep
/// the policy, it prints the reason and exits with status 125.
///
/// ```no_run
/// sandbox_load::confine_self();
/// println!("confined, with everything that it starts");
/// ```
pub fn confine_self() {
    sandbox_launch::confine_self()
}
