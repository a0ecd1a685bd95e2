//! TLS that the gateway speaks itself: to the program with this run's CA, and to servers, which it verifies.

use crate::config::Env;
use crate::limits::{STEP_TIMEOUT, within};
use crate::{Error, roots};
use policy_format::net::{Endpoint, Host, Hosts};
use policy_format::text::escape;
use rcgen::{
    BasicConstraints, CertificateParams, CidrSubnet, DnType, ExtendedKeyUsagePurpose,
    GeneralSubtree, IsCa, Issuer, KeyPair, KeyUsagePurpose, NameConstraints, SanType,
};
use rustls::CertificateError::{BadSignature, UnknownIssuer};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use time::{Duration, OffsetDateTime};
use tokio::net::TcpStream;
use tokio_rustls::{TlsConnector, client};

const HTTP_1: &[u8] = b"http/1.1";
pub const HTTP_2: &[u8] = b"h2";
/// The size of the cache. A wildcard can match any number of hosts.
const MAX_CERTIFICATES: usize = 256;

type Failure = Box<dyn std::error::Error + Send + Sync>;

#[derive(Default)]
pub struct Tls {
    /// Present if the gateway ends any host's TLS.
    authority: Option<Authority>,
    /// As PEM.
    roots: Vec<u8>,
    /// Where they are instead, in a run that has no CA, and so seldom needs them.
    pub unread: Option<File>,
    /// Why there are no roots. That stops a run with a CA; any other may never need them.
    roots_error: Option<String>,
    /// These two have each configuration without HTTP/2, and with it.
    connectors: OnceLock<Result<[TlsConnector; 2], rustls::Error>>,
    servers: Mutex<HashMap<Host, [Arc<ServerConfig>; 2]>>,
}

/// This run's CA.
struct Authority {
    issuer: Issuer<'static, KeyPair>,
    pem: Vec<u8>,
}

impl Authority {
    fn new(hosts: &[Endpoint]) -> Result<Authority, rcgen::Error> {
        let mut params = params("sandbox-load CA for one run");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        params.name_constraints = Some(constraints(hosts));
        let key = new_key()?;
        Ok(Authority {
            pem: roots::to_pem(params.self_signed(&key)?.der()),
            issuer: Issuer::new(params, key),
        })
    }
}

impl Tls {
    /// Reads or opens every file that TLS will need.
    pub fn new(intercepted: &[Endpoint], more_roots: &[&str], env: Env) -> Result<Tls, Error> {
        let error = |why: String| {
            Error(format!(
                "cannot set up TLS for secrets and request rules: {}",
                escape(why)
            ))
        };
        let mut tls = Tls::default();
        if intercepted.is_empty()
            && let Some(bundle) = roots::open_only_bundle(more_roots, env)
        {
            tls.unread = Some(bundle);
            return Ok(tls);
        }
        match roots::read(more_roots, env) {
            Ok(roots) => tls.roots = roots,
            Err(why) if intercepted.is_empty() => tls.roots_error = Some(why),
            Err(why) => return Err(error(why)),
        }
        if !intercepted.is_empty() {
            let authority = Authority::new(intercepted).map_err(|why| error(why.to_string()))?;
            tls.authority = Some(authority);
        }
        Ok(tls)
    }

    /// This run's CA, if it has one, and the roots.
    pub fn bundle(&self) -> [&[u8]; 2] {
        [
            self.authority.as_ref().map_or(&[], |it| &it.pem),
            &self.roots,
        ]
    }

    fn connectors(&self) -> Result<[TlsConnector; 2], rustls::Error> {
        let (mut store, mut roots) = (RootCertStore::empty(), self.roots.clone());
        if let Some(mut file) = self.unread.as_ref() {
            file.read_to_end(&mut roots)
                .map_err(|it| rustls::Error::General(format!("cannot read the roots: {it}")))?;
        }
        store.add_parsable_certificates(CertificateDer::pem_slice_iter(&roots).flatten());
        let mut client = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(store)
            .with_no_client_auth();
        client.alpn_protocols = vec![HTTP_1.into()];
        let mut second = client.clone();
        second.alpn_protocols.insert(0, HTTP_2.into());
        Ok([client, second].map(|it| Arc::new(it).into()))
    }

