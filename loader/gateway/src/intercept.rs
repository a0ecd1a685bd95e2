//! Taking the server's place in a connection to a host that has a secret or rules.

use crate::call::Destination;
use crate::forward::Session;
use crate::http1::Connection;
use crate::limits::{STEP_TIMEOUT, within};
use crate::rewind::Rewind;
use crate::target::Target;
use crate::tls::HTTP_2;
use crate::tls_eof::AllowUncleanEof;
use crate::{Gateway, http2};
use sandbox_events::Route;
use std::io;
use std::sync::Arc;
use tokio::net::TcpStream;
use tokio_rustls::{LazyConfigAcceptor, client, server};

type ToProgram = Box<AllowUncleanEof<server::TlsStream<Rewind>>>;
type ToServer = Box<AllowUncleanEof<client::TlsStream<TcpStream>>>;

/// `client` has sent a TLS hello, and `server` is a fresh connection to `target`.
pub async fn tls(
    gateway: Arc<Gateway>,
    client: Rewind,
    server: TcpStream,
    target: Target,
    route: Route,
) -> io::Result<()> {
    // Each step is boxed, so that a request that waits has no room set aside for the others.
    match Box::pin(shake_hands(&gateway, client, server, &target, route)).await? {
        (client, Some(server)) if server.0.get_ref().1.alpn_protocol() == Some(HTTP_2) => {
            Box::pin(http2::serve(gateway, client, server, target, route)).await
        }
        (client, server) => {
            let session = Session::new(gateway, Connection::new(client), route);
            session
                .toward(
                    Destination {
                        target,
                        is_tls: true,
                    },
                    server.map(Connection::new),
                )
                .serve()
                .await
        }
    }
}

/// The same for a `client` that has sent a request without TLS.
pub async fn plain(
    gateway: Arc<Gateway>,
    client: Rewind,
    server: TcpStream,
    target: Target,
    route: Route,
) -> io::Result<()> {
    let session = Session::new(gateway, Connection::new(client), route);
    session
        .toward(
            Destination {
                target,
                is_tls: false,
            },
            Some(Connection::new(server)),
        )
        .serve()
        .await
}

/// If the server fails, the first request dials again, and has a response to give the reason in.
async fn shake_hands(
    gateway: &Gateway,
    client: Rewind,
    server: TcpStream,
    target: &Target,
    route: Route,
) -> io::Result<(ToProgram, Option<ToServer>)> {
    let failed = |error: io::Error| {
        let denial = io::Error::other(format!("TLS with the program: {error}")).into();
        gateway.log.denial("request", Some(target), route, &denial);
        error
    };
    let hello = within(
        STEP_TIMEOUT,
        LazyConfigAcceptor::new(Default::default(), client),
    )
    .await
    .map_err(failed)?;
    let offers_http2 = hello
        .client_hello()
        .alpn()
        .is_some_and(|mut it| it.any(|it| it == HTTP_2));
    let server = gateway
        .tls
        .connect(&target.host, server, offers_http2)
        .await
        .ok();
    let is_http2 = server
        .as_ref()
        .is_some_and(|it| it.get_ref().1.alpn_protocol() == Some(HTTP_2));
    let config = gateway.tls.server_config(&target.host, is_http2)?;
    let client = within(STEP_TIMEOUT, hello.into_stream(config))
        .await
        .map_err(failed)?;
    Ok((
        AllowUncleanEof(client).into(),
        server.map(|it| AllowUncleanEof(it).into()),
    ))
}
