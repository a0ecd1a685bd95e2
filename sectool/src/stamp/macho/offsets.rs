//! Which load commands point into `__LINKEDIT`.

use std::mem::offset_of;

use object::LittleEndian;
use object::macho::*;
use policy_format::executable::Error::Malformed;
use policy_format::executable::macho::Command;

use super::Error;

/// Whether `shift` would find every offset.
pub fn are_known(commands: &[Command]) -> bool {
    commands.iter().all(|command| fields(command).is_some())
}

/// Moves every table at or after `from`, so that `from` becomes `to`.
pub fn shift(commands: &mut [Command], from: u64, to: u64) -> Result<(), Error> {
    for command in commands {
        for &at in fields(command).ok_or(Error::ForeignStamp)? {
            let field = command.0.get_mut(at..).and_then(<[u8]>::first_chunk_mut);
            let field = field.ok_or(Malformed("list of load commands"))?;
            if let Some(beyond) = u64::from(u32::from_le_bytes(*field)).checked_sub(from) {
                let moved = u32::try_from(to + beyond).map_err(|_| Error::NoRoom)?;
                *field = moved.to_le_bytes();
            }
        }
    }
    Ok(())
}

/// Where `command` holds 32-bit file offsets of tables, or `None` if that is not known.
fn fields(command: &Command) -> Option<&'static [usize]> {
    macro_rules! offsets {
        ($layout:ident: $($field:ident),+) => {
            &[$(offset_of!($layout<LittleEndian>, $field)),+]
        };
    }
    Some(match LoadCommandType(command.parse().cmd()) {
        LC_SYMTAB => offsets!(SymtabCommand: symoff, stroff),
        LC_DYSYMTAB => offsets!(DysymtabCommand:
            tocoff, modtaboff, extrefsymoff, indirectsymoff, extreloff, locreloff),
        LC_DYLD_INFO | LC_DYLD_INFO_ONLY => offsets!(DyldInfoCommand:
            rebase_off, bind_off, weak_bind_off, lazy_bind_off, export_off),
        LC_TWOLEVEL_HINTS => offsets!(TwolevelHintsCommand: offset),
        LC_ATOM_INFO
        | LC_CODE_SIGNATURE
        | LC_DATA_IN_CODE
        | LC_DYLD_CHAINED_FIXUPS
        | LC_DYLD_EXPORTS_TRIE
        | LC_DYLIB_CODE_SIGN_DRS
        | LC_FUNCTION_STARTS
        | LC_FUNCTION_VARIANTS
        | LC_FUNCTION_VARIANT_FIXUPS
        | LC_LINKER_OPTIMIZATION_HINT
        | LC_SEGMENT_SPLIT_INFO => offsets!(LinkeditDataCommand: dataoff),
        LC_SEGMENT_64 if command.sections().all(|section| section.nreloc == 0) => &[],
        LC_BUILD_VERSION
        | LC_DYLD_ENVIRONMENT
        | LC_LAZY_LOAD_DYLIB
        | LC_LOAD_DYLIB
        | LC_LOAD_DYLINKER
        | LC_LOAD_UPWARD_DYLIB
        | LC_LOAD_WEAK_DYLIB
        | LC_MAIN
        | LC_REEXPORT_DYLIB
        | LC_RPATH
        | LC_SOURCE_VERSION
        | LC_TARGET_TRIPLE
        | LC_UNIXTHREAD
        | LC_UUID
        | LC_VERSION_MIN_MACOSX => &[],
        _ => return None,
    })
}
