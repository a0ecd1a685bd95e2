//! Traffic whose TLS ends at the gateway, to a host with request rules.

use crate::lab::{Lab, words};
use crate::report::Target::{AtLeast, AtMost};
use crate::report::{Baseline, GIGABYTES_PER_SECOND, MEBIBYTES, Row};
use crate::sample::{medians, printed};
use crate::server::{BLOCK, discard, read_head, read_request, send};
use crate::{Result, memory};
use clap::ValueEnum;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, ServerConfig, ServerConnection, StreamOwned,
};
use std::io::{self, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::Path;
use std::sync::{Arc, Barrier};
use std::time::Instant;
use std::{env, fs, thread};

const NAME: &str = "bench.test";
const ROUNDS: usize = 9;
const DOWNLOAD: usize = 256 << 20;
const PUSH: usize = 1_000_000_000;
const REQUESTS: usize = 2_000;
/// The server answers a request for this many bytes only when all `REQUESTS` are there.
const TOGETHER: usize = 20_000;
const LIMIT: f64 = 100e6;

#[derive(Clone, Copy, ValueEnum)]
pub enum Task {
    /// Print the bytes per second of one large download
    Download,
    /// Have many requests open at once, then print a line and wait for the end of the input
    Requests,
    /// The same after one large push
    Push,
}

pub fn measure(lab: &Lab) -> Result<Vec<Row>> {
    lab.new_project("inspected")?;
    memory::allow_many_files()?;
    let root = lab.path("root.pem");
    let port = serve(&root)?.to_string();
    let policy = format!(
        "net.requests.'{NAME}:{port}' = 'POST /**'\nnet.resolve.'{NAME}' = '127.0.0.1'\ngit.push.'{NAME}:{port}/1' = 'a'"
    );
    let confined = lab.confined("inspected", &lab.own, &policy)?;
    let client = |mut command: std::process::Command, task: &str| {
        command
            .env("SSL_CERT_FILE", &root)
            .args(["tls", task, &port]);
        command
    };
    let through = |mut launcher: std::process::Command, task| {
        launcher.args(words(&confined));
        client(launcher, task)
    };
    let downloads = [
        client(lab.command(&lab.own), "download"),
        through(lab.in_user_namespace()?, "download"),
        through(lab.without_namespaces()?, "download"),
    ];
    let [direct, inside, brokered] = medians(ROUNDS, downloads.map(printed))?;
    let peak = |task| {
        memory::peak(
            &mut through(lab.in_user_namespace()?, task),
            confined.get_program(),
        )
    };
    let (direct, limit) = (
        Baseline::new("direct TLS", direct, GIGABYTES_PER_SECOND),
        Baseline::new("the limit", LIMIT, MEBIBYTES),
    );
    Ok(vec![
        direct.row("Download: request rules", inside, AtLeast(0.4)),
        direct.row(
            "Download: request rules, no user namespaces",
            brokered,
            AtLeast(0.4),
        ),
        limit.row(
            "Peak memory: 2,000 requests at once",
            peak("requests")?,
            AtMost(1.0),
        ),
        limit.row("Peak memory: a push of 1 GB", peak("push")?, AtMost(1.0)),
    ])
}

/// Saves its certificate as `root`, and returns the port.
fn serve(root: &Path) -> Result<u16> {
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
    let certificate = rcgen::CertificateParams::new([NAME.into()])?.self_signed(&key)?;
    let encoded = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, certificate.der());
    fs::write(
        root,
        format!("-----BEGIN CERTIFICATE-----\n{encoded}\n-----END CERTIFICATE-----\n"),
    )?;
    let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
    #[allow(deprecated, reason = "ring is the only provider built")]
    let config = Arc::new(
        ServerConfig::builder()
            .with_no_client_auth()
            .with_single_cert(vec![certificate.into()], key)?,
    );
    let (listener, all) = (
        TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?,
        Arc::new(Barrier::new(REQUESTS)),
    );
    let port = listener.local_addr()?.port();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let (config, all) = (config.clone(), all.clone());
            // The client notices an error, and fails.
            thread::spawn(move || {
                stream.set_nodelay(true)?;
                let mut stream = StreamOwned::new(
                    ServerConnection::new(config).map_err(io::Error::other)?,
                    stream,
                );
                let (head, size) = read_request(&mut stream)?;
                if size == TOGETHER {
                    all.wait();
                }
                send(&mut stream, &head, size)
            });
        }
    });
    Ok(port)
}

pub fn client(task: Task, port: u16) -> Result<()> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(
        CertificateDer::pem_file_iter(env::var("SSL_CERT_FILE")?)?.flatten(),
    );
    #[allow(deprecated, reason = "ring is the only provider built")]
    let config = Arc::new(
        ClientConfig::builder()
            .with_root_certificates(roots)
            .with_no_client_auth(),
    );
    let ask = |path: &str, start: &str, more: usize| -> Result<_> {
        let proxy = env::var("HTTP_PROXY").map(|it| it.replace("http://", ""));
        let mut stream = TcpStream::connect(proxy.clone().unwrap_or(format!("127.0.0.1:{port}")))?;
        stream.set_nodelay(true)?;
        if proxy.is_ok() {
            stream.write_all(format!("CONNECT {NAME}:{port} HTTP/1.1\r\n\r\n").as_bytes())?;
            read_head(&mut BufReader::new(&stream))?;
        }
        let mut stream = StreamOwned::new(
            ClientConnection::new(config.clone(), NAME.try_into()?)?,
            stream,
        );
        let head = format!(
            "POST /{path} HTTP/1.1\r\nHost: {NAME}:{port}\r\nContent-Length: {}\r\n\r\n{start}",
            start.len() + more
        );
        send(&mut stream, &head, more)?;
        Ok(stream)
    };
    let receive = |stream, size: usize| -> Result<()> {
        let mut reader = BufReader::with_capacity(BLOCK, stream);
        match read_head(&mut reader)? {
            head if head.starts_with("HTTP/1.1 200 ") => Ok(discard(&mut reader, size)?),
            head => Err(format!("the answer was {head:?}").into()),
        }
    };
    match task {
        Task::Download => {
            // The first connection is slower than the rest.
            receive(ask("1", "", 0)?, 1)?;
            let start = Instant::now();
            receive(ask(&DOWNLOAD.to_string(), "", 0)?, DOWNLOAD)?;
            println!("{}", DOWNLOAD as f64 / start.elapsed().as_secs_f64());
            return Ok(());
        }
        Task::Requests => {
            let open = (0..REQUESTS)
                .map(|_| ask(&TOGETHER.to_string(), "", 0))
                .collect::<Result<Vec<_>>>()?;
            open.into_iter().try_for_each(|it| receive(it, TOGETHER))?
        }
        Task::Push => {
            let command = format!("{0} {0} refs/heads/a\n", "1".repeat(40));
            receive(
                ask(
                    "1/git-receive-pack",
                    &format!("{:04x}{command}0000", command.len() + 4),
                    PUSH,
                )?,
                1,
            )?
        }
    }
    println!("idle");
    Ok(io::copy(&mut io::stdin(), &mut io::sink()).map(drop)?)
}
