//! The files and variables by which programs trust the run's CA and the user's own.

use crate::{Context, Environment};
use policy_format::{Policy, Rule};
use std::path::PathBuf;

/// Each names a file of certificates, to the user's programs and to the run's.
pub const CA_VARIABLES: [&str; 16] = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    // Where npm, pnpm or Yarn has this setting, it trusts nothing else.
    "npm_config_cafile",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
    "PIP_CERT",
    "AWS_CA_BUNDLE",
    "DENO_CERT",
    "NIX_SSL_CERT_FILE",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "HTTPLIB2_CA_CERTS",
    "PERL_LWP_SSL_CA_FILE",
    "HEX_CACERTS_PATH",
    "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE",
];

#[derive(Debug)]
pub struct Certificates {
    pub dir: PathBuf,
    /// Whether `dir` is a mount in the run's private /tmp, and so leaves nothing on the host.
    pub is_in_view: bool,
    /// Java announces its options at every start, so it gets this only if the policy sets them anyway.
    pub has_keystore: bool,
}

impl Certificates {
    pub const BUNDLE: &str = "bundle.pem";
    pub const KEYSTORE: &str = "bundle.jks";
    /// wget with GnuTLS reads no variable for it.
    pub const WGETRC: &str = "wgetrc";

    /// Whether the user has CAs that a program would not find by itself.
    pub(crate) fn are_named_in(context: &Context) -> bool {
        CA_VARIABLES
            .iter()
            .chain(&["SSL_CERT_DIR"])
            .any(|name| context.variable(name).is_some())
    }

    /// Unless the run `has_ca` of its own, what `policy` sets stays.
    pub(crate) fn new(
        dir: PathBuf,
        is_in_view: bool,
        has_ca: bool,
        policy: &Policy,
        environment: &mut Environment,
    ) -> Certificates {
        let is_set = |name: &str| {
            policy.rules().iter().any(
                |it| matches!(it, Rule::Set(of, _) | Rule::Expand(of, _) if of.as_str() == name),
            )
        };
        for name in CA_VARIABLES
            .into_iter()
            .filter(|name| has_ca || !is_set(name))
        {
            environment.set(name, dir.join(Self::BUNDLE));
        }
        if environment.get("WGETRC").is_none() {
            environment.set("WGETRC", dir.join(Self::WGETRC));
        }
        let mut java = environment
            .0
            .iter_mut()
            .find(|it| it.0 == "JAVA_TOOL_OPTIONS");
        if let Some((_, options)) = &mut java {
            options.extend([
                " -Djavax.net.ssl.trustStore=\"".as_ref(),
                dir.join(Self::KEYSTORE).as_os_str(),
                "\"".as_ref(),
            ]);
        }
        Certificates {
            dir,
            is_in_view,
            has_keystore: java.is_some(),
        }
    }
}
