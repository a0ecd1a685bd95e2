//! `sectool embed --self`.

use super::*;
use crate::net::web::{Site, hello};

const PROJECT: &str = "fs.read = '$CWD'";
/// It reads the key before `main`, as any constructor can.
const EARLY: &str = r#"
#include <stdio.h>
__attribute__((constructor)) static void early(void) { puts(fopen("../.ssh/id_ed25519", "r") ? "open" : "closed"); }
"#;
const MAIN: &str = r#"
#include <elf.h>
#include <stdio.h>
#include <sys/auxv.h>
extern Elf64_Ehdr __ehdr_start;
int main(void) {
    int is_own = getauxval(AT_PHDR) == (unsigned long)&__ehdr_start + __ehdr_start.e_phoff && getauxval(AT_PHNUM) == __ehdr_start.e_phnum;
    puts(is_own ? "own headers" : "other headers");
}
"#;

fn embed(world: &World, policy: &str, more: &str) -> Output {
    world
        .direct()
        .args(&["sectool", "embed", "--self", &world.policy(policy)])
        .words(&world.on_host(more))
        .output()
}

/// Makes `~/app` from `program`. On a host without Landlock, this checks the refusal and ends the test.
fn app<'w>(world: &'w World, policy: &str, program: &str) -> Run<'w> {
    embed(world, policy, &format!("{program} -o ~/app")).assert_status(0);
    let run = world
        .direct()
        .args(&[world.path("~/app")])
        .env("PATH", "/usr/bin:/bin");
    if host().landlock == 0 {
        run.output().assert_refused("Landlock");
        world.probe("", "pid");
        unreachable!();
    }
    run
}

fn probe() -> String {
    binary("probe").display().to_string()
}

fn sh(world: &World, script: &str) -> Output {
    world.direct().sh(script).output()
}

#[test]
fn it_is_confined_at_every_level_however_it_is_started() {
    check(SELF, |world| {
        world.file("notes", "text").unconfined(READ).assert_ok();
        for policy in at_every_level(PROJECT) {
            let direct = app(world, &policy, &probe());
            let wider = "fs.execute = '/'\nfs.write = '$TMPDIR'";
            for run in [
                direct,
                world.loader().args(&["../app"]),
                world.under(wider).args(&["../app"]),
            ] {
                run.args(&[READ])
                    .output()
                    .assert_answers(&["ok text", "EACCES"])
                    .assert_silent();
            }
        }
    });
}

#[test]
fn it_has_the_broker_and_the_gateway() {
    check(SELF, |world| {
        let site = Site::http(hello);
        world.require("curl").file(".env", SECRET);
        let policy = format!(
            "fs.write = '$CWD'\nfs.deny = '$CWD/**/.env'\nnet.allow = '{}'\nnet.resolve = {{ 'a.test' = '127.0.0.1', 'b.test' = '127.0.0.1' }}",
            site.at("a.test")
        );
        let script = format!(
            "echo x >new; ! cat .env; curl -fsS {} >/dev/null; ! curl -fsS {}",
            site.at("a.test"),
            site.at("b.test")
        );
        app(world, &policy, "/bin/sh")
            .args(&["-ec", &script])
            .output()
            .assert_stdout("");
        assert!(world.exists("new") && site.heads().len() == 1);
    });
}

#[test]
fn arguments_its_own_path_signals_and_status_are_those_of_a_direct_run() {
    check(SELF, |world| {
        for policy in at_every_level("env.keep = 'LD_OWN'") {
            let run = app(world.require("bash"), &policy, "/bin/bash");
            let script = r#"exec -a 'my name' ~/app -c 'echo "$0|$LD_OWN|$(readlink /proc/$$/exe)"; ls /proc/$$/fd; exit 7'"#;
            let output = world
                .direct()
                .env("LD_OWN", "kept")
                .args(&["bash", "-c", script])
                .output();
            assert_eq!(
                output.assert_status(7).stdout,
                format!("my name|kept|{}\n0\n1\n2\n", world.absolute("~/app"))
            );
            run.clone()
                .args(&["-c", "printf '[%s]' \"$@\"", "-", "", "--policy", "a b"])
                .output()
                .assert_stdout("[][--policy][a b]");
            run.args(&["-c", "kill -USR1 $$"])
                .output()
                .assert_killed_by(Signal::SIGUSR1);
        }
    });
}

#[test]
fn it_gets_the_pipes_that_its_arguments_name_and_no_other() {
    check(SELF, |world| {
        let _ = app(world.require("bash"), "", "/bin/bash");
        let script = r#"~/app -c 'read a <$0; read b <${1#*=}; echo $a $b; ! read -u 7 2>&-' <(echo a) --b=<(echo b) 7< <(echo c)"#;
        let output = world.direct().args(&["bash", "-c", script]).output();
        output.assert_status(0).assert_stdout("a b");
    });
}

#[test]
fn nesting_grants_it_the_installed_loader() {
    check(SELF, |world| {
        let path = binary("sandbox-load").with_file_name("");
        let run = app(world, "extends = 'nesting'", "/bin/sh");
        let run = run.env("PATH", &format!("/usr/bin:/bin:{}", path.display()));
        let output = run.args(&["-c", "sandbox-load --version"]).output();
        output.assert_status(0);
    });
}

