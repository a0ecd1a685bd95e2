//! The hooks of Git LFS. It goes on in silence if it cannot install them, and a push then leaves the
//! large files behind. They run only `git lfs`, so they are released.

use sandbox_plan::guards::questions::Content;
use std::path::Path;

const HOOKS: [&str; 4] = ["pre-push", "post-checkout", "post-commit", "post-merge"];

/// Releases differ in how they print the message for a missing `git-lfs`, and in its words.
pub fn is_hook(path: &Path, content: &Content) -> bool {
    let message = || {
        let name = HOOKS.into_iter().find(|it| path.ends_with(it))?;
        let text = str::from_utf8(&content.bytes)
            .ok()
            .filter(|_| !content.is_symlink())?;
        let text = text.strip_prefix("#!/bin/sh\ncommand -v git-lfs >/dev/null 2>&1 || { ")?;
        let text = text.strip_suffix(&format!("\"; exit 2; }}\ngit lfs {name} \"$@\"\n"))?;
        text.strip_prefix("echo >&2 \"")
            .or(text.strip_prefix(r#"printf >&2 "\n%s\n\n" ""#))
    };
    let is_plain = |c: char| c.is_ascii_alphanumeric() || " .,;'()/-".contains(c);
    message().is_some_and(|it| it.replace(r"\n", "").chars().all(is_plain))
}
