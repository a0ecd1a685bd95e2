//! Mach-O files. `fixtures/make-macho` built these; tests/macho has independent tools judge real ones.

use std::ops::Range;

use policy_format::executable::macho::{Slice, Universal};
use policy_format::{executable, signature};

use crate::scratch::Scratch;

/// Unsigned x86-64, with chained fixups and room for a segment but not for a section.
const THIN: &[u8] = include_bytes!("fixtures/thin.macho");
/// Unsigned x86-64 with no room, then linker-signed arm64 with chained fixups and room.
const UNIVERSAL: &[u8] = include_bytes!("fixtures/universal.macho");
/// `UNIVERSAL`, stamped and signed, then signed with a certificate and entitlements by rcodesign.
pub const CODESIGNED: &[u8] = include_bytes!("fixtures/v1-codesigned.macho");

pub fn slices(scratch: &Scratch, name: &str) -> Vec<Range<usize>> {
    let entries = Universal::open(&scratch.open(name))
        .unwrap()
        .unwrap()
        .entries;
    let ranges = entries.into_iter().map(|entry| entry.range);
    ranges
        .map(|it| it.start as usize..it.end as usize)
        .collect()
}

pub fn find(bytes: &[u8], part: &[u8]) -> Option<usize> {
    bytes.windows(part.len()).position(|window| window == part)
}

#[test]
fn every_subcommand_reads_the_stamp_and_a_second_stamp_leaves_no_trace() {
    for bytes in [THIN, UNIVERSAL] {
        let scratch = Scratch::with(bytes);
        scratch.write("huge.toml", format!("env.set.A = '{}'", "x".repeat(40_000)));
        scratch.assert_no("remove app", "no stamp");
        scratch.sectool("embed small.toml app -o once").ok();
        for policy in ["huge.toml", "large.toml", "small.toml"] {
            scratch.sectool(&format!("embed {policy} app")).ok();
            assert_eq!(scratch.stamp("app"), Some(scratch.sealed(policy)));
        }
        assert!(scratch.read("app") == scratch.read("once"));
        assert!(
            scratch
                .sectool("show app")
                .ok()
                .stdout
                .contains("name = \"small\"")
        );
        for args in [
            "check app",
            "diff small.toml app",
            "verify app --policy small.toml",
            "remove app",
        ] {
            scratch.sectool(args).ok();
        }
        assert_eq!(find(&scratch.read("app"), b"SANDBOX"), None);
    }
}

#[test]
fn code_that_follows_the_commands_is_never_overwritten() {
    let scratch = Scratch::with(THIN);
    let file = scratch.open("app");
    let slice = Slice::open(&file, 0..THIN.len() as u64).unwrap();
    let end = slice.offset_of(slice.commands.len()) as usize;
    // The signature's command takes 16 bytes, and a segment 72.
    for (room, has_segment) in [
        (0, false),
        (15, false),
        (16, false),
        (87, false),
        (88, true),
    ] {
        let mut bytes = THIN.to_vec();
        bytes[end + room] = 0xc3;
        scratch.write("app", &bytes);
        let run = scratch.sectool("embed small.toml app").ok();
        assert_eq!(run.stderr.contains("string table"), !has_segment, "{room}");
        assert_eq!(scratch.stamp("app"), Some(scratch.sealed("small.toml")));
        assert!(scratch.read("app")[end + room..8192] == bytes[end + room..8192]);
    }
}

#[test]
fn nothing_moves_in_a_file_with_an_unknown_command() {
    let mut bytes = THIN.to_vec();
    let uuid = find(&bytes, b"\x1b\0\0\0\x18\0\0\0").unwrap();
    bytes[uuid] = 0x7f;
    let scratch = Scratch::with(&bytes);
    let run = scratch.sectool("embed small.toml app").ok();
    assert!(run.stderr.contains("string table"), "{run:?}");
    assert!(scratch.read("app")[4096..].starts_with(&bytes[4096..]));
}

#[test]
fn what_cannot_take_a_stamp_is_refused() {
    let with = |at: usize, byte| [&THIN[..at], &[byte], &THIN[at + 1..]].concat();
    for (bytes, reason) in [
        (with(0, 0xce), "not a 64-bit executable"),
        (with(12, 6), "not a 64-bit executable"),
        ([THIN, b"payload"].concat(), "unknown trailer of 7 bytes"),
        (THIN[..THIN.len() - 1].into(), "truncated"),
        (UNIVERSAL[..UNIVERSAL.len() - 1].into(), "truncated"),
        ([UNIVERSAL, b"payload"].concat(), "table of slices"),
    ] {
        Scratch::with(bytes).assert_refused("embed small.toml app", reason);
    }
}

#[test]
fn slices_that_disagree_are_refused_until_the_file_is_stamped_again() {
    let scratch = Scratch::with(UNIVERSAL).with_keys();
    scratch
        .sectool("embed small.toml app -o first --sign key")
        .ok();
    scratch
        .sectool("embed large.toml app -o policy --sign key")
        .ok();
    scratch
        .sectool("embed small.toml app -o signer --sign other")
        .ok();
    scratch.sectool("embed small.toml app -o unsigned").ok();
    for (second, reason) in [
        ("policy", "same policy"),
        ("app", "same policy"),
        ("signer", "same key"),
        ("unsigned", "same key"),
    ] {
        let table = Universal::open(&scratch.open("first")).unwrap().unwrap();
        let mut bytes = scratch.read("first");
        bytes.truncate(table.entries[1].range.start as usize);
        bytes.extend(&scratch.read(second)[slices(&scratch, second).remove(1)]);
        let size = bytes.len() as u32 - table.entries[1].range.start as u32;
        bytes.splice(40..44, size.to_be_bytes());
        scratch.write("mixed", bytes);
        scratch.assert_no("verify mixed", reason);
        scratch
            .sh("$SECTOOL embed small.toml mixed --sign key; cmp mixed first")
            .ok();
    }
}

