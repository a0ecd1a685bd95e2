//! Files that were stamped in each layout version keep working.
//!
//! Each fixture is stamped with `fixtures/v1.toml`. Never regenerate them.

use policy_format::sealed;

use crate::scratch::Scratch;
use crate::synthetic::{POWERPC, Synthetic, X86_64, with_bun_trailer};

fn assert_opens_and_unstamps(fixture: &[u8], original: &[u8]) {
    let scratch = Scratch::with(fixture);
    scratch.write("v1.toml", include_str!("fixtures/v1.toml"));
    let policy = sealed::open(&scratch.stamp("app").unwrap()).unwrap();
    assert_eq!(sealed::seal(&policy), scratch.sealed("v1.toml"));
    scratch.sectool("remove app").ok();
    assert_eq!(scratch.read("app"), original);
}

#[test]
fn a_version_1_file_with_sections_and_a_trailer_opens_and_unstamps() {
    let original = with_bun_trailer(&X86_64.bytes(), b"bundle");
    assert_opens_and_unstamps(include_bytes!("fixtures/v1-x86-64.elf"), &original);
}

#[test]
fn a_version_1_file_without_sections_opens_and_unstamps() {
    let original = Synthetic {
        sections: 0,
        ..POWERPC
    }
    .bytes();
    assert_opens_and_unstamps(include_bytes!("fixtures/v1-powerpc.elf"), &original);
}

#[test]
fn version_1_signatures_hold_and_each_place_in_a_mach_o_file_is_found() {
    let fixtures: [&[u8]; 3] = [
        include_bytes!("fixtures/v1-signed.elf"),
        include_bytes!("fixtures/v1-thin.macho"),
        include_bytes!("fixtures/v1-codesigned.macho"),
    ];
    for fixture in fixtures {
        let scratch = Scratch::with(fixture);
        scratch.write("v1.toml", include_str!("fixtures/v1.toml"));
        scratch.write("signers", include_str!("fixtures/v1-signers"));
        scratch
            .sectool("verify app --policy v1.toml --signers signers")
            .ok();
        scratch.sectool("remove app --replace-signature").ok();
        assert_eq!(scratch.stamp("app"), None);
    }
}

/// Its loader is a dummy, which only has the section of the entry stub.
#[test]
fn a_version_2_file_opens_and_unstamps() {
    assert_opens_and_unstamps(
        include_bytes!("fixtures/v2-x86-64.elf"),
        include_bytes!("fixtures/v2-original.elf"),
    );
}
