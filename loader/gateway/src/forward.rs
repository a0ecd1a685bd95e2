//! HTTP that the gateway reads request by request: requests to the proxy, and all to the hosts that
//! have a secret or rules. This is HTTP/1; `http2` has the other.

use crate::call::{Call, Destination};
use crate::copier::PIPE;
use crate::denial::Denial;
use crate::head::Fault;
use crate::inspect::{self, Verdict};
use crate::limits::{MAX_HEAD, MAX_HEADERS, STEP_TIMEOUT, within};
use crate::message::{self, Content};
use crate::relay::LINGER;
use crate::request_body::{self, Expectation, RequestBody};
use crate::request_reader::{self, Details};
use crate::request_target::RequestTarget;
use crate::rewind::Rewind;
use crate::server_connection::{Outgoing, SendError, ServerConnection, Stream};
use crate::target::Target;
use crate::tls::HTTP_2;
use crate::tls_eof::AllowUncleanEof;
use crate::{Gateway, http2, in_flight};
use hyper::body::Incoming;
use hyper::header::{CONNECTION, HOST, HeaderValue, PROXY_AUTHORIZATION};
use hyper::upgrade::OnUpgrade;
use hyper::{Request, Response, StatusCode, Version};
use hyper_util::rt::{TokioIo, TokioTimer};
use sandbox_events::Route;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::TcpStream;
use tokio::sync::{Mutex, mpsc};
use tokio_rustls::{LazyConfigAcceptor, client, server};

/// A kept-alive connection is closed, and its buffers freed, after this long without a request.
const IDLE: Duration = Duration::from_secs(120);

/// One connection from the program.
struct Session {
    gateway: Arc<Gateway>,
    route: Route,
    /// Set if the program believes that it is connected to a server. Every request then goes there.
    intercepted: Option<Destination>,
    /// The connection that carried the latest request.
    kept: Mutex<Option<Server>>,
    /// The program's and the server's side, once the server has accepted a WebSocket.
    websocket: Mutex<Option<(OnUpgrade, OnUpgrade)>>,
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
    // Each step is boxed, so that a request that waits has no room set aside for the others.
    let (client, server) = Box::pin(shake_hands(&gateway, client, server, &target, route)).await?;
    let connection = match server {
        Some(server) if server.0.get_ref().1.alpn_protocol() == Some(HTTP_2) => {
            let client = AllowUncleanEof(client);
            return Box::pin(http2::serve(gateway, client, server, target, route)).await;
        }
        Some(server) => Some(Box::pin(ServerConnection::new(server)).await?),
        None => None,
    };
    let destination = Destination {
        target,
        is_tls: true,
    };
    Box::pin(Session::toward(gateway, destination, connection, route).serve(client)).await
}

type ToServer = Box<AllowUncleanEof<client::TlsStream<TcpStream>>>;

/// If the server fails, the first request dials again, and has a response to give the reason in.
async fn shake_hands(
    gateway: &Gateway,
    client: Rewind,
    server: TcpStream,
    target: &Target,
    route: Route,
) -> io::Result<(Box<server::TlsStream<Rewind>>, Option<ToServer>)> {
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
    Ok((client.into(), server.map(|it| AllowUncleanEof(it).into())))
}

/// As `intercept`, for a `client` that has sent a request without TLS.
pub async fn intercept_plain(
    gateway: Arc<Gateway>,
    client: Rewind,
    server: TcpStream,
    target: Target,
    route: Route,
) -> io::Result<()> {
    let (destination, connection) = (
        Destination {
            target,
            is_tls: false,
        },
        ServerConnection::new(server).await?,
    );
    Session::toward(gateway, destination, Some(connection), route)
        .serve(client)
        .await
}

async fn connect_tls(
    gateway: &Gateway,
    target: &Target,
    server: TcpStream,
) -> io::Result<ServerConnection> {
    let stream = gateway.tls.connect(&target.host, server, false).await?;
    ServerConnection::new(AllowUncleanEof(stream)).await
}

impl Session {
    fn toward(
        gateway: Arc<Gateway>,
        destination: Destination,
        connection: Option<ServerConnection>,
        route: Route,
    ) -> Session {
        let server = connection.map(|connection| Server {
            destination: destination.clone(),
            connection,
            proxy: None,
        });
        Session {
            gateway,
            route,
            intercepted: Some(destination),
            kept: Mutex::new(server),
            websocket: Mutex::default(),
        }
    }

    fn target(&self) -> Option<&Target> {
        self.intercepted.as_ref().map(|it| &it.target)
    }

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
        details: mpsc::Receiver<Box<Result<Details, Fault>>>,
    ) -> io::Result<()> {
        let details = Mutex::new(details);
        let service = hyper::service::service_fn(|request| async {
            let next = details.lock().await.try_recv();
            match *next.map_err(io::Error::other)? {
                Ok(details) => Box::pin(self.answer(request, details)).await,
                Err(fault) => Ok(self.refuse(self.target(), &Denial::Malformed(fault))),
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
                self.log(self.target(), &denial);
            }
            io::Error::other(error)
        })?;
        let Some((client, server)) = self.websocket.lock().await.take() else {
            return Ok(());
        };
        let (client, server) = tokio::try_join!(client, server).map_err(io::Error::other)?;
        let (mut client, mut server) = (TokioIo::new(client), TokioIo::new(server));
        let copied = Box::pin(tokio::io::copy_bidirectional(&mut client, &mut server)).await;
        copied.map(drop)
    }

    /// An error drops the program's connection unanswered.
    async fn answer(
        &self,
        request: Request<Incoming>,
        details: Details,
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
        let mut call = Call {
            destination: destination.clone(),
            route: self.route,
            head,
            line: details.target,
            body,
        };
        let aftercare = match Box::pin(inspect::judge(&self.gateway, &mut call)).await {
            Ok(Verdict::Send(aftercare)) => aftercare,
            Ok(Verdict::Answered(response)) => return reject(response, call.body),
            Err(denial) => return reject(self.refuse(target, &denial), call.body),
        };
        let Call {
            mut head,
            line,
            body,
            ..
        } = call;
        if !head.headers.contains_key(HOST) {
            head.headers.insert(
                HOST,
                destination
                    .target
                    .to_string()
                    .parse()
                    .map_err(io::Error::other)?,
            );
        }
        head.version = Version::HTTP_11;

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
                None => match Box::pin(self.connect(&destination)).await {
                    Ok(server) => (server, true),
                    Err(denial) => {
                        let body = outgoing.request.into_body();
                        return reject(message::refusal(&denial, target), body);
                    }
                },
            };
            server.address(&mut outgoing, &line)?;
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
                None if error.is_user() => Denial::Malformed(request_body::CUT_SHORT),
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
        head.version = Version::HTTP_11;
        let response = aftercare.apply(&self.gateway, head, body);
        Ok(close_if_waiting(response, &expectation))
    }

    fn destination(&self, request: &RequestTarget) -> Option<Destination> {
        if self.intercepted.is_some() {
            return self.intercepted.clone();
        }
        let origin = request.origin.as_ref()?;
        let default_port = if origin.is_https { 443 } else { 80 };
        let target = Target::parse(str::from_utf8(&origin.authority).ok()?, Some(default_port))?;
        Some(Destination {
            target: self.gateway.names.restore(target),
            is_tls: origin.is_https,
        })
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
