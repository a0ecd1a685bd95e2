//! The policy that travels in the executable.

use harness::promise::*;
use harness::*;
use std::fs;
use std::ops::Range;

/// Where the `.sandbox` section's header lies in a native 64-bit ELF file, and where its contents do.
fn sandbox_section(elf: &[u8]) -> (usize, Range<usize>) {
    let number = |at: usize, size: usize| {
        elf[at..at + size]
            .iter()
            .rev()
            .fold(0, |sum, &byte| sum << 8 | usize::from(byte))
    };
    let header = |index: usize| number(0x28, 8) + 64 * index;
    let names = number(header(number(0x3e, 2)) + 24, 8);
    let named = |&at: &usize| elf[names + number(at, 4)..].starts_with(b".sandbox\0");
    let at = (0..number(0x3c, 2))
        .map(header)
        .find(named)
        .expect("a .sandbox section");
    (
        at,
        number(at + 24, 8)..number(at + 24, 8) + number(at + 32, 8),
    )
}

fn stamped_bytes(world: &World) -> Vec<u8> {
    fs::read(world.stamp("sound", "fs.read = 'notes'").path("sound")).unwrap()
}

#[test]
fn the_stamp_is_what_is_enforced() {
    check(STAMP, |world| {
        world
            .file("notes", "text")
            .file("other", SECRET)
            .stamp("agent", "fs.read = 'notes'");
        let output = world
            .loader()
            .words("./agent read notes ; read other")
            .output();
        output
            .assert_answers(&["ok text", "EACCES"])
            .assert_silent();
        world
            .direct()
            .words("./agent read other")
            .output()
            .assert_value(SECRET);
    });
}

#[test]
fn a_policy_file_replaces_the_stamp() {
    check(STAMP, |world| {
        world
            .file("a", "a")
            .file("b", "b")
            .stamp("agent", "fs.read = 'a'");
        let output = world
            .under("fs.read = 'b'")
            .words("./agent read a ; read b")
            .output();
        output.assert_answers(&["EACCES", "ok b"]);
    });
}

#[test]
fn a_stamps_paths_resolve_at_launch() {
    check(STAMP, |world| {
        world
            .file("here", "")
            .file("~/elsewhere/there", "")
            .file("~/app/data/file", "");
        world.stamp("~/app/agent", "fs.read = ['$CWD', '$EXE_DIR/data']");
        let run = world
            .loader()
            .cwd("~/elsewhere")
            .args(&[world.path("~/app/agent")]);
        let output = run
            .words("read there ; read ~/app/data/file ; read ~/project/here")
            .output();
        output.assert_answers(&["ok", "ok", "EACCES"]);
    });
}

#[test]
fn a_stamp_holds_what_it_extends() {
    check(STAMP, |world| {
        world
            .file("a", "a")
            .file("b", "b")
            .file("~/../policies/team.toml", "fs.read = 'a'");
        world
            .stamp("agent", "extends = './team.toml'")
            .file("~/../policies/team.toml", "fs.read = 'b'");
        world
            .loader()
            .words("./agent read a ; read b")
            .output()
            .assert_answers(&["ok a", "EACCES"]);
    });
}

#[test]
fn a_program_without_a_stamp_is_refused() {
    check(STAMP, |world| {
        world
            .loader()
            .probe("pid")
            .output()
            .assert_refused("--policy");
        world
            .loader()
            .words("--best-effort")
            .probe("pid")
            .output()
            .assert_refused("--policy");
        world.executable("script", "#!/bin/sh\necho started");
        world
            .loader()
            .words("./script")
            .output()
            .assert_refused("--policy");
    });
}

#[test]
fn a_damaged_stamp_is_refused() {
    check(STAMP, |world| {
        let sound = stamped_bytes(world);
        world.loader().words("./sound pid").output().assert_ok();
        let (_, section) = sandbox_section(&sound);
        // The magic, the version, the length and the digest come first; the payload is in the middle.
        for offset in [0, 8, 12, 16, 32, section.len() / 2] {
            let mut damaged = sound.clone();
            damaged[section.start + offset] ^= 0x40;
            world.executable("agent", damaged);
            world
                .loader()
                .words("./agent pid")
                .output()
                .assert_refused("agent");
        }
    });
}

#[test]
fn a_stamp_that_runs_past_the_end_of_the_file_is_refused() {
    check(STAMP, |world| {
        let mut elf = stamped_bytes(world);
        let (header, _) = sandbox_section(&elf);
        elf[header + 32..header + 40].copy_from_slice(&(u64::MAX / 2).to_le_bytes());
        world
            .executable("agent", elf)
            .loader()
            .words("./agent pid")
            .output()
            .assert_refused("agent");
    });
}

#[test]
fn a_doubled_stamp_is_refused() {
    check(STAMP, |world| {
        let mut elf = stamped_bytes(world);
        let (header, _) = sandbox_section(&elf);
        let table = u64::from_le_bytes(elf[0x28..0x30].try_into().unwrap()) as usize;
        // The kernel reads no section header, so the first real one can make room.
        elf.copy_within(header..header + 64, table + 64);
        world
            .executable("agent", elf)
            .direct()
            .words("./agent pid")
            .output()
            .assert_ok();
        world
            .loader()
            .words("./agent pid")
            .output()
            .assert_refused("agent");
    });
}

#[test]
fn a_stamp_of_a_newer_format_is_refused() {
    check(STAMP, |world| {
        let mut bytes = stamped_bytes(world);
        let (_, stamp) = sandbox_section(&bytes);
        bytes[stamp.start + 8] = 2;
        let run = world
            .executable("newer", bytes)
            .loader()
            .args(&["./newer", "pid"]);
        run.output().assert_refused("format version 2");
    });
}

#[test]
fn the_file_that_runs_is_the_one_whose_stamp_was_read() {
    check(STAMP, |world| {
        world
            .stamp("agent", "")
            .executable("other", "#!/bin/sh\necho swapped");
        // The loader opens its log once it has read the stamp, and a FIFO holds it there.
        world.unconfined("mkfifo log").assert_ok();
        world.probe("", "pid").assert_ok();
        let script =
            "exec 9<>log 8>log 9>&-; exec sandbox-load --log /dev/fd/8 ./agent print stamped";
        let run = world.direct().sh(script).spawn();
        let held = format!("/proc/{}/fd/3", run.pid());
        eventually("the loader holds the file", || {
            std::fs::read_link(&held).is_ok_and(|file| file == world.path("agent"))
        });
        world.unconfined("rename other agent").assert_ok();
        let _reader = std::fs::File::open(world.path("log")).unwrap();
        match run.finish() {
            output if host().namespaces => _ = output.assert_refused("was replaced"),
            output => assert!(!output.stdout.contains("swapped"), "{}", output.stdout),
        }
    });
}
