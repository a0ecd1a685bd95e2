//! TLS for the hosts that have a secret: this run's CA on one side, verification on the other.

use crate::{Env, Error, PATIENCE, roots, within};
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
use std::io;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use time::{Duration, OffsetDateTime};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector, client};

const HTTP_1: &[u8] = b"http/1.1";
/// A wildcard names endless hosts.
const MAX_CERTIFICATES: usize = 256;

type Failure = Box<dyn std::error::Error + Send + Sync>;

pub struct Tls {
    issuer: Issuer<'static, KeyPair>,
    /// This and `roots` are PEM.
    authority: Vec<u8>,
    roots: Vec<u8>,
    connector: OnceLock<Result<TlsConnector, rustls::Error>>,
    acceptors: Mutex<HashMap<Host, TlsAcceptor>>,
}

impl Tls {
    pub fn new(hosts: &[Endpoint], env: Env) -> Result<Tls, Error> {
        let attempt = || -> Result<Tls, Failure> {
            let roots = roots::read(env)?;
            let mut params = params("sandbox-load CA for one run");
            params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
            params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
            params.name_constraints = Some(constraints(hosts));
            let key = new_key()?;
            Ok(Tls {
                authority: roots::to_pem(params.self_signed(&key)?.der()),
                issuer: Issuer::new(params, key),
                roots,
                connector: OnceLock::new(),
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

    pub fn bundle(&self) -> [&[u8]; 2] {
        [&self.authority, &self.roots]
    }

    fn connector(&self) -> Result<TlsConnector, rustls::Error> {
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(CertificateDer::pem_slice_iter(&self.roots).flatten());
        let mut client = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(store)
            .with_no_client_auth();
        client.alpn_protocols = vec![HTTP_1.into()];
        Ok(Arc::new(client).into())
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
        let connector = self.connector.get_or_init(|| self.connector());
        let connector = connector.clone().map_err(io::Error::other)?;
        let connected = within(PATIENCE, connector.connect(name, server)).await;
        connected.map_err(with_advice)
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
        let key = new_key()?;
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

fn with_advice(error: io::Error) -> io::Error {
    let advice = "a private CA belongs in the file that the loader's $SSL_CERT_FILE names";
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(UnknownIssuer | BadSignature)) => {
            io::Error::other(format!("{error}; {advice}"))
        }
        _ => error,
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
