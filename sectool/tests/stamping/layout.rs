//! What a stamped file looks like to the kernel and to binutils.

use crate::scratch::Scratch;
use crate::synthetic::{ALL, POWERPC, Synthetic, X86_64, set, with_bun_trailer};

/// Checks that readelf accepts the table, and finds exactly the sealed policy in `.sandbox`.
#[track_caller]
fn assert_readelf_finds_the_stamp(scratch: &Scratch) {
    scratch.sectool("embed small.toml app -o stamped").ok();
    let listing = scratch.sh("readelf -SW stamped").ok();
    // A table made from nothing describes only the stamp.
    let undescribed = "readelf: Error: no .dynamic section in the dynamic segment\n";
    assert_eq!(listing.stderr.replace(undescribed, ""), "");
    assert_eq!(listing.stdout.matches(" .sandbox ").count(), 1);
    let dump = scratch.sh("readelf -x .sandbox stamped").ok().stdout;
    let rows = dump.lines().filter(|line| line.starts_with("  0x"));
    let found: String = rows.map(|row| row[13..48].replace(' ', "")).collect();
    let sealed: String = scratch
        .sealed("small.toml")
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    assert_eq!(found, sealed);
}

#[test]
fn every_class_and_byte_order_is_stamped_with_or_without_sections() {
    for elf in ALL {
        for sections in [0, 2, 5] {
            let scratch = Scratch::with(Synthetic { sections, ..elf }.bytes());
            assert_readelf_finds_the_stamp(&scratch);
            scratch.assert_round_trip();
        }
    }
}

#[test]
fn section_numbers_may_outgrow_the_file_header() {
    for (elf, sections) in [(POWERPC, 0xfefe), (POWERPC, 0xfeff), (X86_64, 0xff01)] {
        let scratch = Scratch::with(Synthetic { sections, ..elf }.bytes());
        assert_readelf_finds_the_stamp(&scratch);
        scratch.sectool("remove stamped").ok();
        assert!(scratch.read("stamped") == scratch.read("app"));
    }
}

#[test]
fn a_table_that_would_outgrow_the_limit_is_refused() {
    let scratch = Scratch::with(
        Synthetic {
            sections: 1 << 17,
            ..X86_64
        }
        .bytes(),
    );
    scratch.assert_refused("embed small.toml app", "too many sections");
}

#[test]
fn a_32_bit_file_is_refused_when_its_offsets_would_overflow() {
    let scratch = Scratch::with(crate::synthetic::ARM.bytes());
    // The loaded segment is made to fill the file.
    let mut bytes = scratch.read("app");
    bytes[52 + 32 + 16..][..4].copy_from_slice(&u32::MAX.to_le_bytes());
    scratch.write("app", bytes);
    let run = scratch.sh("truncate -s 4294967295 app; $SECTOOL embed small.toml app");
    assert!(
        run.code == Some(2) && run.stderr.contains("too large"),
        "{run:?}"
    );
}

#[test]
fn compiled_programs_still_run_and_keep_their_sections() {
    for flags in ["", "-no-pie -s", "-static", "-static-pie -g"] {
        let scratch = Scratch::compiled(flags);
        assert_readelf_finds_the_stamp(&scratch);
        assert_eq!(scratch.sh("./stamped").ok().stdout, "hello\n");
        let listed = |file| {
            scratch
                .sh(&format!(
                    "readelf -SW {file} | grep '^  .[ 0-9]*]' | grep -v -e shstrtab -e sandbox"
                ))
                .ok()
                .stdout
        };
        assert_eq!(listed("stamped"), listed("app"));
        scratch.assert_round_trip();
    }
}

#[test]
fn a_program_with_a_lost_or_corrupt_section_table_still_runs() {
    let scratch = Scratch::compiled("");
    let whole = scratch.read("app");
    let table = u64::from_le_bytes(whole[40..48].try_into().unwrap()) as usize;
    let damage = [
        (40, 0),
        (40, u64::MAX),
        (40, 1 << 40),
        (60, 0xfff0),
        (table, !0),
        (table + 64 + 24, 1 << 40),
    ];
    for (offset, value) in damage {
        let mut bytes = whole.clone();
        match offset {
            60 => bytes[60..64].copy_from_slice(&(value as u32).to_le_bytes()),
            _ => set(&mut bytes, offset, value),
        }
        scratch.write("app", bytes);
        assert_readelf_finds_the_stamp(&scratch);
        assert_eq!(scratch.sh("./stamped").ok().stdout, "hello\n");
        scratch.assert_round_trip();
    }
}

#[test]
fn stamping_is_reproducible_and_reversible_for_any_file() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..24 {
        let mut bytes = Synthetic::random(&mut rng).bytes();
        match rng.u8(..3) {
            0 => bytes = with_bun_trailer(&bytes, &vec![rng.u8(..); rng.usize(..200)]),
            1 => bytes.resize(bytes.len() + rng.usize(..20), 0),
            _ => {}
        }
        Scratch::with(bytes).assert_round_trip();
    }
}

#[test]
fn strip_keeps_the_stamp_but_loses_the_original() {
    let scratch = Scratch::compiled("");
    scratch.sh("$SECTOOL embed small.toml app; strip app").ok();
    assert_eq!(scratch.stamp("app"), Some(scratch.sealed("small.toml")));
    scratch.assert_refused("remove app", "rewritten since it was stamped");

    let run = scratch.sectool("embed large.toml app").ok();
    assert!(run.stderr.contains("cannot restore it"), "{run:?}");
    assert_eq!(scratch.stamp("app"), Some(scratch.sealed("large.toml")));
    let once = scratch.read("app");
    scratch.sectool("embed large.toml app").ok();
    assert!(scratch.read("app") == once);
    // Undoing only the last stamp would bring the first one back.
    scratch.assert_refused("remove app", "objcopy --remove-section .sandbox");

    assert_eq!(
        scratch
            .sh("objcopy --remove-section .sandbox app; ./app")
            .ok()
            .stdout,
        "hello\n"
    );
    assert_eq!(scratch.stamp("app"), None);
}

#[test]
fn a_section_that_the_program_loads_is_not_taken_over() {
    let scratch = Scratch::compiled("");
    scratch
        .sh("objcopy --rename-section .rodata=.sandbox app")
        .ok();
    scratch.assert_refused("embed small.toml app", "section of its own");
}
