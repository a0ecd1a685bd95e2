//! Runs the built `sandbox-load` and `sectool` as a user does, in a scratch world.
//!
//! A test is a call of [`check`] with the [`promise`] that it is about. Where the host cannot keep
//! that promise, the first run that asks for it must be refused by name, and the test ends there.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `SANDBOX_TEST_BIN` | a directory with `sandbox-load`, `sectool` and `probe`; otherwise cargo builds them |
//! | `SANDBOX_TEST_DIR` | where worlds are made; `/var/tmp` by default, because a view hides `/tmp` |
//! | `SANDBOX_TEST_TIMEOUT` | the seconds after which a command counts as hung; 30 by default |
//! | `SANDBOX_TEST_SEEDS` | other seeds for the property tests, such as `0..500` |
//! | `SANDBOX_TEST_HOST` | what the host must turn out to be, such as `landlock=6 namespaces=no` |
//! | `SANDBOX_TEST_RESULTS` | a file that gets a line for each test: promise, verdict, name, milliseconds |
#![cfg(target_os = "linux")]

mod binaries;
mod host;
mod output;
pub mod promise;
mod run;
mod servers;
mod session;
#[allow(unsafe_code)]
mod signals;
mod terminal;
mod verdict;
mod world;

pub use binaries::binary;
pub use host::{Host, host};
pub use nix::sys::signal::Signal;
pub use output::Output;
pub use run::Run;
pub use servers::{Server, free_port};
pub use session::{Session, eventually};
pub use terminal::Terminal;
pub use verdict::{cannot_run, check, check_in, gap};
pub use world::{SECRET, World};

/// The least policy that needs a supervisor.
pub const SUPERVISED: &str = "limits.wall_time = '1h'";
/// With a pid namespace, the broker of such a run is also its init.
pub const BROKER_ALONE: &str = "fs.write = '.'\nfs.read_only = 'kept'";

/// With this, a run needs neither a view nor a broker. Before Linux 6.12 it is supervised all the same.
pub const DIRECT: &str = "fs.protect_metadata = false";

/// `policy` at each level of enforcement that this host has.
pub fn at_every_level(policy: &str) -> Vec<String> {
    let levels = [DIRECT, "", SUPERVISED].into_iter();
    levels.map(|level| format!("{policy}\n{level}")).collect()
}

/// The seeds of a property test: `SANDBOX_TEST_SEEDS`, or else the `usual` ones.
pub fn seeds(usual: std::ops::Range<u64>) -> std::ops::Range<u64> {
    let Ok(text) = std::env::var("SANDBOX_TEST_SEEDS") else {
        return usual;
    };
    let (first, end) = text.split_once("..").expect("FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}
