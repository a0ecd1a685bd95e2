//! The black-box tests that hold on Linux and macOS alike. They take `sh`, `curl` and `perl`, and on
//! Linux user namespaces. `tests/portable/run` runs them, and `sectool prove`.

#[path = "../harness/binaries.rs"]
mod binaries;
mod commands;
mod files;
mod macos;
mod network;
mod processes;
mod world;
