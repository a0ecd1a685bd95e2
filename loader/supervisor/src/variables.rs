//! The variables that lead programs to the gateway.

use sandbox_plan::{Environment, Home, Ip, Plan};
use std::ffi::OsString;
use std::path::Path;

pub fn point_at_proxy(environment: &mut Environment, plan: &Plan, port: u16) {
    let network = &plan.network;
    let proxy = format!("http://127.0.0.1:{port}");
    // The gateway's loopback is the host's, so the run's own servers are reached directly.
    let direct = if network.may_serve() {
        "localhost,127.0.0.1,::1,0.0.0.0"
    } else {
        ""
    };
    for (name, value) in [
        ("HTTP_PROXY", &*proxy),
        ("HTTPS_PROXY", &proxy),
        ("ALL_PROXY", &proxy),
        ("NO_PROXY", direct),
    ] {
        environment.set(name, value);
        environment.set(&name.to_lowercase(), value);
    }
    // In a network namespace Node needs no proxy, and Node 22 warns of this variable at every start.
    if network.ip != Ip::Private {
        environment.set("NODE_USE_ENV_PROXY", "1");
        let preload = plan.home.as_ref().map(|it| it.dir.join(Home::NODE_PRELOAD));
        if let Some(preload) = preload.as_deref().and_then(Path::to_str) {
            let preload = preload.replace('\\', "\\\\").replace('"', "\\\"");
            let mut options = OsString::from(format!("--require \"{preload}\" "));
            options.extend(environment.get("NODE_OPTIONS"));
            environment.set("NODE_OPTIONS", options);
        }
    }
    // Java reads no proxy variable. It announces this one at every start, so it is only added to.
    let mut variables = environment.0.iter_mut();
    if let Some((_, options)) = variables.find(|(name, _)| name == "JAVA_TOOL_OPTIONS") {
        // Seatbelt's `localhost` does not cover the IPv6 form in which Java dials 127.0.0.1.
        if cfg!(target_os = "macos") {
            options.push(" -Djava.net.preferIPv4Stack=true");
        }
        for scheme in ["http", "https"] {
            options.push(format!(
                " -D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}"
            ));
        }
    }
}
