//! Credentials in the settings that a run would get: the repository's, and those of the user's tools.

use policy_format::sealed::sha256;
use policy_format::text::escape;
use policy_format::{Fs, Policy, Rule};
use sandbox_judge::git::hex;
use sandbox_plan::{Context, program, repository_of, within};
use std::io::Read;
use std::path::{Path, PathBuf};

const MAX_BYTES: u64 = 1 << 20;
const MAX_REPOSITORIES: usize = 1000;
/// A setting whose name ends so says where a credential is.
const INDIRECT: [&str; 10] = [
    "env_key",
    "helper",
    "var",
    "command",
    "cmd",
    "file",
    "path",
    "url",
    "provider",
    "signingkey",
];
const SECRET_WORDS: [&str; 10] = [
    "token",
    "secret",
    "password",
    "passwd",
    "_auth",
    "authorization",
    "apikey",
    "_key",
    "-key",
    "_pat",
];

pub struct Found {
    /// The file, and the setting's name. It is safe on a terminal, and has no value in it.
    pub place: String,
    pub digest: String,
}

impl Found {
    pub fn in_run(policy: &Policy, context: &Context) -> Vec<Found> {
        let home = context.home().unwrap_or_default();
        let (mut files, mut hidden) = (configurations(repository_of(&context.cwd)), Vec::new());
        files.extend(Vec::from_iter(
            files.iter().flat_map(|it| included(it, &context.cwd)),
        ));
        for rule in policy.rules() {
            match rule {
                Rule::Fs(Fs::Copy | Fs::Read, path)
                    if !is_systems(path.as_str())
                        && !path.has_any_depth()
                        && !path.as_str().starts_with("$CWD") =>
                {
                    files.extend(
                        context
                            .matches(path)
                            .into_iter()
                            .filter(|it| !within(&home, it)),
                    )
                }
                Rule::Fs(Fs::Deny | Fs::Redact, path) => hidden.extend(context.literal(path)),
                _ => {}
            }
        }
        let is_prose = |path: &Path| path.extension().is_some_and(|it| it == "md");
        files.retain(|file| {
            file.is_file() && !is_prose(file) && !hidden.iter().any(|it| within(file, it))
        });
        files.iter().flat_map(|file| Found::in_file(file)).collect()
    }

    pub fn in_file(path: &Path) -> Vec<Found> {
        Found::in_text(path, &start_of(path))
    }

    pub fn in_text(path: &Path, text: &str) -> Vec<Found> {
        let settings = text.split(['\n', ',', '{']).map(str::trim);
        let found = |setting: &str| {
            Some(Found {
                place: format!("{}: {:.60}", escape(path), escape(credential(setting)?)),
                digest: hex(&sha256(setting.as_bytes())),
            })
        };
        settings.filter_map(found).collect()
    }
}

/// `base` grants many files there, and only these two are known to hold logins.
fn is_systems(path: &str) -> bool {
    ["/etc/", "/usr/", "/proc", "/sys/", "/dev/"]
        .iter()
        .any(|it| path.starts_with(it))
        && !["/etc/gitconfig", "/etc/wgetrc"].contains(&path)
}

/// The files in `project` that git's configuration at `file` may include.
fn included(file: &Path, project: &Path) -> Vec<PathBuf> {
    let text = start_of(file);
    let settings = text
        .lines()
        .filter_map(|it| it.split_once('='))
        .filter(|it| it.0.trim().eq_ignore_ascii_case("path"));
    let paths = settings.flat_map(|it| {
        file.with_file_name("")
            .join(it.1.trim().trim_matches('"'))
            .canonicalize()
    });
    paths
        .filter(|it| within(it, project) || file.parent().is_some_and(|dir| within(it, dir)))
        .collect()
}

fn start_of(path: &Path) -> String {
    let mut bytes = Vec::new();
    let _ = program::open(path).and_then(|it| it.take(MAX_BYTES).read_to_end(&mut bytes));
    String::from_utf8_lossy(&bytes).into()
}

