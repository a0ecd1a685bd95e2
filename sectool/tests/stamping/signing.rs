//! `embed --sign` and `verify`, with OpenSSH as the second opinion.

use policy_format::executable;
use policy_format::signature::{self, SIZE};
use serde_json::{Value, json};

use crate::scratch::{Run, Scratch};
use crate::synthetic::{POWERPC, X86_64, with_bun_trailer};

impl Scratch {
    /// Adds the keys `key` and `other`, and `signers`, which lists the first.
    pub fn with_keys(self) -> Self {
        self.sh(
            "for k in key other; do ssh-keygen -q -t ed25519 -N '' -C '' -f $k; done
                 echo \"release@example.com $(cat key.pub)\" > signers",
        )
        .ok();
        self
    }

    #[track_caller]
    pub fn assert_no(&self, args: &str, reason: &str) {
        let run = self.sectool(args);
        assert!(
            run.code == Some(1) && run.stderr.contains(reason),
            "{run:?}"
        );
    }
}

fn signed(bytes: Vec<u8>) -> Scratch {
    let scratch = Scratch::with(bytes).with_keys();
    scratch.sectool("embed small.toml app --sign key").ok();
    scratch
}

/// Runs the manual's own recipe for checking `app` without sectool.
fn ssh_keygen_verify(scratch: &Scratch, signers: &str) -> Run {
    let mut blocks = include_str!("../../../docs/signing.md").split("```sh\n");
    let block = blocks.find(|block| block.starts_with("file=")).unwrap();
    let script = block.split("```").next().unwrap();
    scratch.sh(&script
        .replace("./agent", "app")
        .replace("allowed_signers", signers))
}

#[test]
fn ssh_keygen_accepts_the_signature_and_notices_a_change() {
    for bytes in [POWERPC.bytes(), with_bun_trailer(&X86_64.bytes(), b"js")] {
        let scratch = signed(bytes);
        let good = ssh_keygen_verify(&scratch, "signers").ok().stdout;
        let fingerprint = good.split_whitespace().last().unwrap();
        let run = scratch.sectool("verify app --signers signers --policy small.toml");
        assert_eq!(
            run.ok().stdout,
            format!("app: ok, signed by {fingerprint}\n")
        );
        scratch.sh("printf x >> app").ok();
        assert_eq!(ssh_keygen_verify(&scratch, "signers").code, Some(255));
        scratch.assert_no("verify app", "has changed since");
    }
}

#[test]
fn a_signed_program_runs_and_unstamps() {
    let scratch = Scratch::compiled("").with_keys();
    let original = scratch.read("app");
    scratch.sectool("embed small.toml app --sign key").ok();
    assert_eq!(scratch.sh("./app").stdout, "hello\n");
    scratch.sectool("remove app").ok();
    assert!(scratch.read("app") == original);
}

#[test]
fn a_changed_byte_anywhere_fails() {
    let scratch = signed(with_bun_trailer(&X86_64.bytes(), b"js"));
    let holds = |bytes: &[u8]| {
        scratch.write("changed", bytes);
        let file = scratch.open("changed");
        executable::stamps(&file).is_ok_and(|s| signature::verify(&file, &s, None).is_ok())
    };
    let (good, mut random) = (scratch.read("app"), fastrand::Rng::with_seed(7));
    assert!(holds(&good));
    for at in 0..good.len() {
        let mut bytes = good.clone();
        bytes[at] ^= 1 << random.u8(..8);
        assert!(!holds(&bytes), "byte {at}");
    }
    assert!(!holds(&good[..good.len() - 1]));
}

#[test]
fn a_signature_fits_no_other_executable_and_no_other_policy() {
    let scratch = signed(X86_64.bytes());
    let stamp = scratch.stamp("app").unwrap();
    for (bytes, policy) in [(POWERPC.bytes(), "small"), (X86_64.bytes(), "large")] {
        scratch.write("moved", bytes);
        scratch
            .sectool(&format!("embed {policy}.toml moved --sign other"))
            .ok();
        let place = signature::place(&executable::stamps(&scratch.open("moved")).unwrap()[0]);
        let mut bytes = scratch.read("moved");
        bytes[place.start as usize..][..SIZE].copy_from_slice(&stamp[stamp.len() - SIZE..]);
        scratch.write("moved", bytes);
        scratch.assert_no("verify moved --signers signers", "does not match");
    }
}

