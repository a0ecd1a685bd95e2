//! The temporary file or directory that `apply` prepares beside each target, and then renames.

use std::io::{self, ErrorKind};
use std::path::PathBuf;

use crate::replace::remove_draft;
use sandbox_changes::{APPLYING, LONGEST_PATH, Run, Tree, about};

/// Removes what an interrupted `apply` of `run` has left on the host. A draft can only lie in a
/// directory that the layer has too.
pub fn remove_all(run: &Run) -> io::Result<()> {
    for layer in run.layers() {
        let Ok(host) = Tree::at(layer.root()) else {
            continue;
        };
        let (upper, mut pending) = (layer.upper()?, vec![PathBuf::new()]);
        while let Some(path) = pending.pop() {
            match host.directory(&path) {
                Ok(dir) => remove_draft(&dir).map_err(about(path.join(APPLYING)))?,
                Err(error) if error.kind() == ErrorKind::PermissionDenied => return Err(error),
                // The host has no directory here.
                Err(_) => continue,
            }
            let dir = upper.directory(&path)?;
            for name in dir.names()? {
                let is_directory = dir.look(&name)?.is_some_and(|it| it.is_directory());
                if is_directory && path.as_os_str().len() + name.len() <= LONGEST_PATH {
                    pending.push(path.join(name));
                }
            }
        }
    }
    Ok(())
}
