"""Which tests a guest runs. This kernel's cells run all of them, but emulation is about 20 times slower.

A pattern matches the tests whose name starts with it. A new test runs in every guest as the ordinary user.
"""

import sys
from pathlib import Path

from cells import Cell
from workspace import output

# What these judge is decided outside the kernel, by code that is the same on every host.
SAME_ON_EVERY_HOST = (
    # Parsing, comparing and printing.
    "admission::configuration::a_wrong",
    "admission::signers::the_key_must",
    "by_name::names::an_old_file",
    "by_name::names::git_does",
    "by_name::names::symlinks_to",
    "credentials::",
    "doctor::a_program_that",
    "doctor::it_notices",
    "doctor::it_takes_a_stamped",
    "hosts::one_landlock_layer",
    "net::log::a_line_that",
    "net::log::records_that",
    "policies::",
    "everyday::agents::",
    "everyday::trust::",
    "presets::catalog::",
    "programs::options::",
    "presets::init::",
    "presets::keys::",
    "stamps::a_d",
    "stored_stamps::",
    "why::answers::",
    # Finding a launcher's command.
    "launchers::a_launcher_follows",
    "launchers::a_launcher_with",
    "launchers::every_argument",
    "launchers::wrap_replaces",
    "admission::signers::a_launcher",
    "admission::signers::a_program_that_confines",
    # HTTP and TLS in the gateway, and further clients of it.
    "net::allow::java",
    "net::allow::node",
    "net::clients::",
    "net::closed::a_tunnel",
    "net::exclusive::",
    "net::github::",
    "net::logins::",
    "net::providers::",
    "net::pushes::",
    "net::request_rules::",
    "net::requests::",
    "net::secrets::",
    # sectool's work on changes that are already stored.
    "review::applying::a_replaced",
    "review::applying::what_an_interrupted",
    "guards::held::",
    "guards::unguard::",
    "review::conflicts::",
    "review::diffs::",
    "review::full_disk::",
    "review::git::a_",
    "review::git::discarding",
    "review::git::list_",
    "review::git::nothing_in",
    "review::git::the_users",
    "review::git::what_the_user",
    "review::large::",
    "review::names::",
    "review::stored_form::",
)
# Each makes the same calls as a cheaper test that the guests do run.
REPEATED = (
    "by_name::calls::a_new_file",
    "by_name::calls::limits_file",
    "by_name::calls::processors",
    "by_name::names::there_is_no_window",
    "by_name::routes::a_thread_that_rewrites_the_path",
    "review::git::commits_in",
    "everyday::",
    "explain::advice::",
    "explain::learning::",
    "explain::runs::stop_ends",
    "guards::checkouts::",
    "guards::everyday::",
    "guards::installers::",
    "guards::planting::",
    "guards::random::",
    "net::local::python_serves",
    "presets::workspace::git_commits_in_a_",
    "presets::workspace::terminals_pools",
    "programs::reports::warnings",
    "programs::self_confining::",
    "review::equivalence::",
    "why::agreement::why_foretells_the_kernel_for",
    "why::proofs::a_loader_that",
    "why::proofs::a_stamp_is",
)
# Exceptions to both, which give each promise a verdict.
KEPT = (
    "everyday::allow::a_port",
    "everyday::defaults::no_move",
    "everyday::home::a_cache",
    "everyday::log::no_run",
    "everyday::tools::a_login_shell",
    "everyday::undo::a_file_that_has",
    "explain::learning::hosts_and_sockets",
    "explain::learning::reading_is",
    "explain::learning::strict_syscalls",
    "guards::checkouts::a_pull",
    "guards::everyday::a_switch",
    "guards::planting::a_commondir",
    "net::logins::the_tokens",
    "net::request_rules::no_route",
    "net::secrets::headers_get_the_value",
    "net::secrets::the_value_is_nowhere",
    "policies::lists_add_up",
    "presets::catalog::no_preset_opens",
    "presets::init::it_grants_the_files",
    "programs::options::nesting",
    "programs::self_confining::arguments",
    "programs::self_confining::it_has",
)
# Root differs by its capabilities and by what it owns, so it runs the tests of what the kernel denies.
AS_ROOT = (
    "admission::signers::a_file_that",
    "base::password",
    "by_name::names::a_file_that",
    "by_name::routes::a_handle",
    "by_name::routes::the_broker",
    "deny",
    "explain::asking::a_confined_program",
    "explain::denials::a_run_is_denied",
    "grants::",
    "guards::routes::",
    "helpers::none_keeps",
    "hosts::",
    "limits::the_program_cannot",
    "limits::per_process",
    "net::closed::",
    "net::local::the_hosts",
    "net::secrets::the_value_is_nowhere",
    "network::",
    "other_processes::",
    "own_files::",
    "read_only::",
    "review::running::restrictions",
    "review::store::",
    "syscalls::",
    "temp::",
    "unix_sockets::",
)
# These say NOT RUN, which fails under CI, unless they can have a mount namespace, or the user namespace above it.
NEED_MOUNTS = (
    "admission::ceiling::another_home",
    "admission::configuration::the_system_the_account",
    "admission::signers::the_key_must",
    "by_name::names::a_part_that",
    "deny::a_denied_file_is_denied_under",
    "own_files::a_guard_that_cannot_find",
    "helpers::only_the_gateway",
    "read_only::a_mount_below",
)
# This one makes user namespaces of its own.
NEED_NAMESPACES = ("hosts::a_limit_that_an_outer",)
# These give a file to another user, and then enter a user namespace.
NEED_ROOT_AND_NAMESPACES = ("admission::signers::a_file_that_another_user",)
# Their policies have a network rule, as `workspace` and that of `sectool run` do.
NEED_NETWORK = (
    "by_name::calls::a_socket_in_the_project",
    "by_name::routes::it_cannot_be_exchanged",
    "everyday::",
    "explain::denials::a_refused_name_lookup",
    "explain::denials::a_server_of_the_hosts",
    "guards::checkouts::",
    "guards::everyday::",
    "guards::planting::",
    "guards::routes::a_held_change_moves",
    "helpers::a_run_ends_when_one",
    "helpers::a_signal_to_the_process_group",
    "helpers::a_signal_while_the_program_waits",
    "helpers::none_keeps",
    "launchers::a_launcher_is_found_on_the_path",
    "limits::a_log_that_nobody_reads",
    "net::allow::",
    "net::closed::",
    "net::company_proxy::",
    "net::local::",
    "net::log::",
    "net::logins::",
    "net::request_rules::",
    "net::secrets::",
    "net::unix::it_works_beside",
    "presets::catalog::",
    "presets::workspace::",
    "programs::options::nesting",
    "programs::reports::a_program_that_does_not_start",
    "programs::self_confining::it_has",
    "why::proofs::system_v",
)


