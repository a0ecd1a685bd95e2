//! Stand-ins: the placeholders that the program gets in place of secrets.

/// The published starts of tokens. Programs look at them to tell what kind of token they have, and
/// some reject a token without one.
const TOKEN_PREFIXES: &str = "\
    github_pat_ ghp_ gho_ ghu_ ghs_ ghr_ glpat- \
    sk- sk-proj- sk-svcacct- sk-admin- sk-or-v1- \
    sk-ant- sk-ant-api03- sk-ant-oat01- sk-ant-ort01- sk-ant-admin01- \
    AIza ya29. ABSK bedrock-api-key- gsk_ xai- pplx- hf_ \
    xoxb- xoxp- xapp- sk_live_ sk_test_ rk_live_ rk_test_ npm_ pypi- dckr_pat_";
/// A prefix is kept only if at least this much of the value stays hidden.
const SHORTEST_REST: usize = 8;

/// The query parameters in which APIs take a key. A server may store or publish any other, such as
/// `title`, so those keep the stand-in.
pub const KEY_PARAMETERS: [&str; 7] = [
    "key",
    "api_key",
    "api-key",
    "apikey",
    "token",
    "access_token",
    "private_token",
];

const MARK: &str = "sandbox-stand-in-";

pub fn has_token_prefix(text: &str) -> bool {
    TOKEN_PREFIXES.split(' ').any(|it| text.starts_with(it))
}

/// It is the same on every run, because agents store it. It need not be hard to guess: only the run
/// can reach its gateway.
pub struct StandIn {
    text: String,
    prefix_length: usize,
}

impl StandIn {
    pub fn new(name: &str, value: &[u8]) -> StandIn {
        let fits = |prefix: &&str| {
            value.starts_with(prefix.as_bytes()) && value.len() >= prefix.len() + SHORTEST_REST
        };
        let prefixes = TOKEN_PREFIXES.split(' ').filter(fits);
        let prefix = prefixes.max_by_key(|it| it.len()).unwrap_or_default();
        let digest = ring::digest::digest(&ring::digest::SHA256, name.as_bytes());
        let digits = digest.as_ref()[..16].iter().map(|b| format!("{b:02x}"));
        StandIn {
            text: format!("{prefix}{MARK}{}", digits.collect::<String>()),
            prefix_length: prefix.len(),
        }
    }

    /// Whether `text` is the stand-in of any secret.
    pub fn is_one(text: &str) -> bool {
        text.split_once(MARK).is_some_and(|(prefix, digits)| {
            (prefix.is_empty() || TOKEN_PREFIXES.split(' ').any(|it| it == prefix))
                && digits.len() == 32
                && digits.bytes().all(|it| it.is_ascii_hexdigit())
        })
    }

    pub fn is_in(text: &str) -> bool {
        text.contains(MARK)
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The texts that stand for the value, longest first. An agent may have stored the one without
    /// the prefix.
    pub fn spellings(&self) -> [&[u8]; 2] {
        let text = self.text.as_bytes();
        [text, &text[self.prefix_length..]]
    }
}
