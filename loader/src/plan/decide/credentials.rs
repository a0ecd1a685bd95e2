//! Where keys, tokens and logins usually lie.

use crate::plan::within;
use std::path::{Path, PathBuf};

const IN_HOME: &str = "\
    .ssh .gnupg .aws .azure .kube .docker .netrc .git-credentials .npmrc .pypirc .password-store \
    .cargo/credentials.toml .config/gcloud .config/gh .config/git/credentials .local/share/keyrings";
const IN_SYSTEM: &str = "/etc/shadow /etc/ssh /etc/ssl/private";
/// An agent needs its own, so only another program's access to one is remarkable.
const LOGINS: &str = ".claude/.credentials.json .codex/auth.json .gemini/oauth_creds.json";
/// Whoever can talk to one of these can run anything outside.
const CONTROL_SOCKETS: &str = "docker.sock podman.sock containerd.sock bus system_bus_socket";

pub fn places(home: &Path) -> Vec<PathBuf> {
    let all = IN_HOME.split(' ').chain(IN_SYSTEM.split(' '));
    all.map(|path| home.join(path)).collect()
}

/// Whether `path` is one of the files that lie among keys and hold none.
pub fn is_public(path: &Path) -> bool {
    let name = name(path);
    let is_in_ssh = path.parent().is_some_and(|dir| dir.ends_with(".ssh"));
    (is_in_ssh && matches!(name, "known_hosts" | "config"))
        || name == "ssh_known_hosts"
        || name.ends_with(".pub")
        || name.starts_with("ssh_config")
}

pub fn is_control_socket(path: &Path) -> bool {
    CONTROL_SOCKETS.split(' ').any(|known| known == name(path))
        || within("/run/docker.sock", path)
        || within("/var/run/docker.sock", path)
}

/// Whether a grant of `path` would expose a credential, to judge by names.
pub fn is_exposed_by(path: &Path, home: &Path) -> bool {
    let logins = LOGINS.split(' ').map(|login| home.join(login));
    let mut known = places(home).into_iter().chain(logins);
    within(home, path)
        || looks_secret(path)
        || known.any(|keys| match within(path, &keys) {
            true => !is_public(path),
            false => within(&keys, path) && keys.exists(),
        })
}

fn looks_secret(path: &Path) -> bool {
    let name = name(path).to_lowercase();
    let (stem, extension) = name.rsplit_once('.').unwrap_or((&name, ""));
    let is_example = matches!(extension, "example" | "sample" | "template" | "pub");
    let is_key = matches!(extension, "pem" | "key" | "p12" | "pfx" | "jks" | "env")
        || name.starts_with(".env.")
        || ["id_rsa", "id_ecdsa", "id_ed25519", ".envrc"].contains(&name.as_str())
        || ["credential", "secret", "token"]
            .iter()
            .any(|word| stem.trim_matches(['.', 's']) == word.trim_matches('s'));
    is_key && !is_example && !within(path, "/usr") && !within(path, "/etc/ssl/certs")
}

fn name(path: &Path) -> &str {
    let name = path.file_name().unwrap_or_default();
    name.to_str().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_told_from_what_lies_beside_them() {
        let is_exposed = |path: &str| is_exposed_by(path.as_ref(), "/h/me".as_ref());
        let keys = "/h /h/me /h/me/.ssh /h/me/.aws/config /p/.env /p/.env.local /p/tls.key \
                    /p/secrets.json /p/token /h/me/.codex/auth.json /etc/shadow";
        for path in keys.split(' ') {
            assert!(is_exposed(path), "{path}");
        }
        let others = "/h/me/notes /h/me/.ssh/known_hosts /h/me/.ssh/id_rsa.pub /p/.env.example \
                      /p/tokenizer.rs /usr/lib/roots.pem";
        for path in others.split(' ') {
            assert!(!is_exposed(path), "{path}");
        }
    }
}
