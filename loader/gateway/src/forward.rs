//! HTTP that the gateway reads request by request: requests to the proxy, and TLS to the hosts that
//! have a secret.

use crate::copier::PIPE;
use crate::denial::Denial;
use crate::head::Fault;
use crate::limits::{MAX_HEAD, MAX_HEADERS, STEP_TIMEOUT, within};
use crate::message::{self, Content};
use crate::relay::LINGER;
use crate::request_body::{self, Expectation, RequestBody};
use crate::request_reader::{self, Details};
use crate::request_target::RequestTarget;
use crate::rewind::Rewind;
use crate::secrets::Redactions;
use crate::server_connection::{Outgoing, SendError, ServerConnection, Stream};
use crate::target::Target;
use crate::tls_eof::AllowUncleanEof;
use crate::{Gateway, in_flight};
use hyper::body::Incoming;
use hyper::header::{CONNECTION, HOST, HeaderValue, PROXY_AUTHORIZATION};
use hyper::http::request;
use hyper::upgrade::OnUpgrade;
use hyper::{Request, Response, StatusCode, Version};
use hyper_util::rt::{TokioIo, TokioTimer};
use policy_format::net::Host;
use sandbox_events::Route;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::TcpStream;
use tokio::sync::{Mutex, mpsc};

/// A kept-alive connection is closed, and its buffers freed, after this long without a request.
const IDLE: Duration = Duration::from_secs(120);

/// One connection from the program.
struct Session {
    gateway: Arc<Gateway>,
    route: Route,
    /// Set if the gateway has ended the program's TLS. Every request then goes there.
    intercepted: Option<Target>,
    /// The connection that carried the latest request.
    kept: Mutex<Option<Server>>,
    /// The program's and the server's side, once the server has accepted a WebSocket.
    websocket: Mutex<Option<(OnUpgrade, OnUpgrade)>>,
}

/// Where a request goes.
#[derive(Clone, PartialEq)]
struct Destination {
    target: Target,
    /// Whether it leaves by verified TLS. Then, and only then, it gets secrets.
    is_tls: bool,
}

struct Server {
    destination: Destination,
    connection: ServerConnection,
    /// Set if the connection ends at a company proxy, with that proxy's credentials if it has any.
    proxy: Option<Option<String>>,
}

