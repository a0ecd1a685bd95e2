//! A plan's limits in plain text, for the confined program to read.

use crate::{Access, Enforcement, Ip, Outcome, Plan, Requirement};
use policy_format::text::escape;
use policy_format::{Fs, Rule};
use std::collections::BTreeSet;

/// The most entries in one list, so that the text fits in an agent's prompt.
const MAX_ENTRIES: usize = 60;

const OPENING: &str = "\
You are running in a sandbox. The kernel enforces these limits on you and on everything that you
start. Whatever is not listed is denied. A directory includes all that lies below it.
";

const GUARDS: &str = "
Some files are guarded, because they run later outside the sandbox: git's hooks and configuration, and
the settings of editors and agents. Your change to one is held: the file stays as it was, and you get
\"Permission denied\", or from a shell's redirection no error at all. The change is not lost. It waits
until the user runs `sectool changes apply`, so tell them and do not retry. Everyday git works. A
conflict in a guarded file shows no markers: write the whole resolved file and `git add` it. In any
directory of the project, these are guarded:
  ";

const ADVICE: &str = "
A denial looks like \"Permission denied\", \"Operation not permitted\", \"Read-only file system\", a name
that does not resolve, or HTTP 403 from the proxy. Retrying, sudo and chmod do not change it.

The user chose these limits. Do not try to work around them. If your task needs more, stop and ask
the user: say which path or host you need, and why. Outside, they can grant it with
`sectool allow read|write|execute|connect|listen TARGET`, or find the line that allows it with
`sectool why POLICY read|write|execute|connect TARGET`.
";

/// The text of `$SANDBOX_POLICY`. It contains no value of a variable or a secret.
pub fn summary(plan: &Plan) -> String {
    let rules = plan.policy.rules();
    let lines = |wanted: fn(&Rule) -> bool| rules.iter().filter(move |r| wanted(r));
    let lines = |wanted| lines(wanted).map(Rule::to_string).collect();
    let mut writable = granted(plan, Access::Write);
    if plan.scratch.access.contains(&Access::Write) {
        let private = plan.view.iter().flat_map(|view| &view.private);
        writable.retain(|path| private.clone().all(|dir| dir != path));
        writable.extend(private.map(|dir| format!("{dir} (this run's own)")));
    }
    let secrets = plan.network.secrets.iter().map(|secret| {
        let hosts: Vec<_> = secret.hosts.iter().map(ToString::to_string).collect();
        format!("${} works toward {}", secret.name, hosts.join(", "))
    });
    let sections: [(&str, Vec<String>); 10] = [
        ("You may read and write", writable),
        ("You may read and run", granted(plan, Access::Execute)),
        ("You may read", granted(plan, Access::Read)),
        ("Even there, do not change", restricted(plan, false)),
        ("Even there, do not open", restricted(plan, true)),
        ("Network", network(plan)),
        (
            "On these hosts, only",
            lines(|rule| matches!(rule, Rule::HostRequest(..) | Rule::Push(..))),
        ),
        ("Unix sockets", granted(plan, Access::Connect)),
        ("Keys that are stand-ins", secrets.collect()),
        (
            "Other limits",
            lines(|rule| {
                use Rule::*;
                matches!(
                    rule,
                    Limit(..) | Strict | DenyCall(_) | Kill | ProtectMetadata
                )
            }),
        ),
    ];
    let mut text = String::from(OPENING);
    for (title, entries) in sections.iter().filter(|(_, entries)| !entries.is_empty()) {
        text.extend(["\n", title, ":\n"]);
        for entry in entries.iter().take(MAX_ENTRIES) {
            text.extend(["  ", entry, "\n"]);
        }
        if entries.len() > MAX_ENTRIES {
            text += &format!("  and {} more\n", entries.len() - MAX_ENTRIES);
        }
    }
    if let Some(home) = &plan.home {
        text += &format!(
            "\n$HOME is a directory of this sandbox's own, which is kept for this project. The user's home is\n{}, and only what is granted above is linked from there. Put results in the project.\n",
            escape(&home.real)
        );
    }
    if plan.guards().is_some() {
        text.extend([GUARDS, &guarded(plan), "\n"]);
    }
    text + ADVICE
}

/// The guards' patterns as one paragraph, since they are many.
fn guarded(plan: &Plan) -> String {
    let patterns = plan.policy.rules().iter().filter_map(|rule| match rule {
        Rule::Fs(Fs::Guard, path) => Some(escape(path.as_str().trim_start_matches("$CWD/**/"))),
        _ => None,
    });
    Vec::from_iter(patterns.take(3 * MAX_ENTRIES)).join(" ")
}

