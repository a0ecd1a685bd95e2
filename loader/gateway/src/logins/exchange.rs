//! A request to a login's token endpoint: logging in, or refreshing.

use super::Login;
use super::store::{Store, Stored, now};
use super::tokens::{self, ACCESS, Encoding, Fields, REFRESH};
use crate::Gateway;
use crate::call::Call;
use crate::denial::Denial;
use crate::limits::{PAUSE, STEP_TIMEOUT, within};
use crate::message::{self, Content};
use crate::post::Post;
use crate::secrets::Redactions;
use hyper::header::{CONTENT_LENGTH, SET_COOKIE, TRANSFER_ENCODING};
use hyper::http::response;
use hyper::{Method, Response};
use serde_json::Value;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;

/// The grants in which a person has just agreed in a browser. Any other could bring in another's account.
const BY_A_PERSON: [&str; 2] = [
    "authorization_code",
    "urn:ietf:params:oauth:grant-type:device_code",
];
/// Agents refresh a token five minutes before it expires.
const MARGIN_SECONDS: u64 = 600;

type Answer = Result<Response<Content>, Denial>;

pub async fn exchange(gateway: &Arc<Gateway>, index: usize, call: &mut Call) -> Answer {
    let name = &gateway.logins.0[index].name;
    if call.head.method != Method::POST || call.line.query.is_some() {
        return Err(Denial::Login(format!(
            "the endpoint of logins.{name} takes only a POST with no query"
        )));
    }
    let (encoding, fields) =
        Encoding::read(call.read_body().await?).ok_or(Denial::Malformed("request for a token"))?;
    let (head, body) = (call.head.clone(), Vec::new().into());
    let call = Call {
        head,
        body,
        destination: call.destination.clone(),
        line: call.line.clone(),
        ..*call
    };
    // The server spends a refresh token whether or not the program waits for the new one.
    let gateway = gateway.clone();
    let task = tokio::spawn(async move {
        let login = &gateway.logins.0[index];
        let before = login.stored()?.map(|it| it.generation);
        let (_turn, _lock) = (login.turn.lock().await, Locked::wait(login.store()?).await?);
        let exchange = Exchange {
            gateway: &gateway,
            login,
            call,
            encoding,
        };
        match fields.get("grant_type").and_then(Value::as_str) {
            Some(REFRESH) => exchange.refresh(fields, before).await,
            Some(grant) if BY_A_PERSON.contains(&grant) && !fields.contains_key(REFRESH) => {
                exchange.log_in(fields).await
            }
            _ => Err(Denial::Login(format!(
                "logins.{} takes only a login in a browser, or its own refresh",
                login.name
            ))),
        }
    });
    task.await.map_err(io::Error::other)?
}

struct Locked<'a>(&'a Store);

impl Locked<'_> {
    async fn wait(store: &Store) -> io::Result<Locked<'_>> {
        let waiting = async {
            while !store.try_lock()? {
                tokio::time::sleep(PAUSE).await;
            }
            Ok(Locked(store))
        };
        within(3 * STEP_TIMEOUT, waiting).await
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        self.0.unlock()
    }
}

struct Exchange<'a> {
    gateway: &'a Gateway,
    login: &'a Login,
    call: Call,
    encoding: Encoding,
}

