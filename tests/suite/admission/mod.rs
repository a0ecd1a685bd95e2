//! The host's `signers` and `ceiling`.
