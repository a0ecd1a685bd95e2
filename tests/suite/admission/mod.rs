//! The host's configuration: `signers` and `ceiling`.

mod ceiling;
mod configuration;
mod signers;

use harness::promise::{Promise, always};
use harness::*;

const CONFIGURATION: Promise = always("Host: its configuration applies, or the run is refused");
const SIGNERS: Promise = always("Host: `signers`");
const CEILING: Promise = always("Host: `ceiling`");

const DIR: &str = "~/.config/sandbox-load";
const CONFIG: &str = "~/.config/sandbox-load/config.toml";

/// Makes `text` the user's ceiling.
fn set_ceiling(world: &World, text: &str) {
    world.file(CONFIG, "ceiling = 'ceiling.toml'");
    world.file(&format!("{DIR}/ceiling.toml"), text);
}
