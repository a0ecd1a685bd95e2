//! The file is replaced whole or not at all, and stays the same to the file system.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};

use rustix::fs::{XattrFlags, getxattr, setxattr};

use crate::scratch::{Scratch, can_run};
use crate::synthetic::{Synthetic, X86_64, set};

const MEGABYTE: Synthetic = Synthetic {
    code: 1 << 20,
    ..X86_64
};
const BOTH: [&str; 2] = ["embed small.toml app", "remove app"];

fn xattr(scratch: &Scratch, name: &str) -> Option<Vec<u8>> {
    let mut value = [0; 256];
    let size = getxattr(scratch.path("app"), name, &mut value).ok()?;
    Some(value[..size].to_vec())
}

fn set_xattr(scratch: &Scratch, file: &str, name: &str, value: &[u8]) -> bool {
    let done = setxattr(scratch.path(file), name, value, XattrFlags::empty());
    can_run(done.is_ok(), &format!("a file system that takes {name}"))
}

/// An ACL that lets user 4242 read and execute: a version, then tag, permissions and id.
fn acl() -> Vec<u8> {
    let entries: [(u32, u32, u32); 5] = [
        (1, 5, !0),
        (2, 5, 4242),
        (4, 5, !0),
        (16, 5, !0),
        (32, 0, !0),
    ];
    let words = entries
        .iter()
        .flat_map(|(tag, permissions, id)| [tag | permissions << 16, *id]);
    [2].into_iter()
        .chain(words)
        .flat_map(u32::to_le_bytes)
        .collect()
}

#[test]
fn the_mode_is_kept_whatever_the_umask() {
    for mode in [0o500, 0o644, 0o4751] {
        let scratch = Scratch::with(X86_64.bytes());
        fs::set_permissions(scratch.path("app"), Permissions::from_mode(mode)).unwrap();
        for command in BOTH {
            scratch.sh(&format!("umask 077; $SECTOOL {command}")).ok();
            assert_eq!(
                scratch.path("app").metadata().unwrap().mode() & 0o7777,
                mode
            );
        }
    }
}

#[test]
fn the_owner_and_capabilities_are_kept_or_the_file_is_left_alone() {
    let scratch = Scratch::with(X86_64.bytes());
    if !can_run(
        chown(scratch.path("app"), Some(4242), Some(4343)).is_ok(),
        "root",
    ) {
        return;
    }
    let bind_service = [0x0200_0000_u32, 1 << 10, 0, 0, 0]
        .map(u32::to_le_bytes)
        .concat();
    if !set_xattr(&scratch, "app", "security.capability", &bind_service) {
        return;
    }
    for command in BOTH {
        scratch.sectool(command).ok();
        let metadata = scratch.path("app").metadata().unwrap();
        assert_eq!((metadata.uid(), metadata.gid()), (4242, 4343));
        assert_eq!(
            xattr(&scratch, "security.capability").as_ref(),
            Some(&bind_service)
        );
    }
    let run = scratch.sh("setpriv --bounding-set -chown $SECTOOL embed small.toml app");
    assert!(
        run.code == Some(2) && run.stderr.contains("keep its owner 4242:4343"),
        "{run:?}"
    );
    assert_eq!(scratch.read("app"), X86_64.bytes());
}

#[test]
fn extended_attributes_and_the_acl_are_kept() {
    let scratch = Scratch::with(X86_64.bytes());
    let attributes = [
        ("user.origin", b"a\0b".to_vec()),
        ("user.empty", Vec::new()),
        ("system.posix_acl_access", acl()),
    ];
    if !attributes
        .iter()
        .all(|(name, value)| set_xattr(&scratch, "app", name, value))
    {
        return;
    }
    for command in BOTH {
        scratch.sectool(command).ok();
        for (name, value) in &attributes {
            assert_eq!(xattr(&scratch, name).as_ref(), Some(value));
        }
    }
}

#[test]
fn the_default_acl_of_the_directory_is_not_picked_up() {
    let scratch = Scratch::with(X86_64.bytes());
    if set_xattr(&scratch, ".", "system.posix_acl_default", &acl()) {
        scratch.sectool("embed small.toml app").ok();
        assert_eq!(xattr(&scratch, "system.posix_acl_access"), None);
    }
}

#[test]
fn a_symlink_stays_and_its_target_is_stamped_with_a_note() {
    let scratch = Scratch::with(X86_64.bytes());
    let run = scratch
        .sh("ln -s app link; $SECTOOL embed small.toml link")
        .ok();
    assert!(
        run.stderr.contains("symlink") && run.stderr.contains("/app"),
        "{run:?}"
    );
    assert!(scratch.path("link").is_symlink() && scratch.stamp("app").is_some());
}

