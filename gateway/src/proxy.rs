//! The proxy port, where the first bytes tell SOCKS5, CONNECT and plain HTTP apart.

use crate::denial::Denial;
use crate::rewind::Rewind;
use crate::rules::Target;
use crate::{Gateway, MAX_HEADERS, PATIENCE, Parsed, Route, forward, relay, socks, tunnel, within};
use std::io;
use std::sync::Arc;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

pub enum Greeting {
    Socks,
    Connect(Target),
    Http,
}

/// Only a CONNECT request is consumed. The others are left for their own readers.
pub fn greeting(bytes: &[u8]) -> Parsed<(Greeting, usize)> {
    if bytes.first() == Some(&socks::VERSION) {
        return Parsed::Done((Greeting::Socks, 0));
    }
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    match request.parse(bytes) {
        Ok(httparse::Status::Complete(length)) if request.method == Some("CONNECT") => {
            let target = request.path.and_then(|text| Target::parse(text, None));
            target.map_or(Parsed::Invalid, |t| {
                Parsed::Done((Greeting::Connect(t), length))
            })
        }
        Ok(httparse::Status::Complete(_)) => Parsed::Done((Greeting::Http, 0)),
        Ok(httparse::Status::Partial) => Parsed::Partial,
        Err(_) => Parsed::Invalid,
    }
}

pub async fn serve(gateway: Arc<Gateway>, client: TcpStream) -> io::Result<()> {
    let mut client = Rewind::new(client);
    let (target, server, route) = match within(PATIENCE, client.parse(greeting)).await? {
        Some(Greeting::Http) => return Box::pin(forward::plain(gateway, client)).await,
        Some(Greeting::Socks) => match socks::open(&gateway, &mut client).await? {
            Some((target, server)) => (target, server, Route::Socks),
            None => return Ok(()),
        },
        Some(Greeting::Connect(target)) => {
            let target = gateway.names.restore(target);
            let server = match gateway.dial(&target, Route::Connect).await {
                Ok(server) => server.stream,
                Err(denial) => {
                    return relay::part(&mut client.stream, &denial.response(Some(&target))).await;
                }
            };
            client
                .write_all(b"HTTP/1.1 200 Connection established\r\n\r\n")
                .await?;
            (target, server, Route::Connect)
        }
        None => {
            let denial = Denial::Malformed("proxy request");
            gateway.log.denial("connection", None, Route::Http, &denial);
            return relay::part(&mut client.stream, &denial.response(None)).await;
        }
    };
    tunnel::run(gateway, client, server, target, route).await
}
