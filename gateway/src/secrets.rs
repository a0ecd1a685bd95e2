//! Exchanging stand-ins for real values in a request, and back in its response.

use crate::denial::Denial;
use crate::message::Content;
use crate::rules::Target;
use crate::screen::Screen;
use crate::{Error, Secret, path};
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use hyper::body::Incoming;
use hyper::ext::ReasonPhrase;
use hyper::header::{ACCEPT_ENCODING, CONTENT_LENGTH, HOST, HeaderValue};
use hyper::http::{request, response};
use hyper::{Method, Uri};
use policy_format::text::escape;

/// With these, some servers act on another method or path than the one that was checked.
const OVERRIDES: [&str; 5] = [
    "x-http-method-override",
    "x-http-method",
    "x-method-override",
    "x-original-url",
    "x-rewrite-url",
];

pub struct Secrets(Vec<(Secret, String)>);

/// Texts that a response must not show, each with what to show instead.
#[derive(Default)]
pub struct Echoes(Vec<(Vec<u8>, Vec<u8>)>);

impl Secrets {
    pub fn new(secrets: Vec<Secret>) -> Result<Secrets, Error> {
        let paired = secrets.into_iter().map(|secret| {
            let error = |why| {
                Error(format!(
                    "cannot use the secret ${}: {why}",
                    escape(&secret.name)
                ))
            };
            if secret.value.is_empty() {
                return Err(error("it is empty"));
            }
            if secret.value.iter().any(u8::is_ascii_control) {
                return Err(error(
                    "it holds a line break or control character, and no header can",
                ));
            }
            let stand_in = stand_in(&secret.name);
            Ok((secret, stand_in))
        });
        paired.collect::<Result<_, _>>().map(Secrets)
    }

    pub fn stand_ins(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0
            .iter()
            .map(|(secret, stand_in)| (secret.name.as_str(), stand_in.as_str()))
    }

    fn toward(&self, target: &Target) -> impl Iterator<Item = &(Secret, String)> {
        self.0.iter().filter(|(secret, _)| {
            secret
                .hosts
                .iter()
                .any(|entry| entry.matches(&target.host, target.port))
        })
    }

    pub fn exist_for(&self, target: &Target) -> bool {
        self.toward(target).next().is_some()
    }

    /// Puts real values into a request that goes to `target` over verified TLS.
    pub fn insert(&self, target: &Target, request: &mut request::Parts) -> Result<Echoes, Denial> {
        let mut echoes = Vec::new();
        for (secret, stand_in) in self.toward(target) {
            let (real, stand_in) = (secret.value.as_slice(), stand_in.as_bytes());
            let mut is_carried = false;
            for (_, value) in request
                .headers
                .iter_mut()
                .filter(|(name, _)| **name != HOST)
            {
                let Some(new) = exchange(value.as_bytes(), stand_in, real) else {
                    continue;
                };
                if let Some((sent, given)) = basic(&new).zip(basic(value.as_bytes())) {
                    echoes.push((sent.to_vec(), given.to_vec()));
                }
                *value = HeaderValue::from_bytes(&new).map_err(|_| Denial::Malformed("header"))?;
                value.set_sensitive(true);
                is_carried = true;
            }
            if is_carried {
                permit(secret, request)?;
                // A compressed echo could not be found.
                if let Some(encodings) = request.headers.get_mut(ACCEPT_ENCODING) {
                    *encodings = HeaderValue::from_static("identity");
                }
            }
            echoes.push((real.to_vec(), stand_in.to_vec()));
        }
        // One secret may be part of another, whose rest must not be left showing.
        echoes.sort_by_key(|(real, _)| std::cmp::Reverse(real.len()));
        Ok(Echoes(echoes))
    }
}

/// The same on every run, because agents store it. It guards nothing: only the run reaches its gateway.
fn stand_in(name: &str) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, name.as_bytes());
    let digits = digest.as_ref()[..16]
        .iter()
        .map(|byte| format!("{byte:02x}"));
    format!("sandbox-stand-in-{}", digits.collect::<String>())
}

