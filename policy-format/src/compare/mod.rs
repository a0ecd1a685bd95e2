//! Whether one policy is within another.

use crate::Policy;

/// Each way in which `new` may allow more than `old`, as a line for a terminal.
pub fn widenings(old: &Policy, new: &Policy) -> Vec<String> {
    let added = new.rules().iter().filter(|rule| !old.has(rule));
    let removed = old.rules().iter().filter(|rule| !new.has(rule));
    added.chain(removed).map(ToString::to_string).collect()
}
