//! Telling damage that stamping works around from other errors.

use policy_format::executable;

use super::Error;

/// `None` where the file is damaged in a way that stamping works around.
pub fn unless_damaged<T>(result: Result<T, executable::Error>) -> Result<Option<T>, Error> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(executable::Error::Truncated(_) | executable::Error::Malformed(_)) => Ok(None),
        Err(error) => Err(error.into()),
    }
}