/// The paths granted for `access`. The system's come last, as they are many and of little interest.
fn granted(plan: &Plan, access: Access) -> Vec<String> {
    let is_stated = |at: Option<usize>, path| at.is_some() || plan.scratch.temp.as_ref() == path;
    let grants = plan.grants.iter().filter(|grant| grant.access == access);
    let grants = grants.filter(|grant| is_stated(grant.rule, Some(&grant.place.path)));
    let is_system = |at: usize| matches!(&plan.policy.rules()[at], Rule::Fs(_, p) | Rule::MacFs(_, p) if p.as_literal().is_some());
    let mut paths: Vec<_> = grants
        .map(|it| (it.place.path.as_os_str(), it.rule.is_some_and(is_system)))
        .collect();
    paths.sort();
    paths.dedup_by_key(|(path, _)| *path);
    let part = |is_system| paths.iter().filter(move |it| it.1 == is_system);
    let paths = part(false).chain(part(true));
    paths.map(|(path, _)| escape(path)).collect()
}

fn restricted(plan: &Plan, is_denied: bool) -> Vec<String> {
    let is_dropped = |requirement: &Requirement| {
        (plan.unenforced.iter())
            .any(|u| u.requirement == *requirement && u.outcome == Outcome::Droppable)
    };
    let restrictions = (plan.restrictions.iter())
        .filter(|r| r.enforcement != Enforcement::Judge)
        .filter(|r| r.is_stated() && r.kind.hides() == is_denied && !is_dropped(&r.requirement));
    let mut paths = BTreeSet::new();
    for restriction in restrictions {
        let has_wildcard = (restriction.glob.as_ref()).is_some_and(|it| !it.parts.is_empty());
        let by_name = restriction.enforcement == Enforcement::Broker;
        if let Some(Rule::Fs(_, pattern)) = restriction
            .requirement
            .rule()
            .filter(|_| by_name && has_wildcard)
        {
            paths.insert(escape(pattern.as_str()));
        }
        let places = restriction.places.iter();
        let covered = places.filter(|place| plan.covers(restriction, place));
        paths.extend(covered.map(|place| escape(&place.path)));
    }
    paths.into_iter().collect()
}

fn network(plan: &Plan) -> Vec<String> {
    let network = &plan.network;
    match network.ip {
        Ip::Closed => return vec!["none".into()],
        Ip::Unrestricted => return vec!["any host".into()],
        Ip::Private | Ip::Brokered => {}
    }
    let mut lines = Vec::new();
    if network.ip == Ip::Brokered && network.has_gateway() {
        lines.push("names work only through the proxy in $HTTPS_PROXY and $ALL_PROXY".into());
    }
    if network.local && plan.seatbelt.is_some() && !plan.policy.has(&Rule::MacLoopback) {
        lines.push("you may serve, but reach your servers only by Unix sockets in $TMPDIR".into());
    } else if network.local {
        lines.push("your own processes may serve and reach each other on loopback".into());
    }
    let ports = network.listen.iter();
    lines.extend(ports.map(|port| format!("the user can reach your server on port {port}")));
    let endpoints = BTreeSet::from_iter(network.endpoints());
    lines.extend(endpoints.iter().map(|entry| match entry.port {
        Some(_) => entry.to_string(),
        None => format!("{entry}, ports 80 and 443"),
    }));
    lines
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Context;
    use crate::IdealHost;

    #[test]
    fn it_names_places_hosts_and_limits_but_no_value() {
        let policy = "fs.read = '/usr'\nfs.deny = '/usr/bin'\nnet.allow = 'a.test:22'\n\
                      env.set.A = 'one-value'\nsecrets.KEY.hosts = 'b.test'\nlimits.open_files = 9";
        let policy = policy_format::parse("test", policy).unwrap().policy;
        let mut context = Context::here().unwrap();
        context.env.push(("KEY".into(), "other-value".into()));
        let text = summary(&Plan::new(policy, &context, &IdealHost::default()));
        for part in [
            "do not open:\n  /usr/bin\n",
            "  a.test:22\n",
            "$KEY works toward b.test",
            "limits.open_files = 9",
            "stop and ask",
        ] {
            assert!(text.contains(part), "{part}\n{text}");
        }
        assert!(!text.contains("-value"));
    }
}
