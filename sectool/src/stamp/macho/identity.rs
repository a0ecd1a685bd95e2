//! What a new ad-hoc code signature takes over from the one that it replaces.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use object::macho::{self, CS_ADHOC, CS_LINKER_SIGNED, CS_REQUIRE_LV, CS_RUNTIME};
use object::macho::{CsBlobIndex, CsCodeDirectoryV0, CsGenericBlob, CsSlot, CsSuperBlob};
use object::read::macho::CodeDirectory;
use object::write::macho::CodeSignatureEncoder;
use object::{BigEndian as BE, Pod, U32, pod};
use policy_format::executable::Error::Malformed;
use policy_format::executable::macho::Slice;
use policy_format::text::escape;

use super::Error;
use super::entitlements::Entitlements;

const PART: &str = "code signature";
const MAX_BLOBS: u32 = 32;
/// The slots whose blobs the code directory hashes: requirements, entitlements and constraints.
const SPECIAL: RangeInclusive<u32> = macho::CSSLOT_INFOSLOT.0..=macho::CSSLOT_LIBRARY_CONSTRAINT.0;
const CONSTRAINTS: RangeInclusive<u32> =
    macho::CSSLOT_LAUNCH_CONSTRAINT_SELF.0..=macho::CSSLOT_LIBRARY_CONSTRAINT.0;

pub struct Identity {
    pub identifier: Vec<u8>,
    pub flags: u32,
    pub segment_flags: macho::CsExecSegFlags,
    /// The version of the hardened runtime.
    pub runtime: Option<u32>,
    /// By slot.
    pub blobs: BTreeMap<u32, Vec<u8>>,
    /// The hashes of what lies outside the signature, by slot: Info.plist and a bundle's resources.
    pub external_hashes: BTreeMap<u32, Vec<u8>>,
    /// The identifier, escaped, if the old signature was made with a certificate.
    pub vendor: Option<String>,
    /// What had to change because the certificate is gone.
    pub notes: Vec<String>,
}

impl Default for Identity {
    /// The identity that a linker gives. `codesign` replaces such a signature without `--force`.
    fn default() -> Self {
        Self {
            identifier: b"a.out".into(),
            flags: CS_LINKER_SIGNED.0,
            segment_flags: macho::CS_EXECSEG_MAIN_BINARY,
            runtime: None,
            blobs: BTreeMap::new(),
            external_hashes: BTreeMap::new(),
            vendor: None,
            notes: Vec::new(),
        }
    }
}

impl Identity {
    /// Reads the signature in `range` of `slice`, all but its page hashes and certificates.
    pub fn read(slice: &Slice, range: &Range<u64>) -> Result<Self, Error> {
        let signature = Reader { slice, range };
        let header: CsSuperBlob = signature.value(0)?;
        let count = header.count.get(BE);
        if header.magic.get(BE) != macho::CSMAGIC_EMBEDDED_SIGNATURE || count > MAX_BLOBS {
            return Err(Malformed(PART).into());
        }
        let (mut identity, mut directories) = (Self::default(), Vec::new());
        for index in 0..count {
            let at = size_of::<CsSuperBlob>() + size_of::<CsBlobIndex>() * index as usize;
            let entry: CsBlobIndex = signature.value(at as u32)?;
            let (slot, at) = (entry.slot.get(BE), entry.offset.get(BE));
            if slot == macho::CSSLOT_CODEDIRECTORY || slot.is_alternate_codedirectory() {
                let header: CsCodeDirectoryV0 = signature.value(at)?;
                let bytes = signature.bytes(at, header.hash_offset.get(BE))?;
                directories.push((header.hash_type, bytes));
            } else if SPECIAL.contains(&slot.0) {
                let length = signature.value::<CsGenericBlob>(at)?.length.get(BE);
                if (length as usize) < size_of::<CsGenericBlob>() {
                    return Err(Malformed(PART).into());
                }
                identity.blobs.insert(slot.0, signature.bytes(at, length)?);
            }
        }
        // An old signature has a directory for SHA-1 first.
        let best = directories
            .iter()
            .find(|it| it.0 == macho::CS_HASHTYPE_SHA256);
        (best.or(directories.first()))
            .and_then(|(_, directory)| identity.copy_from(directory))
            .ok_or(Malformed(PART))?;
        if identity.flags & CS_ADHOC.0 == 0 {
            identity.drop_certificate()?;
        }
        Ok(identity)
    }

