//! The loader's own processes, seen from outside. `tests/faults` makes calls from inside them.

use harness::promise::*;
use harness::*;
use nix::sys::signal::kill;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;
use std::collections::BTreeMap;
use std::fs;
use std::io::IoSliceMut;

fn status(pid: Pid, field: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let value = status
        .lines()
        .find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))?;
    Some(value.trim().into())
}

/// The loader's processes of `run`, by the name that `ps` shows.
fn processes(run: &Session) -> BTreeMap<String, Pid> {
    descendants(run).into_iter().collect()
}

fn descendants(run: &Session) -> Vec<(String, Pid)> {
    let parent = |pid: &Pid| Some(Pid::from_raw(status(*pid, "PPid")?.parse().ok()?));
    let entries = fs::read_dir("/proc").unwrap().flatten();
    let pids = entries.filter_map(|it| Some(Pid::from_raw(it.file_name().to_str()?.parse().ok()?)));
    let below =
        pids.filter(|pid| std::iter::successors(Some(*pid), parent).any(|it| it == run.pid()));
    let named = below.filter_map(|pid| Some((status(pid, "Name")?, pid)));
    named
        .filter(|(name, _)| name.starts_with("sandbox-"))
        .collect()
}

const GUARDED: &str = "fs.write = '.'\nfs.guard = 'kept'";

/// A run with a gateway, a broker and a judge, once all of its processes have settled.
fn with_every_helper(run: Run) -> (Session, BTreeMap<String, Pid>) {
    let mut run = run.words("--explain").serve();
    // The broker serves this call and the supervisor prints it, each only once it is set up.
    run.ask("read ~/.ssh/id_ed25519").assert_denied();
    run.ask("write new").assert_ok();
    let all = processes(&run);
    let names = [
        "sandbox-broker",
        "sandbox-gateway",
        "sandbox-init",
        "sandbox-judge",
        "sandbox-load",
    ];
    assert!(all.keys().eq(names), "{all:?}");
    (run, all)
}

const SECRET_POLICY: &str = "secrets.API_KEY.hosts = 'api.test'\nenv.keep = 'COPY'";

#[test]
fn none_keeps_a_capability_that_it_does_not_need() {
    check(HELPERS, |world| {
        let run = world
            .under(&format!("{GUARDED}\nnet.allow = 'api.test'"))
            .args(&["--log", &world.absolute("~/log")]);
        let (_run, all) = with_every_helper(run);
        for (name, pid) in all {
            // It counts in the run's user namespace alone.
            const CAP_SYS_PTRACE: u64 = 1 << 19;
            let needed = (name == "sandbox-broker" && host().namespaces).then_some(CAP_SYS_PTRACE);
            let needed = format!("{:016x}", needed.unwrap_or(0));
            eventually(&format!("{name} has only {needed}"), || {
                let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
                let mut threads = threads
                    .map(|it| Pid::from_raw(it.file_name().to_str().unwrap().parse().unwrap()));
                threads.all(|thread| {
                    ["CapPrm", "CapEff"].map(|set| status(thread, set).unwrap()) == [&*needed; 2]
                })
            });
        }
    });
}

fn has_in_memory(pid: Pid, text: &str) -> bool {
    let maps = fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    let mut writable = maps
        .lines()
        .filter(|line| line.split(' ').nth(1).unwrap().starts_with("rw"));
    writable.any(|line| {
        let (start, end) = line.split(' ').next().unwrap().split_once('-').unwrap();
        let [base, end] = [start, end].map(|it| usize::from_str_radix(it, 16).unwrap());
        let (mut bytes, len) = (vec![0; end - base], end - base);
        process_vm_readv(
            pid,
            &mut [IoSliceMut::new(&mut bytes)],
            &[RemoteIoVec { base, len }],
        )
        .unwrap();
        // The allocator writes over the first 16 bytes of a block that is freed.
        memchr::memmem::find(&bytes, &text.as_bytes()[16..]).is_some()
    })
}

#[test]
fn only_the_gateway_has_a_secret_and_none_has_a_dropped_variable() {
    check(HELPERS, |world| {
        let [secret, dropped] =
            ["the secret", "not a kept variable"].map(|it| format!("{:x<16}{it}", ""));
        // The test may read the memory of a process in a namespace that its user owns.
        let run = world
            .under(&format!("{GUARDED}\n{SECRET_POLICY}"))
            .after(host().own_mounts());
        let run = run
            .env("API_KEY", &secret)
            .env("COPY", &format!("Bearer {secret}"));
        let (_run, all) = with_every_helper(run.env("OTHER_KEY", &dropped));
        for (name, pid) in all {
            assert_eq!(
                has_in_memory(pid, &secret),
                name == "sandbox-gateway",
                "{name}"
            );
            assert!(!has_in_memory(pid, &dropped), "{name}");
        }
    });
}

