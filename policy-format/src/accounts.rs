//! The values of `[git.push]` and `[logins]`.

use crate::net::{Endpoint, Hosts};
use crate::wildcard;
use std::fmt::{self, Display};
use std::str::FromStr;

/// One server, and a path on it with no slash at either end.
fn server_and_path(text: &str) -> Result<(Endpoint, String), String> {
    let (host, path) = text.split_once('/').unwrap_or((text, ""));
    let server: Endpoint = host.parse()?;
    if matches!(server.hosts, Hosts::Below(_)) {
        return Err("this names one server, so it takes no wildcard".into());
    }
    let path = path.trim_end_matches('/');
    let is_plain = |part: &str| {
        !part.trim_matches('.').is_empty()
            && part
                .chars()
                .all(|it| it.is_ascii_alphanumeric() || "-._~+@".contains(it))
    };
    match path.is_empty() || path.split('/').all(is_plain) {
        true => Ok((server, path.into())),
        false => Err("this path takes letters, digits and `-._~+@` between single slashes".into()),
    }
}

/// A key of `[git.push]`, such as `git.example.com/me/shop`. Without a path it names only the server.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Repository {
    pub server: Endpoint,
    /// Without a final `.git`.
    pub path: String,
}

impl Repository {
    pub const GITHUB: &str = "github.com";
    /// These take the same token as [`Self::GITHUB`], and could change a branch too.
    pub const GITHUB_API: [&str; 2] = ["api.github.com", "uploads.github.com"];

    pub fn is_on_github(&self) -> bool {
        matches!(&self.server.hosts, Hosts::Name(name) if name.as_str() == Self::GITHUB)
    }

    /// The servers whose requests a rule about it limits.
    pub fn servers(&self) -> impl Iterator<Item = Endpoint> {
        let api = Self::GITHUB_API.into_iter().filter(|_| self.is_on_github());
        let api = api.flat_map(str::parse).map(|hosts| Endpoint {
            hosts,
            port: self.server.port,
        });
        api.chain([self.server.clone()])
    }

    pub fn has_path(&self, path: &str) -> bool {
        let path = path.strip_suffix(".git").unwrap_or(path);
        !path.is_empty()
            && (path == self.path || (self.is_on_github() && path.eq_ignore_ascii_case(&self.path)))
    }
}

impl FromStr for Repository {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.contains("://") || text.split('/').next().is_some_and(|it| it.contains('@')) {
            return Err("write the host and the path alone: \"git.example.com/me/shop\"".into());
        }
        let (server, path) = server_and_path(text)?;
        let path = path.trim_end_matches(".git");
        // What is left must read the same again.
        server_and_path(&format!("{server}/{path}")).and_then(|(server, again)| {
            match again == path {
                true => Ok(Repository {
                    server,
                    path: again,
                }),
                false => Err("a repository needs a name".into()),
            }
        })
    }
}

impl Display for Repository {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let slash = if self.path.is_empty() { "" } else { "/" };
        write!(f, "{}{slash}{}", self.server, self.path)
    }
}

/// A branch's name, in which `*` is any text. After a `!` it is an exception to the others.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Branches(String);

impl Branches {
    pub fn is_exception(&self) -> bool {
        self.0.starts_with('!')
    }

    /// An exception ignores case, as some servers' file systems do.
    pub fn matches(&self, branch: &str) -> bool {
        match self.0.strip_prefix('!') {
            Some(pattern) => wildcard::matches(&pattern.to_lowercase(), &branch.to_lowercase()),
            None => wildcard::matches(&self.0, branch),
        }
    }

    /// Whether git takes this name for a branch.
    pub fn is_name(name: &str) -> bool {
        let is_sound = |part: &str| {
            !part.is_empty()
                && !part.starts_with('.')
                && !part.ends_with('.')
                && !part.ends_with(".lock")
        };
        name.split('/').all(is_sound)
            && !name.contains(|it: char| it.is_control() || " ~^:?*[\\".contains(it))
            && !name.contains("..")
            && !name.contains("@{")
    }
}

impl FromStr for Branches {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let pattern = text.strip_prefix('!').unwrap_or(text);
        match Branches::is_name(&pattern.replace('*', "x")) && !pattern.starts_with("refs/") {
            true => Ok(Branches(text.into())),
            false => Err("write a branch's name without `refs/heads/`; `*` is any text, and a leading `!` makes an exception".into()),
        }
    }
}

impl Display for Branches {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// It is also the name of a file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LoginName(String);

impl FromStr for LoginName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_plain =
            |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || "-_".contains(it);
        match (1..=64).contains(&text.len()) && text.chars().all(is_plain) {
            true => Ok(LoginName(text.into())),
            false => Err("a login's name has up to 64 small letters, digits, `-` and `_`".into()),
        }
    }
}

impl Display for LoginName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// An OAuth token endpoint.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TokenUrl {
    pub server: Endpoint,
    path: String,
}

impl TokenUrl {
    /// `path` is normalised. Servers may ignore its case, an extension, and what follows a slash.
    pub fn has_path(&self, path: &str) -> bool {
        let parts = path.trim_matches('/').split_at_checked(self.path.len());
        parts.is_some_and(|(start, rest)| {
            start.eq_ignore_ascii_case(&self.path)
                && (rest.is_empty() || rest.starts_with(['.', '/', '%']))
        })
    }

    pub fn last_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }
}

impl FromStr for TokenUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let rest = text
            .strip_prefix("https://")
            .ok_or("a token_url starts with https://")?;
        let (server, path) = server_and_path(rest)?;
        Ok(TokenUrl { server, path })
    }
}

impl Display for TokenUrl {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "https://{}/{}", self.server, self.path)
    }
}
