//! The usual names of credentials, as one table.
//!
//! The loader reads it to refuse a run that starts among keys, `sectool init` to deny a project's
//! secret files, `check` to warn of a grant, and `why`, `learn` and `--explain` to mark advice.
//! The `base` preset takes its `deny` from it, and the test suite checks every preset against it.

use crate::text::quote;
use crate::{copies, wildcard};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

/// What the entries in one row of the table are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Paths of a directory that exists to hold credentials.
    Directory,
    /// Paths of a file that exists to hold credentials.
    File,
    /// Paths of an agent's login, which that agent's own preset grants.
    Login,
    /// Paths of a tool's settings, which often include a password.
    Settings,
    /// Patterns of keys that lie among the system files which the `base` preset grants.
    InSystemFiles,
    /// Names of directories that hold keys wherever they are.
    DirectoryName,
    /// Names of secret files.
    FileName,
    /// Names of files that are secret if they contain this text.
    FileNameWith(&'static str),
    /// Names that are reason enough to warn, but not to deny.
    LikelyName,
    /// Names that cancel a match of the three kinds above.
    ExampleName,
    /// Names of the files in OpenSSH's directories that hold no secret.
    PublicName,
    /// Names of sockets whose clients can run anything outside the sandbox.
    ControlSocket,
    /// Names of environment variables.
    Variable,
}

impl Kind {
    pub const KEY_FILE: Kind = Kind::FileNameWith("PRIVATE KEY");
}

/// The names of dotenv files. Tools stop if they cannot read one.
pub const DOTENV: &[&str] = &[".env", ".env.*", ".env-*", ".env_*", "*.env", ".dev.vars"];

/// The first path in a row is the default, and the others are where a variable moves it.
/// In a name, `*` is a wildcard and letter case does not count.
#[rustfmt::skip]
const TABLE: &[(Kind, &[&str])] = &[
    (Kind::Directory, &["~/.ssh"]),
    (Kind::Directory, &["~/.gnupg", "$GNUPGHOME"]),
    (Kind::Directory, &["~/.aws"]),
    (Kind::Directory, &["~/.azure", "$AZURE_CONFIG_DIR"]),
    (Kind::Directory, &["~/.kube"]),
    (Kind::Directory, &["~/.docker", "$DOCKER_CONFIG"]),
    (Kind::Directory, &["~/.password-store", "$PASSWORD_STORE_DIR"]),
    (Kind::Directory, &["~/.config/gcloud", "$CLOUDSDK_CONFIG"]),
    (Kind::Directory, &["~/.config/gh", "$XDG_CONFIG_HOME/gh", "$GH_CONFIG_DIR"]),
    (Kind::Directory, &["~/.local/share/keyrings", "$XDG_DATA_HOME/keyrings"]),
    (Kind::Directory, &["~/.local/share/uv/credentials", "$XDG_DATA_HOME/uv/credentials"]),
    (Kind::Directory, &["/etc/ssh"]),
    (Kind::Directory, &["/etc/ssl/private"]),
    (Kind::File, &["/etc/shadow"]),
    (Kind::File, &["~/.netrc", "$NETRC"]),
    (Kind::File, &["~/.git-credentials"]),
    (Kind::File, &["~/.config/git/credentials", "$XDG_CONFIG_HOME/git/credentials"]),
    (Kind::File, &["~/.npmrc"]),
    (Kind::File, &["~/.pypirc"]),
    (Kind::File, &["~/.pgpass", "$PGPASSFILE"]),
    (Kind::File, &["~/.vault-token"]),
    (Kind::File, &["~/.cargo/credentials.toml", "$CARGO_HOME/credentials.toml"]),
    (Kind::Login, &["~/.claude/.credentials.json", "$CLAUDE_CONFIG_DIR/.credentials.json"]),
    (Kind::Login, &["~/.codex/auth.json", "$CODEX_HOME/auth.json"]),
    (Kind::Login, &["~/.gemini/oauth_creds.json"]),
    (Kind::Login, &["~/.local/share/opencode/auth.json", "$XDG_DATA_HOME/opencode/auth.json"]),
    (Kind::Settings, &["~/.yarnrc.yml"]),
    (Kind::Settings, &["~/.bunfig.toml"]),
    (Kind::Settings, &["~/.config/pip/pip.conf"]),
    (Kind::Settings, &["~/.config/uv/uv.toml"]),
    (Kind::Settings, &["~/.m2/settings.xml"]),
    (Kind::Settings, &["~/.gradle/gradle.properties"]),
    (Kind::Settings, &["~/.config/chromium/Default/Cookies"]),
    (Kind::InSystemFiles, &["/usr/local/etc/ssh_host_*_key"]),
    (Kind::DirectoryName, &[".ssh", ".gnupg", ".password-store"]),
    (Kind::FileName, DOTENV),
    (Kind::FileName, &[".netrc", ".pypirc", ".git-credentials"]),
    (Kind::FileName, &["id_rsa", "id_ecdsa", "id_ed25519", "ssh_host_*_key", "master.key"]),
    (Kind::FileName, &["*.p12", "*.pfx", "*.jks", "*.keystore"]),
    (Kind::FileName, &["credentials.json", "service-account*.json", "*.tfvars", "*.tfstate*"]),
    (Kind::FileName, &["secrets.json", "secrets.toml", "secrets.yaml", "secrets.yml"]),
    (Kind::KEY_FILE, &["*.pem", "*.key"]),
    (Kind::FileNameWith("_auth"), &[".npmrc"]),
    (Kind::LikelyName, &["*.pem", "*.key", ".envrc"]),
    (Kind::LikelyName, &["credential", "credentials", "credential.*", "credentials.*", ".credentials*"]),
    (Kind::LikelyName, &["secret", "secrets", "secret.*", "secrets.*", ".secret", ".secrets*"]),
    (Kind::LikelyName, &["token", "tokens", "token.*", "tokens.*", ".token", ".tokens", ".token.*"]),
    (Kind::ExampleName, &["*example*", "*sample*", "*template*", "*.dist", "*.pub"]),
    (Kind::PublicName, &["config", "known_hosts", "ssh_known_hosts", "ssh_config*", "*.pub"]),
    (Kind::ControlSocket, &["docker.sock", "podman.sock", "containerd.sock", "bus", "system_bus_socket"]),
    (Kind::Variable, &["*key*", "*token*", "*secret*", "*pass*", "*credential*", "*cookie*"]),
    (Kind::Variable, &["*header*", "*_auth_*"]),
];

