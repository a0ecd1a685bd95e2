//! `--replace-signature` leaves nothing that needs the vendor's certificate. No Mac has run the result.

use crate::macho::{CODESIGNED, find, slices};
use crate::scratch::Scratch;

const DIRECTORY: &[u8] = b"\xfa\xde\x0c\x02";
const XML: &[u8] = b"\xfa\xde\x71\x71";
const DER: &[u8] = b"\xfa\xde\x71\x72";
const NO_VALIDATION: &str = "com.apple.security.cs.disable-library-validation";
const AD_HOC: u32 = 0x2;
const REQUIRE_LV: u32 = 0x2000;
const RUNTIME: u32 = 0x10000;

/// The contents of the blob that starts with `magic`.
fn blob<'a>(slice: &'a [u8], magic: &[u8]) -> Option<&'a [u8]> {
    let blob = &slice[find(slice, magic)?..];
    Some(&blob[8..u32::from_be_bytes(blob[4..8].try_into().unwrap()) as usize])
}

/// The first slice of the signed fixture, with other flags and entitlements. Its hashes are stale,
/// but stamping does not check them.
fn signed(flags: u32, entitlements: &str) -> Vec<u8> {
    let mut slice = CODESIGNED[slices(&Scratch::with(CODESIGNED), "app").remove(0)].to_vec();
    let (at, size) = (
        find(&slice, XML).unwrap() + 8,
        blob(&slice, XML).unwrap().len(),
    );
    let xml = format!(
        "{:size$}",
        format!("<plist><dict>{entitlements}</dict></plist>")
    );
    slice[at..][..size].copy_from_slice(xml.as_bytes());
    let at = find(&slice, DIRECTORY).unwrap() + 12;
    slice[at..][..4].copy_from_slice(&flags.to_be_bytes());
    slice
}

/// The stamped slice, its flags, and the notes.
fn replaced(slice: Vec<u8>) -> (Vec<u8>, u32, String) {
    let scratch = Scratch::with(slice);
    let run = scratch.sectool("embed small.toml app --replace-signature");
    let slice = scratch.read("app");
    let flags = blob(&slice, DIRECTORY).unwrap()[4..8].try_into().unwrap();
    (slice, u32::from_be_bytes(flags), run.ok().stderr)
}

#[test]
fn restricted_entitlements_are_dropped_and_named() {
    let (slice, _, notes) = replaced(signed(
        0,
        "<key>keychain-access-groups</key><array/><key>com.apple.developer.homekit</key><true/>\
         <key>com.apple.security.application-groups</key><array><string>a&amp;b</string></array>",
    ));
    assert!(
        notes.contains("dropped: keychain-access-groups, com.apple.developer.homekit"),
        "{notes}"
    );
    assert_eq!(find(&slice, b"keychain").or(find(&slice, b"homekit")), None);
    assert!(find(blob(&slice, XML).unwrap(), b"<string>a&amp;b</string>").is_some());
    let der = b"\x70\x35\x02\x01\x01\xb0\x30\x30\x2e\x0c\x25com.apple.security.application-groups\x30\x05\x0c\x03a&b";
    assert_eq!(blob(&slice, DER), Some(&der[..]));

    let (slice, ..) = replaced(signed(
        0,
        "<key>com.apple.application-identifier</key><string/>",
    ));
    assert_eq!(blob(&slice, XML).or(blob(&slice, DER)), None);
}

#[test]
fn library_validation_is_turned_off_and_the_hardened_runtime_stays() {
    let [off, on] = ["true", "false"].map(|value| format!("<key>{NO_VALIDATION}</key><{value}/>"));
    for (flags, entitlements, is_noted) in [
        (RUNTIME, "", true),
        (RUNTIME, &on, true),
        (RUNTIME, &off, false),
        (RUNTIME | REQUIRE_LV, &off, true),
        (REQUIRE_LV, "", true),
        (0, "", false),
    ] {
        let (slice, new_flags, notes) = replaced(signed(flags, entitlements));
        assert_eq!(new_flags, flags & RUNTIME | AD_HOC);
        assert_eq!(notes.contains("library validation"), is_noted, "{notes}");
        let is_true = [NO_VALIDATION.as_bytes(), b"\x01\x01\xff"].concat();
        let in_der = blob(&slice, DER).and_then(|der| find(der, &is_true));
        let in_xml = blob(&slice, XML).and_then(|xml| find(xml, b"validation</key>\n\t<true/>"));
        assert_eq!(
            [in_der.is_some(), in_xml.is_some()],
            [flags & RUNTIME != 0; 2]
        );
    }
}

#[test]
fn launch_and_library_constraints_are_dropped() {
    for slot in 8..=11 {
        let mut slice = signed(0, "");
        // The DER entitlements stand in for a constraint: only their slot in the index changes.
        let index = find(&slice, b"\xfa\xde\x0c\xc0").unwrap() + 12;
        let entry = slice[index..]
            .chunks(8)
            .position(|it| it[..4] == [0, 0, 0, 7]);
        slice[index + 8 * entry.unwrap() + 3] = slot;
        let (slice, _, notes) = replaced(slice);
        assert_eq!(blob(&slice, DER), None);
        assert!(notes.contains("constraints are dropped"), "{notes}");
    }
}

#[test]
fn an_ad_hoc_signature_keeps_its_entitlements_and_flags() {
    let flags = AD_HOC | RUNTIME | REQUIRE_LV;
    let before = signed(flags, "<key>keychain-access-groups</key><array/>");
    let (after, new_flags, _) = replaced(before.clone());
    assert_eq!((blob(&after, XML), new_flags), (blob(&before, XML), flags));
}

#[test]
fn entitlements_that_cannot_be_read_are_a_refusal() {
    Scratch::with(signed(RUNTIME, "<key>")).assert_refused(
        "embed small.toml app --replace-signature",
        "entitlements is damaged",
    );
}
