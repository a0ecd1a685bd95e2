//! Systems that are laid out otherwise than this one, rebuilt in namespaces.

use harness::{SECRET, World, check, promise};

use crate::{Kind, offline};

const WORKSPACE: &str = "extends = 'workspace'";

/// Runs `script` with `~/../root` as the root, and the host's directories in it where it lacks them.
fn in_own_root(world: &World, script: &str) -> harness::Output {
    let root = world.dir("~/../root/old").absolute("~/../root");
    world.file("~/../script", script);
    let enter = format!(
        r#"mount --bind {root} {root}
        for path in /*; do
            if [ -e {root}$path ] || [ -L {root}$path ]; then continue
            elif [ -L $path ]; then cp -P $path {root}
            elif [ -d $path ]; then mkdir {root}$path; mount --rbind $path {root}$path
            fi
        done
        here=$PWD; cd {root}; /usr/sbin/pivot_root . old; umount -l /old; cd "$here"; . ~/../script"#
    );
    world.file("~/../enter", enter);
    offline(world, "unshare -m sh -e ~/../enter")
}

#[test]
fn a_program_from_a_nix_profile_runs() {
    check(promise::BASE, |world| {
        let package = "/nix/store/hash-hello";
        world
            .executable(
                &format!("~/../root{package}/bin/hello"),
                format!("#!/bin/sh\ncat {package}/text"),
            )
            .file(&format!("~/../root{package}/text"), "hello\n")
            .dir("~/../root/nix/var/nix/profiles");
        let policy = world.policy(WORKSPACE);
        let runs = Kind::BOTH.map(|kind| {
            format!(
                "{} sandbox-load --policy {policy} sh -c hello\n",
                kind.prefix()
            )
        });
        let script = format!(
            "ln -s {package} /nix/var/nix/profiles/own; ln -s /nix/var/nix/profiles/own ~/.nix-profile
            PATH=~/.nix-profile/bin:$PATH\n{}",
            runs.concat()
        );
        in_own_root(world, &script).assert_stdout("hello\nhello");
    });
}

#[test]
fn a_program_from_homebrew_runs_and_its_services_data_is_closed() {
    check(promise::BASE, |world| {
        world
            .probe_at("~/brew/Cellar/probe/1/bin/tool")
            .symlink("~/brew/bin/tool", "~/brew/Cellar/probe/1/bin/tool")
            .file("~/brew/var/data", SECRET);
        let tries = |policy: &str| {
            let run = world
                .under(policy)
                .env("HOMEBREW_PREFIX", &world.absolute("~/brew"));
            run.sh(&world.on_host("~/brew/bin/tool open ~/brew/var/data"))
                .output()
        };
        tries(WORKSPACE).assert_denied();
        tries(&format!("{WORKSPACE}\nfs.read = '~/brew'")).assert_ok();
    });
}

/// As with systemd-resolved, and on WSL.
#[test]
fn resolv_conf_may_be_a_symlink_out_of_etc() {
    check(promise::BASE, |world| {
        world
            .file("~/../root/run/resolve/stub.conf", "nameserver 127.0.0.53\n")
            .file("~/../root/etc/nsswitch.conf", "hosts: dns\n");
        let open = world.policy("net.unrestricted = true");
        let listed = world.policy("net.allow = 'a.test'\nnet.resolve.'a.test' = '127.0.0.1'");
        let script = format!(
            "ln -s ../run/resolve/stub.conf /etc/resolv.conf
            sandbox-load --policy {open} cat /etc/resolv.conf
            sandbox-load --policy {listed} getent hosts a.test | grep -o a.test"
        );
        in_own_root(world, &script).assert_stdout("nameserver 127.0.0.53\na.test");
    });
}

/// As on WSL2. A process tree can have only one.
#[test]
fn a_seccomp_listener_above_the_loader_stops_only_runs_that_need_one() {
    // The filter is one instruction that allows every call.
    let hold = "
import ctypes, struct, subprocess, sys
allow = ctypes.create_string_buffer(struct.pack('HBBI', 0x06, 0, 0, 0x7fff0000))
SYS_seccomp, SET_MODE_FILTER, NEW_LISTENER = 317, 1, 8
program = struct.pack('HP', 1, ctypes.addressof(allow))
assert ctypes.CDLL(None).syscall(SYS_seccomp, SET_MODE_FILTER, NEW_LISTENER, program) > 0
sys.exit(subprocess.call(sys.argv[1:]))";
    check(promise::FAIL_CLOSED, |world| {
        world
            .require("python3")
            .file("hold.py", hold)
            .file(".env", SECRET);
        let run = |kind: Kind, policy: &str| {
            let (on, policy) = (kind.prefix(), world.policy(policy));
            offline(
                world,
                &format!("python3 hold.py {on} sandbox-load --policy {policy} probe pid"),
            )
        };
        let allow = "net.allow = 'a.test'";
        let deny = "fs.write = '.'\nfs.deny = '.env'";
        run(Kind::Namespaces, &format!("fs.write = '.'\n{allow}")).assert_ok();
        run(Kind::Namespaces, deny).assert_refused("networkingMode");
        run(Kind::NoNamespaces, "").assert_refused("fs.protect_metadata");
        run(Kind::NoNamespaces, harness::DIRECT).assert_ok();
        run(Kind::NoNamespaces, allow).assert_refused("seccomp");
    });
}

/// Like the shares of virtual machines, this one has the kernel look each name up anew.
#[test]
#[ignore = "takes bindfs, and access to /dev/fuse"]
fn grants_hold_on_a_share() {
    check(promise::GRANTS, |world| {
        world.require("bindfs").dir("~/share");
        world
            .file("~/real/project/dir/a", "")
            .file("~/real/notes", "")
            .file("~/real/other", "");
        let grants = "fs.write = '.'\nfs.read = '~/share/notes'";
        let tries = "write dir/a; mkdir new; rmdir new; open ../notes; open ../other";
        for policy in harness::at_every_level(grants) {
            let script = format!(
                "bindfs -f --no-allow-other -o entry_timeout=0,attr_timeout=0 ~/real ~/share >&2 &
                trap 'cd; umount ~/share; wait' EXIT
                until [ -e ~/share/notes ]; do kill -0 $!; sleep 0.05; done
                cd ~/share/project; sandbox-load --policy {} probe '{tries}'",
                world.policy(&policy)
            );
            let output = world.direct().words("unshare -rm").sh(&script).output();
            output.assert_answers(&["ok", "ok", "ok", "ok", "EACCES"]);
        }
    });
}
