//! Truncated, corrupt and hostile files.

use policy_format::executable::{self, Error};

use crate::scratch::Scratch;
use crate::synthetic::{ALL, Synthetic, X86_64, set};

/// A stamped `app`, its bytes, and where the section table's entry for the stamp is.
fn stamped(elf: Synthetic) -> (Scratch, Vec<u8>, usize) {
    let scratch = Scratch::with(elf.bytes());
    scratch.sectool("embed small.toml app").ok();
    let bytes = scratch.read("app");
    let entry = bytes.len() - if elf.is_64 { 64 } else { 40 };
    (scratch, bytes, entry)
}

fn read_stamp(scratch: &Scratch, bytes: &[u8]) -> Result<Option<Vec<u8>>, Error> {
    scratch.write("app", bytes);
    executable::read_stamp(&scratch.open("app"))
}

fn corrupt(rng: &mut fastrand::Rng, bytes: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for _ in 0..rng.usize(1..4) {
        // The file header decides the most, so it gets a larger share.
        let end = if rng.u8(..3) == 0 { 64 } else { bytes.len() };
        let (at, value) = (
            rng.usize(..end),
            [0, 0xff, 0x7f, rng.u8(..)][rng.usize(..4)],
        );
        bytes
            .iter_mut()
            .skip(at)
            .take(rng.usize(1..=8))
            .for_each(|byte| *byte = value);
    }
    bytes
}

#[test]
fn no_truncation_of_a_stamped_file_yields_a_stamp() {
    let (scratch, bytes, _) = stamped(X86_64);
    for len in 4..bytes.len() {
        let result = read_stamp(&scratch, &bytes[..len]);
        assert!(
            matches!(result, Err(Error::Truncated(_))),
            "{len}: {result:?}"
        );
    }
}

#[test]
fn a_truncated_program_is_refused() {
    let whole = X86_64.bytes();
    for len in [10, 100, 300, whole.len() - 1] {
        Scratch::with(&whole[..len]).assert_refused("embed small.toml app", "truncated");
    }
}

#[test]
fn a_doubled_stamp_is_an_error() {
    let (scratch, mut bytes, entry) = stamped(X86_64);
    bytes.copy_within(entry.., entry - 2 * 64);
    assert!(matches!(read_stamp(&scratch, &bytes), Err(Error::Doubled)));
    scratch.assert_refused("embed small.toml app", "more than one");
    scratch.assert_refused("remove app", "more than one");
}

#[test]
fn the_size_that_a_stamp_claims_is_checked() {
    let (scratch, mut bytes, entry) = stamped(X86_64);
    set(&mut bytes, entry + 32, 1 << 20);
    assert!(matches!(
        read_stamp(&scratch, &bytes),
        Err(Error::Truncated(_))
    ));
    bytes.resize(5 << 20, 0);
    set(&mut bytes, entry + 32, executable::MAX_STAMP_SIZE + 1);
    assert!(matches!(
        read_stamp(&scratch, &bytes),
        Err(Error::TooLarge(..))
    ));
}

#[test]
fn a_damaged_policy_can_be_replaced_and_removed() {
    let (scratch, mut bytes, _) = stamped(X86_64);
    bytes[X86_64.bytes().len() + 120] ^= 1;
    scratch.write("app", &bytes);
    assert_ne!(scratch.stamp("app"), Some(scratch.sealed("small.toml")));
    scratch.sectool("embed small.toml app -o mended").ok();
    assert_eq!(scratch.stamp("mended"), Some(scratch.sealed("small.toml")));
    scratch.sectool("remove app").ok();
    assert_eq!(scratch.read("app"), X86_64.bytes());
}

#[test]
fn a_damaged_undo_record_restores_nothing() {
    let elf = Synthetic {
        sections: 0,
        ..X86_64
    };
    let (scratch, bytes, _) = stamped(elf);
    for offset in (0..120).step_by(5) {
        let mut bytes = bytes.clone();
        bytes[elf.bytes().len() + offset] ^= 0x40;
        scratch.write("app", bytes);
        scratch.assert_refused("remove app", "cannot remove");
    }
}

#[test]
fn a_newer_layout_is_left_alone() {
    let (scratch, mut bytes, _) = stamped(X86_64);
    bytes[X86_64.bytes().len() + 104] = 3;
    scratch.write("app", bytes);
    scratch.assert_refused("remove app", "layout version 3");
    scratch.assert_refused("embed small.toml app", "layout version 3");
}

#[test]
fn corruption_never_makes_the_reader_panic_or_find_another_policy() {
    let mut rng = fastrand::Rng::with_seed(2);
    let (mut opened, mut refused) = (0, 0);
    for elf in ALL {
        let (scratch, bytes, _) = stamped(elf);
        let sealed = scratch.sealed("small.toml");
        for _ in 0..1000 {
            let stamp = read_stamp(&scratch, &corrupt(&mut rng, &bytes))
                .ok()
                .flatten();
            match stamp.filter(|stamp| policy_format::sealed::open(stamp).is_ok()) {
                Some(stamp) => {
                    assert_eq!(stamp, sealed);
                    opened += 1;
                }
                None => refused += 1,
            }
            refused += usize::from(executable::linkage(&scratch.open("app")).is_err());
        }
    }
    assert!(
        opened > 500 && refused > 500,
        "{opened} opened, {refused} refused"
    );
}

#[test]
fn a_corrupt_file_is_stamped_reversibly_or_left_alone() {
    let mut rng = fastrand::Rng::with_seed(3);
    let scratch = Scratch::new();
    let (mut accepted, mut refused) = (0, 0);
    for case in 0..300 {
        let elf = Synthetic::random(&mut rng);
        let bytes = corrupt(&mut rng, &elf.bytes());
        scratch.write("app", &bytes);
        let run = scratch.sectool("embed small.toml app");
        if run.code == Some(0) {
            assert_eq!(
                scratch.stamp("app"),
                Some(scratch.sealed("small.toml")),
                "case {case}"
            );
            scratch.sectool("remove app").ok();
            accepted += 1;
        } else {
            assert_eq!(run.code, Some(2), "case {case}: {run:?}");
            refused += 1;
        }
        assert_eq!(scratch.read("app"), bytes, "case {case}");
    }
    assert!(
        accepted > 30 && refused > 30,
        "{accepted} accepted, {refused} refused"
    );
}
