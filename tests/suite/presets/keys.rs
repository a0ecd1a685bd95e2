//! `${VAR:-fallback}`, `env.expand` and `secrets.*.optional`.

use harness::promise::*;
use harness::*;

#[test]
fn a_fallback_stands_for_a_variable_only_while_it_is_unset_or_empty() {
    check(GRANTS, |world| {
        world.file("~/.tool/data/a", "").file("~/moved/data/a", "");
        let run = world.under("fs.read = '${TOOL_HOME:-~/.tool}/data'");
        let run = run.probe("open ~/.tool/data/a; open ~/moved/data/a");
        run.clone().output().assert_answers(&["ok", "EACCES"]);
        let with = |value: &str| run.clone().env("TOOL_HOME", value).output();
        with("").assert_answers(&["ok", "EACCES"]);
        with(&world.absolute("~/moved")).assert_answers(&["EACCES", "ok"]);
    });
}

#[test]
fn expanded_values_are_filled_in_or_left_unset() {
    check(ENVIRONMENT, |world| {
        let policy = r"[env.expand]
            A = '~/a'
            B = '${B:-~/b}'
            C = '${C:-~/c}'
            D = '-I$CWD/x \$y *'
            E = 'x$UNSET'";
        let script = r#"printf '%s\n' "$A" "$B" "$C" "$D" "${E-unset}""#;
        let home = world.absolute("~");
        let expected = format!("{home}/a\n{home}/b\n/own\n-I{home}/project/x $y *\nunset");
        let run = world.under(policy).env("C", "/own").sh(script);
        run.output().assert_stdout(&expected);
    });
}

#[test]
fn an_optional_secret_is_a_stand_in_when_set_and_absent_when_not() {
    check(ENVIRONMENT, |world| {
        let policy = "[secrets.KEY]\nhosts = 'api.test'\n";
        let optional = format!("{policy}optional = true");
        let script = r#"echo "${KEY-unset}""#;
        world.sh(&optional, script).assert_stdout("unset");
        world.sh(policy, script).assert_refused("$KEY is not set");

        let seen = world
            .under(&optional)
            .env("KEY", SECRET)
            .sh(script)
            .output();
        seen.assert_status(0);
        assert!(
            seen.stdout.contains("stand-in") && !seen.stdout.contains(SECRET),
            "{seen}"
        );
    });
}

#[test]
fn the_hosts_of_an_unset_optional_secret_stay_allowed() {
    check(ENVIRONMENT, |world| {
        let server = Server::tcp();
        let policy = format!(
            "secrets.KEY = {{ hosts = '{}', optional = true }}",
            server.address
        );
        let mut run = world.under(&policy).serve();
        run.ask(&format!("tcp {}", server.address)).assert_ok();
        server.assert_reached();
    });
}

#[test]
fn a_later_file_can_make_an_optional_secret_required() {
    check(ENVIRONMENT, |world| {
        let policy = "extends = 'claude-code'\nsecrets.ANTHROPIC_API_KEY.optional = false";
        world
            .probe(policy, "pid")
            .assert_refused("$ANTHROPIC_API_KEY");
    });
}

#[test]
fn contradictions_are_errors() {
    check(STAMP, |world| {
        for (policy, cause) in [
            ("secrets.A.optional = true", "needs `hosts`"),
            ("env.set.A = ''\nenv.expand.A = ''", "env.expand"),
            (
                "secrets.A.hosts = 'a.test'\nenv.expand.A = ''",
                "env.expand",
            ),
            ("env.expand.TMPDIR = '/tmp'", "sets TMPDIR itself"),
            ("env.expand.A = '5$'", "starts a variable"),
            ("fs.read = '${A:-relative}'", "a fallback starts with"),
        ] {
            let output = world.sectool(&["check", &world.policy(policy)]);
            output.assert_status(1).assert_says(cause);
        }
    });
}
