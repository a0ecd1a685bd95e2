//! Pairs of policies, and which of the two allows more.

use crate::policy;
use policy_format::compare::widenings;

/// Each line is `A < B` (A is narrower), `A == B`, or `A <> B` (neither is provably within the other).
#[track_caller]
fn assert_relations(table: &str) {
    for line in table.trim().lines() {
        let (a, b, expected) = [("<>", [false; 2]), ("==", [true; 2]), ("<", [true, false])]
            .iter()
            .find_map(|(sign, expected)| line.split_once(sign).map(|(a, b)| (a, b, *expected)))
            .unwrap();
        let (a, b) = (policy(a).unwrap(), policy(b).unwrap());
        let found = [widenings(&b, &a), widenings(&a, &b)];
        let is_within = found.each_ref().map(Vec::is_empty);
        assert_eq!(is_within, expected, "{line}\n{found:?}");
    }
}

#[test]
fn a_path_is_within_its_ancestors_and_the_wildcards_that_match_it() {
    assert_relations(
        r"
        fs.write = '$CWD/a' < fs.write = '$CWD'
        fs.write = './a/' == fs.write = '$CWD/a/**'
        fs.write = ['.', 'a'] == fs.write = '.'
        fs.read = '/usr/lib64' <> fs.read = '/usr/lib'
        fs.read = '~/a' < fs.read = '/'
        fs.read = 'é.pem' < fs.read = '?.pem'
        fs.read = '?.pem' < fs.read = '*.pem'
        fs.read = 'a\*' < fs.read = 'a*'
        fs.read = 'a/b/c.pem' < fs.read = '**/*.pem'
        fs.read = '*/x' < fs.read = '**/x'
        fs.read = '**/a/x' < fs.read = '**/x'
        fs.read = 'a/*' < fs.read = 'a'
        net.unix = '/run/a/b' < net.unix = '/run/a'
        net.unix = '/run/a' <> fs.write = '/run/a'",
    );
}

#[test]
fn requests_pushes_and_logins_are_within_what_allows_more_of_them() {
    assert_relations(
        "
        net.requests.'a.test' = 'GET /a' < net.requests.'a.test' = 'GET /**'
        net.requests.'a.test' = 'GET /**' < net.allow = 'a.test'
        net.requests.'a.test' = 'GET /**' <> net.requests.'a.test' = 'POST /**'
        git.push.'a.test/b' = 'c/d' < git.push.'a.test/b' = 'c/*'
        git.push.'a.test/b' = ['*', '!main'] < git.push.'a.test/b' = '*'
        git.push.'a.test/b' = '*' <> git.push.'a.test/c' = '*'
        logins.a = { token_url = 'https://a.test/t', hosts = 'a.test' }; secrets.A.hosts = 'a.test' <> secrets.A.hosts = 'a.test'
        git.push.'a.test' = [] < git.push.'a.test/b' = 'c'
        secrets.A = { hosts = 'a.test' } < secrets.A = { hosts = 'a.test', exclusive = false }
        logins.a = { token_url = 'https://a.test/t', hosts = 'a.test' } < logins.a = { token_url = 'https://a.test/t', hosts = ['a.test', 'b.test'] }
        logins.a = { token_url = 'https://a.test/t', hosts = 'a.test' } <> logins.a = { token_url = 'https://a.test/u', hosts = 'a.test' }",
    );
}

#[test]
fn a_grant_for_macos_is_within_only_what_holds_there_for_certain() {
    assert_relations(
        "
        macos.read = '~/a/b' < macos.write = '~/a'
        macos.execute = '~/a' <> macos.write = '~/a'
        macos.read = '~/a' < fs.read = '~'
        macos.read = '~/a' <> fs.read = '~/a'
        macos.read = '~/a' <> macos.read = '~/*'
        macos.services = 'a.b' < macos.services = ['a.b', 'a.c']
        macos.open = false < macos.open = true
        macos.loopback = true <> net.local = true
        macos.loopback = true < net.unrestricted = true",
    );
}