#[test]
fn a_run_ends_when_one_of_them_is_killed_and_says_so() {
    check(HELPERS, |world| {
        for helper in ["gateway", "broker", "judge", "init"] {
            let server = Server::tcp();
            let (mut run, all) = with_every_helper(
                world.under(&format!("{GUARDED}\nnet.allow = '{}'", server.address)),
            );
            run.ask(&format!("tcp {}; daemon", server.address))
                .assert_ok();
            server.assert_reached();
            kill(all[&format!("sandbox-{helper}")], Signal::SIGKILL).unwrap();
            // The daemon holds standard output, so this returns only once it is gone too.
            run.expect_end_of_stdout();
            let output = run.finish();
            output
                .assert_status(125)
                .assert_says(helper)
                .assert_says("was killed");
        }
    });
}

#[test]
fn a_broker_that_is_also_init_is_confined_and_the_run_ends_with_it_or_the_judge() {
    check(HELPERS, |world| {
        for helper in ["broker", "judge"] {
            let mut run = world.under(GUARDED).serve();
            run.ask("write new; daemon").assert_ok();
            let all = processes(&run);
            assert_eq!(all.contains_key("sandbox-init"), !host().pid_namespace);
            let broker = all["sandbox-broker"];
            let filters = |pid| status(pid, "Seccomp_filters").unwrap().parse::<u32>();
            assert!(filters(broker).unwrap() > filters(run.pid()).unwrap());
            kill(all[&format!("sandbox-{helper}")], Signal::SIGKILL).unwrap();
            run.expect_end_of_stdout();
            run.finish().assert_status(125).assert_says(helper);
        }
    });
}

#[test]
fn with_a_report_init_stays_to_end_it_after_the_last_process() {
    check(HELPERS, |world| {
        // On a host that must refuse it, this ends the test.
        world.probe(BROKER_ALONE, "pid").assert_ok();
        let mut run = world.under(BROKER_ALONE).words("--report-fd 2").serve();
        run.ask("write new").assert_ok();
        let all = processes(&run);
        assert!(
            all.contains_key("sandbox-init") && all.contains_key("sandbox-broker"),
            "{all:?}"
        );
    });
}

#[test]
fn a_signal_while_the_program_waits_for_them_is_reported_as_a_refusal() {
    check(HELPERS, |world| {
        // On a host that must refuse it, this ends the test.
        world.probe(BROKER_ALONE, "pid").assert_ok();
        // The gateway reads this pipe as it starts, and the program's process waits for the gateway.
        world.unconfined("mkfifo ~/roots").assert_ok();
        let run = world.under(&format!("{BROKER_ALONE}\nnet.allow = 'api.test'"));
        let run = run.env("SSL_CERT_FILE", &world.absolute("~/roots"));
        let run = run.words("--report-fd 1").sh("echo ran").spawn();
        eventually("the program's process is there", || {
            // Until its exec, it has the broker's name.
            let all = descendants(&run);
            all.iter().filter(|it| it.0 == "sandbox-broker").count() == 2
        });
        run.signal_group(Signal::SIGTERM);
        let root = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
        fs::write(world.path("~/roots"), root).unwrap();
        let output = run.finish();
        output.assert_killed_by(Signal::SIGTERM);
        let events = Vec::from_iter(output.stdout.lines());
        assert!(
            matches!(events[..], [only] if [r#""refusal""#, "signal 15 came before", ":143"].iter().all(|it| only.contains(it))),
            "{output}"
        );
    });
}

#[test]
fn a_program_can_set_its_own_limits_by_its_id() {
    check(HELPERS, |world| {
        for policy in [SUPERVISED, BROKER_ALONE] {
            let mut run = world.under(policy).serve();
            let [own, parent] = ["pid", "status PPid"].map(|it| run.ask(it).value());
            run.ask(&format!("limit-other {parent}")).assert_denied();
            let own = run.ask(&format!("limit-other {own}"));
            _ = if host().pid_namespace {
                own.assert_ok()
            } else {
                own.assert_denied()
            };
        }
    });
}

#[test]
fn killing_all_of_them_at_once_ends_the_run_only_with_a_pid_namespace() {
    check(CLEAN_END_IF_KILLED, |world| {
        // The kernel sends SIGHUP to a group that loses its leader while a member is stopped.
        let mut run = world
            .under(SUPERVISED)
            .sh("trap '' HUP; exec 3<&0; cat <&3 & echo started; wait")
            .spawn();
        run.expect("started");
        let all = processes(&run);
        // None gets to react to the death of another.
        for signal in [Signal::SIGSTOP, Signal::SIGKILL] {
            all.values().for_each(|pid| _ = kill(*pid, signal));
        }
        if host().pid_namespace {
            return run.expect_end_of_stdout();
        }
        gap();
        run.send("cat is still there");
        run.expect("cat is still there");
    });
}

#[test]
fn a_signal_to_the_process_group_during_their_start_reaches_the_program() {
    check(TERMINAL, |world| {
        // The gateway reads this pipe as it starts, and the program waits for the gateway.
        world.unconfined("mkfifo ~/roots").assert_ok();
        let run = world.under("net.allow = 'api.test'");
        let run = run.env("SSL_CERT_FILE", &world.absolute("~/roots"));
        let mut run = run.sh("read line").spawn();
        eventually("init has started", || {
            processes(&run).contains_key("sandbox-init")
        });
        run.signal_group(Signal::SIGTERM);
        fs::write(world.path("~/roots"), "").unwrap();
        run.expect_end_of_stdout();
        run.finish().assert_killed_by(Signal::SIGTERM);
    });
}
