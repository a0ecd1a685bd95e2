//! Recovering the original of a stamped file, by its undo record.

use std::fs::File;
use std::os::unix::fs::FileExt;

use policy_format::executable::MAX_STAMP_SIZE;
use policy_format::executable::elf::{Elf, SectionHeader};
use policy_format::executable::stub::Parameters;

use super::damage::unless_damaged;
use super::record::{self, PLAIN, SIZE, WITH_LOADER};
use super::{Error, appendix};

const PART: &str = "stamp";
/// It leaves room for a build with debugging information.
const MAX_LOADER_SIZE: u64 = 512 << 20;

/// The `.sandbox` section, if the section table is whole enough to show one.
pub fn stamp(elf: &Elf) -> Result<Option<SectionHeader>, Error> {
    let Some(sections) = unless_damaged(elf.sections())? else {
        return Ok(None);
    };
    Ok(sections
        .stamp_index()?
        .map(|index| sections.entries[index].clone()))
}

/// What `elf`, which is `file`, was before stamping. `None` unless it is as stamping left it.
pub fn original<'a>(file: &'a File, elf: &Elf) -> Result<Option<Elf<'a>>, Error> {
    let whole = |stamp: &SectionHeader| {
        (SIZE..).contains(&stamp.sh_offset)
            && stamp.sh_size <= MAX_STAMP_SIZE
            && elf.contains(stamp.sh_offset, stamp.sh_size)
    };
    let Some(stamp) = stamp(elf)?.filter(whole) else {
        return Ok(None);
    };
    let found = elf.read(PART, stamp.sh_offset - SIZE, SIZE)?;
    let Some((start, len, version)) = record::parse(&found) else {
        return Ok(None);
    };
    let loader = match version {
        PLAIN => None,
        WITH_LOADER => loader(file, elf)?,
        _ => return Err(Error::NewerLayout(version)),
    };
    let Some(original) = Elf::view(file, len, start)
        .ok()
        .filter(|view| len < stamp.sh_offset && record::of(view, version) == found)
    else {
        return Ok(None);
    };
    // A tool can move or add things and leave the record where it is. Stamping the original again
    // gives this very file only if nothing of the kind has happened.
    let again = match appendix::append(
        file,
        &original,
        &elf.read(PART, stamp.sh_offset, stamp.sh_size)?,
        loader.as_deref(),
    ) {
        Ok(again) => again,
        Err(error @ Error::Executable(policy_format::executable::Error::Io(_))) => {
            return Err(error);
        }
        Err(_) => return Ok(None),
    };
    let same = again.start == elf.start
        && again.image.size() == elf.len
        && has_bytes_at(elf, len, &again.appended)?;
    Ok(same.then_some(original))
}

/// The loader that `elf`, which is `file`, carries.
fn loader(file: &File, elf: &Elf) -> Result<Option<Vec<u8>>, Error> {
    let is_whole = |it: &Parameters| {
        it.loader_size <= MAX_LOADER_SIZE && elf.contains(it.loader_offset, it.loader_size)
    };
    let Some(parameters) = unless_damaged(Parameters::of(elf))?
        .flatten()
        .filter(is_whole)
    else {
        return Ok(None);
    };
    let mut bytes = vec![0; parameters.loader_size as usize];
    file.read_exact_at(&mut bytes, parameters.loader_offset)?;
    Ok(Some(bytes))
}

fn has_bytes_at(elf: &Elf, mut offset: u64, expected: &[u8]) -> Result<bool, Error> {
    for chunk in expected.chunks(64 << 10) {
        if elf.read(PART, offset, chunk.len() as u64)? != chunk {
            return Ok(false);
        }
        offset += chunk.len() as u64;
    }
    Ok(true)
}