#[test]
fn a_path_that_can_lead_out_is_not_within() {
    assert_relations(
        "
        fs.read = '../a' <> fs.read = '.'
        fs.read = '../a' <> fs.read = '*/a'
        fs.read = 'a/../../b' <> fs.read = 'a'
        fs.read = '../a' < fs.read = '..'
        fs.read = '~/$A' <> fs.read = '~'
        fs.read = 'x/$A' <> fs.read = '*/$A'
        fs.read = '$AB' <> fs.read = '$A'
        fs.read = '${A}b' <> fs.read = '${A}'
        fs.read = '$A/b' < fs.read = '$A'
        fs.read = '.' <> fs.read = '~'
        fs.read = '$GIT_REPO_DIR' <> fs.read = '.'
        fs.read = '${A:-~/a}' <> fs.read = '~'
        fs.read = '${A:-~/a}' <> fs.read = '${A:-~/b}'
        fs.read = '${A:-~/a}/b' < fs.read = '${A:-~/a}'
        fs.read = '/proc/self/root' <> fs.read = '/proc'
        fs.read = '/proc/**/cwd' <> fs.read = '/proc'
        fs.read = ['/proc/stat', '/proc/sys/vm'] < fs.read = '/proc'",
    );
}

#[test]
fn each_access_is_within_those_that_include_it() {
    assert_relations(
        "
        fs.read = 'a' < fs.write = 'a'
        fs.read = 'a' < fs.execute = 'a'
        fs.execute = 'a' <> fs.write = 'a'
        fs.write = 'a' < fs.create = 'a'
        fs.create = 'a/b' < fs.create = 'a'
        fs.create = 'a/b' < fs.write = '.'
        fs.create = 'a/b' <> fs.write = 'a'
        fs.create = 'a' <> fs.write = '*'
        fs.throwaway = 'a' < fs.write = 'a'
        fs.write = '.'; fs.throwaway = 'a' < fs.write = '.'",
    );
}

#[test]
fn a_restriction_gives_way_only_to_one_as_strong() {
    assert_relations(
        "
        fs.deny = 'a' <
        fs.deny = 'a' < fs.deny = 'a/b'
        fs.deny = '**/.env*' < fs.deny = '.env'
        fs.deny = 'a' < fs.read_only = 'a'
        fs.write = '.'; fs.read_only = 'a' < fs.write = '.'; fs.guard = 'a'
        fs.write = '.'; fs.guard = 'a' < fs.write = '.'
        fs.deny = '.' <> fs.deny = '../a'
        fs.create = 'a'; fs.deny = '*' <> fs.create = 'a'; fs.deny = 'a'
        fs.create = 'a'; fs.deny = '*' <> fs.create = 'a'; fs.deny = 'a/**'
        fs.deny = 'a' == fs.redact = 'a'
        fs.redact = 'a' < fs.read_only = 'a'
        fs.protect_metadata = true ==
        < fs.protect_metadata = false",
    );
}

#[test]
fn a_limit_on_writing_matters_only_where_a_grant_may_write() {
    assert_relations(
        "
        fs.guard = 'a' ==
        fs.read = '.'; fs.read_only = 'a' == fs.read = '.'
        < fs.throwaway = 'a'
        fs.write = ['/dev/null', '$TMPDIR']; fs.guard = 'a' == fs.write = ['/dev/null', '$TMPDIR']
        fs.write = '/dev/tty'; fs.read_only = '/dev' < fs.write = '/dev/tty'
        fs.write = 'src' < fs.write = '.'; fs.read_only = ['.git', 'sr', 'src2', 'a*.json']
        fs.write = '/srv/a' < fs.write = '/srv'; fs.guard = '/srv/b/**/c'
        fs.write = 'src' <> fs.write = '.'; fs.read_only = 'src/a'
        fs.write = 'src/a' <> fs.write = '.'; fs.read_only = 'src'
        fs.write = 'src' <> fs.write = '.'; fs.read_only = 'SRC'
        fs.write = 'src' <> fs.write = '.'; fs.read_only = 'src*'
        fs.write = 'src' <> fs.write = '.'; fs.read_only = '**/a'
        fs.write = '**/b' <> fs.write = '.'; fs.read_only = '**/a'
        fs.write = 'src' <> fs.write = '.'; fs.read_only = 'a/../src'
        fs.write = 'src' <> fs.write = '.'; fs.read_only = '~/a'
        fs.write = 'src' <> fs.write = '.'; fs.read_only = '/a'
        fs.throwaway = 'a' <> fs.write = '.'; fs.read_only = 'a'
        macos.write = 'a' <> fs.write = '.'; fs.guard = 'a'",
    );
}

#[test]
fn the_empty_policy_is_within_every_preset() {
    let load = |text: &str| policy_format::parse("test", text).unwrap().policy;
    for (name, ..) in policy_format::presets::ALL.iter() {
        let found = widenings(&load(&format!("extends = '{name}'")), &load(""));
        assert!(found.is_empty(), "{name}: {found:?}");
    }
}

