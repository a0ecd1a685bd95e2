//! Each target takes any bytes. It must not panic, hang or allocate much, and what it accepts must
//! come out the same when it is written and read again.

use policy_format::net::{Endpoint, Host, Request};
use policy_format::path::PathPattern;
use policy_format::signature::{self, Signers};
use policy_format::{Policy, compare, executable, sealed};
use ring::digest::{SHA256, digest};
use sandbox_gateway::parsers;
use sectool::stamp::{self, Change, Replacement, Source, State, Vendor};
use std::fmt::{Debug, Display};
use std::fs;
use std::path::Path;
use std::str::FromStr;

pub type Target = fn(&[u8]);

pub const TARGETS: [(&str, Target); 10] = [
    ("elf", elf),
    ("macho", macho),
    ("sealed", sealed_form),
    ("policy", policy),
    ("names", names),
    ("proxy", parsers::proxy_request),
    ("tls", parsers::tunnel_opening),
    ("requests", parsers::request_content),
    ("dns", parsers::dns_query),
    ("calls", calls),
];

/// The input is a call's place in the table, its six registers, and the program's memory from address 0.
/// That memory is also taken as the rules that a loader inside a run hands over.
#[cfg(target_os = "linux")]
fn calls(bytes: &[u8]) {
    let Some(([a, b, registers @ ..], memory)) = bytes.split_first_chunk::<50>() else {
        return;
    };
    let registers = std::array::from_fn(|at| u64::from_le_bytes(registers.as_chunks().0[at]));
    let read = |at: u64, buffer: &mut [u8]| {
        let rest = memory.get(at as usize..).ok_or(nix::Error::EFAULT)?;
        let padded = rest.iter().chain(std::iter::repeat(&0));
        buffer
            .iter_mut()
            .zip(padded)
            .for_each(|(to, from)| *to = *from);
        Ok(())
    };
    if let Some(call) =
        policy_format::syscalls::Syscall::all().nth(u16::from_le_bytes([*a, *b]).into())
    {
        let _ = sandbox_broker::Request::decode(
            call,
            &sandbox_broker::Arguments {
                registers,
                memory: &read,
            },
        );
    }
    if let Some(rules) = sandbox_plan::FileRules::from_bytes(memory) {
        let [from, to] = ["/usr/a/b", "/usr/É"].map(Path::new);
        let _ = (
            rules.names.matching(from),
            rules.is_writable(to),
            rules.to_bytes(),
        );
    }
}

#[cfg(not(target_os = "linux"))]
fn calls(_: &[u8]) {}

fn elf(bytes: &[u8]) {
    if bytes.starts_with(b"\x7fELF") {
        executable_file(bytes);
    }
}

fn macho(bytes: &[u8]) {
    if !bytes.starts_with(b"\x7fELF") {
        executable_file(bytes);
    }
}

/// Reads a file as the loader does, then stamps it and takes the stamp off.
fn executable_file(bytes: &[u8]) {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("file");
    fs::write(&path, bytes).unwrap();
    let original = Source::open(&path).unwrap();
    let _ = executable::linkage(&original.file);
    if let Ok(stamps) = executable::stamps(&original.file) {
        let _ = signature::verify(&original.file, &stamps, None);
    }
    let seal = sealed::seal(&Policy::default());
    // The fixture's dummy loader starts at its fourth page.
    let loader = &include_bytes!("../../sectool/tests/stamping/fixtures/v2-x86-64.elf")[3 << 12..];
    let with_loader = stamp::machine_of(&original)
        .and_then(|it| stamp::add_with_loader(&original.file, &seal, loader, it));
    let Ok(change) = with_loader.or_else(|_| stamp::add(&original.file, &seal, Vendor::Replace))
    else {
        return;
    };
    let before = change.before;
    let is_exact = before == State::Unstamped && bytes.starts_with(b"\x7fELF");
    let Some(stamped) = replace(&original, change, &path) else {
        return;
    };
    assert_eq!(executable::read_stamp(&stamped.file).unwrap(), Some(seal));
    if before == State::Rewritten {
        return;
    }
    let change = stamp::remove(&stamped.file, Vendor::Replace).unwrap();
    let restored = replace(&stamped, change.unwrap(), &path).unwrap();
    // A section table that was damaged before is so again.
    assert!(!matches!(
        executable::read_stamp(&restored.file),
        Ok(Some(_))
    ));
    assert!(!is_exact || fs::read(&path).unwrap() == bytes);
}

fn replace(source: &Source, change: Change, path: &Path) -> Option<Source> {
    Replacement::write(source, change, path, None)
        .ok()?
        .commit()
        .unwrap();
    let replaced = Source::open(path).unwrap();
    assert!(
        replaced.metadata.len() < 64 << 20,
        "the file has grown out of proportion"
    );
    Some(replaced)
}

/// As a whole stamp, and as a payload behind a right digest, which a fuzzer could not find.
fn sealed_form(bytes: &[u8]) {
    let empty = sealed::seal(&Policy::default());
    let header = [&empty[..12], &(bytes.len() as u32).to_le_bytes()].concat();
    let digest = digest(&SHA256, &[&header, bytes].concat());
    for stamp in [bytes, &[&header, digest.as_ref(), bytes, &[0; 4]].concat()] {
        if let Ok(policy) = sealed::open(stamp) {
            survives(policy.with_command(Vec::new()));
        }
    }
}

fn policy(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    // It must not lead to this machine's files.
    if text.contains("extends") && text.contains(['/', '\\']) {
        return;
    }
    match policy_format::parse("input", &text) {
        Ok(loaded) => survives(loaded.policy),
        Err(error) => assert_is_safe(&error.to_string().replace('\n', "")),
    }
}

fn survives(policy: Policy) {
    assert_eq!(sealed::open(&sealed::seal(&policy)).as_ref(), Ok(&policy));
    let toml = policy.to_toml();
    assert_is_safe(&toml.replace('\n', ""));
    assert_eq!(policy_format::parse("shown", &toml).unwrap().policy, policy);
    assert!(compare::widenings(&policy, &policy).is_empty());
}

fn assert_is_safe(text: &str) {
    assert!(!text.contains(policy_format::text::is_hidden), "{text:?}");
}

/// Hosts, and the other values that have a text form.
fn names(bytes: &[u8]) {
    fn reads_back<T: FromStr<Err: Debug> + Display + PartialEq + Debug>(text: &str) {
        if let Ok(value) = text.parse::<T>() {
            assert_eq!(value.to_string().parse::<T>().unwrap(), value);
        }
    }
    let text = String::from_utf8_lossy(bytes);
    reads_back::<Host>(&text);
    reads_back::<Endpoint>(&text);
    reads_back::<Request>(&text);
    reads_back::<PathPattern>(&text);
    if text.contains("ssh-") {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, bytes).unwrap();
        let _ = Signers::load(file.path());
    }
}

#[test]
fn the_kept_inputs_pass() {
    for (name, target) in TARGETS {
        let inputs = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("inputs")
            .join(name);
        let inputs: Vec<_> = fs::read_dir(inputs)
            .unwrap()
            .map(|it| it.unwrap().path())
            .collect();
        assert!(!inputs.is_empty(), "{name} has no input");
        for path in inputs {
            println!("{}", path.display());
            target(&fs::read(path).unwrap());
        }
    }
}
