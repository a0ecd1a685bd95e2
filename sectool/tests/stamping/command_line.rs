//! Arguments, messages and exit statuses.

use std::os::unix::fs::MetadataExt;

use serde_json::{Value, json};

use crate::scratch::Scratch;
use crate::synthetic::X86_64;

#[test]
fn what_cannot_take_a_stamp_is_refused_with_the_cause() {
    let files: [(&[u8], &str); 5] = [
        (b"#!/bin/sh\necho hello\n", "sectool wrap"),
        (b"#!/bin/sh\necho hello\n", "sandbox-load --policy"),
        (b"\xcf\xfa\xed\xfe\x0c\0\0\x01", "Mach-O"),
        (b"plain text", "not an ELF executable"),
        (b"", "not an ELF executable"),
    ];
    for (bytes, reason) in files {
        Scratch::with(bytes).assert_refused("embed small.toml app", reason);
    }
    let scratch = Scratch::compiled("-c");
    scratch.sh("mkfifo fifo").ok();
    scratch.assert_refused("embed small.toml app", "not an executable");
    scratch.assert_refused("embed small.toml fifo", "not a regular file");
    scratch.assert_refused("embed small.toml .", "not a regular file");
    scratch.assert_refused("embed small.toml missing", "No such file");
}

#[test]
fn a_bad_policy_stamps_nothing() {
    let scratch = Scratch::with(X86_64.bytes());
    scratch.write("bad.toml", "fs.wirte = '.'\n");
    scratch.assert_refused("embed bad.toml app", "wirte");
}

#[test]
fn embed_warns_as_check_does_and_still_stamps() {
    let scratch = Scratch::with(X86_64.bytes());
    scratch.write("risky.toml", "fs.read = '~/.ssh'\n");
    let warnings = scratch.sectool("check risky.toml").stderr;
    assert!(warnings.starts_with("warning: risky.toml:1"), "{warnings}");
    assert_eq!(
        scratch.sectool("embed risky.toml app").ok().stderr,
        warnings
    );
    assert_eq!(scratch.stamp("app"), Some(scratch.sealed("risky.toml")));
}

#[test]
fn several_files_are_all_stamped_or_none_is() {
    let scratch = Scratch::with(X86_64.bytes());
    scratch
        .sh("cp app other; ln -s app link; echo '#!/bin/sh' > script")
        .ok();
    scratch.assert_refused("embed small.toml app script", "script");
    let run = scratch.sectool("embed small.toml app link other").ok();
    assert_eq!(
        run.stdout,
        "stamped app\nstamped other\na direct start is not confined: start it with sandbox-load, or stamp it with --self\n"
    );
    assert!(scratch.stamp("app").is_some() && scratch.read("app") == scratch.read("other"));
}

#[test]
fn a_copy_leaves_the_source_alone_and_gets_no_set_id_bit() {
    let scratch = Scratch::with(X86_64.bytes());
    scratch
        .sh("chmod 4750 app; echo old > out; $SECTOOL embed small.toml app -o out")
        .ok();
    assert_eq!(scratch.read("app"), X86_64.bytes());
    assert!(scratch.stamp("out").is_some());
    assert_eq!(
        scratch.path("out").metadata().unwrap().mode() & 0o7777,
        0o750
    );
}

#[test]
fn an_unfit_output_is_refused() {
    let scratch = Scratch::with(X86_64.bytes());
    scratch.sh("mkfifo fifo; ln -s nowhere dangling").ok();
    scratch.assert_refused("embed small.toml app app -o out", "one FILE");
    scratch.assert_refused(
        "embed small.toml app -o ./small.toml",
        "overwrite the policy",
    );
    scratch.assert_refused("embed small.toml app -o fifo", "not a regular file");
    scratch.assert_refused("embed small.toml app -o dangling", "No such file");
    scratch.assert_refused(
        "embed small.toml app -o missing/out",
        "create a file in missing",
    );
}

#[test]
fn removing_no_stamp_is_a_no() {
    for bytes in [X86_64.bytes(), b"#!/bin/sh\n".to_vec()] {
        let scratch = Scratch::with(&bytes);
        let run = scratch.sectool("remove app");
        assert!(
            run.code == Some(1) && run.stderr.contains("no stamp"),
            "{run:?}"
        );
        assert_eq!(scratch.read("app"), bytes);
    }
}

#[test]
fn both_commands_report_in_json() {
    let scratch = Scratch::with(X86_64.bytes());
    let report = |args| serde_json::from_str::<Value>(&scratch.sectool(args).stdout).unwrap();
    let size = scratch.sealed("small.toml").len();
    for replaced in [false, true] {
        let files = json!([{ "file": "app", "replaced": replaced, "self": false, "notes": [] }]);
        assert_eq!(
            report("embed small.toml app --json"),
            json!({ "stamp_size": size, "files": files })
        );
    }
    for removed in [true, false] {
        assert_eq!(
            report("remove app --json"),
            json!({ "file": "app", "removed": removed, "notes": [] })
        );
    }
}

#[test]
fn a_file_name_cannot_drive_the_terminal() {
    let scratch = Scratch::new();
    scratch.write("a\x1b[2J", X86_64.bytes());
    for args in [
        "embed small.toml a\x1b[2J",
        "remove a\x1b[2J",
        "remove a\x1b[2J",
        "embed small.toml b\x1b[2J",
    ] {
        let run = scratch.sectool(args);
        let shown = run.stdout + &run.stderr;
        assert!(
            shown.contains("\\u001b[2J") && !shown.contains('\x1b'),
            "{shown:?}"
        );
    }
}