/// One path of the table, on this machine.
#[derive(Clone, Debug)]
pub struct Location {
    pub kind: Kind,
    /// Symlinks are not resolved, and it need not exist.
    pub path: PathBuf,
    /// False if a variable gave the path.
    pub is_default: bool,
    row: &'static [&'static str],
}

impl Location {
    /// Whether the purpose of `variable` is to say where this credential is.
    pub fn is_set_by(&self, variable: &str) -> bool {
        (self.row.iter()).any(|path| split(path).0.strip_prefix('$') == Some(variable))
    }
}

/// The table's paths for a user with this `home` and these environment variables.
pub fn locations(home: &Path, variable: impl Fn(&str) -> Option<PathBuf>) -> Vec<Location> {
    let (mut locations, home) = (Vec::new(), PathBuf::from_iter(home.components()));
    for &(kind, row) in TABLE {
        if !matches!(
            kind,
            Kind::Directory | Kind::File | Kind::Login | Kind::Settings
        ) {
            continue;
        }
        for (index, (first, rest)) in row.iter().copied().map(split).enumerate() {
            let start = match first {
                "" => Some("/".into()),
                "~" => Some(home.clone()),
                name => variable(&name[1..]).map(|it| it.components().collect()),
            };
            locations.extend(start.map(|start| Location {
                kind,
                path: if rest.is_empty() {
                    start
                } else {
                    start.join(rest)
                },
                is_default: index == 0,
                row,
            }));
        }
    }
    locations
}

/// Whether `pattern` is one that the `base` preset denies.
pub fn is_in_system_files(pattern: &str) -> bool {
    TABLE
        .iter()
        .any(|row| row.0 == Kind::InSystemFiles && row.1.contains(&pattern))
}

/// The `deny` line of the `base` preset.
pub(crate) fn base_deny_line() -> String {
    let rows = TABLE.iter().filter(|row| row.0 == Kind::InSystemFiles);
    let patterns = Vec::from_iter(rows.flat_map(|row| row.1).map(|pattern| quote(pattern)));
    format!("deny = [{}]\n", patterns.join(", "))
}

fn split(path: &str) -> (&str, &str) {
    path.split_once('/').unwrap_or((path, ""))
}

