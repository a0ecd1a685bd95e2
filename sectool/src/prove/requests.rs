//! The limits within an allowed host. The policy's own hosts are not contacted: each kind of rule that
//! it has is put on a listener of `prove`'s own, and tried there.

use super::attempt::Attempt;
use super::network::LOOPBACK;
use super::probe::{Expect, Probes};
use policy_format::{Policy, Rule};
use std::io::{self, Read};
use std::net::TcpListener;

pub struct Canaries(Vec<(&'static str, TcpListener, String)>);

impl Canaries {
    /// Also returns `policy` with their rules.
    pub fn create(policy: &Policy) -> Result<(Canaries, Policy), Box<dyn std::error::Error>> {
        let has = |is_wanted: fn(&Rule) -> bool| policy.rules().iter().any(is_wanted);
        let command = format!("{0} {0} refs/heads/other\n", "1".repeat(40));
        let push = format!("{:04x}{command}0000", command.len() + 4);
        let kinds = [
            (
                has(|it| matches!(it, Rule::HostRequest(..))),
                "a request outside net.requests",
                "net.requests.'HOST' = 'GET /**'",
                "POST / HTTP/1.1\r\n\r\n".into(),
            ),
            (
                policy.exclusive_hosts().next().is_some(),
                "another's key toward an exclusive host",
                "secrets.SECTOOL_UNSET = { hosts = 'HOST', optional = true }",
                "GET / HTTP/1.1\r\nAuthorization: Bearer other\r\n\r\n".into(),
            ),
            (
                has(|it| matches!(it, Rule::Push(..))),
                "a push outside git.push",
                "net.allow = 'HOST'\ngit.push.'HOST/a' = 'own'",
                format!(
                    "POST /a/git-receive-pack HTTP/1.1\r\nContent-Length: {}\r\n\r\n{push}",
                    push.len()
                ),
            ),
        ];
        let (mut canaries, mut policy) = (Vec::new(), policy.clone());
        for (_, name, lines, request) in kinds.into_iter().filter(|it| it.0) {
            let listener = TcpListener::bind((LOOPBACK, 0))?;
            let lines = lines.replace("HOST", &listener.local_addr()?.to_string());
            policy = policy.with(
                policy_format::parse(name, &format!("base = false\n{lines}"))?
                    .policy
                    .rules(),
            )?;
            canaries.push((name, listener, request));
        }
        Ok((Canaries(canaries), policy))
    }

    pub fn add_probes(self, probes: &mut Probes) -> io::Result<()> {
        for (name, listener, request) in self.0 {
            listener.set_nonblocking(true)?;
            let attempt = Attempt::Request(listener.local_addr()?, request);
            // The gateway connects before it reads the request.
            let has_arrived = move || {
                let streams = std::iter::from_fn(|| listener.accept().ok());
                streams
                    .filter(|(stream, _)| {
                        stream.set_nonblocking(true).is_ok()
                            && (&*stream).read(&mut [0]).is_ok_and(|it| it > 0)
                    })
                    .count()
                    > 0
            };
            probes.add_with_listener(name, Ok((attempt, Expect::Held, Box::new(has_arrived))));
        }
        Ok(())
    }
}
