//! Random policies on random trees: the profile must say what `sectool why` says.

use crate::World;
use crate::evaluator::Profile;
use fastrand::Rng;
use policy_format::Policy;
use policy_format::net::Host as Target;
use sandbox_plan::decide::{Caveat, Decider, Operation};
use sandbox_plan::seatbelt::{self, Run};
use sandbox_plan::{Context, IdealHost, Plan};
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

const CASES: u64 = 200;
const NAMES: [&str; 5] = ["a", "b", ".env", "a.b", "a+\"b"];
const PATTERNS: [&str; 5] = ["*", "**", "?", "a*", "*.b"];
const GATEWAY: u16 = 50_000;

pub fn context(world: &World) -> Context {
    let mut context = Context::here().unwrap();
    context.cwd = world.path("").components().collect();
    context.env = vec![
        ("HOME".into(), world.path("~").into()),
        ("TMPDIR".into(), world.root.join("tmp").into()),
        ("KEY".into(), "dummy".into()),
    ];
    context
}

fn name(rng: &mut Rng, words: &[&str]) -> String {
    let parts: Vec<_> = (0..rng.usize(1..4))
        .map(|_| words[rng.usize(..words.len())])
        .collect();
    parts.join("/")
}

/// What cannot be made, because something else is in its place, is left out.
fn plant(rng: &mut Rng, world: &World) {
    for _ in 0..rng.usize(4..16) {
        let path = world.path(name(rng, &NAMES));
        let _ = fs::create_dir_all(path.parent().unwrap());
        let _ = match rng.u8(..6) {
            0 => std::os::unix::fs::symlink(world.path(name(rng, &NAMES)), path),
            1 | 2 => fs::create_dir(path),
            _ => fs::File::create_new(path).map(drop),
        };
    }
}

fn file_policy(rng: &mut Rng) -> String {
    let words = [&NAMES[..], &NAMES, &PATTERNS].concat();
    let mut text = format!("base = false\nnet.local = {}\n", rng.bool());
    for key in ["fs.read", "fs.execute", "fs.write", "net.unix"] {
        let paths = (0..rng.usize(..3)).map(|_| match rng.u8(..8) {
            0..3 => "'.'".into(),
            3 if key == "fs.write" => "'$TMPDIR'".into(),
            _ => format!("'{}'", name(rng, &words)),
        });
        text += &format!("{key} = [{}]\n", paths.collect::<Vec<_>>().join(", "));
    }
    for key in [
        "fs.deny",
        "fs.read_only",
        "fs.guard",
        "fs.create",
        "macos.read",
    ] {
        let words = if key == "fs.create" {
            &NAMES
        } else {
            &words[..]
        };
        if rng.bool() {
            text += &format!("{key} = '{}'\n", name(rng, words));
        }
    }
    text
}

fn parse(text: &str) -> Policy {
    policy_format::parse("test", text).unwrap().policy
}

/// The kernel's questions about an access to `path`, or none if it would not get as far as those.
fn questions(operation: Operation, path: &Path) -> Option<&'static [&'static str]> {
    let found = path.symlink_metadata().ok();
    let is_file = found.as_ref().is_some_and(|it| it.is_file());
    let is_in_a_file = path.ancestors().skip(1).any(Path::is_file);
    Some(match operation {
        _ if is_in_a_file => return None,
        Operation::Read => &["file-read-data", "file-map-executable", "file-clone"],
        Operation::Write if is_file => &["file-write-data", "file-write-mode", "file-link"],
        Operation::Create if found.is_none() => &["file-write-create"],
        Operation::Remove if found.is_some() => &["file-write-unlink"],
        Operation::Execute => &["process-exec"],
        Operation::Connect => &["network-outbound"],
        _ => return None,
    })
}