#[test]
fn another_hard_link_keeps_the_old_bytes_with_a_note() {
    let scratch = Scratch::with(X86_64.bytes());
    let run = scratch
        .sh("ln app other; $SECTOOL embed small.toml app")
        .ok();
    assert!(run.stderr.contains("hard link"), "{run:?}");
    assert!(scratch.stamp("app").is_some());
    assert_eq!(scratch.read("other"), X86_64.bytes());
}

#[test]
fn a_running_program_can_be_stamped() {
    let scratch = Scratch::new();
    scratch
        .sh("cp $SECTOOL app; ./app embed small.toml app; ./app remove app; cmp app $SECTOOL")
        .ok();
}

#[test]
fn a_kill_while_writing_leaves_the_file_whole_and_no_litter() {
    let scratch = Scratch::with(MEGABYTE.bytes());
    for command in BOTH {
        let before = (scratch.read("app"), scratch.names());
        for blocks in [0, 1, 1000] {
            // SIGXFSZ ends the process at an exact byte, with no more cleanup than SIGKILL allows.
            let run = scratch.sh(&format!(
                "ulimit -c 0; ulimit -f {blocks}; exec $SECTOOL {command}"
            ));
            assert_eq!(run.code, None, "{run:?}");
            assert!((scratch.read("app"), scratch.names()) == before);
        }
        scratch.sectool(command).ok();
    }
}

#[test]
fn a_full_disk_changes_none_of_the_files() {
    // Without /proc, sectool falls back on temporary files that have names.
    for prepare in [":", "mount -t tmpfs none /proc"] {
        let scratch = Scratch::with(MEGABYTE.bytes());
        let script = format!(
            "mkdir disk; mount -t tmpfs -o size=3500k none disk; {prepare}; cp app disk/a; cp app disk/b
             $SECTOOL embed small.toml disk/a disk/b || echo $?
             cmp app disk/a; cmp app disk/b; ls -A disk
             $SECTOOL embed small.toml disk/a | sed -n 1p; ls -A disk"
        );
        let Some(run) = scratch.sh_with_mounts(&script) else {
            return;
        };
        assert!(run.stderr.contains("No space left"), "{run:?}");
        assert_eq!(run.ok().stdout, "2\na\nb\nstamped disk/a\na\nb\n");
    }
}

#[test]
fn a_file_larger_than_the_memory_limit_is_stamped_and_restored() {
    const SIZE: u64 = 128 << 20;
    let mut bytes = Synthetic {
        sections: 0,
        ..X86_64
    }
    .bytes();
    set(&mut bytes, 64 + 56 + 32, SIZE);
    let scratch = Scratch::with(bytes);
    scratch
        .sh(&format!(
            "truncate -s {SIZE} app; ulimit -v 65536; $SECTOOL embed small.toml app -o big"
        ))
        .ok();
    assert_eq!(scratch.stamp("big"), Some(scratch.sealed("small.toml")));
    scratch
        .sh("ulimit -v 65536; $SECTOOL remove big; cmp app big")
        .ok();
}

#[test]
fn a_large_file_is_signed_the_same_whether_it_is_mapped_or_read() {
    const SIZE: u64 = 80 << 20;
    let mut bytes = Synthetic {
        sections: 0,
        ..X86_64
    }
    .bytes();
    set(&mut bytes, 64 + 56 + 32, SIZE);
    let scratch = Scratch::with(bytes).with_keys();
    let sign = "$SECTOOL embed small.toml app --sign key -o";
    scratch
        .sh(&format!(
            "seq 2000000 >> app; truncate -s {SIZE} app; ulimit -v 65536; {sign} mapped"
        ))
        .ok();
    scratch.sectool("verify mapped --signers signers").ok();
    // Without /proc the new file has a name, and so is not mapped.
    let script = format!("mount -t tmpfs none /proc; {sign} read; cmp mapped read");
    if let Some(run) = scratch.sh_with_mounts(&script) {
        run.ok();
    }
}

#[test]
fn a_file_that_shrinks_while_it_is_signed_is_an_error_and_not_a_crash() {
    let scratch = Scratch::with(MEGABYTE.bytes()).with_keys();
    // The passphrase prompt runs while sectool is passing the file to ssh-keygen.
    scratch.write("ask", "#!/bin/sh\ntruncate -s 100 app\necho passphrase\n");
    let run = scratch.sh("ssh-keygen -q -p -N passphrase -f key
         SSH_AUTH_SOCK= SSH_ASKPASS=./ask SSH_ASKPASS_REQUIRE=force $SECTOOL embed small.toml app --sign key");
    assert!(
        run.code == Some(2) && run.stderr.contains("changed it meanwhile"),
        "{run:?}"
    );
    assert_eq!(scratch.read("app").len(), 100);
}
