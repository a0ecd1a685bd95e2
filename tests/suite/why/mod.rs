//! `sectool why` and `sectool prove`.

mod agreement;
mod answers;
mod proofs;

use harness::promise::{Promise, always};
use harness::{Output, World, host};

const WHY: Promise = always("Command line: `sectool why` agrees with the kernel");
const PROVE: Promise = always("Command line: `sectool prove` finds what holds and what is open");

/// Without Landlock no policy runs, so there is nothing to explain or to prove but the refusal.
fn end_without_landlock(world: &World) {
    if host().landlock == 0 {
        let why = world.sectool(&["why", &world.policy(""), "read", "."]);
        why.assert_status(2).assert_says("Landlock");
        let prove = world.sectool(&["prove", &world.policy("")]);
        assert!(prove.assert_status(1).stdout.contains("Landlock"));
        world.probe("", "pid");
    }
}

fn json(output: &Output) -> serde_json::Value {
    serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("no JSON\n{output}"))
}
