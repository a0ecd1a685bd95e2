//! The libraries that a Mach-O executable or library loads as it starts.

use super::{Command, Slice, Universal};
use crate::executable::Error;
use goblin::mach::header::{MH_DYLIB, MH_EXECUTE};
use goblin::mach::load_command::CommandVariant::{
    LoadDylib, LoadUpwardDylib, LoadWeakDylib, ReexportDylib, Rpath,
};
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
            match command.parse() {
                LoadDylib(it) | LoadWeakDylib(it) | ReexportDylib(it) | LoadUpwardDylib(it) => {
                    needs.libraries.extend(path(command, it.dylib.name))
                }
                Rpath(it) => needs.run_paths.extend(path(command, it.path)),
                _ => {}
            }
        }
    }
    found.ok_or(Error::UnsupportedMachO)
}

/// The path at `offset` in `command`.
fn path(command: &Command, offset: u32) -> Option<PathBuf> {
    let text = command.0.get(offset as usize..)?;
    Some(OsStr::from_bytes(text.split(|byte| *byte == 0).next()?).into())
}
