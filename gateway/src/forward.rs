//! HTTP, request by request: plain requests to the proxy, and TLS to the hosts that have a secret.

use crate::abrupt::Abrupt;
use crate::denial::Denial;
use crate::message::{self, Content};
use crate::rewind::Rewind;
use crate::rules::Target;
use crate::secrets::Echoes;
use crate::{Gateway, MAX_HEAD, MAX_HEADERS, PATIENCE, Route, within};
use hyper::body::{Body, Incoming};
use hyper::client::conn::http1::SendRequest;
use hyper::header::{EXPECT, HOST, HeaderValue, PROXY_AUTHORIZATION};
use hyper::http::{request, uri::Scheme};
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode, Uri, Version};
use hyper_util::rt::{TokioIo, TokioTimer};
use policy_format::net::Host;
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::Mutex;

/// A kept-alive connection is closed, and its buffers freed, after this long without a request.
const IDLE: Duration = Duration::from_secs(120);
const MAX_RESPONSE_BUFFER: usize = 256 << 10;

trait Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send + 'static> Stream for T {}

/// One connection from the program.
struct Session {
    gateway: Arc<Gateway>,
    route: Route,
    /// Set if the gateway has ended TLS. Then, and only then, requests get secrets and leave by TLS.
    intercepted: Option<Target>,
    link: Mutex<Option<Link>>,
}

/// A connection to a server.
struct Link {
    target: Target,
    sender: SendRequest<Incoming>,
    /// Set if it ends at an upstream proxy, with that proxy's credentials if it has any.
    relay: Option<Option<String>>,
}

pub async fn plain(gateway: Arc<Gateway>, client: Rewind) -> io::Result<()> {
    let session = Session {
        gateway,
        route: Route::Http,
        intercepted: None,
        link: Mutex::new(None),
    };
    session.serve(client).await
}

/// `client` has sent a TLS hello, and `server` is a fresh connection to `target`.
pub async fn intercept(
    gateway: Arc<Gateway>,
    client: Rewind,
    server: TcpStream,
    target: Target,
    route: Route,
) -> io::Result<()> {
    let tls = gateway.tls.as_ref().ok_or(io::ErrorKind::Unsupported)?;
    let accept = within(PATIENCE, tls.acceptor(&target.host)?.accept(client));
    // If this fails, the first request dials again, and has a response to give the reason in.
    let connect = async { Ok(Link::secure(&gateway, &target, server).await.ok()) };
    let (client, link) = tokio::try_join!(accept, connect).map_err(|error| {
        let denial = io::Error::other(format!("TLS with the program: {error}")).into();
        gateway.log.denial("request", Some(&target), route, &denial);
        error
    })?;
    let session = Session {
        gateway,
        route,
        intercepted: Some(target),
        link: Mutex::new(link),
    };
    session.serve(client).await
}

impl Link {
    async fn secure(gateway: &Gateway, target: &Target, server: TcpStream) -> io::Result<Link> {
        let tls = gateway.tls.as_ref().ok_or(io::ErrorKind::Unsupported)?;
        Link::over(Abrupt(tls.connect(&target.host, server).await?), target).await
    }

    async fn over(stream: impl Stream, target: &Target) -> io::Result<Link> {
        let (sender, connection) = hyper::client::conn::http1::Builder::new()
            .preserve_header_case(true)
            .max_headers(MAX_HEADERS)
            .max_buf_size(MAX_RESPONSE_BUFFER)
            .handshake(TokioIo::new(stream))
            .await
            .map_err(io::Error::other)?;
        tokio::spawn(connection.with_upgrades());
        Ok(Link {
            target: target.clone(),
            sender,
            relay: None,
        })
    }

    /// Readies `request` for this link: a server takes a path, and a proxy a whole URL.
    fn address(&self, request: &mut Request<Incoming>) -> io::Result<()> {
        let mut uri = hyper::http::uri::Parts::default();
        uri.path_and_query = request.uri().path_and_query().cloned();
        if let Some(authorization) = &self.relay {
            uri.scheme = Some(Scheme::HTTP);
            uri.authority = Some(self.target.to_string().parse().map_err(io::Error::other)?);
            if let Some(value) = authorization {
                let value = value.parse().map_err(io::Error::other)?;
                request.headers_mut().insert(PROXY_AUTHORIZATION, value);
            }
        }
        *request.uri_mut() = Uri::from_parts(uri).map_err(io::Error::other)?;
        Ok(())
    }
}

