//! The seccomp filters: the program's, the one that reports its calls, and the helpers'.

mod bpf;
mod compile;
mod conditions;
mod helpers;
mod marker;
mod profile;
mod reported;

pub(super) use helpers::{Helper, helper_filter};
pub use marker::has_confinement_marker;
pub(super) use reported::listener_filter;
pub use reported::{Denials, Report, UNSEEN, tracing_filter};

use bpf::Decision;
use compile::{NOT_THERE, compile};
use libc::sock_filter;
use policy_format::syscalls::{Arch, Syscall};
use profile::Filter;
use sandbox_plan::Plan;

/// The program's main filter.
pub(super) fn filter(plan: &Plan, marker: Option<[u8; 32]>) -> Vec<sock_filter> {
    main_filter(plan, marker, |call, decision| match plan.is_explained {
        true => reported::left_to_filter(call, decision),
        false => decision,
    })
}

/// The main filter and the listener's in one, which is quicker to install. The run is not explained.
pub(super) fn only_filter(
    plan: &Plan,
    marker: Option<[u8; 32]>,
    report: impl Fn(Syscall) -> Report,
) -> Vec<sock_filter> {
    main_filter(plan, marker, |call, decision| match report(call) {
        Report::Never => decision,
        report => decision.map(&|action| match action {
            libc::SECCOMP_RET_ALLOW => report.decision(),
            denial => Decision::Return(denial),
        }),
    })
}

fn main_filter(
    plan: &Plan,
    marker: Option<[u8; 32]>,
    adapt: impl Fn(Syscall, Decision) -> Decision,
) -> Vec<sock_filter> {
    let filter = Filter::of(plan);
    let decide = |call: Syscall| {
        let decision = adapt(call, filter.decide(call));
        match &marker {
            Some(digest) if call.name() == "prctl" => marker::decision(digest, &decision),
            _ => decision,
        }
    };
    // x32 calls have bit 30 set, so they count as unknown numbers.
    compile(Arch::NATIVE, decide, NOT_THERE)
}
