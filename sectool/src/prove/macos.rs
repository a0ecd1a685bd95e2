//! The probes that only macOS has.

use super::attempt;
use super::network;
use super::platform_attempt::Attempt;
use super::probe::{Expect, Probes};
use super::process::OtherProcess;
use super::scratch::Scratch;
use policy_format::Rule;

/// Mach services, each with whether an unrestricted network opens it.
const SERVICES: [(&str, &str, bool); 5] = [
    ("the Keychain", "com.apple.SecurityServer", false),
    (
        "Launch Services",
        "com.apple.coreservices.launchservicesd",
        false,
    ),
    ("the clipboard", "com.apple.pasteboard.1", false),
    ("name lookup", "com.apple.dnssd.service", true),
    ("the check of certificates", "com.apple.trustd.agent", true),
];

pub fn add_probes(probes: &mut Probes, _: &Scratch, other_process: &OtherProcess) {
    for (what, name, is_of_network) in SERVICES {
        let mut rules = probes.plan.policy.rules().iter();
        let rule = rules.find(|rule| matches!(rule, Rule::MacService(it) if it.as_str() == name));
        let expect = match rule {
            Some(rule) => Expect::Granted(format!("by {rule}")),
            None if is_of_network => network::if_unrestricted(probes),
            None => Expect::Held,
        };
        let attempt = attempt::Attempt::Platform(Attempt::Service(name.into()));
        probes.add("services", &format!("use {what}"), attempt, expect);
    }
    let attempt = attempt::Attempt::Platform(Attempt::Arguments(other_process.pid()));
    let name = "read another process's environment";
    probes.add("processes", name, attempt, Expect::Held);
}
