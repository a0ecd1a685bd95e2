//! From a plan to its Seatbelt profile. Nothing here looks at the machine.
//!
//! Of the rules for one operation, the last that matches wins. The rules for a wildcard such as
//! `file-write*` count only if none for the operation itself matches. So the denials come last, and
//! name each operation just as the grants do.

use super::{direct_ports, syntax};
use crate::grants::{self, Access};
use crate::{Ip, Kind, Plan};
use policy_format::{Fs, Rule};
use std::collections::BTreeSet;
use std::fmt::Display;
use std::path::Path;

const START: &str = include_str!("start.sb");

const READ: &str = "file-read* file-map-executable file-clone";
const EXECUTE: &str = "process-exec";
const WRITE: &str = "file-write* file-link";
/// A device cannot be replaced, or given another mode.
const USE: &str = "file-write-data file-ioctl";
const CONNECT: &str = "network-outbound";
const SERVE: &str = "network-bind network-inbound";
const REPLACE: &str = "file-write-create file-write-unlink";

const OWN_TERMINALS: &str = r#"
; The kernel gives this extension to the process that made the terminal.
(allow pseudo-tty)
(allow file-read* file-write*
  (require-all (regex "^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
"#;

const SHARED_MEMORY: &str = "
; What /dev/shm is to Linux.
(allow ipc-posix-sem ipc-posix-shm)
";

const ANY_HOST: &str = r#"
; Any host, name lookup, and the system's check of certificates.
(allow network-bind network-inbound (local ip))
(allow network-outbound
  (remote ip)
  (control-name "com.apple.netsrc")
  (literal "/private/var/run/mDNSResponder"))
(allow system-socket
  (require-all (socket-domain AF_SYSTEM) (socket-protocol 2))
  (socket-domain AF_ROUTE))
(allow mach-lookup
  (global-name "com.apple.SystemConfiguration.DNSConfiguration")
  (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.dnssd.service")
  (global-name "com.apple.networkd")
  (global-name "com.apple.trustd.agent"))
"#;

const END: &str = "
; TIOCSTI types into the terminal. These two fcntls change a file that is open only for reading.
(deny file-ioctl (ioctl-command 2147578994))
(deny system-fcntl (fcntl-command 80 110))
";

/// What the loader learns only as it starts a run.
#[derive(Default)]
pub struct Run {
    pub gateway: Option<u16>,
    /// The ports of `net.listen` on which the host serves already.
    pub taken: Vec<u16>,
    /// Names of services that do not exist. Being allowed one marks a process as the run's.
    pub marks: Vec<String>,
}

struct Profile<'a> {
    plan: &'a Plan,
    text: String,
}

/// `plan` is one for a [`super::Mac`].
pub fn profile(plan: &Plan, run: &Run) -> String {
    let text = START.into();
    let mut profile = Profile { plan, text };
    profile.services(run);
    profile.grants();
    profile.network(run);
    profile.restrictions();
    profile.text + END
}

/// Planning has removed each path that a profile cannot spell, and reported its rule.
fn filter(kind: &str, path: &Path) -> Option<String> {
    Some(format!("({kind} {})", syntax::path(path).ok()?))
}

impl Profile<'_> {
    /// Writes nothing if `filters` is empty, because a rule without a filter would apply to every path.
    fn rule(&mut self, about: &str, head: impl Display, filters: impl IntoIterator<Item = String>) {
        let filters = BTreeSet::from_iter(filters);
        if !filters.is_empty() {
            self.text += &format!("\n; {about}\n({head}");
            (self.text).extend(filters.iter().map(|filter| format!("\n  {filter}")));
            self.text += ")\n";
        }
    }

    fn allow(&mut self, about: &str, operations: &str, to: impl IntoIterator<Item = String>) {
        self.rule(about, format_args!("allow {operations}"), to);
    }

    fn deny(&mut self, about: &str, operations: &str, to: impl IntoIterator<Item = String>) {
        self.rule(about, format_args!("deny {operations}"), to);
    }

    fn granted(&self, is_wanted: impl Fn(Access, Kind) -> bool) -> Vec<String> {
        let grants = self.plan.grants.iter();
        let wanted = grants.filter(|grant| is_wanted(grant.access, grant.place.kind));
        let filters = wanted.filter_map(|grant| match grant.place.kind {
            Kind::Directory | Kind::Absent => filter("subpath", &grant.place.path),
            Kind::File | Kind::Special => filter("literal", &grant.place.path),
        });
        filters.collect()
    }

    fn services(&mut self, run: &Run) {
        let policy = &self.plan.policy;
        let names = policy.rules().iter().filter_map(|rule| match rule {
            Rule::MacService(name) => Some(name.to_string()),
            _ => None,
        });
        let named = |name| format!("(global-name \"{name}\")");
        self.allow("macos.services", "mach-lookup", names.map(named));
        let marks = run.marks.iter().cloned().map(named);
        self.allow("The loader's marks.", "mach-lookup", marks);
        let is_preferences = |it: &Rule| matches!(it, Rule::MacService(name) if name.to_string().starts_with("com.apple.cfprefsd."));
        if policy.rules().iter().any(is_preferences) {
            self.text += "\n; That service shares memory with its clients.\n(allow ipc-posix-shm-read* (ipc-posix-name-prefix \"apple.cfprefs.\"))\n";
        }
        if policy.has(&Rule::MacOpen) {
            self.text += "\n; macos.open\n(allow lsopen)\n";
        }
    }

    fn grants(&mut self) {
        let read = self.granted(|access, _| access != Access::Connect);
        self.allow("Read.", READ, read);
        let execute = self.granted(|access, _| access == Access::Execute);
        self.allow("Run.", EXECUTE, execute);
        let write = self.granted(|access, kind| access == Access::Write && kind != Kind::Special);
        self.allow("Write.", WRITE, write);
        let devices = self.granted(|access, kind| access == Access::Write && kind == Kind::Special);
        self.allow("Devices.", USE, devices);

        let is_written = |wanted: &str| {
            let mut rules = self.plan.policy.rules().iter();
            rules.any(|rule| matches!(rule, Rule::Fs(Fs::Write, path) if path.as_str() == wanted))
        };
        for (path, rules) in [("/dev/ptmx", OWN_TERMINALS), ("/dev/shm", SHARED_MEMORY)] {
            if is_written(path) {
                self.text += rules;
            }
        }
    }

    fn network(&mut self, run: &Run) {
        let (plan, network) = (self.plan, &self.plan.network);
        if network.ip == Ip::Unrestricted {
            self.text += ANY_HOST;
        }
        let on_loopback = |end: &str, port: &dyn Display| format!("({end} \"localhost:{port}\")");
        let to_port = |port: u16| on_loopback("remote tcp", &port);
        self.allow("The gateway.", CONNECT, run.gateway.map(to_port));
        let rules = plan.policy.rules().iter();
        let rules = rules.filter(|r| !matches!(r, Rule::Listen(port) if run.taken.contains(port)));
        let direct = rules.flat_map(|rule| direct_ports(rule, network));
        self.allow("net.allow and net.listen", CONNECT, direct.map(to_port));
        let listen = network.listen.iter();
        let listen = listen.map(|port| on_loopback("local tcp", port));
        self.allow("net.listen", SERVE, listen);
        if plan.policy.has(&Rule::MacLoopback) {
            self.allow("macos.loopback", CONNECT, [on_loopback("remote ip", &"*")]);
        }
        if network.local {
            let mut places =
                self.granted(|access, kind| access == Access::Write && kind != Kind::Special);
            places.push(on_loopback("local ip", &"*"));
            self.allow("net.local", SERVE, places);
            let own = plan.scratch.temp.iter();
            let own = own.filter_map(|temp| filter("subpath", temp));
            self.allow("Only these sockets are sure to be its own.", CONNECT, own);
        }
        let sockets = self.granted(|access, _| access == Access::Connect);
        self.allow("net.unix", CONNECT, sockets);
    }

    fn restrictions(&mut self) {
        let plan = self.plan;
        for restriction in &plan.restrictions {
            let places = restriction.places.iter();
            let places = places.filter_map(|place| filter("subpath", &place.path));
            let pattern = restriction.glob.as_ref().filter(|g| !g.parts.is_empty());
            let pattern = pattern.and_then(|glob| syntax::pattern(glob).ok());
            let filters = places.chain(pattern.map(|text| format!("(regex {text})")));
            let exceptions = restriction
                .exceptions
                .iter()
                .filter_map(|it| syntax::pattern(it).ok());
            let unless =
                String::from_iter(exceptions.map(|it| format!(" (require-not (regex {it}))")));
            let filters = filters.map(|filter| match unless.is_empty() {
                true => filter,
                false => format!("(require-all {filter}{unless})"),
            });
            let operations = match restriction.kind {
                Fs::Deny | Fs::Redact => format!("{WRITE} {USE} {READ} {EXECUTE} {CONNECT}"),
                _ => format!("{WRITE} {USE}"),
            };
            self.deny(&restriction.requirement.to_string(), &operations, filters);
        }

        // A symlink in a grant's place would widen the next run.
        let writable = grants::writable(&plan.grants);
        let tops = writable.iter().map(|(path, ())| path);
        let tops = tops.filter(|path| !path.parent().is_some_and(|dir| writable.covers(dir)));
        let tops = tops.filter_map(|path| filter("literal", path));
        self.deny("A write grant stays in its place.", REPLACE, tops);

        let pins = |is_sealed: bool| {
            let pins = plan.seatbelt.iter().flat_map(|seatbelt| &seatbelt.pins);
            let pins = pins.filter(move |pin| pin.is_sealed == is_sealed);
            pins.filter_map(|pin| filter("literal", &pin.path))
        };
        self.deny("The way to a restricted path.", REPLACE, pins(true));
        let about = "These are yet to be made, and then stay.";
        self.deny(about, "file-write-unlink", pins(false));
        let as_link = pins(false).map(|pin| format!("(require-all {pin} (vnode-type SYMLINK))"));
        self.deny("They cannot lead elsewhere.", "file-write-create", as_link);
    }
}