#[test]
fn every_way_to_give_the_key_makes_the_same_bytes() {
    let scratch = signed(X86_64.bytes());
    scratch.write("ask", "#!/bin/sh\necho passphrase\n");
    scratch
        .sh("cp key locked; ssh-keygen -q -p -N passphrase -f locked")
        .ok();
    let embed = "$SECTOOL embed small.toml app -o again --sign";
    for script in [
        format!("{embed} key"),
        format!("{embed} - < key"),
        format!("printf %s \"$(cat key)\" | {embed} -"),
        format!("sed 's/$/\\r/' key | {embed} /dev/stdin"),
        format!("SSH_AUTH_SOCK= SSH_ASKPASS=./ask SSH_ASKPASS_REQUIRE=force {embed} locked"),
        format!("cp key.pub held.pub; ssh-agent -a agent sh -c 'ssh-add key && {embed} held.pub'"),
    ] {
        scratch
            .sh(&format!("rm -f again; {script}; cmp app again"))
            .ok();
    }
}

#[test]
fn an_unfit_key_stamps_nothing_and_is_never_shown() {
    let scratch = Scratch::with(X86_64.bytes()).with_keys();
    scratch
        .sh("ssh-keygen -q -t ecdsa -N '' -f ecdsa; head -n 3 key > cut; : > empty; cp key.pub lone.pub")
        .ok();
    for (key, reason) in [
        ("ecdsa", "not an OpenSSH Ed25519 key"),
        ("cut", "not an OpenSSH Ed25519 key"),
        ("/dev/zero", "not an OpenSSH Ed25519 key"),
        ("empty", "it is empty"),
        ("-", "standard input: it is empty"),
        ("missing", "No such file"),
        ("lone.pub", "ssh-keygen failed"),
        ("key -o key", "overwrite the key"),
    ] {
        scratch.assert_refused(&format!("embed small.toml app --sign {key}"), reason);
    }
    let run = scratch.sh("$SECTOOL embed small.toml app \"--sign=$(cat key)\"");
    assert!(
        run.code == Some(2) && !run.stderr.contains("BEGIN"),
        "{run:?}"
    );
}

#[test]
fn verify_says_no_with_the_reason() {
    let scratch = Scratch::with(X86_64.bytes()).with_keys();
    scratch.assert_no("verify app", "no stamp");
    scratch.sectool("embed large.toml app --sign other").ok();
    scratch.sectool("verify app --policy app").ok();
    scratch.assert_no("verify app --signers signers", "not an allowed signer");
    scratch.assert_no(
        "verify app --policy small.toml",
        "not in the stamp: name = \"small\"",
    );
    scratch.sectool("embed large.toml app").ok();
    assert_eq!(
        scratch.sectool("verify app").ok().stdout,
        "app: ok, not signed\n"
    );
    let run = scratch.sectool("verify app --signers signers --json");
    assert_eq!(
        (
            run.code,
            serde_json::from_str::<Value>(&run.stdout).unwrap()
        ),
        (
            Some(1),
            json!({ "file": "app", "ok": false, "signer": null, "errors": ["it is not signed"] })
        )
    );
    for args in ["missing", "app --policy missing", "app --signers missing"] {
        scratch.assert_refused(&format!("verify {args}"), "No such file");
    }
    scratch.assert_refused("verify app --signers key.pub", "key.pub:1: expected a name");
}

