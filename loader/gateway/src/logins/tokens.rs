//! The messages of a token endpoint (RFC 6749), and the stand-ins for what they hold.

use crate::path::{decode_parameter, percent_encode};
use crate::stand_in::StandIn;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Map, Value};

pub const ACCESS: &str = "access_token";
pub const REFRESH: &str = "refresh_token";

pub type Fields = Map<String, Value>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Encoding {
    Json,
    Form,
}

impl Encoding {
    pub fn read(bytes: &[u8]) -> Option<(Encoding, Fields)> {
        if bytes.trim_ascii_start().starts_with(b"{") {
            return Some((Encoding::Json, serde_json::from_slice(bytes).ok()?));
        }
        let field = |text: &str| {
            text.split_once('=')
                .map(|(name, value)| (decode_parameter(name), decode_parameter(value).into()))
        };
        let fields = str::from_utf8(bytes).ok()?.trim_end().split('&').map(field);
        Some((Encoding::Form, fields.collect::<Option<_>>()?))
    }

    /// Its media type, and the bytes.
    pub fn write(self, fields: &Fields) -> (&'static str, Vec<u8>) {
        let field = |(name, value): (&String, &Value)| {
            let value = value
                .as_str()
                .map_or_else(|| value.to_string(), String::from);
            format!(
                "{}={}",
                percent_encode(name.as_bytes()),
                percent_encode(value.as_bytes())
            )
        };
        match self {
            Encoding::Json => (
                "application/json",
                Value::Object(fields.clone()).to_string().into(),
            ),
            Encoding::Form => (
                "application/x-www-form-urlencoded",
                Vec::from_iter(fields.iter().map(field)).join("&").into(),
            ),
        }
    }
}

/// Each credential at any depth of an answer, with the name of its field.
pub fn all_in(fields: &Fields) -> Vec<(&str, &str)> {
    let (mut pending, mut found) = (Vec::from_iter(fields), Vec::new());
    while let Some((name, value)) = pending.pop() {
        match value {
            Value::Object(inner) => pending.extend(inner),
            Value::Array(items) => pending.extend(items.iter().map(|it| (name, it))),
            Value::String(text) if is_token(name) && !text.is_empty() => {
                found.push((name.as_str(), text.as_str()))
            }
            _ => {}
        }
    }
    found
}

/// Whether a field of an answer holds a credential.
pub fn is_token(name: &str) -> bool {
    ["token", "secret", "_key"]
        .iter()
        .any(|it| name.to_lowercase().ends_with(it))
}

/// The header and the claims of a JWT, as they are encoded, and the claims.
pub fn claims(token: &str) -> Option<(&str, Value)> {
    let (signed, _) = token.rsplit_once('.')?;
    let (_, claims) = signed.split_once('.')?;
    let claims: Value =
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(claims).ok()?).ok()?;
    claims.is_object().then_some((signed, claims))
}

/// Programs read a JWT's claims, so only its signature is replaced. `name` tells stand-ins apart.
pub fn stand_in(name: &str, token: &str) -> String {
    match claims(token) {
        Some((signed, _)) => format!("{signed}.{}", StandIn::new(name, b"").as_str()),
        None => StandIn::new(name, token.as_bytes()).as_str().into(),
    }
}
