//! The libraries that a Mach-O executable or library loads as it starts.

use super::{Command, Slice, Universal};
use crate::executable::Error;
use object::macho::{LC_LOAD_DYLIB, LC_LOAD_UPWARD_DYLIB, LC_LOAD_WEAK_DYLIB};
use object::macho::{LC_REEXPORT_DYLIB, LC_RPATH, MH_DYLIB, MH_EXECUTE};
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// What any of a file's slices needs. The paths are as written, `@rpath` and the like included.
#[derive(Debug, Default)]
pub struct Needs {
    pub libraries: Vec<PathBuf>,
    pub run_paths: Vec<PathBuf>,
}

pub fn needs(file: &File) -> Result<Needs, Error> {
    let mut found = None;
    for range in Universal::slices(file)? {
        let slice = match Slice::open_as(file, range, &[MH_EXECUTE, MH_DYLIB]) {
            Err(Error::UnsupportedMachO) => continue,
            slice => slice?,
        };
        let needs = found.get_or_insert_with(Needs::default);
        for command in &slice.commands {
            match command.kind() {
                LC_LOAD_DYLIB | LC_LOAD_WEAK_DYLIB | LC_REEXPORT_DYLIB | LC_LOAD_UPWARD_DYLIB => {
                    needs.libraries.extend(path(command))
                }
                LC_RPATH => needs.run_paths.extend(path(command)),
                _ => {}
            }
        }
    }
    found.ok_or(Error::UnsupportedMachO)
}

/// Each of these commands has the offset of its path right after its type and size.
fn path(command: &Command) -> Option<PathBuf> {
    let offset = u32::from_le_bytes(*command.0.get(8..)?.first_chunk()?);
    let text = command.0.get(offset as usize..)?;
    Some(OsStr::from_bytes(text.split(|byte| *byte == 0).next()?).into())
}