#[test]
fn options_in_the_list_of_signers_mean_what_they_do_to_ssh_keygen() {
    let scratch = signed(X86_64.bytes());
    scratch.sh("ssh-keygen -q -t ecdsa -N '' -f ecdsa").ok();
    let key = |name| String::from_utf8(scratch.read(name)).unwrap();
    for (options, code) in [
        ("", 0),
        (r#"namespaces="git,sandbox-load""#, 0),
        (r#"NameSpaces="s?nd*d""#, 0),
        (r#"namespaces="git""#, 1),
        (r#"namespaces="sandbox""#, 1),
        (r#"namespaces="*,!sandbox-*""#, 1),
        (
            r#"valid-after="20200101",valid-before="22000101120000Z""#,
            0,
        ),
        (r#"valid-after="20200101UTC""#, 0),
        (r#"valid-after="202001011200utc""#, 0),
        (r#"valid-after="20161231235960z""#, 0),
        (r#",valid-after="20200101",,namespaces="*""#, 0),
        (r#"namespaces="a\" b,sandbox-load""#, 0),
        (r#"namespaces="git, sandbox-load""#, 1),
        (r#"valid-before="20200101UTC""#, 1),
        (r#"valid-after="20200101GMT""#, 2),
        (r#"valid-after="20200101ZUTC""#, 2),
        (r#"valid-after="20200101 UTC""#, 2),
        (r#"valid-after="2020-01-01""#, 2),
        (r#"valid-before="20200101Z""#, 1),
        (r#"valid-after="220001011200""#, 1),
        ("cert-authority", 1),
        (r#"valid-before="soon""#, 2),
        ("namespaces=git", 2),
        ("no-such-option", 2),
    ] {
        let (ecdsa, key) = (key("ecdsa.pub"), key("key.pub"));
        let list = format!("# keys\n\nb {ecdsa}\"a,release@example.com\"\t{options} {key}");
        scratch.write("list", list);
        let run = scratch.sectool("verify app --signers list");
        assert_eq!(run.code, Some(code), "{options}: {run:?}");
        let theirs = ssh_keygen_verify(&scratch, "list");
        assert_eq!(theirs.code == Some(0), code == 0, "{options}: {theirs:?}");
    }
}

#[test]
fn a_list_that_does_not_allow_the_key_says_why() {
    let scratch = signed(X86_64.bytes());
    let [key, other] =
        ["key.pub", "other.pub"].map(|it| String::from_utf8(scratch.read(it)).unwrap());
    let verify = "verify app --signers list";
    let expired = format!("me valid-before=\"20200101\" {key}");
    for (list, cause) in [
        (
            format!("\n{expired}"),
            "list:2: the key has expired (valid-before=\"20200101\")",
        ),
        (
            format!("me valid-after=\"22000101\" {key}"),
            "not yet valid",
        ),
        (
            format!("me namespaces=\"git\" {key}"),
            "namespace sandbox-load (namespaces=\"git\")",
        ),
        (format!("me cert-authority {key}"), "signs certificates"),
        (format!("me {other}"), "list does not list it"),
        (String::new(), "lists no Ed25519 key"),
    ] {
        scratch.write("list", list);
        scratch.assert_no(verify, cause);
    }
    let good = format!("# Keys\nyou {other}me {key}");
    let utf16 =
        |text: &str, encode: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(encode).collect();
    for (list, cause) in [
        (
            utf16(&format!("\u{feff}{good}"), u16::to_le_bytes),
            "UTF-16",
        ),
        (utf16(&good, u16::to_be_bytes), "UTF-16"),
        (good.replace('\n', "\r").into_bytes(), "LF or CRLF"),
        (
            format!("me namespaces=“git” {key}").into(),
            "straight double quotes",
        ),
        (expired["me ".len()..].into(), "a name before the options"),
    ] {
        scratch.write("list", list);
        scratch.assert_refused(verify, cause);
    }
    for list in [
        format!("\u{feff}{good}").into_bytes(),
        good.replace('\n', "\r\n").into(),
        [b"# Caf\xe9\n", good.as_bytes()].concat(),
        format!("{expired}{good}{expired}").into(),
    ] {
        scratch.write("list", list);
        scratch.sectool(verify).ok();
    }
}

#[test]
fn strip_keeps_the_stamp_and_voids_the_signature() {
    let scratch = Scratch::compiled("").with_keys();
    scratch
        .sh("$SECTOOL embed small.toml app --sign key; strip app")
        .ok();
    assert!(scratch.sectool("show app").ok().stdout.contains("small"));
    scratch.assert_no("verify app", "has changed since");
    scratch.sectool("embed small.toml app --sign key").ok();
    scratch.sectool("verify app --signers signers").ok();
}
