//! Every check on a request that the gateway reads, in order, for HTTP/1 and HTTP/2 alike.

use crate::call::{Call, Destination};
use crate::denial::Denial;
use crate::host_rules::{OVERRIDING, has_override};
use crate::incoming::Incoming;
use crate::message::Content;
use crate::secrets::Redactions;
use crate::{Gateway, exclusive, github, logins, push};
use hyper::Response;
use hyper::header::{HOST, HeaderValue, SET_COOKIE};
use hyper::http::response;
use policy_format::net::Host;
use std::sync::Arc;

pub enum Verdict {
    Send(Aftercare),
    /// The gateway has answered in the server's place.
    Answered(Response<Content>),
}

/// What is done to the response.
pub struct Aftercare {
    redactions: Redactions,
    is_exclusive: bool,
    login: Option<logins::Used>,
}

/// Leaves `call` as it is to be sent, with its secrets.
pub async fn judge(gateway: &Arc<Gateway>, call: &mut Call) -> Result<Verdict, Denial> {
    let Destination { target, is_tls } = call.destination.clone();
    let hosts = call
        .head
        .headers
        .get_all(HOST)
        .iter()
        .map(HeaderValue::as_bytes);
    let mut names = hosts.chain(call.line.origin.iter().map(|it| &it.authority[..]));
    let takes_any_name = !is_tls && matches!(target.host, Host::Ip(_));
    if !takes_any_name && !names.all(|name| target.is_named_by(name)) {
        return Err(Denial::OtherName);
    }
    // The rules are about the server that is dialled.
    let target = gateway.rules.map_localhost(&target);
    call.destination.target = target.clone();
    let (rules, query) = (&gateway.hosts, call.line.query.as_deref());
    let exclusive = rules.exclusive(&target);
    if let Some(rule) = exclusive
        && let Some(place) = exclusive::foreign_credential(&call.head.headers, query, |it| {
            gateway.logins.is_stand_in(it)
        })
    {
        return Err(Denial::Foreign {
            place,
            rule: rule.clone().into(),
        });
    }
    if rules.limits_requests(&target) && has_override(&call.head.headers, query) {
        return Err(Denial::Unreadable(OVERRIDING));
    }
    rules.request(&target, call.head.method.as_str(), &mut call.line.path)?;
    if let Some(index) = gateway.logins.endpoint(call)? {
        return Box::pin(logins::exchange(gateway, index, call))
            .await
            .map(Verdict::Answered);
    }
    let mut redactions = match (is_tls, gateway.upstream.plain_login()) {
        (true, _) => gateway
            .secrets
            .insert(&target, &mut call.head, &mut call.line, || {
                gateway.logins.note_other_account()
            })?,
        // A company proxy may quote the request, with the login that was added to it.
        (false, Some(_)) if call.head.method.as_str().eq_ignore_ascii_case("TRACE") => {
            return Err(Denial::Malformed(
                "request: TRACE would echo the company proxy's login",
            ));
        }
        (false, login) => login.map(Redactions::of).unwrap_or_default(),
    };
    let login = gateway.logins.insert(call, &mut redactions)?;
    if !call.is_reading() && rules.is_github_api(&target) {
        Box::pin(github::judge(gateway, call)).await?
    }
    if !call.is_reading()
        && rules
            .repositories(&target)
            .any(|it| target.is_in(&it.server))
        && let Some(refusal) = Box::pin(push::judge(gateway, call)).await?
    {
        return Ok(Verdict::Answered(refusal));
    }
    Ok(Verdict::Send(Aftercare {
        redactions,
        is_exclusive: exclusive.is_some(),
        login,
    }))
}

impl Aftercare {
    pub fn apply(
        self,
        gateway: &Gateway,
        mut head: response::Parts,
        body: Incoming,
    ) -> Response<Content> {
        self.login
            .into_iter()
            .for_each(|it| gateway.logins.note_answer(it, head.status));
        if self.is_exclusive {
            head.headers.remove(SET_COOKIE);
        }
        self.redactions.apply_to_head(&mut head);
        let body = self.redactions.apply_to_body(&head, body);
        Response::from_parts(head, body)
    }
}
