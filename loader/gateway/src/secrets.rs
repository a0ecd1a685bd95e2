//! Exchanging stand-ins for real values in a request, and back in its response.

use crate::denial::Denial;
use crate::head::Reason;
use crate::host_rules::{AMBIGUOUS, OVERRIDING, has_override};
use crate::incoming::Incoming;
use crate::message::Content;
use crate::redact::RedactedBody;
use crate::request_target::RequestTarget;
use crate::stand_in::{KEY_PARAMETERS, StandIn};
use crate::target::Target;
use crate::{Error, Secret, path};
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use hyper::Method;
use hyper::header::{ACCEPT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HOST, HeaderValue};
use hyper::http::{request, response};
use policy_format::text::escape;

pub struct Secrets(Vec<(Secret, StandIn)>);

/// Texts that a response must not show, each with what to show instead.
#[derive(Default)]
pub struct Redactions(Vec<(Vec<u8>, Vec<u8>)>);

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
            let stand_in = StandIn::new(&secret.name, &secret.value);
            Ok((secret, stand_in))
        });
        paired.collect::<Result<_, _>>().map(Secrets)
    }

    pub fn stand_ins(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0
            .iter()
            .map(|(secret, stand_in)| (secret.name.as_str(), stand_in.as_str()))
    }

    fn toward(&self, target: &Target) -> impl Iterator<Item = &(Secret, StandIn)> {
        self.0.iter().filter(|(secret, _)| {
            secret
                .hosts
                .iter()
                .any(|entry| entry.matches(&target.host, target.port))
        })
    }

    /// The name of a secret for the same vendor as one of `hosts`, by the last two labels of their names.
    pub fn any_beside(&self, hosts: &[policy_format::net::Endpoint]) -> Option<&str> {
        let domain = |it: &policy_format::net::Endpoint| {
            Vec::from_iter(it.hosts.to_string().rsplit('.').take(2).map(String::from))
        };
        let found = self.0.iter().find(|it| {
            it.0.hosts
                .iter()
                .any(|own| hosts.iter().any(|it| domain(it) == domain(own)))
        });
        found.map(|it| it.0.name.as_str())
    }

    pub fn exist_for(&self, target: &Target) -> bool {
        self.toward(target).next().is_some()
    }

    /// Puts real values into a request that goes to `target` over verified TLS.
    pub fn insert(
        &self,
        target: &Target,
        head: &mut request::Parts,
        request: &mut RequestTarget,
        on_use: impl Fn(),
    ) -> Result<Redactions, Denial> {
        let mut redactions = Redactions::default();
        for (secret, stand_in) in self.toward(target) {
            let in_headers = insert_in_headers(secret, stand_in, head, &mut redactions)?;
            let in_query = insert_in_query(secret, stand_in, request, &mut redactions);
            if in_headers || in_query {
                permit(secret, head, request)?;
                on_use();
                // The value could not be found in a compressed response.
                if let Some(encodings) = head.headers.get_mut(ACCEPT_ENCODING) {
                    *encodings = HeaderValue::from_static("identity");
                }
            }
            redactions.add(&secret.value, stand_in.as_str().as_bytes());
        }
        Ok(redactions)
    }
}

/// Says whether a header held the stand-in.
fn insert_in_headers(
    secret: &Secret,
    stand_in: &StandIn,
    head: &mut request::Parts,
    redactions: &mut Redactions,
) -> Result<bool, Denial> {
    let mut is_carried = false;
    for (_, value) in head.headers.iter_mut().filter(|(name, _)| **name != HOST) {
        let mut spellings = stand_in.spellings().into_iter();
        let Some(new) = spellings.find_map(|old| exchange(value.as_bytes(), old, &secret.value))
        else {
            continue;
        };
        if let Some((sent, given)) = basic(&new).zip(basic(value.as_bytes())) {
            redactions.add(sent, given);
        }
        *value = HeaderValue::from_bytes(&new).map_err(|_| Denial::Malformed("header"))?;
        value.set_sensitive(true);
        is_carried = true;
    }
    Ok(is_carried)
}