    /// Shakes hands with a server, which must prove to be `host`.
    pub async fn connect(
        &self,
        host: &Host,
        server: TcpStream,
        offers_http2: bool,
    ) -> io::Result<client::TlsStream<TcpStream>> {
        if let Some(why) = &self.roots_error {
            return Err(io::Error::other(why.as_str()));
        }
        let name = match host {
            Host::Name(name) => ServerName::try_from(name.to_string()).map_err(io::Error::other)?,
            Host::Ip(ip) => (*ip).into(),
        };
        let connectors = self.connectors.get_or_init(|| self.connectors());
        let connector = &connectors
            .as_ref()
            .map_err(|it| io::Error::other(it.clone()))?[usize::from(offers_http2)];
        let connected = within(STEP_TIMEOUT, connector.connect(name, server)).await;
        connected.map_err(with_advice)
    }

    /// A TLS server with a certificate for `host`, from this run's CA.
    pub fn server_config(&self, host: &Host, is_http2: bool) -> io::Result<Arc<ServerConfig>> {
        let mut servers = self.servers.lock().unwrap_or_else(PoisonError::into_inner);
        if !servers.contains_key(host) {
            if servers.len() == MAX_CERTIFICATES {
                servers.clear();
            }
            servers.insert(host.clone(), self.certify(host).map_err(io::Error::other)?);
        }
        Ok(servers[host][usize::from(is_http2)].clone())
    }

    fn certify(&self, host: &Host) -> Result<[Arc<ServerConfig>; 2], Failure> {
        let mut params = params("sandbox-load gateway");
        params.subject_alt_names = vec![match host {
            Host::Name(name) => SanType::DnsName(name.as_str().try_into()?),
            Host::Ip(ip) => SanType::IpAddress(*ip),
        }];
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Strict X.509 checking, the default from Python 3.13, insists on it.
        params.use_authority_key_identifier_extension = true;
        let key = new_key()?;
        let authority = self.authority.as_ref().ok_or("this run has no CA")?;
        let chain = vec![params.signed_by(&key, &authority.issuer)?.into()];
        let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        let mut server = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)?;
        server.alpn_protocols = vec![HTTP_1.into(), b"http/1.0".into()];
        server.session_storage = Arc::new(rustls::server::NoServerSessionStorage {});
        server.send_tls13_tickets = 0;
        let mut second = server.clone();
        second.alpn_protocols = vec![HTTP_2.into()];
        Ok([server, second].map(Arc::new))
    }
}

fn with_advice(error: io::Error) -> io::Error {
    let advice = "a private CA belongs in the file that the loader's $SSL_CERT_FILE names";
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(UnknownIssuer | BadSignature)) => {
            io::Error::other(format!("{error}; {advice}"))
        }
        _ => error,
    }
}

/// GnuTLS would take a common name for a host, which the CA's constraints do not permit.
fn params(organization: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = rcgen::DistinguishedName::new();
    params
        .distinguished_name
        .push(DnType::OrganizationName, organization);
    let now = OffsetDateTime::now_utc();
    (params.not_before, params.not_after) = (now - Duration::DAY, now + Duration::days(365));
    params
}

/// Limits the CA to `hosts`. A kind of name that goes unmentioned would be left unlimited.
fn constraints(hosts: &[Endpoint]) -> NameConstraints {
    let addresses =
        |first, prefix| GeneralSubtree::IpAddress(CidrSubnet::from_addr_prefix(first, prefix));
    let named = hosts.iter().map(|endpoint| match &endpoint.hosts {
        Hosts::Name(name) | Hosts::Below(name) => GeneralSubtree::DnsName(name.to_string()),
        Hosts::Range(range) => addresses(range.first, range.prefix),
    });
    let nowhere = [
        GeneralSubtree::DnsName("invalid".into()),
        addresses([0; 4].into(), 32),
    ];
    NameConstraints {
        permitted_subtrees: named.chain(nowhere).collect(),
        excluded_subtrees: Vec::new(),
    }
}

/// P-256 is many times quicker than P-384, and a key is made at every launch.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but is far smaller than aws-lc"
)]
fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
