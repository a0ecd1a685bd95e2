//! What makes an ELF file confine itself: new program headers, the entry stub and the loader.
//!
//! The program's memory stays as it was, byte for byte. It gets one more segment, above all its own.

use object::LittleEndian as LE;
use object::elf::{
    EM_AARCH64, EM_X86_64, ET_DYN, FileHeader64, PF_R, PF_X, PT_DYNAMIC, PT_GNU_PROPERTY,
    PT_INTERP, PT_LOAD, PT_PHDR,
};
use object::read::elf::{FileHeader, ProgramHeader as _, SectionHeader as _};
use policy_format::executable::elf::{Elf, ProgramHeader, Start as Header};
use policy_format::executable::is_library;
use policy_format::executable::stub::{
    self, PT_LATER_DYNAMIC, PT_LATER_INTERP, PT_STUB, Parameters, Start,
};

use super::{Error, encode};

const STUB_SECTION: &[u8] = b".sandbox_stub";
const HEADER_SIZE: u64 = 56;
/// The kernel reads at most a page of program headers.
const MAX_HEADERS: usize = 73;
/// Below this, no sum of addresses here overflows.
const MAX_ADDRESS: u64 = 1 << 46;

/// What the stub needs to know of the loader.
struct Loader<'a> {
    stub: &'a [u8],
    start: Start,
    interpreter: Option<&'a [u8]>,
}

