//! `sectool ps`, `stop` and `watch`.

use super::*;
use harness::*;

fn listed(world: &World, run: &Session) -> Option<Value> {
    let output = world.sectool(&["ps", "--json"]);
    let list: Value = serde_json::from_str(&output.stdout).unwrap();
    let mut runs = list["runs"].as_array().unwrap().iter();
    runs.find(|it| it["run"] == run.pid().as_raw()).cloned()
}

#[test]
fn ps_lists_a_supervised_run_and_stop_ends_it() {
    check(RUNS, |world| {
        let run = world.under(&format!("name = 'mine'\n{SUPERVISED}")).serve();
        let found = listed(world, &run).unwrap();
        let fields = ["name", "state", "program", "directory"].map(|key| &found[key]);
        assert_eq!(fields, ["mine", "running", "probe", &world.absolute(".")]);

        let number = run.pid().to_string();
        world.sectool(&["stop", &number]).assert_status(0);
        assert_eq!(listed(world, &run), None);
        run.finish().assert_killed_by(Signal::SIGTERM);
        world.sectool(&["stop", &number]).assert_status(1);
    });
}

#[test]
fn stop_ends_a_run_that_is_suspended_and_ignores_the_request() {
    check(RUNS, |world| {
        let script = "trap '' TERM; echo ready; while :; do kill -STOP $$; sleep 1; done";
        let mut run = world.under(SUPERVISED).sh(script).spawn();
        run.expect("ready");
        world
            .sectool(&["stop", &run.pid().to_string()])
            .assert_status(0);
        run.finish().assert_killed_by(Signal::SIGKILL);
    });
}

#[test]
fn stop_touches_no_other_process() {
    check(RUNS, |world| {
        world.probe("", "pid").assert_ok();
        let mut run = world.bystander();
        let output = world.sectool(&["stop", &run.pid().to_string()]);
        output.assert_status(1).assert_says("no supervised run");
        run.ask("pid").assert_ok();
    });
}

#[test]
fn watch_shows_denials_as_they_happen() {
    let _turn = turn();
    check(RUNS, |world| {
        let mut run = world.under("").words("--explain").serve();
        let mut watcher = Watcher::start(world);
        watcher.next(&run, "run");
        run.ask("read ~/.ssh/id_ed25519").assert_denied();
        let denial = watcher.next(&run, "denial");
        assert_eq!(denial["target"], world.absolute("~/.ssh/id_ed25519"));
        assert_eq!(denial["credential"], true);
    });
}
