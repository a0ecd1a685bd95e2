//! The words for a call that seccomp denies.

use super::Observer;
use super::harmless::is_harmless_call;
use crate::caller::Caller;
use libc::{AF_INET, AF_INET6, AF_NETLINK, AF_UNIX, SOCK_DGRAM};
use policy_format::Rule;
use policy_format::syscalls::Syscall;
use sandbox_events::Denial;
use sandbox_plan::Ip;

impl Observer<'_> {
    pub(super) fn denied_call(&self, call: Syscall, caller: &Caller) -> Denial {
        if let Some(denial) = self.denial("call", call.to_string(), &self.decider.call(call)) {
            let is_harmless = is_harmless_call(call.name());
            return Denial {
                is_harmless,
                ..denial
            };
        }
        // The profile has the call, so one of the conditions on its arguments denies it.
        let (family, kind) = (caller.int(0), caller.int(1) & 0xf);
        let (target, reason, add) = match (call.name(), family) {
            ("socket", AF_INET | AF_INET6) => self.denied_ip_socket(kind),
            ("socket" | "socketpair", AF_UNIX) => (
                "for Unix datagrams",
                "before Linux 7.1 such a socket could send to any socket of the host",
                None,
            ),
            ("socket" | "socketpair", _) => ("of a rare family", "no policy allows it", None),
            ("listen", _) => ("", "no rule lets the run serve", Some(Rule::Local)),
            ("clone" | "unshare", _) => (
                "for a namespace",
                "another sandbox cannot start inside this one: turn it off",
                Syscall::named("unshare").map(Rule::AllowCall),
            ),
            ("ioctl", _) => ("to type into the terminal", "no policy allows it", None),
            ("open" | "openat" | "truncate", _) => (
                "to truncate",
                "before Linux 6.2, only a file that is open for writing may be truncated",
                None,
            ),
            _ => ("with these arguments", "no policy allows it", None),
        };
        Denial {
            operation: "call".into(),
            target: format!("{call} {target}").trim_end().into(),
            reason: reason.into(),
            add,
            // The C library looks for the audit log and the system log.
            is_harmless: call.name() == "socket" && [AF_NETLINK, AF_UNIX].contains(&family),
            ..Denial::default()
        }
    }

    fn denied_ip_socket(&self, kind: i32) -> (&'static str, &'static str, Option<Rule>) {
        let blind = |what: &str| self.reporter.note_blind_spot(what.into());
        match self.plan.network.ip {
            Ip::Closed => {
                blind(
                    "which hosts it wanted: this kernel denies the socket first; try `sectool learn`",
                );
                ("for IP", "the policy grants no network", None)
            }
            Ip::Brokered if kind == SOCK_DGRAM => {
                blind("names that are looked up without the proxy variables; try `sectool learn`");
                let reason = "only TCP gets out, and names work through the proxy variables";
                ("for UDP", reason, None)
            }
            _ => ("of a rare protocol", "only TCP gets out", None),
        }
    }
}
