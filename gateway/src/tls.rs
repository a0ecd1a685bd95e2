//! TLS for the hosts that have a secret: this run's CA on one side, verification on the other.

use crate::{Env, Error, PATIENCE, within};
use base64::prelude::{BASE64_STANDARD, Engine};
use policy_format::net::{Endpoint, Host, Hosts};
use policy_format::text::escape;
use rcgen::{
    BasicConstraints, CertificateParams, CidrSubnet, DnType, ExtendedKeyUsagePurpose,
    GeneralSubtree, IsCa, Issuer, KeyPair, KeyUsagePurpose, NameConstraints, SanType,
};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use rustls_native_certs::{load_certs_from_paths, load_native_certs};
use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use time::{Duration, OffsetDateTime};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector, client};

const HTTP_1: &[u8] = b"http/1.1";
/// A wildcard names endless hosts.
const MAX_CERTIFICATES: usize = 256;

type Failure = Box<dyn std::error::Error + Send + Sync>;

pub struct Tls {
    issuer: Issuer<'static, KeyPair>,
    authority: CertificateDer<'static>,
    roots: Vec<CertificateDer<'static>>,
    connector: TlsConnector,
    acceptors: Mutex<HashMap<Host, TlsAcceptor>>,
}

impl Tls {
    pub fn new(hosts: &[Endpoint], env: Env) -> Result<Tls, Error> {
        let attempt = || -> Result<Tls, Failure> {
            let roots = trust_roots(env)?;
            let mut store = RootCertStore::empty();
            if store.add_parsable_certificates(roots.iter().cloned()).0 == 0 {
                return Err(
                    "there are no trusted certificates; name some in $SSL_CERT_FILE".into(),
                );
            }
            let mut client = ClientConfig::builder_with_provider(provider())
                .with_safe_default_protocol_versions()?
                .with_root_certificates(store)
                .with_no_client_auth();
            client.alpn_protocols = vec![HTTP_1.into()];

            let mut params = params("sandbox-load CA for one run");
            params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
            params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
            params.name_constraints = Some(constraints(hosts));
            let key = KeyPair::generate()?;
            Ok(Tls {
                authority: params.self_signed(&key)?.into(),
                issuer: Issuer::new(params, key),
                roots,
                connector: Arc::new(client).into(),
                acceptors: Mutex::default(),
            })
        };
        attempt().map_err(|e| {
            Error(format!(
                "cannot set up TLS for secrets: {}",
                escape(e.to_string())
            ))
        })
    }

    pub fn bundle(&self) -> Vec<u8> {
        let mut pem = Vec::new();
        for certificate in [&self.authority].into_iter().chain(&self.roots) {
            pem.extend(b"-----BEGIN CERTIFICATE-----\n");
            for line in BASE64_STANDARD.encode(certificate).as_bytes().chunks(64) {
                pem.extend(line);
                pem.push(b'\n');
            }
            pem.extend(b"-----END CERTIFICATE-----\n");
        }
        pem
    }

    /// Shakes hands with a server, which must prove to be `host`.
    pub async fn connect(
        &self,
        host: &Host,
        server: TcpStream,
    ) -> io::Result<client::TlsStream<TcpStream>> {
        let name = match host {
            Host::Name(name) => ServerName::try_from(name.to_string()).map_err(io::Error::other)?,
            Host::Ip(ip) => (*ip).into(),
        };
        within(PATIENCE, self.connector.connect(name, server)).await
    }

    /// What answers the program as `host`.
    pub fn acceptor(&self, host: &Host) -> io::Result<TlsAcceptor> {
        let mut acceptors = self
            .acceptors
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if let Some(acceptor) = acceptors.get(host) {
            return Ok(acceptor.clone());
        }
        if acceptors.len() == MAX_CERTIFICATES {
            acceptors.clear();
        }
        let acceptor = self.certify(host).map_err(io::Error::other)?;
        acceptors.insert(host.clone(), acceptor.clone());
        Ok(acceptor)
    }

    fn certify(&self, host: &Host) -> Result<TlsAcceptor, Failure> {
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
        let key = KeyPair::generate()?;
        let chain = vec![params.signed_by(&key, &self.issuer)?.into()];
        let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        let mut server = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)?;
        server.alpn_protocols = vec![HTTP_1.into(), b"http/1.0".into()];
        server.session_storage = Arc::new(rustls::server::NoServerSessionStorage {});
        server.send_tls13_tickets = 0;
        Ok(Arc::new(server).into())
    }
}

fn params(common_name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params
        .distinguished_name
        .push(DnType::CommonName, common_name);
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

/// What `SSL_CERT_FILE` and `SSL_CERT_DIR` name or, if neither is set, the system's roots.
fn trust_roots(env: Env) -> Result<Vec<CertificateDer<'static>>, Failure> {
    let [file, dirs] =
        ["SSL_CERT_FILE", "SSL_CERT_DIR"].map(|name| env(name).filter(|v| !v.is_empty()));
    if file.is_none() && dirs.is_none() {
        return Ok(load_native_certs().certs);
    }
    let found = load_certs_from_paths(file.as_ref().map(Path::new), None);
    if let Some(error) = found.errors.first() {
        return Err(format!("$SSL_CERT_FILE: {error}").into());
    }
    let mut roots = found.certs;
    for dir in dirs.iter().flat_map(std::env::split_paths) {
        // Such directories often hold dangling links and files that only root may read.
        roots.extend(load_certs_from_paths(None, Some(&dir)).certs);
    }
    roots.sort_unstable_by(|a, b| a[..].cmp(b));
    roots.dedup();
    Ok(roots)
}

#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but is far smaller than aws-lc"
)]
pub fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
