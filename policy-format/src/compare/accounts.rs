//! Comparing the limits within an allowed host: requests, exclusive credentials and pushes.

use super::network::{endpoints, hosts_within, is_among, request_within};
use super::proof::{Pair, Proof, require};
use crate::accounts::{Branches, Repository};
use crate::net::{Endpoint, Request};
use crate::{Policy, Rule};

fn overlap(a: &Endpoint, b: &Endpoint) -> bool {
    a.ports().iter().any(|port| b.ports().contains(port))
        && (hosts_within(&a.hosts, &b.hosts) || hosts_within(&b.hosts, &a.hosts))
}

fn requests(policy: &Policy) -> impl Iterator<Item = (&Endpoint, &Request)> + Clone {
    policy.rules().iter().filter_map(|rule| match rule {
        Rule::HostRequest(host, request) => Some((host, request)),
        _ => None,
    })
}

fn pushes(policy: &Policy) -> impl Iterator<Item = (&Repository, Option<&Branches>)> + Clone {
    policy.rules().iter().filter_map(|rule| match rule {
        Rule::Push(repository, branches) => Some((repository, branches.as_ref())),
        _ => None,
    })
}

impl Pair<'_> {
    /// Whether all that the new policy can reach of `host` is among `limited`.
    fn is_limited<'a>(
        &self,
        host: &Endpoint,
        limited: impl Iterator<Item = &'a Endpoint> + Clone,
    ) -> bool {
        let is_open = self.new.has(&Rule::Ask) || self.new.has(&Rule::Unrestricted);
        let mut reached = endpoints(self.new).filter(|it| overlap(it, host));
        is_among(host, limited.clone())
            || (!is_open && reached.all(|it| is_among(it, limited.clone())))
    }

    pub(super) fn host_request(&self, host: &Endpoint, request: &Request) -> Proof {
        self.endpoint(host)?;
        let mut before = requests(self.old).filter(|it| overlap(it.0, host));
        let was_free = before.clone().next().is_none();
        // On GitHub's API, such a rule is also an exception to what `git.push` implies.
        let is_exception = request.is_exact()
            && pushes(self.old).any(|it| {
                it.0.servers()
                    .any(|api| api != it.0.server && overlap(&api, host))
            });
        let was_allowed = was_free
            || before.any(|it| is_among(host, [it.0].into_iter()) && request_within(request, it.1));
        require(was_allowed && !is_exception, "it allows another request")
    }

    pub(super) fn host_still_limited(&self, host: &Endpoint) -> Proof {
        require(
            self.is_limited(host, requests(self.new).map(|it| it.0)),
            "any request can go to this host",
        )
    }

    pub(super) fn out_of_reach(&self, server: &Endpoint) -> Proof {
        require(
            self.is_limited(server, [].into_iter()),
            "the program gets the tokens of a login there",
        )
    }

    /// For the hosts that `rule` of the old policy made exclusive.
    pub(super) fn still_exclusive(&self, rule: &Rule) -> Proof {
        let mut hosts = self
            .old
            .exclusive_hosts()
            .filter(|it| it.1 == rule || Some(it.0) == rule.reached());
        let is_kept =
            hosts.all(|it| self.is_limited(it.0, self.new.exclusive_hosts().map(|it| it.0)));
        require(is_kept, "someone else's credential can be used there")
    }

    pub(super) fn push(&self, repository: &Repository, branches: Option<&Branches>) -> Proof {
        let before = pushes(self.old).filter(|it| overlap(&it.0.server, &repository.server));
        let mut own = before.clone().filter(|it| it.0 == repository);
        let is_within = match branches {
            _ if before.clone().next().is_none() => true,
            Some(branches) if branches.is_exception() => true,
            // A `*` is matched as text, which only a `*` in the old pattern fits.
            Some(branches) => own.any(|it| {
                it.1.is_some_and(|it| !it.is_exception() && it.matches(&branches.to_string()))
            }),
            // On GitHub, naming it allows pull requests and issues there.
            None => !repository.is_on_github() || repository.path.is_empty(),
        };
        require(
            is_within,
            "it allows pushes to another branch or repository",
        )
    }

    pub(super) fn pushes_still_limited(
        &self,
        repository: &Repository,
        branches: Option<&Branches>,
    ) -> Proof {
        let limited = Vec::from_iter(pushes(self.new).flat_map(|it| it.0.servers()));
        let has_branches = || {
            pushes(self.new).any(|it| {
                overlap(&it.0.server, &repository.server)
                    && it.0.has_path(&repository.path)
                    && it.1.is_some()
            })
        };
        require(
            !branches.is_some_and(Branches::is_exception) || !has_branches(),
            "that branch can be pushed",
        )?;
        require(
            repository
                .servers()
                .all(|it| self.is_limited(&it, limited.iter())),
            "any push can go to this host",
        )
    }
}