impl<'a> Loader<'a> {
    fn parse(bytes: &'a [u8], machine: u16) -> Option<Loader<'a>> {
        let header = FileHeader64::<LE>::parse(bytes)
            .ok()
            .filter(|it| it.e_machine(LE).0 == machine && it.e_type(LE) == ET_DYN)?;
        let (_, section) = header
            .sections(LE, bytes)
            .ok()?
            .section_by_name(LE, STUB_SECTION)?;
        let segments = header.program_headers(LE, bytes).ok()?;
        let first = segments
            .iter()
            .find(|it| it.p_type(LE) == PT_LOAD && it.p_offset(LE) == 0)?;
        Some(Loader {
            stub: section.data(LE, bytes).ok()?,
            start: Start {
                headers: first.p_vaddr(LE).checked_add(header.e_phoff(LE))?,
                header_count: segments.len() as u64,
                entry: header.e_entry(LE),
                interpreter: 0,
            },
            interpreter: segments
                .iter()
                .find_map(|it| it.interpreter(LE, bytes).ok()?),
        })
    }
}

/// Whether `loader` needs a C library on the machine where it runs.
pub fn is_dynamic(loader: &[u8], machine: u16) -> bool {
    Loader::parse(loader, machine).is_some_and(|it| it.interpreter.is_some())
}

/// The largest page that a kernel for the machine of `elf` may have.
pub fn page_size(elf: &Elf) -> Result<u64, Error> {
    match (elf.is_64() && elf.is_little_endian()).then_some(elf.header.e_machine) {
        Some(machine) if machine == EM_X86_64.0 => Ok(4 << 10),
        Some(machine) if machine == EM_AARCH64.0 => Ok(64 << 10),
        _ => Err(Error::NoStub("it is for neither x86-64 nor AArch64")),
    }
}

fn is_load(header: &&ProgramHeader) -> bool {
    header.p_type == PT_LOAD.0
}

/// How the stub starts the program, and where its memory ends.
fn survey(elf: &Elf, headers: &[ProgramHeader]) -> Result<(Start, u64), Error> {
    let (loads, file) = (Vec::from_iter(headers.iter().filter(is_load)), &elf.header);
    let is_sound = |it: &&ProgramHeader| {
        it.p_vaddr < MAX_ADDRESS
            && it.p_memsz < MAX_ADDRESS
            && it.p_filesz <= it.p_memsz
            && it.p_offset < MAX_ADDRESS
    };
    if !loads.iter().all(is_sound) || !loads.is_sorted_by_key(|it| it.p_vaddr) {
        return Err(Error::NoStub(
            "its segments are out of order or out of range",
        ));
    }
    if headers.iter().any(|it| it.p_type == PT_STUB) {
        return Err(Error::Rewritten);
    }
    let has_entry = |it: &&ProgramHeader| {
        it.p_flags & PF_X.0 != 0 && (it.p_vaddr..it.p_vaddr + it.p_filesz).contains(&file.e_entry)
    };
    if file.e_entry == 0 || !loads.iter().any(has_entry) {
        return Err(Error::NoStub(
            "it has no entry point, as a library has none",
        ));
    }
    if is_library(elf)? {
        return Err(Error::NoStub("it is a library"));
    }
    let table = loads.iter().find(|it| {
        it.p_offset <= file.e_phoff
            && file.e_phoff + elf.program_headers_size() <= it.p_offset + it.p_filesz
    });
    let table = table.ok_or(Error::NoStub("it does not load its own program headers"))?;
    let start = Start {
        headers: table.p_vaddr + file.e_phoff - table.p_offset,
        header_count: headers.len() as u64,
        entry: file.e_entry,
        interpreter: 0,
    };
    Ok((
        start,
        loads
            .iter()
            .map(|it| it.p_vaddr + it.p_memsz)
            .fold(0, u64::max),
    ))
}

/// The program's headers for the kernel. Its first `page`, which has the file header, comes from the copy at `copy`.
fn for_kernel(headers: &[ProgramHeader], page: u64, copy: u64) -> Vec<ProgramHeader> {
    let adapt = |header: &ProgramHeader| {
        let mut header = header.clone();
        if is_load(&&header) && header.p_offset < page && header.p_filesz > 0 {
            let (size, mut rest) = (page - header.p_offset, header.clone());
            header.p_offset += copy;
            if rest.p_filesz > size {
                (header.p_filesz, header.p_memsz) = (size, size);
                (rest.p_offset, rest.p_vaddr, rest.p_paddr) =
                    (page, rest.p_vaddr + size, rest.p_paddr.wrapping_add(size));
                (rest.p_filesz, rest.p_memsz) = (rest.p_filesz - size, rest.p_memsz - size);
                return vec![header, rest];
            }
        } else if header.p_type == PT_INTERP.0 {
            header.p_type = PT_LATER_INTERP;
        } else if header.p_type == PT_DYNAMIC.0 {
            header.p_type = PT_LATER_DYNAMIC;
        }
        vec![header]
    };
    // The kernel would apply the program's branch protection to the stub.
    headers
        .iter()
        .filter(|it| it.p_type != PT_GNU_PROPERTY.0)
        .flat_map(adapt)
        .collect()
}

/// What follows `original`, up to the undo record. `start` gets the new entry point and program headers.
pub fn append(
    original: &Elf,
    loader_bytes: &[u8],
    marker: [u8; 32],
    start: &mut Header,
) -> Result<Vec<u8>, Error> {
    let (page, headers) = (page_size(original)?, original.program_headers()?);
    let loader = Loader::parse(loader_bytes, original.header.e_machine).ok_or(Error::NoStub(
        "the loader has no entry stub for its machine, or is not position-independent",
    ))?;
    let (mut program, end) = survey(original, &headers)?;
    let copy = original.len.next_multiple_of(page);
    let (offset, address) = (copy + page, end.next_multiple_of(page));

    let mut table = for_kernel(&headers, page, copy);
    let count = table.len() + 2;
    if count > MAX_HEADERS {
        return Err(Error::NoStub("it has too many program headers"));
    }
    let table_size = count as u64 * HEADER_SIZE;
    let parameters_at = table_size.next_multiple_of(16);
    let mut code = loader.stub.to_vec();
    let mut add_path = |path: &[u8]| {
        let at = stub::SIZE + code.len() as u64;
        code.extend(path.iter().chain(&[0]));
        at
    };
    if let Some(header) = headers.iter().find(|it| it.p_type == PT_INTERP.0) {
        program.interpreter = add_path(&original.read(
            "interpreter's name",
            header.p_offset,
            header.p_filesz.min(4096),
        )?);
    }
    let loader_start = Start {
        interpreter: loader.interpreter.map_or(0, add_path),
        ..loader.start
    };
    let size = parameters_at + stub::SIZE + code.len() as u64;
    let loader_offset = (offset + size).next_multiple_of(page);
    let parameters = Parameters {
        marker,
        own_address: address + parameters_at,
        loader_offset,
        loader_size: loader_bytes.len() as u64,
        program,
        loader: loader_start,
    };

    let part = |p_type, p_flags, at, size, p_align| ProgramHeader {
        p_type,
        p_flags,
        p_offset: offset + at,
        p_vaddr: address + at,
        p_paddr: address + at,
        p_filesz: size,
        p_memsz: size,
        p_align,
    };
    table
        .iter_mut()
        .filter(|it| it.p_type == PT_PHDR.0)
        .for_each(|it| *it = part(PT_PHDR.0, PF_R.0, 0, table_size, 8));
    table.extend([
        part(PT_LOAD.0, PF_R.0 | PF_X.0, 0, size, page),
        part(PT_STUB, PF_R.0, parameters_at, stub::SIZE, 16),
    ]);
    encode::entry(
        start,
        parameters.own_address + stub::SIZE,
        offset,
        count as u16,
    );

    let mut bytes = Vec::new();
    let first_page = original.read("first page", 0, page.min(original.len))?;
    let parts = [
        (copy, &first_page[..]),
        (offset, &encode::program_headers(&table)),
        (
            offset + parameters_at,
            &[parameters.to_bytes(), code].concat(),
        ),
        (loader_offset, loader_bytes),
    ];
    for (at, part) in parts {
        bytes.resize((at - original.len) as usize, 0);
        bytes.extend(part);
    }
    Ok(bytes)
}
