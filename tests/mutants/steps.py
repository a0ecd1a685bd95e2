"""The steps of enforcement on Linux, and how to take each out."""

from typing import NamedTuple


class Step(NamedTuple):
    name: str
    # The suite's tests whose name has this are run.
    tests: str
    file: str
    old: str
    new: str = ""
    # "here", "no-userns", or a guest of the matrix.
    host: str = "here"


LINUX, PLAN = "loader/src/linux", "loader/src/plan"
ENTRY, LANDLOCK, VIEW = f"{LINUX}/mod.rs", f"{LINUX}/landlock.rs", f"{LINUX}/view.rs"
GUARDS, BROKER = f"{LINUX}/seccomp/guards.rs", f"{LINUX}/net/broker.rs"
SUPERVISOR, KEEPER = f"{LINUX}/supervisor/mod.rs", f"{LINUX}/supervisor/keeper.rs"
LAUNCH, ADMISSION = "loader/src/launch.rs", "loader/src/admission/mod.rs"


def guard(name: str, tests: str, arm: str, host: str = "here") -> Step:
    """A condition on a call's arguments, by the start of its match arm."""
    calls = arm.removesuffix(" if").removesuffix(" =>")
    return Step(name, tests, GUARDS, arm, f"{calls} => ALLOW,\n{arm}", host)


