//! The name of an environment variable.

use std::fmt::{self, Display};
use std::str::FromStr;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Variable(String);

impl Variable {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn may_hold(byte: &u8) -> bool {
        byte.is_ascii_alphanumeric() || *byte == b'_'
    }
}

impl FromStr for Variable {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let starts_well = text.starts_with(|c: char| !c.is_ascii_digit());
        if starts_well && text.as_bytes().iter().all(Variable::may_hold) {
            Ok(Variable(text.into()))
        } else {
            Err("a variable's name is letters, digits and `_`, with no `$` or `=`".into())
        }
    }
}

impl Display for Variable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}