def all_tests(suite: Path) -> list[str]:
    tests = [line.removesuffix(": test") for line in output(suite, "--list", "--format=terse").splitlines()]
    needs = NEED_MOUNTS + NEED_NAMESPACES + NEED_ROOT_AND_NAMESPACES + NEED_NETWORK
    for pattern in SAME_ON_EVERY_HOST + REPEATED + KEPT + AS_ROOT + needs:
        if not any(test.startswith(pattern) for test in tests):
            sys.exit(f"tests/matrix/selection.py: no test starts with {pattern}")
    return tests


def possible(tests: list[str], cell: Cell, user: str) -> list[str]:
    """Those of `tests` whose scene `user` can set up in `cell`."""
    has_namespaces = "namespaces=yes" in cell.claims.split()
    can_mount = has_namespaces or (user == "root" and cell.scene == "forbid-user-namespaces")
    impossible = (() if can_mount else NEED_MOUNTS) + (() if has_namespaces and user == "root" else NEED_ROOT_AND_NAMESPACES)
    impossible += () if has_namespaces else NEED_NAMESPACES
    impossible += NEED_NETWORK if cell.refuses_network_rules else ()
    return [test for test in tests if not test.startswith(impossible)]


def for_a_guest(tests: list[str], user: str) -> list[str]:
    chosen = [test for test in tests if test.startswith(KEPT) or not test.startswith(SAME_ON_EVERY_HOST + REPEATED)]
    return [test for test in chosen if user != "root" or test.startswith(AS_ROOT)]
