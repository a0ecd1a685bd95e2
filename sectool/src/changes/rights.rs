//! Reading and writing the user's own files whatever their modes. A run can leave mode 000.

use sandbox_enforce::gain_owners_rights;
use std::io::{self, ErrorKind};

/// Runs `work`. If a mode stops it, it runs again in a user namespace, where the owner of a file
/// needs no permission. A temporary `chmod` would work too, but would stay if this process were killed.
pub fn as_owner<T>(work: impl Fn() -> io::Result<T>) -> io::Result<T> {
    match work() {
        Err(error) if error.kind() == ErrorKind::PermissionDenied && gain_owners_rights() => work(),
        result => result,
    }
}
