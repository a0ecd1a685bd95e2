//! TCP, HTTP and HTTPS servers on loopback. They last as long as the test process.

use base64::prelude::{BASE64_STANDARD, Engine};
use harness::World;
use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

/// Where [`Site::https`] leaves its root certificate.
pub const ROOTS: &str = "~/../roots.pem";

/// Serves each connection to `ip` on a thread of its own, and gives the port.
pub fn serve(ip: &str, each: impl Fn(TcpStream) -> io::Result<()> + Send + Sync + 'static) -> u16 {
    let listener = TcpListener::bind((ip, 0)).unwrap();
    let (port, each) = (listener.local_addr().unwrap().port(), Arc::new(each));
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let each = each.clone();
            thread::spawn(move || stream.set_nodelay(true).and_then(|()| each(stream)));
        }
    });
    port
}

pub fn echo(ip: &str) -> u16 {
    serve(ip, |stream| io::copy(&mut &stream, &mut &stream).map(drop))
}

pub trait Stream: Read + Write {}
impl<T: Read + Write> Stream for T {}

/// A request, and the connection to answer it on.
pub struct Exchange<'a> {
    pub head: String,
    pub body: Vec<u8>,
    pub peer: &'a mut BufReader<Box<dyn Stream>>,
}

impl Exchange<'_> {
    pub fn path(&self) -> &str {
        self.head.split(' ').nth(1).unwrap_or_default()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let mut fields = self.head.lines().filter_map(|line| line.split_once(": "));
        Some(fields.find(|(key, _)| key.eq_ignore_ascii_case(name))?.1)
    }

    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.peer.get_mut().write_all(bytes.as_ref())?;
        self.peer.get_mut().flush()
    }

    /// `status` may go on with header lines.
    pub fn reply(&mut self, status: &str, body: impl AsRef<[u8]>) -> io::Result<()> {
        let length = body.as_ref().len();
        let head = format!("HTTP/1.1 {status}\r\nContent-Length: {length}\r\n\r\n");
        self.send([head.as_bytes(), body.as_ref()].concat())
    }

    /// The handler calls this itself if the request has an `Expect` header.
    pub fn read_body(&mut self) -> io::Result<()> {
        let is_chunked = self.header("transfer-encoding").is_some();
        let mut length = self
            .header("content-length")
            .map_or(0, |n| n.parse().unwrap());
        loop {
            if is_chunked {
                length = u64::from_str_radix(line(self.peer)?.trim(), 16).unwrap();
            }
            self.peer.take(length).read_to_end(&mut self.body)?;
            if !is_chunked || line(self.peer).is_err() || length == 0 {
                return Ok(());
            }
        }
    }
}

fn line(from: &mut impl BufRead) -> io::Result<String> {
    let mut line = Vec::new();
    match from.read_until(b'\n', &mut line)? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        // As Latin-1, so that each byte stays one character.
        _ => Ok(line.into_iter().map(char::from).collect()),
    }
}

pub fn hello(exchange: &mut Exchange) -> io::Result<()> {
    exchange.reply("200 OK", "hello\n")
}

pub trait Handler: Fn(&mut Exchange) -> io::Result<()> + Send + Sync + 'static {}
impl<T: Fn(&mut Exchange) -> io::Result<()> + Send + Sync + 'static> Handler for T {}

pub struct Site {
    pub port: u16,
    /// The client's port and the head, of each request.
    seen: Arc<Mutex<Vec<(u16, String)>>>,
}

impl Site {
    pub fn http(handler: impl Handler) -> Site {
        Site::start(None, handler)
    }

    /// With a certificate for api.test and GitHub's names, whose root replaces [`ROOTS`].
    pub fn https(world: &World, handler: impl Handler) -> Site {
        let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        let names = rcgen::CertificateParams::new(
            ["api.test", "github.com", "api.github.com", "127.0.0.1"].map(String::from),
        )
        .unwrap();
        let certificate = names.self_signed(&key).unwrap();
        let root = BASE64_STANDARD.encode(certificate.der());
        let pem = format!("-----BEGIN CERTIFICATE-----\n{root}\n-----END CERTIFICATE-----\n");
        world.file(ROOTS, pem);
        let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        #[allow(deprecated, reason = "ring is the only provider built")]
        let config = ServerConfig::builder().with_no_client_auth();
        let config = config.with_single_cert(vec![certificate.into()], key);
        Site::start(Some(Arc::new(config.unwrap())), handler)
    }

    fn start(tls: Option<Arc<ServerConfig>>, handler: impl Handler) -> Site {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let record = seen.clone();
        let port = serve("127.0.0.1", move |stream| {
            let from = stream.peer_addr()?.port();
            let mut peer = BufReader::new(match tls.clone().map(ServerConnection::new) {
                Some(tls) => Box::new(StreamOwned::new(tls.unwrap(), stream)),
                None => Box::new(stream) as Box<dyn Stream>,
            });
            loop {
                let mut head = String::new();
                while !head.ends_with("\r\n\r\n") {
                    head += &line(&mut peer)?;
                }
                record.lock().unwrap().push((from, head.clone()));
                let (body, peer) = (Vec::new(), &mut peer);
                let mut exchange = Exchange { head, body, peer };
                if exchange.header("expect").is_none() {
                    exchange.read_body()?;
                }
                handler(&mut exchange)?;
            }
        });
        Site { port, seen }
    }

    pub fn at(&self, host: &str) -> String {
        format!("{host}:{}", self.port)
    }

    /// The heads of the requests so far.
    pub fn heads(&self) -> Vec<String> {
        let seen = self.seen.lock().unwrap();
        seen.iter().map(|(_, head)| head.clone()).collect()
    }

    /// How many connections have carried a request.
    pub fn connections(&self) -> usize {
        let seen = self.seen.lock().unwrap();
        seen.chunk_by(|a, b| a.0 == b.0).count()
    }
}