/// Checks that `request` may carry `secret`, and leaves it with the very path that was checked.
fn permit(secret: &Secret, request: &mut request::Parts) -> Result<(), Denial> {
    let misuse = |how| Denial::Misuse {
        secret: secret.name.clone(),
        how,
    };
    if request
        .method
        .as_str()
        .eq_ignore_ascii_case(Method::TRACE.as_str())
    {
        return Err(misuse("with TRACE, which echoes it"));
    }
    if secret.requests.is_empty() {
        return Ok(());
    }
    if OVERRIDES
        .iter()
        .any(|name| request.headers.contains_key(*name))
    {
        return Err(misuse(
            "with a header that overrides the method or the path",
        ));
    }
    let ambiguous = || misuse("to a path that servers read in different ways");
    let path = path::normalise(request.uri.path()).ok_or_else(ambiguous)?;
    let method = request.method.as_str();
    if !secret
        .requests
        .iter()
        .any(|allowed| allowed.matches(method, &path))
    {
        let (secret, request) = (secret.name.clone(), format!("{method} {path}"));
        return Err(Denial::Request { secret, request });
    }
    let query = request
        .uri
        .query()
        .map_or(String::new(), |query| format!("?{query}"));
    request.uri = Uri::try_from(path + &query).map_err(|_| ambiguous())?;
    Ok(())
}

impl Echoes {
    pub fn of(text: &str) -> Echoes {
        Echoes(vec![(text.into(), b"hidden".into())])
    }

    pub fn screen(&self, body: Incoming) -> Content {
        match self.0.is_empty() {
            true => Content::Relayed(body),
            false => Content::Screened(Screen::new(body, self.0.iter().map(|(real, _)| &real[..]))),
        }
    }

    pub fn mask(&self, response: &mut response::Parts) {
        for (real, stand_in) in &self.0 {
            // A length that holds a short secret by chance must stay a length.
            for (_, value) in response
                .headers
                .iter_mut()
                .filter(|(name, _)| **name != CONTENT_LENGTH)
            {
                if let Some(new) = exchange(value.as_bytes(), real, stand_in) {
                    *value = HeaderValue::from_bytes(&new).unwrap_or(HeaderValue::from_static(""));
                }
            }
            let reason = response.extensions.get::<ReasonPhrase>();
            if reason.is_some_and(|reason| replace(reason.as_bytes(), real, stand_in).is_some()) {
                response.extensions.remove::<ReasonPhrase>();
            }
        }
    }
}

/// A header's value with `new` for `old`, also inside Basic credentials. `None` if `old` is absent.
fn exchange(value: &[u8], old: &[u8], new: &[u8]) -> Option<Vec<u8>> {
    replace(value, old, new).or_else(|| {
        let login = replace(
            &BASE64_STANDARD_NO_PAD.decode(basic(value)?).ok()?,
            old,
            new,
        )?;
        Some(format!("Basic {}", BASE64_STANDARD.encode(login)).into_bytes())
    })
}

/// The base64 of Basic credentials, without its padding.
fn basic(value: &[u8]) -> Option<&[u8]> {
    let (scheme, rest) = value.split_at_checked("Basic ".len())?;
    let encoded = rest.trim_ascii().split(|b| *b == b'=').next()?;
    (scheme.eq_ignore_ascii_case(b"Basic ") && !encoded.is_empty()).then_some(encoded)
}

/// `old` is not empty.
fn replace(mut text: &[u8], old: &[u8], new: &[u8]) -> Option<Vec<u8>> {
    let mut out = None;
    while let Some(at) = text.windows(old.len()).position(|window| window == old) {
        out.get_or_insert_with(Vec::new)
            .extend([&text[..at], new].concat());
        text = &text[at + old.len()..];
    }
    out.map(|out| [&out, text].concat())
}
