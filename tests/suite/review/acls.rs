//! `apply` gives each file the access that a direct run would.

use super::*;

/// Gives the directories a default ACL: all for the owner and for user 4242, nothing for others.
const SET: &str = r#"
import os, struct, sys
entries = [(1, 7, -1), (2, 7, int(sys.argv[1])), (4, 0, -1), (16, 7, -1), (32, 0, -1)]
acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
for path in sys.argv[2:]:
    os.setxattr(path, "system.posix_acl_default", acl)
"#;
const SHOW: &str = r#"
import glob, os
for path in sorted(glob.glob("**", recursive=True)):
    acls = sorted(name for name in os.listxattr(path) if "posix_acl" in name)
    print(path, oct(os.stat(path).st_mode), [os.getxattr(path, name).hex() for name in acls])
"#;

fn python(world: &World, dir: &str, code: &str, args: &str) -> String {
    let run = world.require("python3").direct().cwd(dir);
    let output = run.args(&["python3", "-Ic", code]).words(args).output();
    output.assert_status(0).stdout.clone()
}

fn set_default_acl(world: &World, dir: &str, paths: &str) {
    // A user namespace around the tests may have no other user.
    let map = std::fs::read_to_string("/proc/self/uid_map").unwrap_or_default();
    let user = match map.contains("4294967295") {
        true => 4242,
        false => nix::unistd::getuid().as_raw(),
    };
    python(world, dir, SET, &format!("{user} {paths}"));
}

#[test]
fn new_renamed_and_replaced_files_get_the_access_of_a_direct_run() {
    let work = "echo x | tee new shared/new plain/new; mkdir made shared/made plain/made; : >made/file
        mv plain/private shared/; mv shared/old moved; mv plain/new shared/from-plain
        mv plain/made shared/dir; mv shared/new plain/from-shared; echo x >>top; : >draft; mv draft plain/saved";
    for with_acl in [". shared", "shared"] {
        check(REVIEW, |world| {
            for dir in [".", "~/direct"] {
                let files = "mkdir shared plain; touch top shared/old plain/private plain/saved; chmod 640 plain/private";
                world
                    .dir(dir)
                    .direct()
                    .cwd(dir)
                    .sh(files)
                    .output()
                    .assert_status(0);
                set_default_acl(world, dir, with_acl);
            }
            review(world, work);
            world
                .under(WRITE)
                .cwd("~/direct")
                .sh(work)
                .output()
                .assert_status(0);
            changes(world, "apply").assert_status(0);
            assert_eq!(
                python(world, ".", SHOW, ""),
                python(world, "~/direct", SHOW, "")
            );
        });
    }
}

#[test]
fn a_default_acl_that_the_run_never_saw_narrows_its_new_files() {
    check(REVIEW, |world| {
        review(world, "umask 022; mkdir dir; touch file dir/file");
        set_default_acl(world, ".", ".");
        changes(world, "apply").assert_status(0);
        assert_eq!(
            on_host(world, "stat -c %a file dir dir/file"),
            "640\n750\n640\n"
        );
    });
}
