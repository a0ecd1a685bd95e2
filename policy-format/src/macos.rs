//! What only a Mac has.

use std::fmt::{self, Display};
use std::str::FromStr;

/// launchd's own limit.
const MAX_LENGTH: usize = 127;

/// The name under which launchd offers a Mach service.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Service(String);

impl Service {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Service {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_legal = |b: u8| b.is_ascii_alphanumeric() || b"._-@".contains(&b);
        if !(1..=MAX_LENGTH).contains(&text.len()) || !text.bytes().all(is_legal) {
            return Err(
                "a service has a name such as \"com.apple.FSEvents\", with no wildcard".into(),
            );
        }
        // The loader tells the processes of a run by such names.
        if text.starts_with("sandbox-load.") {
            return Err("this name is the loader's own".into());
        }
        Ok(Service(text.into()))
    }
}

impl Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}
