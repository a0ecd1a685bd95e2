//! The built-in policies that `extends` can name.

/// Each preset's name and TOML.
pub const ALL: &[(&str, &str)] = &[("base", include_str!("../presets/base.toml"))];
