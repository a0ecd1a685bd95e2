//! `[net.requests]` and `[git.push]`: what may go to a host whose requests the gateway reads.
//! Nothing here touches the system, and `sectool why` asks the same code.

use crate::denial::Denial;
use crate::path;
use crate::target::Target;
use hyper::HeaderMap;
use policy_format::accounts::{Branches, Repository};
use policy_format::net::{Endpoint, Request};
use policy_format::{Policy, Rule};

/// With these, some servers act on another method or path than the one that was checked.
const OVERRIDES: [&str; 5] = [
    "x-http-method-override",
    "x-http-method",
    "x-method-override",
    "x-original-url",
    "x-rewrite-url",
];

/// On GitHub's API, what may follow `/repos/OWNER/NAME/`, with `*` for a number. Merging is not among it.
const REST: [&str; 11] = [
    "POST pulls",
    "PATCH pulls/*",
    "POST pulls/*/comments",
    "POST pulls/*/comments/*/replies",
    "POST pulls/*/reviews",
    "POST pulls/*/requested_reviewers",
    "POST issues",
    "PATCH issues/*",
    "POST issues/*/comments",
    "PATCH issues/comments/*",
    "POST issues/*/labels",
];

pub const AMBIGUOUS: &str = "to a path that servers read in different ways";
pub const OVERRIDING: &str = "with a header or parameter that overrides the method or the path";

#[derive(Default)]
pub struct HostRules {
    inspected: Vec<Endpoint>,
    requests: Vec<(Endpoint, Request)>,
    pushes: Vec<(Repository, Option<Branches>)>,
    exclusive: Vec<(Endpoint, Rule)>,
}

pub fn has_override(headers: &HeaderMap, query: Option<&[u8]>) -> bool {
    headers
        .keys()
        .any(|name| OVERRIDES.contains(&&*name.as_str().replace('_', "-")))
        || path::parameters(query.unwrap_or_default())
            .any(|(name, _)| name == "_method" || OVERRIDES.contains(&&*name))
}

pub fn api_refusal(what: &str) -> Denial {
    let why = format!(
        "git.push keeps GitHub's API to reading, and to pull requests and issues of its repositories: not {what}"
    );
    Denial::Push { why, lacking: None }
}

impl HostRules {
    pub fn new(policy: &Policy) -> HostRules {
        let mut rules = HostRules {
            inspected: Vec::from_iter(policy.inspected_hosts()),
            exclusive: policy
                .exclusive_hosts()
                .map(|(host, rule)| (host.clone(), rule.clone()))
                .collect(),
            ..HostRules::default()
        };
        for rule in policy.rules().iter().cloned() {
            match rule {
                Rule::HostRequest(host, request) => rules.requests.push((host, request)),
                Rule::Push(repository, branches) => rules.pushes.push((repository, branches)),
                _ => {}
            }
        }
        rules
    }

    pub(crate) fn inspected(&self) -> &[Endpoint] {
        &self.inspected
    }

    pub(crate) fn inspects(&self, target: &Target) -> bool {
        self.inspected.iter().any(|it| target.is_in(it))
    }

    /// The rule by which only the run's own credentials may go to `target`.
    pub fn exclusive(&self, target: &Target) -> Option<&Rule> {
        self.exclusive
            .iter()
            .find(|it| target.is_in(&it.0))
            .map(|it| &it.1)
    }

    /// The entries of `net.requests` for `target`. With none, any request may go there.
    pub(crate) fn listed(
        &self,
        target: &Target,
    ) -> impl Iterator<Item = &(Endpoint, Request)> + Clone {
        self.requests.iter().filter(|it| target.is_in(&it.0))
    }

    /// Leaves `path` as the very one that was checked, and returns the rule that allows the request.
    pub fn request(
        &self,
        target: &Target,
        method: &str,
        path: &mut Vec<u8>,
    ) -> Result<Option<Rule>, Denial> {
        let mut listed = self.listed(target);
        let rule = |(host, request): &(Endpoint, Request)| {
            Some(Rule::HostRequest(host.clone(), request.clone()))
        };
        let Some((host, _)) = listed.clone().next() else {
            return Ok(None);
        };
        // npm, for one, escapes a slash in a package's name.
        if let Some(wide) = listed.clone().find(|it| it.1.matches_any_path(method)) {
            return Ok(rule(wide));
        }
        let normal = str::from_utf8(path)
            .ok()
            .and_then(path::normalise)
            .ok_or(Denial::Unreadable(AMBIGUOUS))?;
        let Some(found) = listed.find(|it| it.1.matches(method, &normal)) else {
            let (host, request) = (host.clone(), format!("{method} {normal}"));
            return Err(Denial::HostRequest { host, request });
        };
        *path = normal.into();
        Ok(rule(found))
    }