/// Says whether the stand-in was the value of one of [`KEY_PARAMETERS`].
fn insert_in_query(
    secret: &Secret,
    stand_in: &StandIn,
    request: &mut RequestTarget,
    redactions: &mut Redactions,
) -> bool {
    let Some(query) = &mut request.query else {
        return false;
    };
    let (encoded, mut is_carried) = (path::percent_encode(&secret.value), false);
    let with_value = |parameter: &[u8]| {
        let (name, value) = str::from_utf8(parameter).ok()?.split_once('=')?;
        let is_key = KEY_PARAMETERS
            .iter()
            .any(|it| it.eq_ignore_ascii_case(name));
        (is_key && stand_in.spellings().contains(&value.as_bytes()))
            .then(|| format!("{name}={encoded}").into_bytes())
    };
    let parameters = query.split(|byte| *byte == b'&').map(|parameter| {
        let new = with_value(parameter);
        is_carried |= new.is_some();
        new.unwrap_or_else(|| parameter.into())
    });
    *query = parameters.collect::<Vec<_>>().join(&b'&');
    if is_carried {
        redactions.add(encoded.as_bytes(), stand_in.as_str().as_bytes());
    }
    is_carried
}

/// Checks that `request` may carry `secret`, and leaves it with the very path that was checked.
fn permit(
    secret: &Secret,
    head: &request::Parts,
    request: &mut RequestTarget,
) -> Result<(), Denial> {
    let misuse = |how| Denial::Misuse {
        secret: secret.name.clone(),
        how,
    };
    if head
        .method
        .as_str()
        .eq_ignore_ascii_case(Method::TRACE.as_str())
    {
        return Err(misuse("with TRACE, which echoes it"));
    }
    if secret.requests.is_empty() {
        return Ok(());
    }
    if has_override(&head.headers, request.query.as_deref()) {
        return Err(misuse(OVERRIDING));
    }
    let ambiguous = || misuse(AMBIGUOUS);
    let path = str::from_utf8(&request.path).ok().and_then(path::normalise);
    let path = path.ok_or_else(ambiguous)?;
    let method = head.method.as_str();
    if !secret
        .requests
        .iter()
        .any(|allowed| allowed.matches(method, &path))
    {
        let (secret, request) = (secret.name.clone(), format!("{method} {path}"));
        return Err(Denial::Request { secret, request });
    }
    request.path = path.into();
    Ok(())
}

impl Redactions {
    pub fn of(text: &str) -> Redactions {
        Redactions(vec![(text.into(), b"hidden".into())])
    }

    pub fn add(&mut self, real: &[u8], shown: &[u8]) {
        self.0.push((real.into(), shown.into()));
        // One secret may be part of another, whose rest must not be left showing.
        self.0
            .sort_by_key(|(real, _)| std::cmp::Reverse(real.len()));
    }

    pub fn apply_to_body(&self, response: &response::Parts, body: Incoming) -> Content {
        let kind = response.headers.get(CONTENT_TYPE);
        let is_grpc = kind.is_some_and(|it| it.as_bytes().starts_with(b"application/grpc"));
        match self.0.is_empty() {
            true => Content::Relayed(body),
            false => Content::Redacted(RedactedBody::new(
                body,
                self.0.iter().map(|(real, _)| &real[..]),
                !is_grpc,
            )),
        }
    }

    pub fn apply_to_bytes(&self, bytes: Vec<u8>) -> Vec<u8> {
        self.0.iter().fold(bytes, |bytes, (real, shown)| {
            replace(&bytes, real, shown).unwrap_or(bytes)
        })
    }

    pub fn apply_to_head(&self, response: &mut response::Parts) {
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
            let reason = response.extensions.get::<Reason>();
            if reason.is_some_and(|reason| replace(reason.0.as_bytes(), real, stand_in).is_some()) {
                response.extensions.remove::<Reason>();
            }
        }
    }
}

/// A header's value with `new` for `old`, also inside Basic credentials. `None` if `old` is absent.
pub fn exchange(value: &[u8], old: &[u8], new: &[u8]) -> Option<Vec<u8>> {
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
pub fn basic(value: &[u8]) -> Option<&[u8]> {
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
