//! Whatever is called narrower allows nothing new. The judge is the loader's own plan, made in a
//! real tree and with variables that lead anywhere.

use crate::policy;
use fastrand::Rng;
use policy_format::compare::widenings;
use policy_format::net::Host;
use policy_format::{Fs, Limit, Policy};
use sandbox_enforce::Machine;
use sandbox_plan::{Access, Context, Ip, Kind, Plan, within};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

type Abilities = BTreeSet<String>;

/// A key, and one item of its value.
type Line = (&'static str, String);

fn pick(random: &mut Rng, choices: &'static str) -> &'static str {
    random
        .choice(choices.split('|').collect::<Vec<_>>())
        .unwrap()
}

fn file_line(random: &mut Rng) -> Line {
    let keys =
        "fs.read|fs.execute|fs.write|fs.write|fs.create|fs.deny|fs.read_only|fs.guard|net.unix";
    let mut path = pick(random, "$CWD|$CWD|$CWD|$CWD|~|$V").to_owned();
    for _ in 0..random.usize(..3) {
        path = path + "/" + pick(random, "a|a|ab|new|*|a*|?|**|..|$V");
    }
    (pick(random, keys), format!("'{path}'"))
}

fn other_line(random: &mut Rng) -> Line {
    let hosts = "'x.t'|'a.x.t'|'*.x.t'|'*.t'|'*.a.x.t'|'x.t:443'|'*.t:22'|'10.0.0.1'|'10.0.0.0/8'";
    let requests = "'GET /a'|'* /a'|'GET /a/*'|'GET /a/**'|'* /**'|'GET /*'|'PUT /a*'";
    let (key, values) = random
        .choice([
            ("net.allow", hosts),
            ("net.allow", hosts),
            ("secrets.KEY.hosts", hosts),
            ("secrets.KEY.hosts", hosts),
            ("secrets.KEY.requests", requests),
            ("secrets.KEY.requests", requests),
            ("net.resolve.'x.t'", "'10.0.0.1'|'10.0.0.2'"),
            ("net.unrestricted", "true"),
            ("net.local", "true"),
            ("net.listen", "80|81"),
            ("env.keep", "'KEY'|'K*'|'*Y'|'K*Y'|'*'"),
            ("env.set.KEY", "'1'|'2'"),
            ("env.expand.KEY", "'~'|'$UNSET'"),
            ("env.expand.COPY", "'$KX'|'$CWD'"),
            ("secrets.KEY.optional", "true"),
            ("limits.open_files", "64|128"),
        ])
        .unwrap();
    (key, pick(random, values).into())
}

fn build(lines: &[Line]) -> Option<Policy> {
    let mut keys: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for (key, item) in lines {
        keys.entry(key).or_default().push(item);
    }
    let line = |(key, items): (&str, Vec<&str>)| match items[..] {
        [one] if key != "net.listen" => format!("{key} = {one};"),
        _ => format!("{key} = [{}];", items.join(", ")),
    };
    policy(&keys.into_iter().map(line).collect::<String>()).ok()
}

fn file_abilities(plan: &Plan, targets: &[PathBuf]) -> Abilities {
    let mut found = Abilities::new();
    for target in targets {
        let is_under = |kind| {
            let of_kind = plan.restrictions.iter().filter(|r| r.kind == kind);
            (of_kind.flat_map(|r| &r.places))
                .any(|place| place.kind != Kind::Absent && within(target, &place.path))
        };
        let grants = plan.grants.iter().filter(|g| within(target, &g.place.path));
        for grant in grants.filter(|_| !is_under(Fs::Deny)) {
            let is_written = grant.access == Access::Write && !is_under(Fs::ReadOnly);
            let abilities = [
                (
                    "connect",
                    grant.access == Access::Connect && target.exists(),
                ),
                ("read", grant.access != Access::Connect && target.exists()),
                (
                    "execute",
                    grant.access == Access::Execute && target.exists(),
                ),
                ("write without namespaces", is_written),
                ("write", is_written && !is_under(Fs::Guard)),
            ];
            let held = abilities.iter().filter(|(_, holds)| *holds);
            found.extend(held.map(|(name, _)| format!("{name} {}", target.display())));
        }
    }
    found
}

fn other_abilities(plan: &Plan) -> Abilities {
    let (network, mut found) = (&plan.network, Abilities::new());
    let mut note = |holds: bool, what: String| found.extend(holds.then_some(what));
    let is_open = network.ip == Ip::Unrestricted;
    let secret = network.secrets.first();
    // Each variable of the loader holds its own name.
    let sees = |name: &str| (plan.environment.0.iter()).any(|(_, value)| value == name);
    let has_key = sees("KEY") && secret.is_none();
    note(has_key, "see KEY".into());
    for name in ["KY", "KX", "XY", "X"] {
        note(sees(name), format!("see {name}"));
    }
    for name in "x.t a.x.t b.a.x.t y.t 10.0.0.1 10.0.0.2 z".split(' ') {
        let host: Host = name.parse().unwrap();
        let pin = network.resolve.iter().find(|(n, _)| n.as_str() == name);
        for port in [22, 80, 443] {
            let is_reached = is_open || network.endpoints().any(|e| e.matches(&host, port));
            for way in ["DNS", "10.0.0.1", "10.0.0.2"] {
                let is_taken = is_open || pin.map_or("DNS".into(), |p| p.1.to_string()) == way;
                note(is_reached && is_taken, format!("{name}:{port} by {way}"));
            }
            for request in "GET /a|PUT /a|GET /ab|PUT /ab|GET /a/b|GET /a/b/c|PUT /b/c".split('|') {
                let (method, path) = request.split_once(' ').unwrap();
                let is_inserted = secret.is_some_and(|s| {
                    s.hosts.iter().any(|e| e.matches(&host, port))
                        && (s.requests.is_empty()
                            || s.requests.iter().any(|r| r.matches(method, path)))
                });
                let is_sent = is_inserted || has_key && is_reached;
                note(is_sent, format!("KEY to {name}:{port} in {request}"));
            }
        }
    }
    note(network.local, "local".into());
    for port in [80, 81] {
        let listens = is_open || network.listen.contains(&port);
        note(listens, format!("listen on {port}"));
    }
    for count in [100, 200] {
        let limit = plan.policy.limit(Limit::OpenFiles);
        note(limit.is_none_or(|n| count <= n), format!("{count} files"));
    }
    found
}

/// Edits random policies, and checks each edit that is called no wider.
fn check(root: &Path, rounds: u32, line: fn(&mut Rng) -> Line, of: impl Fn(&Plan) -> Abilities) {
    let (mut random, machine) = (Rng::with_seed(7), Machine::probed());
    let (mut narrower, mut wider) = (0, 0);
    for _ in 0..rounds {
        let old: Vec<_> = (0..random.usize(1..6)).map(|_| line(&mut random)).collect();
        let mut new = old.clone();
        new.retain(|_| random.u8(..4) != 0);
        new.extend((0..random.usize(1..3)).map(|_| line(&mut random)));
        let (Some(old), Some(new)) = (build(&old), build(&new)) else {
            continue;
        };
        if !widenings(&old, &new).is_empty() {
            wider += 1;
            continue;
        }
        let home = root.join("a");
        let value = pick(&mut random, "a|..|../ab|a/../..|ab/a|");
        let mut env = vec![
            ("HOME".into(), home.clone().into()),
            ("V".into(), value.into()),
        ];
        env.extend(["KEY", "KY", "KX", "XY", "X"].map(|name| (name.into(), name.into())));
        let mut context = Context::here().unwrap();
        (context.cwd, context.env) = (home.join("a"), env);
        let [before, after] = [&old, &new].map(|p| Plan::new(p.clone(), &context, &machine));
        if before.refusals(false).chain(after.refusals(false)).count() == 0 {
            let (before, after) = (of(&before), of(&after));
            let gained: Vec<_> = after.difference(&before).collect();
            let (old, new) = (old.to_toml(), new.to_toml());
            assert!(gained.is_empty(), "{old}\n{new}\nV={value}\n{gained:?}");
            narrower += u32::from(after != before);
        }
    }
    assert!(narrower > 100 && wider > 100, "{narrower}, {wider}");
}

/// Makes `a` and `ab` at each level, and gives those paths and a missing one beside them.
fn grow(dir: &Path, depth: u32) -> Vec<PathBuf> {
    fs::create_dir_all(dir).unwrap();
    let mut paths = vec![dir.into(), dir.join("new")];
    for name in ["a", "ab"].iter().filter(|_| depth > 0) {
        paths.extend(grow(&dir.join(name), depth - 1));
    }
    paths
}

#[test]
fn a_narrower_policy_opens_no_other_file() {
    let scratch = tempfile::tempdir().unwrap();
    // Deep enough that no run of `..` leaves the scratch directory.
    let root = scratch.path().canonicalize().unwrap().join("1/2/3/4");
    let targets = grow(&root, 4);
    check(&root, 8_000, file_line, |plan| {
        file_abilities(plan, &targets)
    });
}

#[test]
fn a_narrower_policy_reaches_and_reveals_nothing_more() {
    let scratch = tempfile::tempdir().unwrap();
    check(scratch.path(), 4_000, other_line, other_abilities);
}
