//! Writing Apple's code signature, ad hoc: the hash of each page, with no certificate. An arm64 Mac
//! runs nothing without one.

use object::macho::{self, CS_ADHOC, CS_LINKER_SIGNED, CsCodeDirectoryV0, CsFlags, CsSlot};
use object::write::macho::{CodeDirectory, CodeSignatureEncoder};
use object::{BigEndian as BE, pod};
use policy_format::executable::Error::Malformed;
use policy_format::executable::macho::{Slice, name};
use ring::digest::{SHA256, digest};

use super::identity::Identity;
use super::{Error, Image, Piece};
use crate::stamp::pages::{PAGE, PAGE_BITS, Pages};

const HASH_SIZE: usize = 32;

/// Appends a signature for `image`, whose size fits 32 bits, with room for the page hashes.
pub fn append(identity: &Identity, slice: &Slice, image: &mut Image) -> Result<(), Error> {
    let (encoder, code_size) = (CodeSignatureEncoder, image.size());
    let directory = directory(identity, slice, code_size)?;
    let hashes_size = code_size.div_ceil(PAGE) * HASH_SIZE as u64;
    let mut blobs = identity.blobs.clone();
    if identity.flags & CS_LINKER_SIGNED.0 == 0 {
        // `codesign` writes an empty list of certificates.
        let blob = blobs.entry(macho::CSSLOT_SIGNATURESLOT.0).or_default();
        encoder.generic_blob(
            blob,
            macho::CSMAGIC_BLOBWRAPPER,
            encoder.generic_blob_size(),
        );
    }
    let (count, mut index) = (blobs.len() as u32 + 1, Vec::new());
    let mut end = encoder.super_blob_size() + encoder.blob_index_size() * count;
    encoder.blob_index(&mut index, macho::CSSLOT_CODEDIRECTORY, end);
    end += directory.len() as u32 + hashes_size as u32;
    for (slot, blob) in &blobs {
        encoder.blob_index(&mut index, CsSlot(*slot), end);
        end += blob.len() as u32;
    }
    let mut header = Vec::new();
    encoder.signature_super_blob(&mut header, end, count);
    image.push(Piece::New([header, index, directory].concat()));
    image.pages.push(Pages {
        code: 0..code_size,
        hashes: image.size(),
    });
    image.push(Piece::Zeros(hashes_size));
    (blobs.into_values()).for_each(|blob| image.push(Piece::New(blob)));
    Ok(())
}

/// The code directory, up to the page hashes that end it.
fn directory(identity: &Identity, slice: &Slice, code_size: u64) -> Result<Vec<u8>, Error> {
    let (_, text) = slice
        .segment(name("__TEXT"))?
        .ok_or(Malformed("__TEXT segment"))?;
    let (blobs, external) = (&identity.blobs, &identity.external_hashes);
    let hash = |slot: u32| match (blobs.get(&slot), external.get(&slot)) {
        (Some(blob), _) => digest(&SHA256, blob).as_ref().to_vec(),
        (None, hash) => hash.cloned().unwrap_or(vec![0; HASH_SIZE]),
    };
    let n_special_slots = *blobs.keys().chain(external.keys()).max().unwrap_or(&0);
    let n_code_slots = code_size.div_ceil(PAGE) as u32;
    // The fields that `object` does not know: the runtime's version, and an unused offset.
    let runtime = identity.runtime.iter().flat_map(|version| [*version, 0]);
    let runtime: Vec<u8> = runtime.flat_map(u32::to_be_bytes).collect();
    let (encoder, version) = (CodeSignatureEncoder, macho::CS_SUPPORTSEXECSEG);
    let ident_offset = encoder.code_directory_size(version) + runtime.len() as u32;
    let identifier = [&identity.identifier[..], &[0]].concat();
    let hash_offset = ident_offset + identifier.len() as u32 + n_special_slots * HASH_SIZE as u32;

    let mut bytes = Vec::new();
    let fields = CodeDirectory {
        length: hash_offset + n_code_slots * HASH_SIZE as u32,
        version,
        flags: CsFlags(identity.flags | CS_ADHOC.0),
        hash_offset,
        ident_offset,
        n_special_slots,
        n_code_slots,
        code_limit: u32::try_from(code_size).map_err(|_| Error::NoRoom)?.into(),
        hash_size: HASH_SIZE as u8,
        hash_type: macho::CS_HASHTYPE_SHA256,
        page_size: PAGE_BITS,
        exec_seg_base: text.fileoff,
        exec_seg_limit: text.filesize,
        exec_seg_flags: identity.segment_flags,
        ..CodeDirectory::default()
    };
    encoder.code_directory(&mut bytes, &fields);
    if identity.runtime.is_some() {
        let (header, _) =
            pod::from_bytes_mut::<CsCodeDirectoryV0>(&mut bytes).expect("it has room");
        header.version.set(BE, macho::CS_SUPPORTSRUNTIME);
    }
    bytes.extend(runtime.into_iter().chain(identifier));
    // The special slots count backwards from the first page's hash.
    bytes.extend((1..=n_special_slots).rev().flat_map(hash));
    Ok(bytes)
}
