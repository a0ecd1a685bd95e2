//! What `--explain` reports is true: no denial that did not happen, and no silence about one that did.

use super::*;
use harness::*;

/// The least policy with a view, where the host has one, and so with a private /tmp.
fn with_view() -> &'static str {
    match host().namespaces {
        true => "fs.protect_metadata = true",
        false => "",
    }
}

#[test]
fn the_runs_own_tmp_is_not_taken_for_the_hosts() {
    check_in("/tmp", EXPLAIN, |world| {
        world.file("~/x/f", "host").file("~/x/sub/g", "host");
        let x = world.absolute("~/x");
        let run = |script: &str| explained(world, with_view()).sh(script).output();
        run(&format!("cat {x}/f")).assert_says(&format!("denied cat: read {x}/f"));
        let output = run(&format!("echo > {x}/new"));
        output.assert_says(&format!("denied sh: create {x}/new"));

        let script = format!(
            "mkdir -p {x}; echo hi > {x}/f; echo > {x}/new; cat {x}/f; ls {x} > /dev/null
             mv {x}/new {x}/sub; chmod 600 {x}/sub; rm -r {x}"
        );
        // The way to the working directory is read-only there, so the run starts elsewhere.
        let output = explained(world, with_view())
            .cwd("/usr")
            .sh(&script)
            .output();
        match host().namespaces {
            true => output.assert_stdout("hi").assert_says("saw no denial"),
            false => output.assert_says("denied sh: write"),
        };
        assert_eq!(world.contents("~/x/f"), "host");
    });
}

#[test]
fn a_link_that_the_run_makes_in_its_tmp_is_followed() {
    check(EXPLAIN, |world| {
        let notes = world.file("~/notes", "").absolute("~/notes");
        let script = "ln -s ~/notes $TMPDIR/link; cat $TMPDIR/link";
        let output = explained(world, with_view()).sh(script).output();
        output.assert_says(&format!("denied cat: read {notes}"));
    });
}

/// A static i386 executable that exits with status 7.
#[cfg(target_arch = "x86_64")]
fn i386_program() -> Vec<u8> {
    const BASE: u32 = 0x0804_8000;
    // mov eax, 1; mov ebx, 7; int 0x80
    let code = b"\xb8\x01\0\0\0\xbb\x07\0\0\0\xcd\x80";
    let (start, size) = (52 + 32, 52 + 32 + code.len() as u32);
    let halves = |low: u32, high: u32| low | high << 16;
    let header = [
        halves(2, 3),
        1,
        BASE + start,
        52,
        0,
        0,
        halves(52, 32),
        1,
        0,
    ];
    let segment = [1, 0, BASE, BASE, size, size, 5, 4096];
    let words = header.into_iter().chain(segment).flat_map(u32::to_le_bytes);
    let ident = b"\x7fELF\x01\x01\x01\0\0\0\0\0\0\0\0\0".iter().copied();
    ident.chain(words).chain(*code).collect()
}

#[cfg(target_arch = "x86_64")]
#[test]
fn a_32_bit_program_is_named_as_the_cause() {
    check(EXPLAIN, |world| {
        let old = world.executable("old", i386_program()).absolute("old");
        world.executable("script", format!("#!{old}\n"));
        let cause = format!("execute {old}: it is a 32-bit program");
        // The observer can read only the files that the policy grants.
        for policy in ["fs.execute = '.'", "fs.read = '.'"] {
            let output = explained(world, policy).sh("./old || :").output();
            assert!(!output.assert_says(&cause).stderr.contains("fs.execute"));
        }
        for command in ["./old", "./script"] {
            let output = explained(world, "fs.execute = '.'").words(command).output();
            output.assert_says(&cause);
        }
        let policy = world.policy("fs.execute = '.'");
        let answer = world.sectool(&["why", &policy, "execute", "old"]);
        assert!(answer.assert_status(1).stdout.contains("32-bit"));

        // A kernel without the i386 table answers with SIGSEGV, which is no denial.
        let output = explained(world, "").probe("i386-getpid").output();
        match world.unconfined("i386-getpid").succeeded() {
            true => output.assert_says("the run ended with SIGSYS"),
            false => output.assert_says("saw no denial"),
        };
    });
}

#[test]
fn housekeeping_is_not_ranked_as_the_cause() {
    check(EXPLAIN, |world| {
        let notes = world.file("~/notes", "").absolute("~/notes");
        let tuning =
            "echo 0 > /proc/self/coredump_filter || :; echo 500 > /proc/self/oom_score_adj || :";
        let output = explained(world, "").sh(tuning).output();
        output.assert_says("saw no denial that matters");

        // An agent's command fails; the agent saves its state in vain, and ends well.
        let agent = format!("cat ~/notes || :; {tuning}; true > ~/state || :");
        let output = explained(world, "").sh(&agent).output();
        output.assert_says(&format!(
            "2 denials, the likely cause first\n  cat: read {notes}"
        ));

        let retried = "true > ~/state || :; cat ~/notes || :; true > ~/state || exit 1";
        let output = explained(world, "").sh(retried).output();
        output.assert_says("the likely cause first\n  cat: read");
    });
}