impl Session {
    async fn serve(self, client: impl Stream) -> io::Result<()> {
        let service = hyper::service::service_fn(|request| self.respond(request));
        let connection = hyper::server::conn::http1::Builder::new()
            .preserve_header_case(true)
            .auto_date_header(false)
            .max_headers(MAX_HEADERS)
            .max_buf_size(MAX_HEAD)
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE)
            .serve_connection(TokioIo::new(client), service);
        connection.with_upgrades().await.map_err(io::Error::other)
    }

    /// An error drops the program's connection unanswered.
    async fn respond(&self, request: Request<Incoming>) -> io::Result<Response<Content>> {
        let (mut head, body) = request.into_parts();
        let is_waiting = head.headers.remove(EXPECT).is_some();
        let refuse = |denial: &Denial, target: Option<&Target>, body| {
            if !is_waiting {
                tokio::spawn(discard(body));
            }
            Ok(message::refusal(denial, target))
        };
        let Some(target) = self
            .target(&head.uri)
            .filter(|_| head.method != Method::CONNECT)
        else {
            let denial =
                Denial::Malformed("proxy request: it takes an http:// URL, or CONNECT first");
            self.gateway
                .log
                .denial("request", None, self.route, &denial);
            return refuse(&denial, None, body);
        };
        let upgrade = head.extensions.remove::<OnUpgrade>();
        let is_websocket = message::strip_hop(&mut head.headers);
        let echoes = match self.prepare(&target, &mut head) {
            Ok(echoes) => echoes,
            Err(denial) => {
                self.gateway
                    .log
                    .denial("request", Some(&target), self.route, &denial);
                return refuse(&denial, Some(&target), body);
            }
        };

        let mut request = Request::from_parts(head, body);
        let mut kept = self.link.lock().await;
        let response = loop {
            let (mut link, is_fresh) = match kept.take().filter(|link| link.target == target) {
                Some(link) => (link, false),
                None => match self.open(&target).await {
                    Ok(link) => (link, true),
                    Err(denial) => return refuse(&denial, Some(&target), request.into_body()),
                },
            };
            link.address(&mut request)?;
            // A link that the server has closed hands the request back below.
            let _ = link.sender.ready().await;
            match link.sender.try_send_request(request).await {
                Ok(response) => {
                    *kept = Some(link);
                    break response;
                }
                Err(mut error) => match error.take_message() {
                    Some(unsent) if !is_fresh => request = unsent,
                    // The server closed as the request went out. The program sees just that, as it
                    // would without a gateway, since only it knows whether repeating is safe.
                    None if !is_fresh && !error.error().is_parse() => {
                        return Err(io::ErrorKind::ConnectionReset.into());
                    }
                    _ => return Ok(self.fail(&target, io::Error::other(error.into_error()))),
                },
            }
        };

        let (mut head, body) = response.into_parts();
        let is_accepted = message::strip_hop(&mut head.headers);
        if head.status == StatusCode::SWITCHING_PROTOCOLS {
            match upgrade.zip(head.extensions.remove::<OnUpgrade>()) {
                Some((client, server)) if is_websocket && is_accepted => {
                    tokio::spawn(join(client, server))
                }
                _ => {
                    return Ok(
                        self.fail(&target, io::Error::other("the server switched protocols"))
                    );
                }
            };
        }
        echoes.mask(&mut head);
        head.version = Version::HTTP_11;
        Ok(Response::from_parts(head, echoes.screen(body)))
    }

    fn target(&self, uri: &Uri) -> Option<Target> {
        self.intercepted.clone().or_else(|| {
            let authority = uri
                .authority()
                .filter(|_| uri.scheme() == Some(&Scheme::HTTP))?;
            Some(
                self.gateway
                    .names
                    .restore(Target::parse(authority.as_str(), Some(80))?),
            )
        })
    }

    /// Checks that the request names no other host, and gives it its secrets.
    fn prepare(&self, target: &Target, head: &mut request::Parts) -> Result<Echoes, Denial> {
        let hosts = head.headers.get_all(HOST).iter().map(HeaderValue::as_bytes);
        let mut names = hosts.chain(head.uri.authority().map(|a| a.as_str().as_bytes()));
        let takes_any_name = self.intercepted.is_none() && matches!(target.host, Host::Ip(_));
        if !takes_any_name && !names.all(|name| target.is_named_by(name)) {
            return Err(Denial::OtherName);
        }
        if !head.headers.contains_key(HOST) {
            let host = target.to_string().parse().map_err(io::Error::other)?;
            head.headers.insert(HOST, host);
        }
        head.version = Version::HTTP_11;
        // A company proxy may quote the request, with the login that was added to it.
        match (&self.intercepted, self.gateway.upstream.plain_login()) {
            (Some(_), _) => self.gateway.secrets.insert(target, head),
            (None, Some(_)) if head.method.as_str().eq_ignore_ascii_case("TRACE") => Err(
                Denial::Malformed("request: TRACE would echo the company proxy's login"),
            ),
            (None, login) => Ok(login.map(Echoes::of).unwrap_or_default()),
        }
    }

    async fn open(&self, target: &Target) -> Result<Link, Denial> {
        let dialled = self.gateway.dial(target, self.route).await?;
        let relay = dialled.relay.map(|proxy| proxy.authorization.clone());
        let link = match self.intercepted {
            Some(_) => Link::secure(&self.gateway, target, dialled.stream).await,
            None => Link::over(dialled.stream, target).await,
        };
        let log = |denial: &Denial| {
            self.gateway
                .log
                .denial("request", Some(target), self.route, denial)
        };
        Ok(Link {
            relay,
            ..link.map_err(Denial::Failed).inspect_err(log)?
        })
    }

    fn fail(&self, target: &Target, error: io::Error) -> Response<Content> {
        let denial = Denial::Failed(error);
        self.gateway
            .log
            .denial("request", Some(target), self.route, &denial);
        message::refusal(&denial, Some(target))
    }
}

/// Many clients read no response until they have sent their whole request.
async fn discard(mut body: Incoming) {
    while let Some(Ok(_)) = poll_fn(|context| Pin::new(&mut body).poll_frame(context)).await {}
}

async fn join(client: OnUpgrade, server: OnUpgrade) {
    if let Ok((client, server)) = tokio::try_join!(client, server) {
        let (mut client, mut server) = (TokioIo::new(client), TokioIo::new(server));
        let _ = tokio::io::copy_bidirectional(&mut client, &mut server).await;
    }
}
