//! `[net]` and `[secrets]`.
