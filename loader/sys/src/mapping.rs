//! Memory maps, for `sectool`. The loader maps no file.

use memmap2::{Mmap, MmapOptions};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;

/// A read-only map of `range` of `file`, which the caller has created with `O_TMPFILE`. The caller
/// must not write to that range, or truncate the file, while the map exists.
///
/// `None` if the file has a name, because another process could then open it and change the mapped
/// bytes, or if its file system cannot map it.
pub fn map_unnamed(file: &File, range: Range<u64>) -> io::Result<Option<Mmap>> {
    let metadata = file.metadata()?;
    if range.start > range.end || range.end > metadata.len() {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    if metadata.nlink() > 0 {
        return Ok(None);
    }
    let len = usize::try_from(range.end - range.start).map_err(io::Error::other)?;
    let mut options = MmapOptions::new();
    options.offset(range.start).len(len).populate();
    // SAFETY: the range lies within the file. The file has never had a name, so another process can
    // reach it only through /proc/PID/fd, with the rights that also let it write this process's memory.
    match unsafe { options.map(file) } {
        Err(error) if error.raw_os_error() == Some(libc::ENODEV) => Ok(None),
        map => map.map(Some),
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;
    use std::io::Write;

    #[test]
    fn only_the_existing_bytes_of_an_unnamed_file_are_mapped() {
        let mut unnamed = tempfile::tempfile().unwrap();
        unnamed.write_all(b"abcdef").unwrap();
        assert_eq!(&*map_unnamed(&unnamed, 1..4).unwrap().unwrap(), b"bcd");
        assert!(map_unnamed(&unnamed, 1..7).is_err());
        let mut named = tempfile::NamedTempFile::new().unwrap();
        named.write_all(b"abcdef").unwrap();
        assert!(map_unnamed(named.as_file(), 1..4).unwrap().is_none());
    }
}
