//! The proxy port, where the first bytes tell SOCKS5, CONNECT and plain HTTP apart.

use crate::denial::Denial;
use crate::forward::Session;
use crate::head::{Fault, Head};
use crate::http1::Connection;
use crate::limits::{STEP_TIMEOUT, within};
use crate::parsed::Parsed;
use crate::rewind::Rewind;
use crate::target::Target;
use crate::{Gateway, relay, socks, tunnel};
use sandbox_events::Route;
use std::io;
use std::sync::Arc;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

pub enum ProxyRequest {
    Socks,
    Connect(Target),
    Http,
    Malformed(Fault),
}

/// Only a CONNECT request is consumed. The others are left for their own readers.
pub fn first_request(bytes: &[u8]) -> Parsed<(ProxyRequest, usize)> {
    if bytes.first() == Some(&socks::VERSION) {
        return Parsed::Done((ProxyRequest::Socks, 0));
    }
    let request = match Head::parse(bytes) {
        Ok(None) => return Parsed::Partial,
        Ok(Some((head, length))) if head.parts.method == "CONNECT" => {
            let text = str::from_utf8(&head.target).ok();
            match text.and_then(|text| Target::parse(text, None)) {
                Some(target) => return Parsed::Done((ProxyRequest::Connect(target), length)),
                None => ProxyRequest::Malformed("proxy request: CONNECT needs a valid HOST:PORT"),
            }
        }
        Ok(Some(_)) => ProxyRequest::Http,
        Err(fault) => ProxyRequest::Malformed(fault),
    };
    Parsed::Done((request, 0))
}

pub async fn serve(gateway: Arc<Gateway>, client: TcpStream) -> io::Result<()> {
    let mut client = Rewind::new(client);
    let request = within(STEP_TIMEOUT, client.parse(first_request)).await?;
    let (target, server, route) = match request.ok_or(io::ErrorKind::InvalidData)? {
        ProxyRequest::Http => {
            return Box::pin(Session::new(gateway, Connection::new(client), Route::Http).serve())
                .await;
        }
        ProxyRequest::Socks => match Box::pin(socks::open(&gateway, &mut client)).await? {
            Some((target, server)) => (target, server, Route::Socks),
            None => return Ok(()),
        },
        ProxyRequest::Connect(target) => {
            let target = gateway.names.restore(target);
            let server = match Box::pin(gateway.dial(&target, Route::Connect)).await {
                Ok(server) => server.stream,
                Err(denial) => {
                    return relay::send_and_close(
                        &mut client.stream,
                        &denial.response(Some(&target)),
                    )
                    .await;
                }
            };
            client
                .write_all(b"HTTP/1.1 200 Connection established\r\n\r\n")
                .await?;
            (target, server, Route::Connect)
        }
        ProxyRequest::Malformed(fault) => {
            let denial = Denial::Malformed(fault);
            gateway.log.denial("connection", None, Route::Http, &denial);
            return relay::send_and_close(&mut client.stream, &denial.response(None)).await;
        }
    };
    tunnel::run(gateway, client, server, target, route).await
}
