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

/// A way to start a run with `~/../etc` as `/etc`, in a mount namespace of the run's own.
fn with_own_etc(world: &World, account_home: &str) -> Option<String> {
    let (uid, home) = (nix::unistd::getuid(), world.absolute(account_home));
    let passwd = format!("other:x:{uid}1:{uid}::/other:/bin/sh\nme:x:{uid}:1::{home}:/bin/sh\n");
    world.file("~/../etc/passwd", passwd);
    let etc = world.absolute("~/../etc");
    (host().namespaces).then(|| format!("own-mounts; bind {etc} /etc"))
}
