//! What `base` gives: everyday tools work, and no secret is in reach.

use harness::promise::*;
use harness::*;

#[test]
fn system_programs_and_harmless_files_are_there() {
    check(BASE, |world| {
        let uses = "run true; open /etc/passwd; write /dev/null; open /dev/zero; open /dev/urandom; list /usr/bin";
        for policy in at_every_level("") {
            world.probe(&policy, uses).assert_ok();
        }
        world.probe("base = false", uses).assert_denied();
    });
}

#[test]
fn what_tools_read_in_etc_is_readable() {
    check(BASE, |world| {
        let files = [
            "debian_version",
            "os-release",
            "resolv.conf",
            "hosts",
            "localtime",
            "ssl/certs",
        ];
        let reads = files.map(|file| format!("open /etc/{file}")).join(";");
        world
            .probe("", &reads)
            .assert_answers(&world.unconfined(&reads).answers());
    });
}

#[test]
fn password_hashes_and_host_keys_are_closed_even_to_root() {
    check(BASE, |world| {
        // Opening shows as much as reading would, and reads nothing.
        let files = [
            "shadow",
            "shadow-",
            "gshadow",
            "ssh/ssh_host_ed25519_key",
            "ssl/private",
        ];
        let opens = files.map(|file| format!("open /etc/{file}")).join(";");
        for policy in at_every_level("") {
            world.probe(&policy, &opens).assert_denied_or(&["ENOENT"]);
        }
        world.probe("", "open /etc/passwd").assert_ok();
    });
}

#[test]
fn proc_self_works_in_grandchildren() {
    check(BASE, |world| {
        for policy in at_every_level("") {
            world
                .probe(&policy, "fork; fork; status Pid; list /proc/self/fd")
                .assert_ok();
        }
    });
}

#[test]
fn threads_terminals_and_interfaces_work() {
    check(BASE, |world| {
        for policy in at_every_level("fs.write = ['/dev/ptmx', '/dev/pts']") {
            world
                .probe(&policy, "thread; openpty; interfaces; kill-child")
                .assert_ok();
        }
    });
}

#[test]
fn a_shells_pipes_and_standard_devices_work() {
    check(BASE, |world| {
        for policy in at_every_level("") {
            let script = "echo a | cat /dev/stdin | cat /dev/fd/0 > /dev/stdout; cat <<END\nb\nEND";
            world.sh(&policy, script).assert_stdout("a\nb");
        }
    });
}

#[test]
fn python_runs_a_pool_and_an_event_loop() {
    check(BASE, |world| {
        let script = "import asyncio, multiprocessing\n\
                      with multiprocessing.get_context('fork').Pool(1) as pool: print(pool.map(abs, [-1]))\n\
                      print(asyncio.run(asyncio.to_thread(abs, -2)))";
        world
            .require("python3")
            .under("fs.write = '/dev/shm'")
            .args(&["python3", "-c", script])
            .output()
            .assert_stdout("[1]\n2");
    });
}

#[test]
fn a_c_compiler_has_room_for_its_temporary_files() {
    check(BASE, |world| {
        world
            .require("cc")
            .file("main.c", "int main(void) { return 7; }");
        world
            .sh("fs.write = '.'\nfs.execute = '.'", "cc main.c && ./a.out")
            .assert_status(7)
            .assert_silent();
    });
}

#[test]
fn git_commits_in_a_granted_project() {
    check(BASE, |world| {
        world
            .require("git")
            .file("~/.gitconfig", "[user]\nname = A\nemail = a@example.com\n")
            .file("file", "");
        let script = "git init -q; git add -A; git commit -qm first; git log --format='%an %s'";
        world
            .sh("fs.write = '.'\nfs.read = '~/.gitconfig'", script)
            .assert_stdout("A first");
    });
}