#[test]
fn hosts_compare_by_name_range_and_port() {
    assert_relations(
        "
        net.allow = 'a.x.test' < net.allow = '*.x.test'
        net.allow = '*.a.x.test' < net.allow = '*.x.test'
        net.allow = 'x.test' <> net.allow = '*.x.test'
        net.allow = 'ax.test' <> net.allow = '*.x.test'
        net.allow = 'x.test:443' < net.allow = 'x.test'
        net.allow = ['x.test:80', 'x.test:443'] == net.allow = 'X.test.'
        net.allow = 'x.test:22' <> net.allow = 'x.test'
        net.allow = '10.0.0.0/16' < net.allow = '10.0.0.0/8'
        net.allow = '0.0.0.0/0' <> net.allow = '::/0'
        net.allow = 'x.test' <> net.allow = '0.0.0.0/0'
        net.allow = 'x.test'; net.listen = [80]; net.unlisted = 'ask' < net.unrestricted = true
        net.local = true <> net.unrestricted = true
        net.listen = [80] <> net.listen = [81]",
    );
}

#[test]
fn a_pin_matters_if_its_name_is_allowed() {
    assert_relations(
        "
        net.allow = 'x'; net.resolve.x = '10.0.0.1' <> net.allow = 'x'
        net.allow = 'x'; net.resolve.x = '10.0.0.1' <> net.allow = 'x'; net.resolve.x = '10.0.0.2'
        net.allow = 'x'; net.resolve.x = '10.0.0.1' <> net.allow = '10.0.0.1'
        net.allow = 'x'; net.resolve.y = '10.0.0.1' == net.allow = 'x'",
    );
}

#[test]
fn a_secret_is_wider_when_it_goes_further_or_comes_into_view() {
    let key = "secrets.K.hosts = 'x'";
    let only = format!("{key}; secrets.K.requests");
    let open = "secrets.K.exclusive = false";
    assert_relations(&format!(
        "
        net.allow = 'x' < {key}; {open}
        net.allow = 'x' <> {key}
        {key}; {open}; net.allow = 'y' < secrets.K.hosts = ['x', 'y']; {open}
        {key} <> secrets.L.hosts = 'x'
        {key} < env.keep = 'K'; net.allow = 'x'
        {key}; env.keep = 'K*' < env.keep = 'K*'; net.allow = 'x'
        {key}; env.expand.A = '$K' <> net.allow = 'x'; env.expand.A = '$K'
        {key}; secrets.K.optional = true == {key}
        {only} = 'GET /a' < {key}
        {only} = 'GET /a' < {only} = '* /a'
        {only} = 'GET /a/*' < {only} = 'GET /a/**'
        {only} = 'GET /a/**' < {only} = 'GET /**'
        {only} = 'GET /a' <> {only} = 'PUT /a'
        < {only} = 'GET /a'"
    ));
}

#[test]
fn a_set_variable_matters_if_it_hides_a_value_or_finds_libraries() {
    assert_relations(
        "
        env.keep = 'A_B*' < env.keep = 'A_*'
        env.keep = 'A*' <> env.keep = '*A'
        env.set.A = '1' == env.set.A = '2'
        env.set.A = '1' ==
        env.keep = 'A'; env.set.A = '1' < env.keep = 'A'
        env.set.LD_LIBRARY_PATH = '/a' <>
        env.expand.A = '~/a:$CWD:$TMPDIR' ==
        < env.expand.A = '$B'
        env.expand.A = '${B:-/b}' < env.keep = 'B'
        env.keep = 'A'; env.expand.A = '~' < env.keep = 'A'
        env.expand.PATH = '~/bin' <>
        name = 'a' == name = 'b'",
    );
}

#[test]
fn system_calls_and_limits_compare_by_their_effect() {
    assert_relations(
        "
        < syscalls.allow = 'ptrace'
        == syscalls.allow = 'socket'
        == syscalls.deny = 'ptrace'
        < syscalls.allow = 'unshare'
        syscalls.deny = 'socket' <
        syscalls.profile = 'strict'; syscalls.allow = 'socket' <
        syscalls.profile = 'strict' < syscalls.profile = 'strict'; syscalls.allow = 'socket'
        syscalls.profile = 'strict'; syscalls.allow = 'ptrace' <>
        syscalls.on_violation = 'kill' <
        limits.memory = '1GiB' < limits.memory = '2GiB'
        limits.memory = '1GiB' == limits.memory = '1024MiB'
        limits.wall_time = '1h' <",
    );
}
