//! Data after the last header, segment and section.

use crate::scratch::Scratch;
use crate::synthetic::{Synthetic, X86_64, with_bun_trailer};

const BARE: Synthetic = Synthetic {
    sections: 0,
    ..X86_64
};

#[test]
fn a_bun_bundle_is_repeated_with_the_new_size() {
    let scratch = Scratch::with(with_bun_trailer(&X86_64.bytes(), b"the bundle"));
    scratch.sectool("embed small.toml app -o stamped").ok();
    let stamped = scratch.read("stamped");
    let size = (stamped.len() as u64).to_le_bytes();
    assert!(stamped.ends_with(&[&b"the bundle\n---- Bun! ----\n"[..], &size].concat()));
    scratch.assert_round_trip();
}

#[test]
fn the_pack_header_of_upx_stays_last() {
    let header = [&b"UPX!"[..], &[7; 32]].concat();
    let scratch = Scratch::with([&BARE.bytes()[..], b"packed", &header].concat());
    scratch.sectool("embed small.toml app -o stamped").ok();
    assert!(scratch.read("stamped").ends_with(&header));
    scratch.assert_round_trip();
}

#[test]
fn an_unknown_trailer_is_refused() {
    let bun_with_a_wrong_size = with_bun_trailer(b"", b"bundle");
    let after_zeros = [&[0; 70_000][..], &[1]].concat();
    for elf in [X86_64, BARE] {
        for trailer in [
            &b"x"[..],
            b"UPX!",
            &bun_with_a_wrong_size,
            &after_zeros,
            &X86_64.bytes(),
        ] {
            let scratch = Scratch::with([&elf.bytes(), trailer].concat());
            let reason = format!("unknown trailer of {} bytes", trailer.len());
            scratch.assert_refused("embed small.toml app", &reason);
        }
    }
}

#[test]
fn data_appended_after_stamping_is_never_dropped() {
    let scratch = Scratch::with(X86_64.bytes());
    scratch
        .sh("$SECTOOL embed small.toml app; echo precious >> app")
        .ok();
    scratch.assert_refused("remove app", "rewritten");
    scratch.assert_refused("embed large.toml app", "unknown trailer of 9 bytes");
}
