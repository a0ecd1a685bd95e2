//! How copying from one socket to another fails.

/// Which end of one direction failed.
pub enum Broken {
    Source,
    Sink,
}
