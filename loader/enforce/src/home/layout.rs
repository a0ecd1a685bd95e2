//! The steps that prepare a private home.
//!
//! ```text
//! RECORDS/          locked while the home is prepared or reset
//! RECORDS/record    a magic, a version byte, then `postcard` of a `Record`
//! RECORDS/in-use    each run holds a shared lock on it
//! RECORDS/caches/N  the layers over the host's caches; each run that is going has one N to itself
//! ```

use super::adapt::OWN_FILES;
use super::copies::{self, Copied};
use super::directory::Directory;
use policy_format::text::escape;
use sandbox_plan::error::{Error, Result, tell};
use sandbox_plan::{Home, Placed};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

const MAGIC: &[u8] = b"sandbox-load home\n\x01";
const MAX_NAMED: usize = 5;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Record {
    links: BTreeSet<OsString>,
    copied: Copied,
}

/// While it lasts, the home is not reset and no link is taken from it.
pub struct InUse {
    _lock: File,
    dir: PathBuf,
    /// The visible names at its top when the run began.
    before: BTreeSet<OsString>,
}

pub fn prepare(home: &Home) -> Result<InUse> {
    lay_out(home).map_err(|error| {
        Error::refused(format_args!(
            "cannot prepare the private home {}: {error}\n  `sectool home reset` clears it; XDG_STATE_HOME moves it; fs.home = \"host\" does without",
            escape(&home.dir)
        ))
    })
}

fn lay_out(home: &Home) -> io::Result<InUse> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&home.records)?;
    let (turn, file) = (File::open(&home.records)?, home.records.join("record"));
    turn.lock()?;
    let in_use = File::options()
        .append(true)
        .create(true)
        .open(home.records.join("in-use"))?;
    let is_alone = in_use.try_lock().is_ok();
    in_use.lock_shared()?;
    // Without a record that this release can read, each file that is there counts as the run's, and is kept.
    let bytes = fs::read(&file).unwrap_or_default();
    let before: Record = bytes
        .strip_prefix(MAGIC)
        .and_then(|it| postcard::from_bytes(it).ok())
        .unwrap_or_default();
    let (dir, mut record, mut messages) = (Directory::home(&home.dir)?, before.clone(), Vec::new());

    // Another run that is going may have another policy.
    let is_stale = |at: &OsString| is_alone && !home.links.iter().any(|it| it.at == *at);
    for at in record
        .links
        .extract_if(.., is_stale)
        .filter(|it| dir.target(it.as_ref()).is_some())
    {
        dir.parent(at.as_ref())
            .and_then(|(parent, name)| parent.clear(name))?;
    }
    for path in home.directories.iter().filter(|it| !dir.has_directory(it)) {
        dir.make(path)?;
    }
    for link in &home.links {
        messages.extend(put_link(home, &dir, link)?);
        record.links.insert(link.at.clone().into());
    }
    let copied = copies::update(home, &dir, &mut record.copied, &mut messages);
    messages.iter().for_each(tell);
    if record != before {
        let draft = file.with_extension("new");
        fs::write(
            &draft,
            postcard::to_extend(&record, MAGIC.to_vec()).map_err(io::Error::other)?,
        )?;
        fs::rename(draft, file)?;
    }
    copied?;
    for (path, text, mode) in OWN_FILES {
        if !home.is_shared(path.as_ref()) && home.dir.join(path).symlink_metadata().is_err() {
            let (parent, name) = dir.parent(path.as_ref())?;
            parent.write(name, text.as_bytes(), mode)?;
        }
    }
    Ok(InUse {
        _lock: in_use,
        before: visible(&home.dir),
        dir: home.dir.clone(),
    })
}

/// Removes the home `dir`, and what its `records` say of it.
pub fn reset(dir: &Path, records: &Path) -> io::Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(records)?;
    let turn = File::open(records)?;
    turn.lock()?;
    let in_use = File::options()
        .append(true)
        .create(true)
        .open(records.join("in-use"))?;
    in_use
        .try_lock()
        .map_err(|_| io::Error::other("a run is using it; see `sectool ps`"))?;
    let own = fs::read_dir(records)?.flatten().map(|it| it.path());
    let mut all = own
        .filter(|it| !it.ends_with("in-use"))
        .chain(dir.symlink_metadata().map(|_| dir.into()));
    all.try_for_each(|it| crate::sweep::remove(&it))
}

/// Returns a message if it has moved something of a run's aside.
fn put_link(home: &Home, dir: &Directory, link: &Placed) -> io::Result<Option<String>> {
    if dir.target(&link.at).is_some_and(|it| it == link.source) {
        return Ok(None);
    }
    let (parent, name) = dir.parent(&link.at)?;
    let kept = parent
        .clear(name)?
        .map(|it| escape(home.dir.join(link.at.with_file_name(it))));
    parent.link(name, &link.source)?;
    Ok(kept.map(|it| {
        format!(
            "{} takes the place of a run's own, which is now {it}",
            escape(&link.source)
        )
    }))
}

fn visible(dir: &Path) -> BTreeSet<OsString> {
    let entries = fs::read_dir(dir)
        .into_iter()
        .flatten()
        .flatten()
        .take(10_000);
    let own = entries
        .filter(|it| !it.file_type().is_ok_and(|it| it.is_symlink()))
        .map(|it| it.file_name());
    own.filter(|it| !it.as_encoded_bytes().starts_with(b"."))
        .collect()
}

impl InUse {
    /// Names what the run has left at the top of its home, where the user would look for it in vain.
    pub fn report(&self) -> Option<String> {
        let new = Vec::from_iter(
            visible(&self.dir)
                .difference(&self.before)
                .map(|it| format!("{:.80}", escape(it))),
        );
        let more = if new.len() > MAX_NAMED {
            " and more"
        } else {
            ""
        };
        let names = new[..new.len().min(MAX_NAMED)].join(", ");
        (!new.is_empty()).then(|| {
            format!(
                "the run has left {names}{more} in its private home, {}",
                escape(&self.dir)
            )
        })
    }
}
