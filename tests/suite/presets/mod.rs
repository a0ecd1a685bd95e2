//! The presets, and `sectool init`.