/// Those of a repository and of its submodules.
fn configurations(repository: PathBuf) -> Vec<PathBuf> {
    let (mut pending, mut files) = (vec![repository], Vec::new());
    for _ in 0..MAX_REPOSITORIES {
        let Some(mut dir) = pending.pop() else { break };
        if dir.join("HEAD").exists() {
            files.extend(["config", "config.worktree"].map(|it| dir.join(it)));
            dir.push("modules");
        }
        let entries = dir.read_dir().into_iter().flatten().flatten();
        pending.extend(
            entries
                .filter(|it| it.file_type().is_ok_and(|it| it.is_dir()))
                .map(|it| it.path()),
        );
    }
    files
}

/// What kind of credential one setting of TOML, JSON, YAML or git's format holds.
fn credential(setting: &str) -> Option<String> {
    let is_literal = |value: &str| {
        !value.starts_with(['$', '!', '/', '~', '%', '<']) && !value.starts_with("env")
    };
    let logins = setting
        .split("://")
        .skip(1)
        .filter_map(|rest| rest.split(['/', ' ', '"']).next()?.rsplit_once('@'));
    for (login, host) in logins {
        let has_password = login
            .split_once(':')
            .is_some_and(|it| !it.1.is_empty() && is_literal(it.1));
        if has_password || (login.len() >= 20 && is_literal(login)) {
            return Some(format!("a login in a URL of {host}"));
        }
    }
    let bare = |text: &str| {
        text.trim_matches(|it: char| it.is_whitespace() || "\"'}]-#".contains(it))
            .to_owned()
    };
    let (name, value) = setting
        .split_once('=')
        .filter(|it| !it.0.contains("\":"))
        .or(setting.split_once(':'))?;
    let (name, value) = (bare(name), bare(value));
    let lower = name.to_lowercase();
    let has_scheme = ["bearer ", "basic ", "token "].iter().any(|it| {
        value.to_lowercase().split(": ").last().is_some_and(|rest| {
            rest.strip_prefix(it)
                .is_some_and(|it| is_literal(it) && !it.contains(' '))
        })
    });
    let is_secret = SECRET_WORDS.iter().any(|it| lower.contains(it))
        && !INDIRECT.iter().any(|it| lower.ends_with(it))
        && value.len() >= 8
        && is_literal(&value)
        && !value.contains([' ', '[', '('])
        && !value.bytes().all(|it| it.is_ascii_digit());
    let is_header = lower.ends_with("extraheader")
        || (has_scheme
            && (lower.contains("header") || lower.contains("auth") || lower.contains("token")));
    // A helper that is a script may have the password in it.
    let is_inline = lower.ends_with("helper") && value.split("password=").skip(1).any(is_literal);
    (is_secret || is_header || is_inline)
        .then(|| name.rsplit([':', ' ']).next().unwrap_or_default().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_credential_is_told_from_a_setting_about_one() {
        for setting in [
            "url = https://me:hunter2@a.test/r",
            "[url \"https://ghp_0123456789abcdefghij@a.test/\"]",
            "extraheader = AUTHORIZATION: basic aHVudGVyMg==",
            "token = \"hunter2hunter2\"",
            "\"GITHUB_TOKEN\": \"hunter2hunter2==\"}",
            "\"Authorization\": \"Bearer hunter2\"",
            "openai-api-key: hunter2hunter2",
            "//a.test/:_authToken=hunter2hunter2",
            "helper = \"!f() echo password=hunter2\"",
        ] {
            let kind = credential(setting).expect(setting);
            assert!(
                !kind.contains("hunter2") && !kind.contains("ghp_"),
                "{kind}"
            );
        }
        for setting in [
            "url = ssh://git@a.test/r",
            "url = https://me@a.test/r",
            "url = https://me:${TOKEN}@a.test/r",
            "helper = store",
            "signingkey = 0123456789ABCDEF",
            "\"apiKeyHelper\": \"get-my-key.sh\"",
            "\"MAX_THINKING_TOKENS\": \"10000000\"",
            "\"API_KEY\": \"${API_KEY}\"",
            "bearer_token_env_var = \"MY_TOKEN_NAME\"",
            "env_key = \"MY_PROVIDER_KEY\"",
            "merge = refs/heads/fix-token-refresh",
        ] {
            assert_eq!(credential(setting), None, "{setting}");
        }
    }
}
