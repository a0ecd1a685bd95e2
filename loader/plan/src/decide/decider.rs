//! The state that judges accesses by one plan.

use super::index::Index;
use super::{Cause, Credentials, Decision, Restrictor};
use crate::{Context, Plan};
use policy_format::Rule;
use policy_format::syscalls::{Class, Syscall};
use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::Metadata;
use std::path::PathBuf;

/// Judges accesses against a plan. It is slow to build; each path then costs one `lstat` per component.
pub struct Decider<'a> {
    pub(super) plan: &'a Plan,
    pub(super) index: Index<'a>,
    pub(super) credentials: Credentials,
    /// The root directory of a process that is running in the plan's view.
    pub(super) run_root: Option<PathBuf>,
    /// The directories that have been looked at, if files are taken not to change.
    pub(super) known: Option<RefCell<HashMap<OsString, Metadata>>>,
}

impl<'a> Decider<'a> {
    /// `context` is the one that `plan` was made from.
    pub fn new(plan: &'a Plan, context: &Context) -> Self {
        let index = Index::new(plan, context);
        Decider {
            plan,
            index,
            credentials: Credentials::new(context),
            run_root: None,
            known: None,
        }
    }

    /// As `new`, for many questions while no file changes.
    pub fn with_cache(plan: &'a Plan, context: &Context) -> Self {
        Decider {
            known: Some(RefCell::default()),
            ..Decider::new(plan, context)
        }
    }

    /// Makes later answers take account of the files that a running program has made in its view,
    /// such as in its private /tmp. `root` is /proc/PID/root of one of its processes.
    pub fn look_through(&mut self, root: PathBuf) {
        self.run_root = self.plan.view.as_ref().and(Some(root));
    }

    /// Whether the system call profile allows `call`. Conditions on its arguments are not checked.
    pub fn call(&self, call: Syscall) -> Decision<'a> {
        if let Some(rule) = self.stated(&Rule::DenyCall(call)) {
            return Decision::denied(Cause::Restricted(Restrictor::Rule(rule)));
        }
        match (self.stated(&Rule::AllowCall(call)), call.class()) {
            (Some(rule), _) => Decision::allowed(Cause::Granted(rule)),
            (None, Class::Start) => Decision::allowed(Cause::Profile),
            (None, Class::Usual) => match self.stated(&Rule::Strict) {
                Some(strict) => Decision::denied_without(
                    Cause::Restricted(Restrictor::Rule(strict)),
                    Some(Rule::AllowCall(call)),
                ),
                None => Decision::allowed(Cause::Profile),
            },
            (None, Class::Danger) if call.is_system_v() && self.plan.allows_system_v() => {
                Decision::allowed(Cause::OwnIpc)
            }
            (None, _) => Decision::denied_without(Cause::Ungranted, Some(Rule::AllowCall(call))),
        }
    }

    /// `decision`, unless the profile forbids all of the `calls` that could carry it out.
    pub(super) fn unless_calls_denied(
        &self,
        calls: &[&str],
        decision: Decision<'a>,
    ) -> Decision<'a> {
        let calls = calls.iter().filter_map(|name| Syscall::named(name));
        let mut answers = calls.map(|call| self.call(call));
        match answers.next().filter(|first| !first.is_allowed) {
            Some(first) if decision.is_allowed && answers.all(|other| !other.is_allowed) => {
                let path = decision.path;
                Decision { path, ..first }
            }
            _ => decision,
        }
    }

    /// The policy's own copy of `rule`.
    pub(super) fn stated(&self, rule: &Rule) -> Option<&'a Rule> {
        let rules = self.plan.policy.rules();
        rules.binary_search(rule).ok().map(|at| &rules[at])
    }
}
