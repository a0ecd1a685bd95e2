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
    # The test program: "suite" or "faults".
    program: str = "suite"


LINUX, PLAN, RUN = "loader/enforce/src/linux", "loader/plan/src", "loader/supervisor/src/linux"
ENTRY, LANDLOCK, VIEW = f"{LINUX}/entry.rs", f"{LINUX}/landlock.rs", f"{LINUX}/view.rs"
GUARDS, BROKER, GATEWAY = f"{LINUX}/seccomp/conditions.rs", "loader/broker/src/network.rs", "loader/gateway/src"
START, SUPERVISOR, INIT = f"{RUN}/start.rs", f"{RUN}/supervise.rs", f"{RUN}/init.rs"
LAUNCH, ADMISSION = "loader/launch/src/launch.rs", "loader/launch/src/admission/mod.rs"
FILES, JUDGE = "loader/broker/src/files", "loader/judge/src/linux"
UNSUPERVISED, HELPERS = "loader/launch/src/start.rs", f"{LINUX}/helpers.rs"


def guard(name: str, tests: str, arm: str, host: str = "here") -> Step:
    """A condition on a call's arguments, by the start of its match arm."""
    calls = arm.removesuffix(" if").removesuffix(" =>")
    return Step(name, tests, GUARDS, arm, f"{calls} => ALLOW,\n{arm}", host)


