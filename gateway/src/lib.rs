//! The network gateway.
#![forbid(unsafe_code)]
