//! Names and values of environment variables.

use crate::path::{Token, variable};
use crate::text::is_refused_in_policy;
use crate::wildcard;
use std::fmt::{self, Display};
use std::str::FromStr;

pub use crate::variable::Variable;

/// A name in which `*` stands for any run of characters.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Variables(String);

impl Variables {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn contains(&self, name: &str) -> bool {
        wildcard::matches(&self.0, name)
    }
}

impl FromStr for Variables {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.replace('*', "_").parse::<Variable>()?;
        Ok(Variables(text.into()))
    }
}

impl Display for Variables {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A value with variables in it, and perhaps a leading `~`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Template(String);

impl Template {
    /// None is a wildcard.
    pub fn tokens(&self) -> Vec<Token<'_>> {
        tokens(&self.0).expect("checked when it was parsed")
    }
}

fn tokens(mut rest: &str) -> Result<Vec<Token<'_>>, String> {
    let mut tokens = Vec::new();
    while !rest.is_empty() {
        let (token, length) = match rest.as_bytes() {
            [b'~'] | [b'~', b'/', ..] if tokens.is_empty() => (Token::Home, 1),
            [b'$', ..] => variable(rest)?,
            [b'\\', b'$' | b'\\' | b'~', ..] => (Token::Text(&rest[1..2]), 2),
            [b'\\', ..] => return Err("`\\` escapes `$`, `~` and itself".into()),
            _ => {
                let length = rest.find(['$', '\\']).unwrap_or(rest.len());
                (Token::Text(&rest[..length]), length)
            }
        };
        tokens.push(token);
        rest = &rest[length..];
    }
    Ok(tokens)
}

impl FromStr for Template {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.chars().any(is_refused_in_policy) {
            return Err("this value holds a control or invisible character".into());
        }
        tokens(text).map(|_| Template(text.into()))
    }
}

impl Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}
