//! The entitlements in a code signature: a property list, stored both as XML and as DER.

use plist::{Dictionary, Value};
use policy_format::executable::Error::{Malformed, TooLarge};
use yasna::{DERWriter, Tag};

use super::Error;

const PART: &str = "list of entitlements";
/// It also bounds the depth of nesting.
const MAX_SIZE: usize = 32 << 10;

const PREFIX: &str = "com.apple.security.";
/// After `PREFIX`, the entitlements that need no provisioning profile. A final dot makes one a
/// family. Apple's technote TN3125 names the first two, the App Sandbox and the hardened runtime.
/// Leaving a harmless one out costs a feature; keeping a restricted one has the program killed.
const UNRESTRICTED: [&str; 16] = [
    "get-task-allow",
    "application-groups",
    // The hardened runtime, and the resources that it and the App Sandbox open.
    "cs.",
    "automation.",
    "device.",
    "personal-information.",
    // The App Sandbox.
    "app-sandbox",
    "assets.",
    "files.",
    "inherit",
    "network.",
    "print",
    "scripting-targets",
    "temporary-exception.",
    // Virtual machines.
    "hypervisor",
    "virtualization",
];
const DISABLE_LIBRARY_VALIDATION: &str = "com.apple.security.cs.disable-library-validation";

pub struct Entitlements(Dictionary);

/// The XML, and the DER.
type Encoded = (Vec<u8>, Vec<u8>);

impl Entitlements {
    pub fn read(xml: Option<&[u8]>) -> Result<Self, Error> {
        let Some(xml) = xml else {
            return Ok(Self(Dictionary::new()));
        };
        if xml.len() > MAX_SIZE {
            return Err(TooLarge(PART, MAX_SIZE as u64).into());
        }
        let found = Value::from_reader_xml(xml).ok();
        Ok(Self(
            found
                .and_then(Value::into_dictionary)
                .ok_or(Malformed(PART))?,
        ))
    }

    /// Removes those that an ad-hoc signature cannot carry, and returns their names.
    pub fn remove_restricted(&mut self) -> Vec<String> {
        let restricted = self.0.keys().filter(|name| !is_unrestricted(name));
        let restricted = restricted.cloned().collect();
        self.0.retain(|name, _| is_unrestricted(name));
        restricted
    }

    /// Returns whether that is a change.
    pub fn disable_library_validation(&mut self) -> bool {
        let before = self
            .0
            .insert(DISABLE_LIBRARY_VALIDATION.into(), true.into());
        before != Some(true.into())
    }

    /// `None` if there are no entitlements.
    pub fn encode(self) -> Result<Option<Encoded>, Error> {
        if self.0.is_empty() {
            return Ok(None);
        }
        let (all, mut xml) = (Value::Dictionary(self.0), Vec::new());
        all.to_writer_xml(&mut xml).map_err(|_| Malformed(PART))?;
        let der = yasna::try_construct_der(|out| {
            out.write_tagged_implicit(Tag::application(16), |out| {
                out.write_sequence(|fields| {
                    const VERSION: u8 = 1;
                    fields.next().write_u8(VERSION);
                    write_der(fields.next(), &all)
                })
            })
        })?;
        Ok(Some((xml, der)))
    }
}

fn is_unrestricted(name: &str) -> bool {
    name.strip_prefix(PREFIX).is_some_and(|name| {
        let matches = |it: &&str| name == *it || it.ends_with('.') && name.starts_with(it);
        UNRESTRICTED.iter().any(matches)
    })
}

/// Writes `value` as `codesign` does: a dictionary is a list of pairs, sorted by key.
fn write_der(out: DERWriter, value: &Value) -> Result<(), Error> {
    match value {
        Value::Boolean(value) => out.write_bool(*value),
        Value::String(text) => out.write_utf8_string(text),
        Value::Integer(number) => out.write_i64(number.as_signed().ok_or(Malformed(PART))?),
        Value::Array(items) => out.write_sequence(|list| {
            items
                .iter()
                .try_for_each(|item| write_der(list.next(), item))
        })?,
        Value::Dictionary(entries) => {
            let mut entries = Vec::from_iter(entries);
            entries.sort_by_key(|(key, _)| *key);
            out.write_tagged_implicit(Tag::context(16), |out| {
                out.write_sequence(|list| {
                    entries.into_iter().try_for_each(|(key, value)| {
                        list.next().write_sequence(|pair| {
                            pair.next().write_utf8_string(key);
                            write_der(pair.next(), value)
                        })
                    })
                })
            })?
        }
        _ => return Err(Malformed(PART).into()),
    }
    Ok(())
}