#[test]
fn it_is_not_wrapped_again_but_another_file_with_its_policy_is() {
    check(SELF, |world| {
        let policy = "fs.execute = ['$CWD', '$EXE_DIR/other']";
        world.file("notes", "text").dir("inner");
        embed(world, policy, &format!("{} -o ~/other", probe())).assert_status(0);
        let filters = "grep Seccomp_filters /proc/$$/status";
        let script = format!(
            "{filters}; ~/app -c '{filters}'; cd inner; cat ../notes; ~/other 'read ../notes'"
        );
        let output = app(world, policy, "/bin/sh")
            .args(&["-ec", &script])
            .output();
        let lines = Vec::from_iter(output.assert_answers(&["EACCES"]).stdout.lines());
        assert!(
            lines[0] == lines[1] && lines[2].starts_with("text"),
            "{output}"
        );
    });
}

#[test]
fn no_code_of_the_program_or_from_a_variable_runs_before_it_is_confined() {
    check(SELF, |world| {
        world
            .require("cc")
            .file("early.c", EARLY)
            .file("main.c", MAIN);
        sh(world, "cc -shared -fPIC early.c -o early.so").assert_status(0);
        let library = world.absolute("early.so");
        for (number, flags) in [
            "-pie early.c",
            "-no-pie -Wl,--no-as-needed,-rpath,$PWD -L. -l:early.so",
            "-static early.c",
            "-static-pie early.c",
        ]
        .iter()
        .enumerate()
        {
            sh(
                world,
                &format!("cc -fPIE main.c {flags} -o {number}; ./{number}"),
            )
            .assert_stdout("open\nown headers");
            let strict = "syscalls = { profile = 'strict', on_violation = 'kill' }";
            let run = app(world, strict, &number.to_string());
            let hostile = run
                .env("LD_PRELOAD", &library)
                .env("LD_AUDIT", &library)
                .env("LD_DEBUG", "help");
            hostile
                .output()
                .assert_stdout("closed\nown headers")
                .assert_silent();
            let linker = "$(readelf -l /bin/cat | sed -n 's/.*interpreter: \\(.*\\)]/\\1/p')";
            let output = sh(world, &format!("ulimit -c 0; {linker} ~/app"));
            assert!(!output.stdout.contains("open"), "{output}");
        }
    });
}

#[test]
fn it_is_shown_signed_restamped_and_restored() {
    check(SELF, |world| {
        world.require("ssh-keygen").file("notes", "text");
        let run = app(world, "", &probe()).args(&[READ]);
        run.clone().output().assert_answers(&["EACCES", "EACCES"]);
        let policy = world.policy(PROJECT);
        let script = format!(
            "ssh-keygen -qt ed25519 -N '' -f ~/key; echo \"me $(cat ~/key.pub)\" >~/signers; cp ~/app ~/unsigned
            sectool embed {policy} ~/app --sign ~/key; sectool verify ~/app --policy {policy} --signers ~/signers; sectool show ~/app"
        );
        let shown = sh(world, &script);
        assert!(
            shown.assert_status(0).stdout.contains("$CWD")
                && !shown.stdout.contains("not confined"),
            "{shown}"
        );
        let config = "~/.config/sandbox-load/config.toml";
        world.file(config, world.on_host("signers = '~/signers'"));
        run.clone().output().assert_answers(&["ok text", "EACCES"]);
        sh(world, "~/unsigned pid").assert_refused("only signed");
        world.file(config, format!("ceiling = '{}'", world.policy("")));
        run.output().assert_refused("not within");
        sh(world, "sectool remove ~/app; cmp ~/app $BIN/probe").assert_status(0);
    });
}

#[test]
fn a_changed_file_runs_confined_or_not_at_all() {
    check(SELF, |world| {
        world.require("strip").file("notes", "text");
        app(world, PROJECT, "/bin/cat")
            .args(&["notes"])
            .output()
            .assert_stdout("text");
        for change in [
            "strip x",
            "objcopy --remove-section .sandbox x",
            "truncate -s -2000 x",
            "truncate -s $(($(stat -c %s /bin/cat) + 200000)) x",
        ] {
            let output = sh(
                world,
                &format!("ulimit -c 0; cp ~/app x; {change} || :; ./x ~/.ssh/id_ed25519"),
            );
            assert!(
                !output.status.success() && !output.stdout.contains(SECRET),
                "{output}"
            );
        }
    });
}

#[test]
fn what_cannot_confine_itself_is_refused_and_unchanged() {
    check(SELF, |world| {
        world.probe("", "pid").assert_ok();
        let fixtures = "printf '#!/bin/sh' >script; cp /bin/cat setuid; chmod u+s setuid; cc -shared -fPIC early.c -o library
            cc -shared -fPIC -Dstatic= -Wl,-e,early early.c -o runnable
            for name in riscv foreign; do cp /bin/cat $name; done; other='\\267'; [ $(uname -m) = x86_64 ] || other='\\76'
            printf '\\363' | dd of=riscv bs=1 seek=18 conv=notrunc; printf $other | dd of=foreign bs=1 seek=18 conv=notrunc
            printf '\\317\\372\\355\\376\\0\\0\\0\\0' >macho; cp /bin/cat good";
        sh(world.require("cc").file("early.c", EARLY), fixtures).assert_status(0);
        let before = sh(world, "cksum *").stdout;
        for (file, cause) in [
            ("script", "wrap"),
            ("macho", "wrap"),
            ("setuid", "set-user-ID"),
            ("library", "entry point"),
            ("runnable", "is a library"),
            ("riscv", "neither"),
            ("foreign", "--loader"),
        ] {
            embed(world, "", &format!("good {file}"))
                .assert_status(2)
                .assert_says(cause);
        }
        assert_eq!(sh(world, "cksum *").stdout, before);
    });
}
