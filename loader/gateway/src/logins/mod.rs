//! `[logins]`: OAuth tokens that stay in the gateway and its store. docs/accounts.md has the rules.

mod exchange;
mod store;
pub(crate) mod tokens;

pub use exchange::exchange;
pub use store::{Shown, Store};

use crate::call::Call;
use crate::denial::Denial;
use crate::host_rules::AMBIGUOUS;
use crate::path;
use crate::secrets::{self, Redactions};
use hyper::StatusCode;
use hyper::header::{ACCEPT_ENCODING, AUTHORIZATION, HeaderValue};
use policy_format::accounts::{LoginName, TokenUrl};
use policy_format::net::Endpoint;
use policy_format::{Policy, Rule};
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use store::Stored;

/// A request for this would give the program a key of the account, which no stand-in replaces.
const MINTING: &str = "create_api_key";

struct Login {
    name: LoginName,
    url: TokenUrl,
    hosts: Vec<Endpoint>,
    /// Without one, nobody can log in.
    store: io::Result<Store>,
    /// The store's lock does not keep this process's own tasks apart.
    turn: tokio::sync::Mutex<()>,
    /// The last generation of tokens that a server has rejected.
    rejected: AtomicU64,
    /// Whether the run has used a secret, and so may have heard from a model.
    has_other_account: AtomicBool,
}

#[derive(Default)]
pub struct Logins(Vec<Login>);

/// The login that a request has used, and the generation of its tokens.
pub struct Used(usize, u64);

impl Login {
    fn store(&self) -> io::Result<&Store> {
        self.store
            .as_ref()
            .map_err(|error| io::Error::other(format!("cannot keep logins.{}: {error}", self.name)))
    }

    /// The stored login, if the user has made it at this policy's endpoint.
    fn stored(&self) -> io::Result<Option<Stored>> {
        Ok(self.store()?.read()?.filter(|it| it.url == self.url))
    }
}

impl Logins {
    /// Opens each login's file in `dir`, so that the gateway needs no path later.
    pub fn open(policy: &Policy, dir: Option<&Path>) -> Logins {
        let login = |rule: &Rule| {
            let Rule::LoginUrl(name, url) = rule.clone() else {
                return None;
            };
            let hosts = policy
                .rules()
                .iter()
                .filter(|it| matches!(it, Rule::LoginHost(of, _) if *of == name));
            let dir = dir.ok_or_else(|| io::Error::other("neither HOME nor XDG_STATE_HOME is set"));
            Some(Login {
                hosts: hosts.filter_map(Rule::reached).cloned().collect(),
                store: dir.and_then(|dir| Store::create(dir, &name)),
                turn: Default::default(),
                rejected: AtomicU64::new(0),
                has_other_account: false.into(),
                name,
                url,
            })
        };
        Logins(policy.rules().iter().filter_map(login).collect())
    }

    pub fn descriptors(&self) -> impl Iterator<Item = RawFd> {
        self.0
            .iter()
            .flat_map(|it| &it.store)
            .map(AsRawFd::as_raw_fd)
    }

    pub fn is_stand_in(&self, token: &str) -> bool {
        self.0.iter().any(|login| {
            login
                .stored()
                .is_ok_and(|it| it.is_some_and(|it| it.stands_for_access(token)))
        })
    }

    pub fn note_other_account(&self) {
        self.0
            .iter()
            .for_each(|it| it.has_other_account.store(true, Ordering::Relaxed))
    }

    /// The login whose token endpoint `call` goes to. What a server could take for that must plainly be it.
    pub fn endpoint(&self, call: &mut Call) -> Result<Option<usize>, Denial> {
        let (target, normal) = (&call.destination.target, call.normal_path());
        for (index, Login { url, .. }) in self
            .0
            .iter()
            .enumerate()
            .filter(|it| target.is_in(&it.1.url.server))
        {
            match &normal {
                None if path::may_name(&call.line.path, url.last_name()) => {
                    return Err(Denial::Unreadable(AMBIGUOUS));
                }
                None => {}
                Some(normal) => call.line.path = normal.clone().into(),
            }
            if normal.as_ref().is_some_and(|it| url.has_path(it)) {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    /// Puts the real access token into the request, if it goes where both the policy and the user's
    /// login allow. Each request reads the store, because another run may have refreshed it.
    pub fn insert(
        &self,
        call: &mut Call,
        redactions: &mut Redactions,
    ) -> Result<Option<Used>, Denial> {
        let target = &call.destination.target;
        let is_among =
            |hosts: &[Endpoint]| call.destination.is_tls && hosts.iter().any(|it| target.is_in(it));
        let mut used = None;
        for (index, login) in self
            .0
            .iter()
            .enumerate()
            .filter(|it| is_among(&it.1.hosts) && it.1.store.is_ok())
        {
            let Some(stored) = login.stored()?.filter(|it| is_among(&it.hosts)) else {
                continue;
            };
            stored.redact(redactions);
            let value = call
                .head
                .headers
                .get(AUTHORIZATION)
                .and_then(|it| it.to_str().ok())
                .unwrap_or_default();
            let token = value
                .rsplit(' ')
                .next()
                .filter(|it| stored.stands_for_access(it))
                .map(String::from);
            let token = token.unwrap_or_else(|| stored.stand_in(tokens::ACCESS));
            let Some(new) = secrets::exchange(
                value.as_bytes(),
                token.as_bytes(),
                stored.token(tokens::ACCESS).as_bytes(),
            ) else {
                continue;
            };
            let is_minting = path::may_name(&call.line.path, MINTING);
            if call.head.method.as_str().eq_ignore_ascii_case("TRACE")
                || (is_minting && !call.is_reading())
            {
                return Err(Denial::Login(format!(
                    "logins.{} is not sent where the answer could hold a credential",
                    login.name
                )));
            }
            if let Some((sent, given)) = secrets::basic(&new).zip(secrets::basic(value.as_bytes()))
            {
                redactions.add(sent, given);
            }
            let mut new = HeaderValue::from_bytes(&new).map_err(|_| Denial::Malformed("header"))?;
            new.set_sensitive(true);
            call.head.headers.insert(AUTHORIZATION, new);
            // The value could not be found in a compressed response.
            call.head
                .headers
                .insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
            used = Some(Used(index, stored.generation));
        }
        Ok(used)
    }

    pub fn note_answer(&self, Used(index, generation): Used, status: StatusCode) {
        if status == StatusCode::UNAUTHORIZED {
            self.0[index]
                .rejected
                .fetch_max(generation, Ordering::Relaxed);
        }
    }
}