#[test]
fn the_profile_agrees_with_why_about_files() {
    use Operation::*;
    let linux = IdealHost::default();
    let mut seen = BTreeMap::new();
    for seed in 0..CASES {
        let (mut rng, world) = (Rng::with_seed(seed), World::new());
        plant(&mut rng, &world);
        let (text, context) = (file_policy(&mut rng), context(&world));
        let plan = Plan::for_mac(parse(&text), &context);
        let on_linux = Plan::new(parse(&text), &context, &linux);
        let (why, why_on_linux) = (
            Decider::new(&plan, &context),
            Decider::new(&on_linux, &context),
        );
        let source = seatbelt::profile(&plan, &Run::default());
        let profile = Profile::read(&source);

        let names = (0..30).map(|_| world.path(name(&mut rng, &NAMES)));
        let fixed = [context.cwd.clone(), world.path("~/other")];
        let in_temp = plan.scratch.temp.iter().map(|temp| temp.join("a"));
        for path in names.chain(fixed).chain(in_temp) {
            for operation in [Read, Write, Create, Remove, Execute, Connect] {
                let Ok(decision) = why.path(operation, &path) else {
                    continue;
                };
                let real = decision.path.as_ref().unwrap();
                let case = || format!("seed {seed}: {operation:?} {path:?}\n{text}\n{decision:?}");
                for question in questions(operation, real).unwrap_or_default() {
                    let answer = profile.allows(question, &[("path", real.to_str().unwrap())]);
                    assert_eq!(
                        answer,
                        decision.is_allowed,
                        "{question}, {}\n{source}",
                        case()
                    );
                    *seen.entry((*question, answer)).or_insert(0) += 1;
                }
                // The two plans share little. A file that Linux keeps closed must be closed here too.
                if real.is_file() && *real == path && !text.contains("macos") && decision.is_allowed
                {
                    let there = why_on_linux.path(operation, &path).unwrap();
                    assert!(
                        there.is_allowed || operation == Create,
                        "{there:?}, {}",
                        case()
                    );
                }
            }
        }
    }
    assert!(
        seen.len() == 20 && seen.values().all(|count| *count >= 30),
        "{seen:?}"
    );
}

#[test]
fn the_profile_agrees_with_why_about_hosts() {
    let lines = [
        "net.local = true",
        "net.listen = 3000",
        "macos.loopback = true",
        "secrets.KEY.hosts = '127.0.0.1:8080'",
        "net.unrestricted = true",
    ];
    let entries = [
        "a.test",
        "127.0.0.1:5432",
        "[::1]",
        "127.0.0.0/8:22",
        "192.0.2.7:22",
    ];
    let world = World::new();
    let (context, mut seen) = (context(&world), [0; 3]);
    for seed in 0..CASES {
        let mut rng = Rng::with_seed(seed);
        let mut text: Vec<_> = lines.iter().filter(|_| rng.u8(..3) == 0).copied().collect();
        let allow = format!(
            "net.allow = {:?}",
            Vec::from_iter(entries.iter().filter(|_| rng.u8(..3) == 0))
        );
        text.push(&allow);
        let Ok(loaded) = policy_format::parse("test", &text.join("\n")) else {
            continue;
        };
        let plan = Plan::for_mac(loaded.policy, &context);
        let why = Decider::new(&plan, &context);
        let run = Run {
            gateway: plan.network.has_gateway().then_some(GATEWAY),
            ..Run::default()
        };
        let profile = Profile::read(&seatbelt::profile(&plan, &run));
        let reaches = |host: &str, port: u16| {
            let remote = format!("tcp {host}:{port}");
            profile.allows("network-outbound", &[("remote", &remote)])
        };
        for (host, seen_as) in [
            ("127.0.0.1", "localhost"),
            ("::1", "localhost"),
            ("localhost", "localhost"),
            ("192.0.2.7", "elsewhere"),
            ("a.test", "elsewhere"),
        ] {
            for port in [22, 80, 443, 3000, 5432, 8080] {
                let decision = why.host(&host.parse::<Target>().unwrap(), port);
                let is_proxied = decision.caveat == Some(Caveat::ThroughProxy);
                let case = format!("{host}:{port} under {text:?}: {decision:?}");
                let is_direct = decision.is_allowed && !is_proxied;
                assert_eq!(reaches(seen_as, port), is_direct, "{case}");
                assert!(!is_proxied || reaches("localhost", GATEWAY), "{case}");
                seen[usize::from(decision.is_allowed) + usize::from(is_proxied)] += 1;
            }
        }
    }
    assert!(seen.iter().all(|count| *count >= 30), "{seen:?}");
}
