//! Writing a file beside its destination and renaming it there, so that the destination is at
//! every moment either the old file or the whole new one.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use policy_format::text::escape;
use tempfile::{Builder, TempPath};

use super::{Change, Error, Signer, Source, attributes, unnamed};

const PREFIX: &str = ".sectool-";

/// A complete new file that is not in place yet. Dropping it leaves no trace.
pub struct Replacement<'a> {
    source: &'a Source,
    file: File,
    name: Option<TempPath>,
    destination: PathBuf,
    /// What the user may not expect of the result.
    pub notes: Vec<String>,
}

impl<'a> Replacement<'a> {
    /// Writes `change`, made from `source`, for `path`: the source itself or a copy. A `signer` is
    /// the one for which [`seal`](super::seal) made the stamp.
    pub fn write(
        source: &'a Source,
        change: Change,
        path: &Path,
        signer: Option<&Signer>,
    ) -> Result<Self, Error> {
        let (image, mut notes) = (change.image, change.notes);
        let (destination, about_names) = destination(path)?;
        notes.extend(about_names);
        let directory = directory(&destination);
        let (file, name) = match unnamed::create(directory) {
            Some(file) => (file, None),
            None => {
                let named = Builder::new().prefix(PREFIX).tempfile_in(directory);
                // The library's own message holds the path, unescaped.
                let named = named.map_err(|error| error.kind());
                let step = format!("create a file in {}", escape(directory));
                let (file, name) = named.map_err(Error::step(step))?.into_parts();
                (file, Some(name))
            }
        };
        image
            .write(&file)
            .map_err(Error::step("write the new file"))?;
        if let Some(signer) = signer {
            signer.sign(&file)?;
        }
        // Apple's page hashes come last, because they cover our signature.
        for pages in &image.pages {
            pages
                .fill_in(&file)
                .map_err(Error::step("write the new file"))?;
        }
        if destination == source.path {
            attributes::keep(source, &file)?;
        } else {
            // A copy is the user's own, so it does not get the source's privileges.
            attributes::set_mode(&file, source.metadata.mode() & 0o777)?;
        }
        file.sync_all().map_err(Error::step("write the new file"))?;
        Ok(Self {
            source,
            file,
            name,
            destination,
            notes,
        })
    }

    /// Puts the new file in place, and returns the notes on it.
    pub fn commit(mut self) -> Result<Vec<String>, Error> {
        self.source.check_unchanged()?;
        let directory = directory(&self.destination);
        let name = match self.name {
            Some(name) => name,
            None => Builder::new()
                .prefix(PREFIX)
                .make_in(directory, |path| unnamed::link(&self.file, path))
                .map_err(|error| error.kind())
                .map_err(Error::step("name the new file"))?
                .into_temp_path(),
        };
        name.persist(&self.destination)
            .map_err(Error::step("put the new file in place"))?;
        if let Err(error) = File::open(directory).and_then(|directory| directory.sync_all()) {
            self.notes.push(format!(
                "a power cut may yet undo this: cannot sync its directory: {error}"
            ));
        }
        Ok(self.notes)
    }
}

/// The name to rename onto for `path`, and what replacing that file means for its other names.
fn destination(path: &Path) -> Result<(PathBuf, Vec<String>), Error> {
    let step = || Error::step(format!("write {}", escape(path)));
    let is_symlink = match fs::symlink_metadata(path) {
        Ok(metadata) => metadata.is_symlink(),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return Ok((path.into(), Vec::new()));
        }
        Err(error) => return Err(step()(error)),
    };
    let target = fs::canonicalize(path).map_err(step())?;
    let metadata = fs::metadata(&target).map_err(step())?;
    if !metadata.is_file() {
        return Err(step()(io::Error::other(Error::NotRegular)));
    }
    let mut notes = Vec::new();
    if is_symlink {
        notes.push(format!(
            "it is a symlink; the file that changed is {}",
            escape(&target)
        ));
    }
    match metadata.nlink() {
        0 | 1 => {}
        2 => notes.push("it had another hard link, which keeps the old content".into()),
        all => notes.push(format!(
            "it had {} other hard links, which keep the old content",
            all - 1
        )),
    }
    Ok((target, notes))
}

fn directory(file: &Path) -> &Path {
    file.parent()
        .filter(|parent| !parent.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}