/// Whether the last component of `name` is among the table's names of this `kind`.
pub fn is_named(kind: Kind, name: impl AsRef<Path>) -> bool {
    let name = name.as_ref().file_name().unwrap_or_default();
    let name = name.to_string_lossy().to_lowercase();
    let rows = TABLE.iter().filter(|row| row.0 == kind);
    (rows.flat_map(|row| row.1)).any(|pattern| wildcard::matches(pattern, &name))
}

/// The patterns of the names of this `kind`.
pub fn names(kind: Kind) -> impl Iterator<Item = &'static str> {
    TABLE
        .iter()
        .filter(move |row| row.0 == kind)
        .flat_map(|row| row.1)
        .copied()
}

/// Whether the default policy's patterns are about this name.
pub fn has_secret_name(path: &Path) -> bool {
    is_named(Kind::FileName, path) || is_named(Kind::KEY_FILE, path)
}

/// Whether `path` is named like a backup of a file that [`has_secret_name`].
pub fn has_secret_backup_name(path: &Path) -> bool {
    copies::originals(path).any(|it| has_secret_name(&it))
}

/// Whether `path` is a secret file, by its name and, for some names, by how its content starts.
pub fn is_secret_file(path: &Path) -> bool {
    let has_secret_content = |&(kind, _): &(Kind, _)| match kind {
        Kind::FileNameWith(text) => is_named(kind, path) && contains(path, text),
        _ => false,
    };
    (is_named(Kind::FileName, path) || TABLE.iter().any(has_secret_content))
        && !is_named(Kind::ExampleName, path)
        // A Python virtual environment may be called `.env` too.
        && !path.is_dir()
}

/// Whether `path` is a secret file or a backup of one, or has a name that secret files often have.
pub fn is_likely_secret(path: &Path) -> bool {
    is_likely_original(path) || copies::originals(path).any(|it| is_likely_original(&it))
}

fn is_likely_original(path: &Path) -> bool {
    let is_likely = is_named(Kind::LikelyName, path) && !is_named(Kind::ExampleName, path);
    // Packages install public certificates and test data there.
    let is_installed = path.starts_with("/usr") || path.starts_with("/etc/ssl/certs");
    !is_installed && (is_likely || is_secret_file(path))
}

/// Whether `path` is one of the files beside OpenSSH's keys that are safe to read.
pub fn is_public(path: &Path) -> bool {
    let is_openssh = |dir: &Path| dir.ends_with(".ssh") || dir.ends_with("ssh");
    is_named(Kind::PublicName, path) && path.ancestors().skip(1).any(is_openssh)
}

/// Whether a grant of `path` reaches a socket such as Docker's.
pub fn is_control_socket(path: &Path) -> bool {
    let holds = |socket: &&str| Path::new(socket).starts_with(path);
    is_named(Kind::ControlSocket, path)
        || ["/run/docker.sock", "/var/run/docker.sock"]
            .iter()
            .any(holds)
}

/// Whether `text` is near the start of the file.
pub fn contains(path: &Path, text: &str) -> bool {
    let mut start = Vec::new();
    let mut read = || File::open(path)?.take(1 << 16).read_to_end(&mut start);
    // Opening a FIFO would wait for ever.
    path.is_file() && read().is_ok() && String::from_utf8_lossy(&start).contains(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secret_files_are_told_from_their_neighbours() {
        for name in ".env .env.local .ENV tls.key secrets.json token a.tfstate id_rsa.bak .env_old"
            .split(' ')
        {
            assert!(is_likely_secret(&Path::new("/p").join(name)), "{name}");
        }
        for path in "/p/.env.example /p/tokenizer.rs /p/token.pub /usr/lib/roots.pem".split(' ') {
            assert!(!is_likely_secret(path.as_ref()), "{path}");
        }
        assert!(is_public("/h/.ssh/config".as_ref()) && !is_public("/h/.aws/config".as_ref()));
    }

    #[test]
    fn a_variable_adds_a_location_and_keeps_the_default() {
        let all = locations("/h".as_ref(), |name| {
            (name == "CARGO_HOME").then(|| "/c".into())
        });
        let cargo = all.iter().filter(|it| it.is_set_by("CARGO_HOME"));
        let paths: Vec<_> = cargo.map(|it| it.path.to_str().unwrap()).collect();
        assert_eq!(paths, ["/h/.cargo/credentials.toml", "/c/credentials.toml"]);
    }
}