/// Serves requests that give a whole URL.
pub async fn proxy_requests(gateway: Arc<Gateway>, client: Rewind) -> io::Result<()> {
    let session = Session {
        gateway,
        route: Route::Http,
        intercepted: None,
        kept: Mutex::default(),
        websocket: Mutex::default(),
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
    let acceptor = gateway.tls.acceptor(&target.host)?;
    let accept = within(STEP_TIMEOUT, acceptor.accept(client));
    // If this fails, the first request dials again, and has a response to give the reason in.
    let connect = async { Ok(connect_tls(&gateway, &target, server).await.ok()) };
    let (client, connection) = tokio::try_join!(accept, connect).map_err(|error| {
        let denial = io::Error::other(format!("TLS with the program: {error}")).into();
        gateway.log.denial("request", Some(&target), route, &denial);
        error
    })?;
    let server = connection.map(|connection| Server {
        destination: Destination {
            target: target.clone(),
            is_tls: true,
        },
        connection,
        proxy: None,
    });
    let session = Session {
        gateway,
        route,
        intercepted: Some(target),
        kept: Mutex::new(server),
        websocket: Mutex::default(),
    };
    session.serve(client).await
}

async fn connect_tls(
    gateway: &Gateway,
    target: &Target,
    server: TcpStream,
) -> io::Result<ServerConnection> {
    let stream = gateway.tls.connect(&target.host, server).await?;
    ServerConnection::new(AllowUncleanEof(stream)).await
}

impl Session {
    async fn serve(self, client: impl Stream) -> io::Result<()> {
        let (from_client, to_client) = tokio::io::split(client);
        let (to_hyper, pipe) = tokio::io::duplex(PIPE);
        let (queue, details) = mpsc::channel(1);
        let mut reading = pin!(async {
            request_reader::run(from_client, to_hyper, queue).await;
            in_flight::all_sent();
        });
        let mut answering = pin!(self.answer_all(tokio::io::join(pipe, to_client), details));
        tokio::select! {
            () = &mut reading => answering.await,
            answered = &mut answering => {
                answered?;
                // Closing with input unread would reset the connection, and might lose the response.
                Ok(tokio::time::timeout(LINGER, reading).await?)
            }
        }
    }

    async fn answer_all(
        &self,
        client: impl Stream,
        details: mpsc::Receiver<Result<Details, Fault>>,
    ) -> io::Result<()> {
        let details = Mutex::new(details);
        let service = hyper::service::service_fn(|request| async {
            let next = details.lock().await.try_recv();
            match next.map_err(io::Error::other)? {
                Ok(details) => self.answer(request, details).await,
                Err(fault) => Ok(self.refuse(self.intercepted.as_ref(), &Denial::Malformed(fault))),
            }
        });
        let connection = hyper::server::conn::http1::Builder::new()
            .half_close(true)
            .preserve_header_case(true)
            .auto_date_header(false)
            .max_headers(MAX_HEADERS)
            .max_buf_size(MAX_HEAD)
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE)
            .serve_connection(TokioIo::new(client), service);
        connection.with_upgrades().await.map_err(|error| {
            if error.is_parse() {
                let denial = Denial::Malformed("request");
                self.log(self.intercepted.as_ref(), &denial);
            }
            io::Error::other(error)
        })?;
        let Some((client, server)) = self.websocket.lock().await.take() else {
            return Ok(());
        };
        let (client, server) = tokio::try_join!(client, server).map_err(io::Error::other)?;
        let (mut client, mut server) = (TokioIo::new(client), TokioIo::new(server));
        let copied = tokio::io::copy_bidirectional(&mut client, &mut server).await;
        copied.map(drop)
    }

    /// An error drops the program's connection unanswered.
    async fn answer(
        &self,
        request: Request<Incoming>,
        mut details: Details,
    ) -> io::Result<Response<Content>> {
        let (request, expectation) = request_body::wrap(request, details.body_started);
        let (mut head, body) = request.into_parts();
        let reject = |response, body: RequestBody| {
            tokio::spawn(body.discard());
            Ok(close_if_waiting(response, &expectation))
        };
        let Some(destination) = self.destination(&details.target) else {
            let fault = "proxy request: it needs a URL with a valid host, or CONNECT first";
            return reject(self.refuse(None, &Denial::Malformed(fault)), body);
        };
        let target = Some(&destination.target);
        let upgrade = head.extensions.remove::<OnUpgrade>();
        let is_websocket = message::strip_hop_by_hop(&mut head.headers);
        let redactions = match self.prepare(&destination, &mut head, &mut details.target) {
            Ok(redactions) => redactions,
            Err(denial) => return reject(self.refuse(target, &denial), body),
        };

        let mut outgoing = Outgoing {
            request: Request::from_parts(head, body),
            target: Vec::new(),
            program_closed: details.program_closed,
        };
        let mut kept = self.kept.lock().await;
        let response = loop {
            let reusable = kept.take().filter(|kept| kept.destination == destination);
            let (mut server, is_fresh) = match reusable {
                Some(server) => (server, false),
                None => match self.connect(&destination).await {
                    Ok(server) => (server, true),
                    Err(denial) => {
                        let body = outgoing.request.into_body();
                        return reject(message::refusal(&denial, target), body);
                    }
                },
            };
            server.address(&mut outgoing, &details.target)?;
            let SendError { error, not_sent } = match server.connection.send(outgoing).await {
                Ok(response) => {
                    *kept = Some(server);
                    break response;
                }
                Err(failure) => failure,
            };
            let denial = match not_sent {
                Some(again) if !is_fresh => {
                    outgoing = *again;
                    continue;
                }
                None if error.is_user() => {
                    Denial::Malformed("request: its body is cut short, or has an invalid chunk")
                }
                // The server closed as the request went out. The program sees just that, as it
                // would without a gateway, since only it knows whether repeating is safe.
                None if !is_fresh && !error.is_parse() => {
                    return Err(io::ErrorKind::ConnectionReset.into());
                }
                _ => io::Error::other(error).into(),
            };
            return Ok(close_if_waiting(self.refuse(target, &denial), &expectation));
        };

        let (mut head, body) = response.into_parts();
        let is_accepted = message::strip_hop_by_hop(&mut head.headers);
        if head.status == StatusCode::SWITCHING_PROTOCOLS {
            let sides = upgrade.zip(head.extensions.remove::<OnUpgrade>());
            if sides.is_none() || !is_websocket || !is_accepted {
                let error = io::Error::other("the server switched protocols");
                return Ok(self.refuse(target, &error.into()));
            }
            *self.websocket.lock().await = sides;
            let _ = details.upgraded.send(());
        }
        redactions.apply_to_head(&mut head);
        head.version = Version::HTTP_11;
        let response = Response::from_parts(head, redactions.apply_to_body(body));
        Ok(close_if_waiting(response, &expectation))
    }

    fn destination(&self, request: &RequestTarget) -> Option<Destination> {
        if let Some(target) = self.intercepted.clone() {
            let is_tls = true;
            return Some(Destination { target, is_tls });
        }
        let origin = request.origin.as_ref()?;
        let default_port = if origin.is_https { 443 } else { 80 };
        let target = Target::parse(str::from_utf8(&origin.authority).ok()?, Some(default_port))?;
        Some(Destination {
            target: self.gateway.names.restore(target),
            is_tls: origin.is_https,
        })
    }

    /// Checks that the request names no other host, and gives it its secrets.
    fn prepare(
        &self,
        Destination { target, is_tls }: &Destination,
        head: &mut request::Parts,
        request: &mut RequestTarget,
    ) -> Result<Redactions, Denial> {
        let hosts = head.headers.get_all(HOST).iter().map(HeaderValue::as_bytes);
        let mut names = hosts.chain(request.origin.iter().map(|it| &it.authority[..]));
        let takes_any_name = !is_tls && matches!(target.host, Host::Ip(_));
        if !takes_any_name && !names.all(|name| target.is_named_by(name)) {
            return Err(Denial::OtherName);
        }
        if !head.headers.contains_key(HOST) {
            let host = target.to_string().parse().map_err(io::Error::other)?;
            head.headers.insert(HOST, host);
        }
        head.version = Version::HTTP_11;
        // A company proxy may quote the request, with the login that was added to it.
        match (is_tls, self.gateway.upstream.plain_login()) {
            (true, _) => self.gateway.secrets.insert(target, head, request),
            (false, Some(_)) if head.method.as_str().eq_ignore_ascii_case("TRACE") => Err(
                Denial::Malformed("request: TRACE would echo the company proxy's login"),
            ),
            (false, login) => Ok(login.map(Redactions::of).unwrap_or_default()),
        }
    }

    /// Logs a failure itself.
    async fn connect(&self, destination: &Destination) -> Result<Server, Denial> {
        let Destination { target, is_tls } = destination;
        let dialled = match is_tls {
            true => self.gateway.dial(target, self.route).await?,
            false => self.gateway.dial_for_plain_http(target).await?,
        };
        let connection = match is_tls {
            true => connect_tls(&self.gateway, target, dialled.stream).await,
            false => ServerConnection::new(dialled.stream).await,
        };
        let connection = connection.map_err(Denial::Failed);
        Ok(Server {
            destination: destination.clone(),
            connection: connection.inspect_err(|denial| self.log(Some(target), denial))?,
            proxy: dialled.proxy.map(|proxy| proxy.authorization.clone()),
        })
    }

    fn log(&self, target: Option<&Target>, denial: &Denial) {
        let log = &self.gateway.log;
        log.denial("request", target, self.route, denial);
    }

    fn refuse(&self, target: Option<&Target>, denial: &Denial) -> Response<Content> {
        self.log(target, denial);
        message::refusal(denial, target)
    }
}

impl Server {
    /// Sets the target of `outgoing`: a server takes a path, and a proxy a whole URL.
    fn address(&self, outgoing: &mut Outgoing, request: &RequestTarget) -> io::Result<()> {
        outgoing.target = match self.proxy {
            Some(_) => format!("http://{}", self.destination.target).into(),
            None => Vec::new(),
        };
        outgoing.target.extend(request.path_and_query());
        if let Some(Some(login)) = &self.proxy {
            let (headers, login) = (outgoing.request.headers_mut(), login.parse());
            headers.insert(PROXY_AUTHORIZATION, login.map_err(io::Error::other)?);
        }
        Ok(())
    }
}

/// A program that gets its answer in place of `100 Continue` may or may not send the body, so
/// nothing can follow on that connection.
fn close_if_waiting(mut response: Response<Content>, program: &Expectation) -> Response<Content> {
    if program.is_waiting() {
        let close = HeaderValue::from_static("close");
        response.headers_mut().insert(CONNECTION, close);
    }
    response
}
