//! The copies of the loader that launchers and self-confining executables carry.

use policy_format::executable::elf::Elf;
use policy_format::executable::macho::Universal;
use policy_format::text::escape;
use sandbox_launch::{LOADER, Role};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

/// The bytes of the loader at `path`, with another `role`.
pub fn with_role(path: &Path, role: Role) -> Result<Vec<u8>, String> {
    let name = escape(path);
    let unreadable = |error| format!("cannot read {name}: {error}");
    if !path.metadata().map_err(unreadable)?.is_file() {
        return Err(format!("{name} is not a regular file"));
    }
    let mut bytes = fs::read(path).map_err(unreadable)?;
    let markers = Vec::from_iter(memchr::memmem::find_iter(&bytes, LOADER));
    // Each slice of a universal file has its own marker.
    let slices =
        Universal::slices(&File::open(path).map_err(unreadable)?).map_or(1, |slices| slices.len());
    if markers.len() != slices {
        return Err(format!(
            "{name} is not the loader of this release of sectool"
        ));
    }
    markers
        .into_iter()
        .for_each(|at| bytes[at + LOADER.len() - 1] = role as u8);
    Ok(bytes)
}

/// The loader to embed in an ELF file for `machine`: one of those `given`, or else the installed one.
pub fn to_embed(machine: u16, given: &[PathBuf]) -> Result<Vec<u8>, String> {
    let installed = given
        .is_empty()
        .then(crate::tools::find_loader)
        .and_then(Result::ok);
    for path in given.iter().chain(&installed) {
        let bytes = with_role(path, Role::Embedded)?;
        if File::open(path)
            .is_ok_and(|file| Elf::open(&file).is_ok_and(|it| it.header.e_machine == machine))
        {
            return Ok(bytes);
        }
    }
    let name = if machine == object::elf::EM_AARCH64.0 {
        "aarch64"
    } else {
        "x86_64"
    };
    Err(format!(
        "it needs the loader for Linux on {name}\n  take bin/sandbox-load from this release's {name} archive, and name it with --loader"
    ))
}