    /// The keys of `git.push` whose server, or whose server's API, `target` is.
    pub(crate) fn repositories(
        &self,
        target: &Target,
    ) -> impl Iterator<Item = &Repository> + Clone {
        let keys = self
            .pushes
            .iter()
            .filter(|it| it.1.is_none())
            .map(|it| &it.0);
        keys.filter(|it| it.servers().any(|server| target.is_in(&server)))
    }

    pub(crate) fn is_github_api(&self, target: &Target) -> bool {
        self.repositories(target)
            .any(|it| !target.is_in(&it.server))
    }

    pub fn limits_requests(&self, target: &Target) -> bool {
        self.listed(target).next().is_some() || self.repositories(target).next().is_some()
    }

    /// For a request to GitHub's REST API that does more than read. `path` is normalised.
    pub(crate) fn github_rest(
        &self,
        target: &Target,
        method: &str,
        path: &str,
    ) -> Result<(), Denial> {
        let is_stated = self
            .listed(target)
            .any(|it| it.1.is_exact() && it.1.matches(method, path))
            && path != "/graphql";
        let is_usual = match Vec::from_iter(path.split('/'))[..] {
            ["", "repos", owner, name, ref rest @ ..] => {
                let rest = Vec::from_iter(
                    rest.iter()
                        .map(|it| if it.parse::<u64>().is_ok() { "*" } else { it }),
                );
                REST.contains(&&*format!("{method} {}", rest.join("/")))
                    && self
                        .repositories(target)
                        .any(|it| it.has_path(&format!("{owner}/{name}")))
            }
            _ => false,
        };
        (is_stated || is_usual)
            .then_some(())
            .ok_or_else(|| api_refusal(&format!("{method} {path}")))
    }

    /// All that the method and the path alone decide.
    pub fn whole_request(
        &self,
        target: &Target,
        method: &str,
        path: &str,
    ) -> Result<Option<Rule>, Denial> {
        let rule = self.request(target, method, &mut path.into())?;
        if self.is_github_api(target) && !["GET", "HEAD"].contains(&method) && path != "/graphql" {
            self.github_rest(
                target,
                method,
                &path::normalise(path).ok_or(Denial::Unreadable(AMBIGUOUS))?,
            )?;
        }
        Ok(rule)
    }

    /// Judges one command of a push to the repository at `path`, and returns the rule that allows it.
    pub fn push(
        &self,
        target: &Target,
        path: &str,
        reference: &str,
        is_deletion: bool,
    ) -> Result<Option<Rule>, Denial> {
        let on_server = self.pushes.iter().filter(|it| target.is_in(&it.0.server));
        let Some((named, _)) = on_server.clone().next() else {
            return Ok(None);
        };
        let branch = reference
            .strip_prefix("refs/heads/")
            .filter(|it| Branches::is_name(it));
        let own = on_server.filter(|it| it.0.has_path(path));
        let matching = own.filter(|it| {
            it.1.as_ref()
                .zip(branch)
                .is_some_and(|(branches, name)| branches.matches(name))
        });
        let (exceptions, grants): (Vec<_>, Vec<_>) =
            matching.partition(|it| it.1.as_ref().is_some_and(Branches::is_exception));
        let rule = |(repository, branches): &&(Repository, Option<Branches>)| {
            Rule::Push(repository.clone(), branches.clone())
        };
        let refuse = |why: String, lacking| Err(Denial::Push { why, lacking });
        match (branch, exceptions.first().map(rule), grants.first()) {
            _ if is_deletion => refuse("git.push allows no deletion".into(), None),
            (None, ..) => refuse("git.push allows only branches".into(), None),
            (_, Some(exception), _) => refuse(format!("{exception} excludes this branch"), None),
            (_, None, Some(grant)) => Ok(Some(rule(grant))),
            (Some(branch), None, None) => {
                let lacking = format!("{}/{path}", named.server)
                    .parse()
                    .ok()
                    .zip(branch.parse().ok());
                let lacking =
                    lacking.map(|(repository, branch)| Rule::Push(repository, Some(branch)).into());
                refuse(
                    "this repository and branch are not in git.push".into(),
                    lacking,
                )
            }
        }
    }
}