#[test]
fn a_table_of_slices_with_64_bit_offsets_stays_one() {
    let mut bytes = UNIVERSAL.to_vec();
    let mut table = b"\xca\xfe\xba\xbf\0\0\0\x02".to_vec();
    for entry in UNIVERSAL[8..48].chunks(20) {
        let zeros = &[0; 4][..];
        table.extend(
            [
                &entry[..8],
                zeros,
                &entry[8..12],
                zeros,
                &entry[12..],
                zeros,
            ]
            .concat(),
        );
    }
    bytes.splice(..table.len(), table);
    let (wide, narrow) = (Scratch::with(bytes), Scratch::with(UNIVERSAL));
    wide.sectool("embed small.toml app").ok();
    narrow.sectool("embed small.toml app").ok();
    assert_eq!(wide.read("app")[3], 0xbf);
    assert_eq!(slices(&wide, "app"), slices(&narrow, "app"));
    assert!(wide.read("app")[72..] == narrow.read("app")[72..]);
}

#[test]
fn a_vendors_signature_is_replaced_only_when_asked_and_its_entitlements_stay() {
    let scratch = Scratch::with(CODESIGNED);
    for args in ["embed small.toml app", "remove app"] {
        scratch.assert_refused(args, "as com.example.agent");
        scratch.assert_refused(args, "sectool wrap");
    }
    let run = scratch
        .sectool("embed small.toml app --replace-signature")
        .ok();
    assert!(run.stderr.contains("Keychain"), "{run:?}");
    for range in slices(&scratch, "app") {
        let bytes = &scratch.read("app")[range];
        assert!(
            find(bytes, b"com.example.agent\0")
                .and(find(bytes, b"allow-jit"))
                .is_some()
        );
        assert_eq!(find(bytes, b"Apple Development"), None);
        let flags = find(bytes, b"\xfa\xde\x0c\x02").unwrap() + 12;
        assert_eq!(bytes[flags..][..4], [0, 1, 0, 2], "hardened and ad hoc");
    }
    scratch.sectool("remove app").ok();
}

#[test]
fn the_signature_survives_the_publishers_and_the_extraction_of_a_slice() {
    let scratch = Scratch::with(CODESIGNED);
    scratch.write("signers", include_str!("fixtures/v1-signers"));
    scratch.sectool("verify app --signers signers").ok();
    for range in slices(&scratch, "app") {
        scratch.write("thin", &CODESIGNED[range.clone()]);
        scratch.sectool("verify thin --signers signers").ok();
        scratch.write("thin", [&CODESIGNED[range], &[0]].concat());
        scratch.assert_no("verify thin", "has changed since");
    }
}

#[test]
fn a_changed_byte_fails_unless_it_is_apples_to_change() {
    let scratch = Scratch::with(UNIVERSAL).with_keys();
    scratch.sectool("embed small.toml app --sign key").ok();
    let (good, stamps) = (
        scratch.read("app"),
        executable::stamps(&scratch.open("app")).unwrap(),
    );
    // Each slice's alignment in the table, the size of `__LINKEDIT` in memory, and Apple's signature.
    let mut open = vec![24..28, 44..48];
    for (stamp, slice) in stamps.iter().zip(slices(&scratch, "app")) {
        open.extend([
            stamp.blanked[1].clone(),
            stamp.covered.end..slice.end as u64,
        ]);
    }
    let mut random = fastrand::Rng::with_seed(8);
    for at in 0..good.len() {
        // Most of the file is padding, and a sample of that will do.
        if open.iter().any(|it| it.contains(&(at as u64))) || good[at] == 0 && random.u8(..) > 3 {
            continue;
        }
        let mut bytes = good.clone();
        bytes[at] ^= 1 << random.u8(..8);
        scratch.write("changed", bytes);
        let file = scratch.open("changed");
        let holds =
            executable::stamps(&file).is_ok_and(|s| signature::verify(&file, &s, None).is_ok());
        assert!(!holds, "byte {at}");
    }
}

#[test]
fn a_corrupt_file_is_stamped_readably_or_left_alone() {
    let (scratch, mut random) = (Scratch::new(), fastrand::Rng::with_seed(9));
    let rounds = std::env::var("CORRUPTIONS").map_or(60, |text| text.parse().unwrap());
    for good in [
        THIN,
        UNIVERSAL,
        CODESIGNED,
        include_bytes!("fixtures/v1-thin.macho"),
    ] {
        let used: Vec<_> = (0..good.len() - 8).filter(|at| good[*at] != 0).collect();
        for round in 0..rounds {
            let mut bytes = good.to_vec();
            for _ in 0..random.u8(1..4) {
                let at = used[random.usize(..used.len())] + random.usize(..8);
                bytes[at] = [0, 0xff, random.u8(..)][random.usize(..3)];
            }
            scratch.write("app", &bytes);
            // Reading must not panic either.
            drop(executable::stamps(&scratch.open("app")));
            let run = scratch.sectool("embed small.toml app --replace-signature");
            match run.code {
                Some(0) => assert_eq!(scratch.stamp("app"), Some(scratch.sealed("small.toml"))),
                Some(2) => assert!(scratch.read("app") == bytes),
                _ => panic!("round {round}: {run:?}"),
            }
        }
    }
}
