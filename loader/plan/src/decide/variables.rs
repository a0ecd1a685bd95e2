//! Which of the loader's variables decisions depend on. The observer keeps no other.

use policy_format::path::{Token, with_fallback};
use policy_format::{Policy, Rule, credentials};
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ffi::OsString;

/// Those in the policy's paths, and those that say where credentials are.
pub fn variables_used(policy: &Policy) -> BTreeSet<OsString> {
    let names = RefCell::new(BTreeSet::from(
        ["HOME", "SSH_AUTH_SOCK"].map(OsString::from),
    ));
    credentials::locations("/".as_ref(), |name| {
        names.borrow_mut().insert(name.into());
        None
    });
    let mut names = names.into_inner();
    for rule in policy.rules() {
        if let Rule::Fs(_, path) | Rule::Unix(path) = rule {
            names.extend(path.parts().flatten().filter_map(|token| match token {
                Token::Variable(variable) => Some(with_fallback(variable).0.into()),
                _ => None,
            }));
        }
    }
    names
}
