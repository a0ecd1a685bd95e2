//! The loader's trust roots. They are read at launch, before the program could change a file, and
//! kept as PEM text: parsing them can wait for the first connection. A run with no CA sends no
//! secret, so there the system's bundle is only opened at launch.

use crate::config::Env;
use memchr::memmem;
use std::fs;

const BEGIN: &[u8] = b"-----BEGIN CERTIFICATE-----";
const END: &[u8] = b"-----END CERTIFICATE-----";

/// Debian and Arch, Fedora, older Red Hat, SUSE, Alpine.
#[cfg(not(target_os = "macos"))]
const SYSTEM_BUNDLES: [&str; 5] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

/// The roots in `SSL_CERT_FILE`, or else the system's; and those in `SSL_CERT_DIR`. As in OpenSSL,
/// the directories add to the file and do not replace it. So do the files that the variables in `more` name.
pub fn read(more: &[&str], env: Env) -> Result<Vec<u8>, String> {
    let [file, dirs] =
        ["SSL_CERT_FILE", "SSL_CERT_DIR"].map(|name| env(name).filter(|v| !v.is_empty()));
    let mut others =
        std::collections::BTreeSet::from_iter(more.iter().filter_map(|name| env(name)));
    others.retain(|it| Some(it) != file.as_ref() && std::path::Path::new(it).is_file());
    let mut roots = match file {
        Some(file) => fs::read(file).map_err(|error| format!("$SSL_CERT_FILE: {error}"))?,
        None => of_system(),
    };
    for dir in dirs.iter().flat_map(std::env::split_paths) {
        roots.extend(in_directory(&dir));
    }
    for text in others.iter().flat_map(fs::read) {
        // Users often point several variables at copies of one bundle.
        if text != roots {
            roots.extend([b"\n", &text[..]].concat());
        }
    }
    keep_certificates(&mut roots);
    match roots.is_empty() {
        true => Err("there are no trusted certificates; name some in $SSL_CERT_FILE".into()),
        false => Ok(roots),
    }
}

/// The system's bundle, if it has all the roots. Most runs never read it.
#[cfg(not(target_os = "macos"))]
pub fn open_only_bundle(more: &[&str], env: Env) -> Option<fs::File> {
    let mut names = ["SSL_CERT_FILE", "SSL_CERT_DIR"].iter().chain(more);
    let is_only = names.all(|name| env(name).is_none());
    is_only.then(|| {
        SYSTEM_BUNDLES
            .iter()
            .find_map(|path| fs::File::open(path).ok())
    })?
}

#[cfg(target_os = "macos")]
pub fn open_only_bundle(_: &[&str], _: Env) -> Option<fs::File> {
    None
}

#[cfg(not(target_os = "macos"))]
fn of_system() -> Vec<u8> {
    let bundle = SYSTEM_BUNDLES.iter().find_map(|path| fs::read(path).ok());
    bundle.unwrap_or_else(|| in_directory("/etc/ssl/certs".as_ref()))
}

#[cfg(target_os = "macos")]
fn of_system() -> Vec<u8> {
    let roots = rustls_native_certs::load_native_certs().certs;
    roots.iter().flat_map(|root| to_pem(root)).collect()
}

/// Such a directory often holds dangling links, files that only root may read, and each
/// certificate under several names.
fn in_directory(dir: &std::path::Path) -> Vec<u8> {
    let paths = fs::read_dir(dir).into_iter().flatten().flatten();
    let files = paths
        .map(|entry| entry.path())
        .filter(|path| path.is_file());
    let texts: std::collections::BTreeSet<_> = files.flat_map(fs::read).collect();
    let separated = texts.iter().flat_map(|text| [b"\n", text.as_slice()]);
    separated.collect::<Vec<_>>().concat()
}

/// The program gets to read this text, and a PEM file may hold private keys too.
fn keep_certificates(text: &mut Vec<u8>) {
    // With this, every block has a byte after it that can become a line break.
    text.push(b'\n');
    let (begin, dashes) = (memmem::Finder::new(BEGIN), memmem::Finder::new(b"-----"));
    let (mut kept, mut at) = (0, 0);
    while let Some(start) = begin.find(&text[at..]).map(|found| at + found) {
        at = start + BEGIN.len();
        at += dashes.find(&text[at..]).unwrap_or(0);
        if text[at..].starts_with(END) {
            at += END.len() + 1;
            text.copy_within(start..at, kept);
            kept += at - start;
            text[kept - 1] = b'\n';
        }
    }
    text.truncate(kept);
}

pub fn to_pem(certificate: &[u8]) -> Vec<u8> {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let encoded = BASE64_STANDARD.encode(certificate);
    let lines = [BEGIN].into_iter().chain(encoded.as_bytes().chunks(64));
    let lines = lines.chain([END]).flat_map(|line| [line, b"\n"]);
    lines.flatten().copied().collect()
}

/// The certificates in `pem` as a Java keystore. Java checks its digest only if it is given the password.
pub fn to_keystore(pem: &[u8]) -> Vec<u8> {
    use rustls::pki_types::{CertificateDer, pem::PemObject};
    const MAGIC_AND_VERSION: [u8; 8] = [0xfe, 0xed, 0xfe, 0xed, 0, 0, 0, 2];
    const TRUSTED_CERTIFICATE: [u8; 4] = [0, 0, 0, 2];
    let text = |it: &str| [&(it.len() as u16).to_be_bytes(), it.as_bytes()].concat();
    let count = |it: usize| (it as u32).to_be_bytes();
    let certificates = Vec::from_iter(CertificateDer::pem_slice_iter(pem).flatten());
    let mut store = [&MAGIC_AND_VERSION[..], &count(certificates.len())].concat();
    for (number, der) in certificates.iter().enumerate() {
        let (alias, date) = (text(&number.to_string()), [0; 8]);
        store.extend(
            [
                &TRUSTED_CERTIFICATE[..],
                &alias,
                &date,
                &text("X.509"),
                &count(der.len()),
                der,
            ]
            .concat(),
        );
    }
    let password = Vec::from_iter("changeit".encode_utf16().flat_map(u16::to_be_bytes));
    let signed = [&password, &b"Mighty Aphrodite"[..], &store].concat();
    store.extend(ring::digest::digest(&ring::digest::SHA1_FOR_LEGACY_USE_ONLY, &signed).as_ref());
    store
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_certificates_are_kept() {
        let [one, two] = [b"one", b"two"].map(|der| to_pem(der));
        let key = b"\n-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n";
        let mut text = [b"# note\n", &one[..], BEGIN, key, END, two.trim_ascii_end()].concat();
        keep_certificates(&mut text);
        assert_eq!(text, [one, two].concat());
    }
}
