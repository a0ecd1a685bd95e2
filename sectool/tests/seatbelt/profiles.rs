//! What `sectool show --seatbelt` prints.

use crate::World;
use crate::evaluator::Profile;
use regex_lite::Regex;
use std::collections::BTreeSet;
use std::path::Path;
use std::{env, fs};

const READ: &str = "file-read-data";
const CREATE: &str = "file-write-create";

fn may_look_up(profile: &Profile, service: &str) -> bool {
    profile.allows("mach-lookup", &[("global-name", service)])
}

/// The order of a rule's paths depends on where the world lies.
fn rules(text: &str) -> Vec<BTreeSet<&str>> {
    let lines = |rule| str::lines(rule).map(|line| line.trim_end_matches(')'));
    text.split("\n\n")
        .map(|rule| lines(rule).collect())
        .collect()
}

#[test]
fn each_policy_gives_its_golden_profile() {
    let golden = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/seatbelt/golden");
    for name in ["files", "network", "unrestricted"] {
        let world = World::new();
        for file in ["~/notes/a", "~/agent", ".git/config", "web/.env"] {
            world.file(file);
        }
        let policy = fs::read_to_string(golden.join(name).with_extension("toml")).unwrap();
        let (root, mut text) = (world.root.to_str().unwrap(), world.text(&policy));
        // What differs from run to run, and from host to host.
        for (pattern, stand_in) in [
            (r"\n; the guard on [^\n]*\n[^\n]*\n[^\n]*\n", ""),
            (r#""[^"]*/sandbox-load-[0-9]+/[0-9a-f-]+"#, "\"/TMPDIR"),
            (&regex_lite::escape(&root.replace('.', r"\\.")), ""),
            (&regex_lite::escape(root), ""),
        ] {
            text = (Regex::new(pattern).unwrap().replace_all(&text, stand_in)).into();
        }
        let path = golden.join(name).with_extension("sb");
        if env::var_os("UPDATE_GOLDEN").is_some() {
            fs::write(&path, &text).unwrap();
        }
        let golden = fs::read_to_string(path).unwrap();
        assert!(rules(&text) == rules(&golden), "set UPDATE_GOLDEN\n{text}");
    }
}

#[test]
fn base_opens_the_system_and_nothing_of_the_users() {
    let world = World::new();
    let profile = world.file("a").profile("");
    assert!(world.may(&profile, READ, "/System/Library/Frameworks/a"));
    assert!(may_look_up(
        &profile,
        "com.apple.system.opendirectoryd.libinfo"
    ));
    assert!(profile.allows("sysctl-read", &[("sysctl-name", "hw.ncpu")]));
    assert!(profile.allows("signal", &[("target", "same-sandbox")]));
    for path in [
        "a",
        "/System/Volumes/Data/Users/a",
        "/private/etc/master.passwd",
    ] {
        for operation in [READ, "file-clone", "file-link", "file-map-executable"] {
            assert!(!world.may(&profile, operation, path), "{operation} {path}");
        }
    }
    for (operation, key, value) in [
        ("signal", "target", "others"),
        ("process-info-pidinfo", "target", "others"),
        ("sysctl-read", "sysctl-name", "kern.procargs2"),
        ("system-fcntl", "fcntl-command", "110"),
    ] {
        assert!(!profile.allows(operation, &[(key, value)]), "{value}");
    }
    let ioctl = |number| [("path", "/dev/ttys001"), ("ioctl-command", number)];
    assert!(profile.allows("file-ioctl", &ioctl("1074295912")));
    assert!(!profile.allows("file-ioctl", &ioctl("2147578994")));
}

#[test]
fn only_their_own_presets_open_the_keychain_and_launch_services() {
    for (name, _) in policy_format::presets::ALL.iter() {
        let profile = World::new().profile(&format!("extends = '{name}'"));
        let keychain = may_look_up(&profile, "com.apple.SecurityServer");
        assert_eq!(keychain, *name == "keychain", "{name}");
        assert_eq!(profile.allows("lsopen", &[]), *name == "open", "{name}");
    }
}

#[test]
fn only_an_unrestricted_network_looks_up_names() {
    for (policy, is_open) in [
        ("net = { allow = 'a.test', local = true }", false),
        ("net.unrestricted = true", true),
    ] {
        let world = World::new();
        let profile = world.profile(policy);
        let answers = [
            world.may(
                &profile,
                "network-outbound",
                "/private/var/run/mDNSResponder",
            ),
            may_look_up(&profile, "com.apple.dnssd.service"),
            may_look_up(&profile, "com.apple.trustd.agent"),
            profile.allows("network-outbound", &[("remote", "udp elsewhere:53")]),
        ];
        assert_eq!(answers, [is_open; 4], "{policy}");
    }
}

#[test]
fn a_terminal_opens_only_if_the_run_made_it() {
    let profile = World::new().profile("fs.write = '/dev/ptmx'");
    let facts = [
        ("path", "/dev/ttys004"),
        ("extension", "com.apple.sandbox.pty"),
    ];
    assert!(profile.allows(READ, &facts) && !profile.allows(READ, &facts[..1]));
}

#[test]
fn a_restriction_covers_what_does_not_exist_yet() {
    let world = World::new();
    let profile = world.profile(
        "fs = { write = '.', deny = '**/.env*', guard = '.github/hooks', read_only = 'a/b' }",
    );
    for name in ["x/y/.env.local", ".github/hooks", "a"] {
        assert!(!world.may(&profile, CREATE, name), "{name}");
    }
    assert!(world.may(&profile, CREATE, "x/y/env") && world.may(&profile, CREATE, ".github"));
    let github = world.path(".github");
    let as_link = [
        ("path", github.to_str().unwrap()),
        ("vnode-type", "SYMLINK"),
    ];
    assert!(!profile.allows(CREATE, &as_link));
}

#[test]
fn a_path_stays_text_whatever_it_holds() {
    let world = World::new();
    for name in [
        r#"a") (allow default) ;"#,
        r"b\",
        "c.+(x|y)^$[a]{1}",
        "d é#|",
    ] {
        let spell = |c| format!("{}{c}", if "$\\[{".contains(c) { "\\" } else { "" });
        let spelled: String = name.chars().map(spell).collect();
        world.file(format!("{name}/open"));
        let profile = world.profile(&format!(
            "fs.write = '{spelled}'\nfs.deny = '{spelled}/*.key'"
        ));
        assert!(world.may(&profile, READ, &format!("{name}/open")), "{name}");
        assert!(!world.may(&profile, CREATE, &format!("{name}/new.key")));
        assert!(world.may(&profile, CREATE, &format!("{name}/new-key")));
        assert!(!world.may(&profile, READ, "other"));
    }
}

/// A Mach-O file of `kind` that has only `commands`, each with a path.
fn mach_o(kind: u32, commands: &[(u32, &str)]) -> Vec<u8> {
    let words = |words: &[u32]| -> Vec<u8> { words.iter().flat_map(|w| w.to_le_bytes()).collect() };
    let count = commands.len() as u32;
    let mut bytes = words(&[0xfeed_facf, 0x0100_000c, 0, kind, count, count * 88, 0, 0]);
    for (command, path) in commands {
        bytes.extend(words(&[*command, 88, 24, 0, 0, 0]));
        bytes.extend(format!("{path:\0<64}").bytes());
    }
    bytes
}

#[test]
fn a_script_its_interpreter_and_its_libraries_need_no_grant() {
    use sandbox_plan::{Plan, seatbelt};
    const LOAD: u32 = 0xc;
    const RPATH: u32 = 0x8000_001c;
    let world = World::new();
    let interpreter = [
        (RPATH, "@executable_path/../lib"),
        (LOAD, "@rpath/a.dylib"),
        (LOAD, "@rpath/secret"),
    ];
    for (name, bytes) in [
        ("script", format!("#!{}\n", "bin/tool").into_bytes()),
        ("bin/tool", mach_o(2, &interpreter)),
        ("lib/a.dylib", mach_o(6, &[(LOAD, "@loader_path/b.dylib")])),
        ("lib/b.dylib", mach_o(6, &[(LOAD, "@rpath/a.dylib")])),
        ("lib/c.dylib", mach_o(6, &[])),
        ("lib/secret", "no library".into()),
    ] {
        fs::write(world.file(name).path(name), bytes).unwrap();
    }
    let mut context = crate::agreement::context(&world);
    context.program = Some(world.path("script"));
    let plan = Plan::for_mac(Default::default(), &context);
    let profile = Profile::read(&seatbelt::profile(&plan, &Default::default()));
    let may = |operation, name| world.may(&profile, operation, name);
    assert!(may("process-exec", "script") && may("process-exec", "bin/tool"));
    assert!(may(READ, "lib/a.dylib") && may(READ, "lib/b.dylib"));
    assert!(!may(READ, "lib/c.dylib") && !may(READ, "lib/secret"));
}
