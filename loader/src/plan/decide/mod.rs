//! What a plan says about one access.
