//! `sectool why` and `sectool prove`.