    /// `bytes` are a code directory, up to its page hashes.
    fn copy_from(&mut self, bytes: &[u8]) -> Option<()> {
        let directory = CodeDirectory::parse(bytes).ok()?;
        self.flags = directory.header().flags.get(BE).0;
        self.identifier = directory.ident().ok()?.into();
        if let Some(segment) = directory.exec_seg() {
            self.segment_flags = segment.exec_seg_flags.get(BE);
        }
        if directory.version() >= macho::CS_SUPPORTSRUNTIME {
            // This field follows the last one that `object` knows.
            let at = CodeSignatureEncoder.code_directory_size(macho::CS_SUPPORTSEXECSEG);
            let (runtime, _) = pod::from_bytes::<U32<BE>>(bytes.get(at as usize..)?).ok()?;
            self.runtime = Some(runtime.get(BE));
        }
        if directory.header().hash_type == macho::CS_HASHTYPE_SHA256 {
            for slot in [macho::CSSLOT_INFOSLOT, macho::CSSLOT_RESOURCEDIR] {
                if slot.0 <= directory.header().n_special_slots.get(BE) {
                    let hash: [u8; 32] = directory.special_hash(slot).ok()?.try_into().ok()?;
                    self.external_hashes.insert(slot.0, hash.into());
                }
            }
        }
        Some(())
    }

    /// Takes out all that depends on the vendor's certificate or Team ID. An ad-hoc signature has
    /// neither, so macOS would refuse to start the program, or to load its libraries.
    fn drop_certificate(&mut self) -> Result<(), Error> {
        self.vendor = Some(escape(&*String::from_utf8_lossy(&self.identifier)));
        let (mut empty, encoder) = (Vec::new(), CodeSignatureEncoder);
        encoder.requirements_super_blob(&mut empty, encoder.super_blob_size(), 0);
        self.blobs.insert(macho::CSSLOT_REQUIREMENTS.0, empty);

        if self.blobs.extract_if(CONSTRAINTS, |_, _| true).count() > 0 {
            self.notes
                .push("its launch and library constraints are dropped, because they can ask for its vendor's Team ID".into());
        }

        let xml = self.contents(macho::CSSLOT_ENTITLEMENTS);
        if xml.is_none() && self.contents(macho::CSSLOT_DER_ENTITLEMENTS).is_some() {
            return Err(Malformed(PART).into());
        }
        let mut entitlements = Entitlements::read(xml)?;
        let restricted = entitlements.remove_restricted();
        if !restricted.is_empty() {
            self.notes.push(format!(
                "these entitlements need its vendor's provisioning profile, and are dropped: {}",
                escape(restricted.join(", "))
            ));
        }
        // The hardened runtime implies library validation, unless an entitlement turns that off.
        let was_implied =
            self.flags & CS_RUNTIME.0 != 0 && entitlements.disable_library_validation();
        if was_implied || self.flags & CS_REQUIRE_LV.0 != 0 {
            self.flags &= !CS_REQUIRE_LV.0;
            self.notes
                .push("library validation is turned off: with no Team ID, the program could load only Apple's libraries".into());
        }
        self.blobs.remove(&macho::CSSLOT_ENTITLEMENTS.0);
        self.blobs.remove(&macho::CSSLOT_DER_ENTITLEMENTS.0);
        if let Some((xml, der)) = entitlements.encode()? {
            self.set_blob(
                macho::CSSLOT_ENTITLEMENTS,
                macho::CSMAGIC_EMBEDDED_ENTITLEMENTS,
                &xml,
            );
            self.set_blob(
                macho::CSSLOT_DER_ENTITLEMENTS,
                macho::CSMAGIC_EMBEDDED_DER_ENTITLEMENTS,
                &der,
            );
        }
        Ok(())
    }

    fn contents(&self, slot: CsSlot) -> Option<&[u8]> {
        Some(&self.blobs.get(&slot.0)?[size_of::<CsGenericBlob>()..])
    }

    fn set_blob(&mut self, slot: CsSlot, magic: u32, contents: &[u8]) {
        let (mut blob, length) = (Vec::new(), size_of::<CsGenericBlob>() + contents.len());
        CodeSignatureEncoder.generic_blob(&mut blob, magic, length as u32);
        blob.extend(contents);
        self.blobs.insert(slot.0, blob);
    }
}

/// Reads parts of a signature, which as a whole grows with the executable.
struct Reader<'a> {
    slice: &'a Slice<'a>,
    range: &'a Range<u64>,
}

impl Reader<'_> {
    fn bytes(&self, offset: u32, size: u32) -> Result<Vec<u8>, Error> {
        let (start, size) = (self.range.start + u64::from(offset), u64::from(size));
        match start + size <= self.range.end {
            true => Ok(self.slice.read(PART, start, size)?),
            false => Err(Malformed(PART).into()),
        }
    }

    fn value<T: Pod>(&self, offset: u32) -> Result<T, Error> {
        let bytes = self.bytes(offset, size_of::<T>() as u32)?;
        Ok(*pod::from_bytes(&bytes).expect("it has this size").0)
    }
}
