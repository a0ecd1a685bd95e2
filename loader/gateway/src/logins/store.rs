//! The file that keeps one login. docs/format.md describes it.
//!
//! A confined gateway can rename no file, so each record has two slots, and the older is overwritten.
//! A write that is cut short fails its digest, and the other slot still counts.

use super::tokens::{self, ACCESS, Fields};
use crate::secrets::Redactions;
use crate::stand_in::StandIn;
use policy_format::accounts::{LoginName, TokenUrl};
use policy_format::net::Endpoint;
use policy_format::sealed::sha256;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::fs::{DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::Path;
use std::time::SystemTime;

const MAGIC: &[u8; 8] = b"SBLOGIN\x01";
/// The magic, a sequence number, the length and the digest.
const HEADER: usize = 8 + 8 + 4 + 32;
const SLOT: u64 = 32 << 10;
/// The first of each record's slots.
const SHOWN_AT: u64 = 0;
const STORED_AT: u64 = 2 * SLOT;

pub struct Store(File);

/// Only the gateway reads this record.
#[derive(Clone, Serialize, Deserialize)]
pub struct Stored {
    /// When the user logged in, in nanoseconds. Each login has its own stand-ins by it.
    pub id: u64,
    pub generation: u64,
    pub url: TokenUrl,
    pub hosts: Vec<Endpoint>,
    /// In seconds since 1970.
    pub obtained: u64,
    /// The endpoint's answers, merged.
    pub fields: Fields,
}

/// The same with stand-ins, for the loader and `sectool`.
#[derive(Serialize, Deserialize)]
pub struct Shown {
    pub url: TokenUrl,
    pub hosts: Vec<Endpoint>,
    pub obtained: u64,
    pub expires: Option<u64>,
    pub fields: Fields,
}

pub fn now() -> std::time::Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

impl Stored {
    pub fn token(&self, field: &str) -> &str {
        self.fields
            .get(field)
            .and_then(Value::as_str)
            .unwrap_or_default()
    }

    fn name(&self, field: &str) -> String {
        format!("{} {field}", self.id)
    }

    pub fn stand_in(&self, field: &str) -> String {
        tokens::stand_in(&self.name(field), self.token(field))
    }

    /// The claims before the mark may be those of an earlier generation.
    pub fn stands_for(&self, field: &str, token: &str) -> bool {
        let before = token.strip_suffix(StandIn::new(&self.name(field), b"").as_str());
        before.is_some() && (StandIn::is_one(token) || tokens::claims(token).is_some())
    }

    pub fn stands_for_access(&self, token: &str) -> bool {
        self.stands_for(ACCESS, token)
    }

    pub fn expires(&self) -> Option<u64> {
        let stated = self
            .fields
            .get("expires_in")
            .and_then(|it| it.as_u64().or_else(|| it.as_str()?.parse().ok()));
        (stated.map(|it| self.obtained.saturating_add(it)))
            .or_else(|| tokens::claims(self.token(ACCESS))?.1["exp"].as_u64())
    }

    fn secret_fields(&self) -> impl Iterator<Item = &str> {
        self.fields
            .keys()
            .map(String::as_str)
            .filter(|it| tokens::is_token(it) && !self.token(it).is_empty())
    }

    pub fn redact(&self, redactions: &mut Redactions) {
        for (field, token) in tokens::all_in(&self.fields) {
            redactions.add(
                token.as_bytes(),
                tokens::stand_in(&self.name(field), token).as_bytes(),
            )
        }
    }

    /// No request gets these back.
    fn hide_nested(&self, value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|it| self.hide_nested(it)),
            Value::Object(fields) => fields.iter_mut().for_each(|(field, value)| match value {
                Value::String(token) if tokens::is_token(field) => {
                    *token = tokens::stand_in(&self.name("nested"), token)
                }
                value => self.hide_nested(value),
            }),
            _ => {}
        }
    }

    pub fn shown(&self) -> Shown {
        let mut redactions = Redactions::default();
        self.redact(&mut redactions);
        let mut fields = self.fields.clone();
        fields.values_mut().for_each(|it| self.hide_nested(it));
        fields.extend(
            self.secret_fields()
                .map(|it| (it.into(), self.stand_in(it).into())),
        );
        let text = redactions.apply_to_bytes(Value::Object(fields).to_string().into());
        let fields = serde_json::from_slice(&text).unwrap_or_default();
        Shown {
            url: self.url.clone(),
            hosts: self.hosts.clone(),
            obtained: self.obtained,
            expires: self.expires(),
            fields,
        }
    }
}

