//! `exclusive`: finding a credential in a request that is not one of the run's stand-ins.
//! docs/accounts.md lists where it looks.

use crate::path;
use crate::stand_in::{KEY_PARAMETERS, StandIn, has_token_prefix};
use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use hyper::HeaderMap;

const HEADERS: [&str; 20] = [
    "authorization",
    "x-authorization",
    "x-api-key",
    "api-key",
    "apikey",
    "x-goog-api-key",
    "x-goog-iam-authorization-token",
    "x-auth-token",
    "x-auth-key",
    "x-access-token",
    "x-api-token",
    "x-session-key",
    "private-token",
    "job-token",
    "deploy-token",
    "x-amz-security-token",
    "ocp-apim-subscription-key",
    "x-vault-token",
    "x-jfrog-art-api",
    "x-nuget-apikey",
];
/// Besides those in which a stand-in is replaced.
const PARAMETERS: [&str; 10] = [
    "oauth_token",
    "bearer_token",
    "job_token",
    "client_secret",
    "password",
    "subscription-key",
    "sig",
    "x-amz-signature",
    "x-goog-signature",
    "$key",
];
/// A token is longer, or has many digits.
fn is_user_name(text: &str) -> bool {
    let has_few_digits = text.bytes().filter(u8::is_ascii_digit).count() < 5;
    !has_token_prefix(text)
        && (text.len() < 20 || text.contains('@') || (text.len() < 40 && has_few_digits))
}

/// Where the request has such a credential. `is_login` tells the stand-ins that are shaped as JWTs.
pub fn foreign_credential(
    headers: &HeaderMap,
    query: Option<&[u8]>,
    is_login: impl Fn(&str) -> bool,
) -> Option<String> {
    let is_own = |token: &str| token.is_empty() || StandIn::is_one(token) || is_login(token);
    let in_headers = headers.iter().find(|(name, value)| {
        let (name, value) = (
            name.as_str().replace('_', "-"),
            String::from_utf8_lossy(value.as_bytes()),
        );
        match &*name {
            // Clients get no cookie from these hosts, so an honest one has none.
            "cookie" => !value.is_empty(),
            // Browsers can put a key nowhere else.
            "sec-websocket-protocol" => {
                let mut keys = value.split(',').filter(|it| {
                    ["key", "bearer", "token"]
                        .iter()
                        .any(|word| it.to_lowercase().contains(word))
                });
                keys.any(|it| !it.split_once('.').is_some_and(|it| is_own(it.1.trim())))
            }
            name => HEADERS.contains(&name) && !is_own_login(value.trim(), &is_own),
        }
    });
    let in_query = || {
        let mut parameters = path::parameters(query.unwrap_or_default());
        parameters.find(|(name, value)| {
            (KEY_PARAMETERS.contains(&&**name) || PARAMETERS.contains(&&**name)) && !is_own(value)
        })
    };
    (in_headers.map(|it| format!("the header {}", it.0)))
        .or_else(|| Some(format!("the parameter {}", in_query()?.0)))
}

fn is_own_login(value: &str, is_own: &impl Fn(&str) -> bool) -> bool {
    let (scheme, token) = value.split_once(' ').unwrap_or((value, ""));
    match &*scheme.to_lowercase() {
        "basic" => {
            let login = BASE64_STANDARD_NO_PAD
                .decode(token.trim().trim_end_matches('='))
                .map(String::from_utf8);
            // Servers take a token as either half.
            match login
                .as_ref()
                .map(|it| it.as_ref().map(|it| it.split_once(':')))
            {
                Ok(Ok(Some(("", "")))) => true,
                Ok(Ok(Some((user, "" | "x-oauth-basic")))) => is_own(user),
                Ok(Ok(Some((user, password)))) => {
                    is_own(password) && (is_user_name(user) || is_own(user))
                }
                _ => false,
            }
        }
        "bearer" | "token" | "key" | "apikey" | "api-key" | "bot" | "oauth" => is_own(token.trim()),
        _ => is_own(value),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finds(name: &'static str, value: &str, query: &str) -> bool {
        let own = StandIn::new("KEY", b"ghp_0123456789");
        let value = value.replace("OWN", own.as_str());
        let value = match value.strip_prefix("Basic ") {
            Some(login) => format!("basic {}", BASE64_STANDARD_NO_PAD.encode(login)),
            None => value,
        };
        let headers = HeaderMap::from_iter([(
            hyper::header::HeaderName::from_static(name),
            value.parse().unwrap(),
        )]);
        foreign_credential(
            &headers,
            Some(query.replace("OWN", own.as_str()).as_bytes()),
            |_| false,
        )
        .is_some()
    }

    #[test]
    fn a_stand_in_does_not_hide_another_credential() {
        for value in [
            "OWN",
            "Bearer OWN",
            "token  OWN",
            "Bearer",
            "",
            "Basic me:OWN",
            "Basic OWN:",
            "Basic OWN:x-oauth-basic",
        ] {
            assert!(!finds("authorization", value, "key=OWN&page=2"), "{value}");
        }
        for value in [
            "theirs",
            "Bearer theirs",
            "Bearer theirs OWN",
            "theirs OWN",
            "theirs,OWN",
            "OWNx",
            "Basic me:theirs",
            "Basic theirs:",
            "Basic ghp_theirs:OWN",
            "Basic OWN:theirs",
            "Basic 0123456789abcdef0123456789abcdef:OWN",
        ] {
            assert!(
                finds("authorization", value, "") && finds("x_api_key", value, ""),
                "{value}"
            );
        }
        for query in [
            "key=theirs",
            "a=1&%6bEY=theirs",
            "a=1;access_token=theirs",
            "key=OWN&key=theirs",
        ] {
            assert!(finds("accept", "*/*", query), "{query}");
        }
        assert!(
            finds("cookie", "session=theirs", "")
                && finds(
                    "sec-websocket-protocol",
                    "realtime, insecure-api-key.theirs",
                    ""
                )
        );
    }
}
