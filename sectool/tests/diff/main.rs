//! `sectool diff`, and the comparison that a host's `ceiling` shares with it.

mod command_line;
mod meaning;
mod soundness;

use policy_format::Policy;

/// Lines are separated by `;`.
fn policy(lines: &str) -> Result<Policy, policy_format::Error> {
    policy_format::parse(
        "test",
        &format!("base = false\n{}", lines.replace(';', "\n")),
    )
    .map(|loaded| loaded.policy)
}