STEPS = [
    # The entry.
    Step("no new privileges", "other_processes", ENTRY, 'nix::sys::prctl::set_no_new_privs().step("forbid new privileges")?;'),
    Step("dropping capabilities", "other_processes", ENTRY, 'sys::keep_capabilities(&[]).step("drop capabilities")?;'),
    Step("entering Landlock", "grants::", ENTRY, "ruleset.enter()?;"),
    Step("limits of a process", "limits::per_process", ENTRY, "limits::set(plan)?;"),
    Step("the seccomp filter", "syscalls::", ENTRY, 'sys::install_filter(filter).step("install the seccomp filter")?', "drop(filter)"),
    Step("denials in the only filter", "by_name::routes::syscalls_allow", ENTRY, "None => seccomp::only_filter(plan, job.confinement_marker,", "None => seccomp::listener_filter(plan,"),
    Step("the listener's filter", "explain::denials", ENTRY, "install_listener(&filter, listener.hand_over)?;"),
    Step("refusing what cannot be enforced", "paths::", LAUNCH, "is_refused = true;"),
    Step("closing descriptors", "environment::", LAUNCH, "descriptors::close_all_but(own.chain(inherited.iter().copied()).collect())?;"),
    Step("scrubbing the environment", "environment::", f"{PLAN}/environment.rs", "name.to_str().is_some_and(is_kept)", "true"),
    Step("running the file that was read", "stamps::", f"{LINUX}/exec.rs", "self.reopened.as_ref().or(self.job.stamped.as_ref())", "None::<&File>", "no-userns"),
    Step("the digest of a stamp", "stamps::", "policy-format/src/sealed.rs", "stored_digest != digest(&bytes[..HEADER_SIZE], payload)", "false"),
    # Landlock.
    Step("Landlock's truncation", "grants::", LANDLOCK, "AccessFs::from_all(abi)", "AccessFs::from_all(abi) & !Truncate"),
    Step("Landlock's ioctls", "grants::", LANDLOCK, "AccessFs::from_all(abi)", "AccessFs::from_all(abi) & !IoctlDev"),
    Step("Landlock's Unix sockets", "net::unix", LANDLOCK, "AccessFs::from_all(abi)", "AccessFs::from_all(abi) & !ResolveUnix"),
    Step("Landlock's TCP", "net::closed", LANDLOCK, "& ports.denied", "& ports.denied & !(BindTcp | ConnectTcp)", host="no-userns"),
    Step("Landlock's scopes", "other_processes", LANDLOCK, "if !scopes.is_empty()", "if false"),
    # Seccomp.
    guard("socket families", "network::", '"socket" =>'),
    guard("socket pairs", "unix_sockets::", '"socketpair" =>', "6.1"),
    guard("listening", "net::closed", '"listen" if'),
    guard("Fast Open", "net::closed", '"sendto" | "sendmmsg" if', "no-userns"),
    guard("source routes", "net::closed", '"setsockopt" if', "no-userns"),
    guard("typing into the terminal", "syscalls::", '"ioctl" =>'),
    guard("new namespaces", "syscalls::", '"clone" | "unshare" if'),
    guard("other processes' limits", "other_processes", '"prlimit64" if !self.has_pid_namespace =>'),
    Step("init's limits", "other_processes", GUARDS, "is(0, &[1]).then(FORBID, ALLOW)", "ALLOW"),
    guard("a second listener", "syscalls::", '"seccomp" if'),
    guard("truncating opens", "grants::a_file_outside_the_write", '"openat" | "open_by_handle_at" if', "6.1"),
    guard("truncate", "grants::a_file_outside_the_write", '"truncate" if', "6.1"),
    Step("other ABIs", "syscalls::", f"{LINUX}/seccomp/compile.rs", "audit_arch(arch), libc::SECCOMP_RET_KILL_PROCESS", "audit_arch(arch), libc::SECCOMP_RET_ALLOW"),
    Step("denials under --explain", "explain::denials", "loader/broker/src/server.rs", "return caller.answer(Err(denied));"),
    # Planning.
    Step("planted symlinks", "paths::", f"{PLAN}/grants.rs", "self.without_planted_links(grants)", "grants"),
    Step("home from a variable", "paths::", f"{PLAN}/grants.rs", "home.is_some_and(|home| within(home, &place.path))", "false"),
    Step("credentials from a variable", "credentials::", f"{PLAN}/grants.rs", "self.refuse_accidental_credentials(&grants, home.as_deref());"),
    Step("grants inside restrictions", "deny", f"{PLAN}/planning.rs", "masks::shrink(&mut grants, &restrictions);"),
    Step("splitting a grant", "deny_in_read::a_denied_directory", f"{PLAN}/planning.rs", "planner.split(&mut grants, &restrictions, &masks, missing);", host="no-userns"),
    Step("hard links", "deny::", f"{PLAN}/restrictions.rs", "self.check_hard_links(&restriction);"),
    Step("second mounts", "guards::routes::without", f"{PLAN}/masks.rs", "paths.extend(aliases::of(&place.path, mounts))", "{}"),
    Step("guarding its own files", "own_files::", f"{PLAN}/planning.rs", "restrictions.extend(planner.loader_restrictions(&grants));"),
    Step("guarding pending changes", "review::store", f"{PLAN}/stores.rs", "guards.push(guard);"),
    Step("metadata by default", "read_only::metadata", f"{PLAN}/planning.rs", "|| !policy.has(&Rule::OpenMetadata)"),
    # The file broker.
    Step("withholding changes", "by_name::routes::a_thread", LANDLOCK, "*rights &= !changes();"),
    Step("withholding terminals", "terminal::a_grant", LANDLOCK, "*rights &= ReadDir;", host="no-userns"),
    Step("hearing of reads", "by_name::names::a_file_that", f"{PLAN}/brokered.rs", "rules.hides |= restriction.kind.hides();"),
    Step("patterns at second mounts", "by_name::names::a_part", f"{PLAN}/brokered.rs", "globs.extend(others);"),
    Step("targets of symlinks", "by_name::names::what_a_match", f"{PLAN}/other_names.rs", "self.targets.add(Glob::literal(place.path), by);"),
    Step("other hard links", "by_name::names::another_hard", f"{FILES}/call.rs", "it.st_nlink > 1", "it.st_nlink > 99"),
    Step("restrictions on the shortcut", "by_name::names::a_file_that", f"{FILES}/call.rs", "&& self.rules.names.restricting(path).is_none()"),
    Step("hard links on the shortcut", "by_name::names::another_hard", f"{FILES}/shortcut.rs", "restriction.is_none().then_some(())?;"),
    Step("drafts on the shortcut", "by_name::names::the_copies", f"{FILES}/call.rs", "&& !drafts::is_named_like_one(path)"),
    Step("/proc on the shortcut", "by_name::routes::the_broker", f"{FILES}/call.rs", '!within(path, "/proc")', "true"),
    Step("/dev on the shortcut", "by_name::routes::only_the_runs", f"{FILES}/call.rs", '&& !within(path, "/dev")', "", "no-userns"),
    Step("guards on the shortcut", "guards::planting", f"{FILES}/shortcut.rs", "it.has_no_say(path, found)", "it.has_no_say(path, found) || true"),
    Step("layers on the shortcut", "by_name::nested::a_layer", f"{FILES}/mod.rs", "if self.layers.has_added_none(caller)"),
    Step("ending a binding", "by_name::calls::calls_in_bulk", "loader/broker/src/scheduling.rs", "let _ = sched_setaffinity(self.caller, &self.former);"),
    Step("the pause in binding", "by_name::calls::processors", "loader/broker/src/scheduling.rs", "self.paused_until.set(Some(Instant::now() + PAUSE));"),
    Step("times by a descriptor", "by_name::routes::a_descriptor_for", f"{FILES}/threads.rs", "Ok(libc::O_WRONLY | libc::O_RDWR)", "Ok(_)"),
    Step("the name that was given", "by_name::names::a_name_that", f"{FILES}/location.rs", "filter(move |_| is_spelled)", "filter(move |_| is_spelled && false)"),
    Step("the name that a file had", "by_name::routes::a_handle_to_a_file", f"{FILES}/location.rs", "Some(Held { file, former })", "Some(Held { file, former: former.filter(|_| false) })"),
    Step("leaving only writes to the kernel", "by_name::routes::a_thread", f"{FILES}/open.rs", "matches!(flags & O_ACCMODE, O_WRONLY | O_RDWR)", "true"),
    Step("the broker's own /proc", "by_name::routes::the_broker", f"{FILES}/open.rs", "self.may_open_in_proc(&location)?;"),
    Step("the broker's own links", "by_name::routes::the_broker", f"{FILES}/locate.rs", "call.may_follow_in_proc(&self.path)?;"),
    Step("listing under --explain", "by_name::routes::under_explain", f"{FILES}/open.rs", "if is_listing &&", "if false &&"),
    Step("linking a restricted file", "by_name::names::a_file_that", f"{FILES}/entries.rs", "self.may_change(&from, Expected::Present)?;"),
    Step("moving a directory", "by_name::names::a_directory", f"{FILES}/entries.rs", "self.may_move(&from, &to)?;"),
    Step("planting a symlink", "by_name::names::a_read_only", f"{FILES}/entries.rs", "self.may_put_symlink(&at)", "Ok::<(), Errno>(())"),
    Step("binding a socket", "by_name::routes::it_cannot", f"{FILES}/bind.rs", "self.may_change(&at, Expected::Absent)?;"),
    Step("metadata without a view", "read_only::metadata", f"{FILES}/metadata.rs", "it.protects_metadata &&", "false &&", "no-userns"),
    Step("others' shared memory", "by_name::routes::only_the_runs", f"{FILES}/call.rs", "if self.is_foreign(location)", "if false", "no-userns"),
    Step("the caller's Landlock layer", "by_name::nested::a_layer", f"{FILES}/layers.rs", "sys::enter_ruleset(&ruleset)", "Ok::<_, Errno>(())"),
    Step("handed-over rules", "by_name::nested::an_inner_restriction_holds", f"{FILES}/layers.rs", "layer.rules.push(rules.into());"),
    Step("signals before Linux 6.12", "other_processes::another_process_cannot", "loader/broker/src/server.rs", "if self.guards_signals", "if false", "6.1"),
    Step("drafts of an absent file", "by_name::names::seds_copy", f"{PLAN}/glob.rs", "self.parts.is_empty() && self.root.parent() == Some(dir)", "false"),
    Step("drafts of a hidden file", "by_name::names::the_copies", f"{FILES}/call.rs", "|| self.is_hidden_draft(location)"),
    Step("backups of a hidden file", "by_name::names::the_copies", f"{PLAN}/names.rs", "may_be_backup.then(", "(may_be_backup && false).then("),
    Step("backups that no exemption opens", "by_name::names::an_exemption", f"{PLAN}/names.rs", "true => self.patterns.matching(&original),", "true => None,"),
    Step("openat2", "by_name::routes::no_flag", GUARDS, '"openat2" if has_names => NOT_THERE,'),
    # Guards.
    Step("naming what git could not write", "everyday::defaults::a_run_names", f"{FILES}/call.rs", "self.note_unwritten(location);"),
    Step("following leads", "guards::planting::what_a_guarded", f"{JUDGE}/judge.rs", "Ok(leads)", "Ok(leads[..0].to_vec())"),
    Step("adopting a git directory", "guards::planting::a_repository", f"{FILES}/guarded/proposals.rs", "self.adopt_file(&file, Guard { by, role }, 0)?;"),
    Step("judging settings", "guards::planting::the_configuration", f"{JUDGE}/verdict.rs", "facts.allow(&settings.edits)", "(facts.allow(&settings.edits) | true)"),
    Step("marking a checkout", "guards::checkouts::a_pull", f"{JUDGE}/checkouts.rs", '("", false)', '("no-", false)'),
    Step("cleaning a rebase", "guards::planting::an_unfinished", f"{JUDGE}/unfinished.rs", ".partition(is_command)", ".partition(|it| is_command(it) & false)"),
    Step("confining the judge", "inside_helpers::the_judge", f"{RUN}/judge.rs", "helpers::confine_judge(plan, programs.path(), &programs.configurations, dirs)?;", program="faults"),
    # The view.
    Step("masks", "guards::routes::without", VIEW, "stage.mask(path, *effect)?;"),
    Step("pins", "guards::routes::without", VIEW, "put(&copy(path, true)?, path)?;"),
    Step("a read-only root", "read_only::", VIEW, "if view.rest_is_read_only {", "if false {"),
    Step("private directories", "temp::", VIEW, "stage.private(Path::new(dir))?;"),
    Step("private terminals", "terminal::a_grant", VIEW, "if view.has_own_terminals {", "if false {"),
    Step("entering the directory again", "guards::routes::without", VIEW, 'std::env::set_current_dir(&plan.start).step_at("enter", &plan.start)', "Ok(())"),
    Step("inherited descriptors", "guards::routes::without", UNSUPERVISED, "enforce::sanitize_inherited_fds(view, plan, job)?;"),
    Step("the layer of a review", "review::running", INIT, "self.stored.mount(plan)?;"),
    Step("the layer of a throwaway", "review::throwaway", UNSUPERVISED, "sandbox_changes::overlay::Stored::default().mount(plan)?;"),
    # The supervisor.
    Step("a network namespace", "net::local", START, "flags.set(CloneFlags::CLONE_NEWNET, plan.network.ip == Ip::Private);"),
    Step("a pid namespace", "other_processes", START, "flags.set(CloneFlags::CLONE_NEWPID, view.has_pid_namespace);"),
    Step("a supervisor that is not dumpable", "supervisor::the_supervisors", SUPERVISOR, 'nix::sys::prctl::set_dumpable(false).step("protect the supervisor")?;'),
    Step("ending the tree", "supervisor::background", "loader/sys/src/linux/process_tree.rs", "pub fn end() {", "pub fn end() { return;", "no-userns"),
    Step("wall time", "limits::wall_time_ends_the", INIT, "left.is_some_and(|left| left.is_zero())", "false"),
    Step("the cgroup", "limits::processes", f"{RUN}/parent.rs", "cgroup.join()?;", host="6.12"),
    Step("giving up on a full pipe", "limits::wall_time_ends_a_run", f"{RUN}/mod.rs", ".or(deadline)"),
    Step("refusing a passing error", "a_passing_error", f"{LINUX}/namespaces.rs", "_ => Stop::Failed(error),", "_ => Stop::NoNamespaces(error),", program="faults"),
    # The helpers.
    Step("the helpers' Landlock", "inside_helpers", HELPERS, "ruleset.enter()", "Ok(())", program="faults"),
    Step("the helpers' seccomp lists", "inside_helpers", f"{LINUX}/seccomp/helpers.rs", "if !allowed[call.index()] => FORBID", "if !allowed[call.index()] => ALLOW", program="faults"),
    Step("the gateway's sockets", "inside_helpers::the_gateway", f"{LINUX}/seccomp/helpers.rs", "then(netlink, FORBID)", "then(netlink, ALLOW)", program="faults"),
    Step("confining the gateway", "inside_helpers::the_gateway", f"{RUN}/gateway.rs", "helpers::confine_gateway(plan)?;", program="faults"),
    Step("confining the broker", "inside_helpers::the_broker", f"{RUN}/broker.rs", "helpers::confine_broker(plan)?;", program="faults"),
    Step("confining the scanner", "inside_helpers::the_scanner", f"{RUN}/scanner.rs", "helpers::confine_scanner(plan, &read, &changed, &stores, kept)", "Ok(())", program="faults"),
    Step("init's capabilities", "helpers::none_keeps", INIT, "*is_needed && self.plan.view.is_some()", "self.plan.view.is_some()"),
    Step("erasing inherited variables", "helpers::only_the_gateway", f"{RUN}/helper.rs", "RESOLVER_VARIABLES.contains(&name)", "true"),
    Step("erasing their copies", "helpers::only_the_gateway", f"{RUN}/helper.rs", "context.erase_variables(is_needed);"),
    # The network.
    Step("providers that the policy lacks", "net::providers", f"{PLAN}/network.rs", "self.check_providers();"),
    Step("the broker's addresses", "net::closed", BROKER, "_ => self.judge_ip(&mut dial)?,", "_ => {}", "no-userns"),
    Step("the broker's own servers", "net::local", BROKER, "self.ip == Ip::Private || self.own.contains(inode)", "true", "no-userns"),
    Step("the broker's Unix sockets", "net::unix", BROKER, "self.judge_unix(caller, &mut dial)?", "{}", "6.12"),
    Step("admitting only the run", "net::closed", f"{GATEWAY}/serve.rs", "None => Ok(()),", "None => proxy::serve(gateway, client).await,", "no-userns"),
    Step("the allow-list", "net::allow", f"{GATEWAY}/dial.rs", "None => return Err(Denial::Unlisted),", 'None => &"",'),
    Step("private addresses", "net::closed", f"{GATEWAY}/rules.rs", "Some(kind) if self.entry(&literal).is_none()", "Some(kind) if false"),
    Step("names in a tunnel", "net::closed", f"{GATEWAY}/tunnel.rs", "is_address || target.is_named_by(name)", "true"),
    Step("names in a request", "net::", f"{GATEWAY}/inspect.rs", "if !takes_any_name &&", "if false &&"),
    Step("a secret's requests", "net::secrets", f"{GATEWAY}/secrets.rs", "permit(secret, head, request)?;"),
    Step("exclusive hosts", "net::exclusive", f"{GATEWAY}/inspect.rs", "if let Some(rule) = exclusive", "if let Some(rule) = exclusive.filter(|_| false)"),
    Step("request rules", "net::request_rules", f"{GATEWAY}/inspect.rs", "rules.request(&target, call.head.method.as_str(), &mut call.line.path)?;"),
    Step("pushes", "net::pushes", f"{GATEWAY}/inspect.rs", "Box::pin(push::judge(gateway, call)).await?", "None"),
    Step("GitHub's API", "net::github", f"{GATEWAY}/inspect.rs", "Box::pin(github::judge(gateway, call)).await?"),
    Step("a login's own hosts", "net::logins", f"{GATEWAY}/logins/mod.rs", ".filter(|it| is_among(&it.hosts))"),
    Step("keeping a stored login", "net::logins", f"{GATEWAY}/logins/exchange.rs", "self.login.store()?.read()?.is_some()", "false"),
    Step("copies of a secret", "net::secrets", f"{PLAN}/stand_ins.rs", "true => whole[at..].starts_with(real),", "true => whole == real && at == 0,"),
    Step("the user's no", "explain::asking", f"{RUN}/approvals.rs", 'matches!(answer, "once" | "run")', "true"),
    # A run's record.
    Step("closing the record", "everyday::log::no_run", f"{FILES}/call.rs", "|| self.recording.is_own(path)", "", "no-userns"),
    Step("closing removed files", "everyday::saving::a_run_cannot", f"{FILES}/recording.rs", "!self.is_saved(at)", "true"),
    Step("closing undo's draft", "everyday::undo::it_brings", f"{FILES}/call.rs", "is_being_applied ||"),
    # A file that confines itself.
    Step("hiding the linker's variables", "programs::self", "loader/sys/src/linux/stub/x86_64.s", "mov byte ptr [rsi], 1"),
    Step("a marker for each file", "programs::self", "sectool/src/stamp/elf/appendix.rs", ".min(48)], &record]", ".min(48)]]"),
    # Admission.
    Step("the ceiling", "admission::ceiling", ADMISSION, "admission.ceilings.push(ceiling);"),
    Step("the ceiling's rules", "admission::ceiling", ADMISSION, "ceiling.check_policy(policy)?;"),
    Step("signatures", "admission::signers", ADMISSION, "admission.hold = Some(check_signature(file, policy, &lists)?);"),
    Step("holding a signed file", "admission::signers", f"{LINUX}/exec.rs", "job.check_unchanged()?;"),
]