impl Exchange<'_> {
    async fn log_in(self, fields: Fields) -> Answer {
        let Login {
            name, url, hosts, ..
        } = self.login;
        if self.login.store()?.read()?.is_some() {
            return Err(Denial::Login(format!(
                "a login for {name} is stored, and a run cannot replace it; the user can run `sectool logins remove {name}`"
            )));
        }
        // The user has chosen an account by that key, and a misled agent must not bring in another.
        if let Some(secret) = self
            .gateway
            .secrets
            .any_beside(&[hosts, std::slice::from_ref(&url.server)].concat())
        {
            return Err(Denial::Login(format!(
                "this run has ${secret}, so it cannot log in to {name}; the user can start one without that variable"
            )));
        }
        if self.login.has_other_account.load(Ordering::Relaxed) {
            return Err(Denial::Login(format!(
                "this run has used a secret, so it cannot log in to {name}; the user can do that first thing in a new run"
            )));
        }
        let (id, url, hosts) = (now().as_nanos() as u64, url.clone(), hosts.clone());
        self.ask(
            &fields,
            Stored {
                id,
                generation: 0,
                url,
                hosts,
                obtained: 0,
                fields: Fields::new(),
            },
        )
        .await
    }

    /// `before` is the generation that was stored when the request came.
    async fn refresh(self, mut fields: Fields, before: Option<u64>) -> Answer {
        let given = fields
            .get(REFRESH)
            .and_then(Value::as_str)
            .unwrap_or_default();
        let Some(stored) = self
            .login
            .stored()?
            .filter(|it| it.stands_for(REFRESH, given))
        else {
            return Err(Denial::Login(format!(
                "this refresh token is not that of logins.{}; log in again",
                self.login.name
            )));
        };
        let lasts = stored
            .expires()
            .is_some_and(|it| it > now().as_secs() + MARGIN_SECONDS);
        let is_good = lasts && self.login.rejected.load(Ordering::Relaxed) < stored.generation;
        if is_good || before != Some(stored.generation) {
            return Ok(answer(Encoding::Json, &stored));
        }
        fields.insert(REFRESH.into(), stored.token(REFRESH).into());
        self.ask(&fields, stored).await
    }

    /// Stores the tokens that the server gives, and answers with their stand-ins.
    async fn ask(self, fields: &Fields, mut stored: Stored) -> Answer {
        let (kind, body) = self.encoding.write(fields);
        let post = Post::like(&self.call, kind, body)?;
        let _busy = self.gateway.busy.begin();
        let (head, bytes) = post.send(self.gateway).await?;
        let (encoding, new) = Encoding::read(&bytes).unwrap_or((Encoding::Json, Fields::new()));
        if !new
            .get(ACCESS)
            .and_then(Value::as_str)
            .is_some_and(|it| !it.is_empty() && it.is_ascii())
        {
            let is_error = (!head.status.is_success() || new.contains_key("error"))
                && tokens::all_in(&new).is_empty();
            return match is_error {
                true => Ok(failure(head, bytes, &stored)),
                false => {
                    Err(io::Error::other("the token endpoint's answer has no access_token").into())
                }
            };
        }
        // A server that does not rotate the refresh token leaves it out.
        stored.fields.remove("expires_in");
        stored
            .fields
            .extend(new.into_iter().filter(|it| !it.1.is_null()));
        (stored.generation, stored.obtained) = (stored.generation + 1, now().as_secs());
        self.login.store()?.write(&stored)?;
        if stored.generation == 1 {
            self.gateway
                .log
                .0
                .note_login(self.login.name.to_string(), stored.shown().account());
        }
        Ok(answer(encoding, &stored))
    }
}

fn answer(encoding: Encoding, stored: &Stored) -> Response<Content> {
    let mut shown = stored.shown();
    if let Some((left, expires)) = shown.fields.get_mut("expires_in").zip(shown.expires) {
        *left = expires.saturating_sub(now().as_secs()).into();
    }
    let (kind, body) = encoding.write(&shown.fields);
    message::own(kind, body)
}

/// The server's own refusal, which may quote a token.
fn failure(mut head: response::Parts, bytes: Vec<u8>, stored: &Stored) -> Response<Content> {
    let mut redactions = Redactions::default();
    stored.redact(&mut redactions);
    let quoted = crate::path::percent_encode(stored.token(REFRESH).as_bytes());
    if !quoted.is_empty() {
        redactions.add(quoted.as_bytes(), b"hidden");
    }
    redactions.apply_to_head(&mut head);
    message::strip_hop_by_hop(&mut head.headers);
    [CONTENT_LENGTH, TRANSFER_ENCODING, SET_COOKIE]
        .iter()
        .for_each(|it| _ = head.headers.remove(it));
    Response::from_parts(head, Content::Own(redactions.apply_to_bytes(bytes).into()))
}