STEPS = [
    # The entry.
    Step("no new privileges", "other_processes", ENTRY, 'nix::sys::prctl::set_no_new_privs().step("forbid new privileges")?;'),
    Step("dropping capabilities", "other_processes", ENTRY, 'sys::clear_capabilities().step("drop capabilities")?;'),
    Step("entering Landlock", "grants::", ENTRY, 'sys::landlock_restrict(ruleset).step("enter the Landlock domain")?;'),
    Step("limits of a process", "limits::per_process", ENTRY, "limits::set(plan)?;"),
    Step("the seccomp filter", "syscalls::", ENTRY, 'sys::install_filter(&prepared.filter).step("install the seccomp filter")?;'),
    Step("the listener's filter", "explain::denials", ENTRY, "channel.send_listener(filter)?;"),
    Step("refusing what is unkept", "paths::", LAUNCH, "is_refused = true;"),
    Step("closing descriptors", "environment::", LAUNCH, "descriptors::close_all_but(own.chain(inherited.iter().copied()).collect())?;"),
    Step("scrubbing the environment", "environment::", f"{PLAN}/environment.rs", "name.to_str().is_some_and(is_kept)", "true"),
    Step("running the file that was read", "stamps::", f"{LINUX}/exec.rs", "self.reopened.as_ref().or(self.job.stamped.as_ref())", "None::<&File>", "no-userns"),
    Step("the digest of a stamp", "stamps::", "policy-format/src/sealed.rs", "stored_digest != digest(&bytes[..HEADER_SIZE], payload)", "false"),
    # Landlock.
    Step("Landlock's truncation", "grants::", LANDLOCK, "| since(abi::TRUNCATE, TRUNCATE)"),
    Step("Landlock's ioctls", "grants::", LANDLOCK, "| since(abi::IOCTL, IOCTL_DEV)"),
    Step("Landlock's Unix sockets", "net::unix", LANDLOCK, "| since(abi::UNIX, RESOLVE_UNIX)"),
    Step("Landlock's TCP", "net::closed", LANDLOCK, "since(abi::TCP, ALL_TCP) | ", host="no-userns"),
    Step("Landlock's scopes", "other_processes", LANDLOCK, "since(abi::SCOPES, ALL_SCOPES)", "0"),
    # Seccomp.
    guard("socket families", "network::", '"socket" =>'),
    guard("socket pairs", "unix_sockets::", '"socketpair" =>', "6.1"),
    guard("listening", "net::closed", '"listen" if'),
    guard("Fast Open", "net::closed", '"sendto" | "sendmmsg" if', "no-userns"),
    guard("source routes", "net::closed", '"setsockopt" if', "no-userns"),
    guard("typing into the terminal", "syscalls::", '"ioctl" =>'),
    guard("new namespaces", "syscalls::", '"clone" | "unshare" if'),
    guard("other processes' limits", "other_processes", '"prlimit64" if'),
    Step("the keeper's limits", "other_processes", GUARDS, "is(0, &[1]).then(FORBID, ALLOW)", "ALLOW"),
    guard("a second listener", "syscalls::", '"seccomp" if'),
    guard("truncating opens", "grants::a_file_outside_the_write", '"openat" | "open_by_handle_at" if', "6.1"),
    guard("truncate", "grants::a_file_outside_the_write", '"truncate" if', "6.1"),
    Step("other ABIs", "syscalls::", f"{LINUX}/seccomp/mod.rs", "audit_arch(arch), libc::SECCOMP_RET_KILL_PROCESS", "audit_arch(arch), libc::SECCOMP_RET_ALLOW"),
    Step("denials under --explain", "explain::denials", f"{LINUX}/supervisor/calls.rs", "return caller.answer(Err(denied));"),
    # Planning.
    Step("planted symlinks", "paths::", f"{PLAN}/grants.rs", "self.without_planted_links(grants)", "grants"),
    Step("home from a variable", "paths::", f"{PLAN}/grants.rs", "home.is_some_and(|home| within(home, &place.path))", "false"),
    Step("grants inside restrictions", "deny", f"{PLAN}/mod.rs", "masks::shrink(&mut grants, &restrictions);"),
    Step("splitting a grant", "deny_in_read", f"{PLAN}/mod.rs", "planner.split(&mut grants, &restrictions, &masks, missing);", host="no-userns"),
    Step("hard links", "deny::", f"{PLAN}/restrictions.rs", "self.check_hard_links(&restriction);"),
    Step("second mounts", "deny::", f"{PLAN}/masks.rs", "paths.extend(aliases::of(&place.path, mounts))", "{}"),
    Step("guarding its own files", "guard::", f"{PLAN}/mod.rs", "restrictions.extend(planner.loader_restrictions(&grants));"),
    Step("guarding pending changes", "review::store", f"{PLAN}/stores.rs", "is_denied.then_some(place)", "(is_denied && false).then_some(place)"),
    Step("pinning what is in a store's way", "review::store", f"{PLAN}/stores.rs", "place.links.push(obstacle);"),
    # The view.
    Step("masks", "deny::", VIEW, "stage.mask(path, *effect)?;"),
    Step("pins", "deny::", VIEW, "put(&copy(path, true)?, path)?;"),
    Step("a read-only root", "read_only::", VIEW, "if view.rest_is_read_only {", "if false {"),
    Step("private directories", "temp::", VIEW, "stage.private(Path::new(dir))?;"),
    Step("private terminals", "terminal::a_grant", VIEW, "if view.has_own_terminals {", "if false {"),
    Step("entering the directory again", "deny::", VIEW, 'std::env::set_current_dir(&plan.cwd).step_at("enter", &plan.cwd)?;'),
    Step("inherited descriptors", "read_only::", ENTRY, "inherited::disarm(view, plan, job)?;"),
    Step("the layer of a review", "review::running", KEEPER, "self.stored.mount(plan)?;"),
    Step("the layer of a throwaway", "review::throwaway", ENTRY, "overlay::Stored::default().mount(plan)?;"),
    # The supervisor.
    Step("a network namespace", "net::local", SUPERVISOR, "flags.set(CloneFlags::CLONE_NEWNET, plan.network.ip == Ip::Private);"),
    Step("a pid namespace", "other_processes", SUPERVISOR, "flags.set(CloneFlags::CLONE_NEWPID, view.has_pid_namespace);"),
    Step("a supervisor that is not dumpable", "supervisor::the_supervisors", SUPERVISOR, 'prctl::set_dumpable(false).step("protect the supervisor")?;'),
    Step("ending the tree", "supervisor::background", f"{LINUX}/supervisor/tree.rs", "pub fn end() {", "pub fn end() { return;", "no-userns"),
    Step("putting masks back", "deny::a_supervised", KEEPER, "watch.repair()?;"),
    Step("wall time", "limits::wall_time", KEEPER, "left.is_some_and(|left| left.is_zero())", "false"),
    Step("the cgroup", "limits::processes", KEEPER, "cgroup.join()?;", host="6.12"),
    # The network.
    Step("the broker's addresses", "net::closed", BROKER, "_ => self.judge_ip(&mut dial)?,", "_ => {}", "no-userns"),
    Step("the broker's own servers", "net::local", BROKER, "self.ip == Ip::Private || self.own.contains(inode)", "true", "no-userns"),
    Step("the broker's Unix sockets", "net::unix", BROKER, "self.judge_unix(caller, &mut dial)?", "{}", "6.12"),
    Step("admitting only the run", "net::closed", "gateway/src/serve.rs", "!admit(peer)", "false", "no-userns"),
    Step("the allow-list", "net::allow", "gateway/src/dial.rs", "None => return Err(Denial::Unlisted),", 'None => &"",'),
    Step("private addresses", "net::closed", "gateway/src/rules.rs", "Some(kind) if self.entry(&literal).is_none()", "Some(kind) if false"),
    Step("names in a tunnel", "net::closed", "gateway/src/tunnel.rs", "is_address || target.is_named_by(name)", "true"),
    Step("names in a request", "net::", "gateway/src/forward.rs", "if !takes_any_name &&", "if false &&"),
    Step("a secret's requests", "net::secrets", "gateway/src/secrets.rs", "permit(secret, head, request)?;"),
    Step("copies of a secret", "net::secrets", "loader/src/unix/variables.rs", "real.len() >= SHORTEST_SEARCHED || *value == real", "false"),
    Step("the user's no", "explain::asking", f"{LINUX}/supervisor/desk.rs", 'matches!(answer, "once" | "run")', "true"),
    # The host's say.
    Step("the ceiling", "admission::ceiling", ADMISSION, "admission.ceilings.push(ceiling);"),
    Step("the ceiling's rules", "admission::ceiling", ADMISSION, "ceiling.check_policy(policy)?;"),
    Step("signatures", "admission::signers", ADMISSION, "admission.hold = Some(check_signature(file, policy, &lists)?);"),
    Step("holding a signed file", "admission::signers", f"{LINUX}/exec.rs", "job.admission.check_unchanged(file)?;"),
]
