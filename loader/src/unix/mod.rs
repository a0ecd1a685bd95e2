//! The parts of enforcement that Linux and macOS share.

pub mod descriptors;
pub mod exec;
pub mod gateway;
pub mod limits;
pub mod log;
pub mod scratch;
#[allow(unsafe_code)]
pub mod sys;
pub mod variables;
