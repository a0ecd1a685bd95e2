//! The signature on a stamped executable.
