//! File systems that ignore case, on which `.ENV` opens `.env`.

use crate::glob::{Atom, Part};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

fn fold_bytes(bytes: &[u8]) -> Vec<u8> {
    match str::from_utf8(bytes) {
        // Going through upper case also folds letters such as `ſ`, which have no lower case of their own.
        Ok(text) if !text.is_ascii() => {
            let letters = text.chars().flat_map(char::to_uppercase);
            String::from_iter(letters.flat_map(char::to_lowercase)).into()
        }
        _ => bytes.to_ascii_lowercase(),
    }
}

pub fn fold(path: &Path) -> PathBuf {
    let bytes = path.as_os_str().as_bytes();
    let folded = match bytes.is_ascii() {
        true => bytes.to_ascii_lowercase(),
        false => Vec::from_iter(bytes.split(|it| *it == b'/').map(fold_bytes)).join(&b'/'),
    };
    OsStr::from_bytes(&folded).into()
}

pub fn fold_part(part: &Part) -> Part {
    let Part::Name(atoms) = part else {
        return Part::AnyDepth;
    };
    let byte = |atom: &Atom| match atom {
        Atom::Byte(byte) => Some(*byte),
        _ => None,
    };
    if atoms.iter().filter_map(byte).all(|it| it.is_ascii()) {
        let lower =
            |atom: &Atom| byte(atom).map_or(*atom, |it| Atom::Byte(it.to_ascii_lowercase()));
        return Part::Name(atoms.iter().map(lower).collect());
    }
    let runs = atoms.chunk_by(|a, b| byte(a).and(byte(b)).is_some());
    let folded = runs.flat_map(
        |run| match run.iter().map(byte).collect::<Option<Vec<_>>>() {
            Some(text) => fold_bytes(&text).into_iter().map(Atom::Byte).collect(),
            None => run.to_vec(),
        },
    );
    Part::Name(folded.collect())
}

/// Whether a directory on the way to `path` finds its entries under another case.
pub fn ignores_case(path: &Path) -> bool {
    let identity = |path: &Path| path.symlink_metadata().ok().map(|it| (it.dev(), it.ino()));
    let has_other_case = |entry: &Path| {
        let name = entry.file_name()?;
        let cases = [name.to_ascii_uppercase(), name.to_ascii_lowercase()];
        let other = cases.into_iter().find(|other| other != name)?;
        Some(identity(entry)? == identity(&entry.with_file_name(other)).unwrap_or_default())
    };
    let any_entry = |dir: &Path| {
        let mut entries = dir.read_dir().ok()?.flatten();
        entries.find_map(|entry| has_other_case(&entry.path()))
    };
    path.ancestors().any(|entry| {
        let verdict = has_other_case(entry).or_else(|| any_entry(entry.parent()?));
        verdict == Some(true)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folding_covers_letters_outside_ascii() {
        assert_eq!(
            fold("/É/ſECRET.\u{212a}EY".as_ref()),
            Path::new("/é/secret.key")
        );
    }
}