impl Shown {
    /// The claims of the ID token.
    pub fn claims(&self) -> Value {
        let token = self.fields.get("id_token").and_then(Value::as_str);
        token
            .and_then(tokens::claims)
            .map(|it| it.1)
            .unwrap_or_default()
    }

    /// The address of the account, if the endpoint has told it.
    pub fn account(&self) -> Option<String> {
        let named = self
            .fields
            .get("account")
            .and_then(|it| it["email_address"].as_str())
            .map(String::from);
        named.or_else(|| self.claims()["email"].as_str().map(String::from))
    }
}

impl AsRawFd for Store {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

impl Store {
    pub(super) fn create(dir: &Path, name: &LoginName) -> io::Result<Store> {
        DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
        let mut options = File::options();
        options
            .read(true)
            .write(true)
            .create(true)
            .mode(0o600)
            .open(dir.join(name.to_string()))
            .map(Store)
    }

    pub fn open(dir: &Path, name: &LoginName) -> io::Result<Store> {
        File::options()
            .read(true)
            .write(true)
            .open(dir.join(name.to_string()))
            .map(Store)
    }

    pub fn shown(&self) -> io::Result<Option<Shown>> {
        self.latest(SHOWN_AT)
    }

    /// Runs hold the file open, so it is emptied and not unlinked.
    pub fn remove(&self) -> io::Result<()> {
        self.0.lock()?;
        self.0.set_len(0)?;
        self.0.sync_all()
    }

    pub(super) fn read(&self) -> io::Result<Option<Stored>> {
        self.latest(STORED_AT)
    }

    /// The caller holds the lock. A first login is shown first, so that none is stored that nobody sees.
    pub(super) fn write(&self, stored: &Stored) -> io::Result<()> {
        if stored.generation == 1 {
            // A refresh must not fail for want of room, after the server has spent the old token.
            self.0.write_all_at(&vec![0; 4 * SLOT as usize], 0)?;
            self.put(SHOWN_AT, &stored.shown())?;
        }
        self.put(STORED_AT, stored)?;
        self.put(SHOWN_AT, &stored.shown())?;
        self.0.sync_data()
    }

    /// Says whether this process has the lock now.
    pub(super) fn try_lock(&self) -> io::Result<bool> {
        match self.0.try_lock() {
            Err(TryLockError::WouldBlock) => Ok(false),
            locked => Ok(locked.map(|()| true)?),
        }
    }

    pub(super) fn unlock(&self) {
        // It ends with the process at the latest.
        let _ = self.0.unlock();
    }

    fn latest<T: DeserializeOwned>(&self, at: u64) -> io::Result<Option<T>> {
        let newest = self.slot(at)?.max(self.slot(at + SLOT)?);
        Ok(newest.map(|it| serde_json::from_slice(&it.1)).transpose()?)
    }

    /// Its sequence number and its content, if it is whole.
    fn slot(&self, at: u64) -> io::Result<Option<(u64, Vec<u8>)>> {
        let read = |bytes: &mut [u8], at| match self.0.read_exact_at(bytes, at) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(()),
            read => read,
        };
        let mut header = [0; HEADER];
        read(&mut header, at)?;
        if header[..7] == MAGIC[..7] && header[7] > MAGIC[7] {
            return Err(io::Error::other("a later release wrote this login"));
        }
        let number = |range: std::ops::Range<usize>| {
            header[range]
                .iter()
                .rfold(0, |all, byte| all << 8 | u64::from(*byte))
        };
        let mut content = vec![0; number(16..20).min(SLOT - HEADER as u64) as usize];
        read(&mut content, at + HEADER as u64)?;
        let is_whole = header.starts_with(MAGIC)
            && header[20..] == sha256(&[&header[..20], &content].concat());
        Ok(is_whole.then(|| (number(8..16), content)))
    }

    fn put(&self, at: u64, record: &impl Serialize) -> io::Result<()> {
        let sequence = self
            .slot(at)?
            .max(self.slot(at + SLOT)?)
            .map_or(0, |it| it.0 + 1);
        let content = serde_json::to_vec(record)?;
        if (HEADER + content.len()) as u64 > SLOT {
            return Err(io::Error::other("its tokens take over 32 KiB"));
        }
        let start = [
            &MAGIC[..],
            &sequence.to_le_bytes(),
            &(content.len() as u32).to_le_bytes(),
        ]
        .concat();
        let digest = sha256(&[&start[..], &content].concat());
        self.0.write_all_at(
            &[&start[..], &digest, &content].concat(),
            at + sequence % 2 * SLOT,
        )
    }
}
