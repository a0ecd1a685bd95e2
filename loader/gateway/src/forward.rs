//! HTTP that the gateway reads request by request: requests to the proxy, and all to the hosts that
//! have a secret or rules. This is HTTP/1; `http2` has the other.

use crate::call::{Call, Destination, read_response};
use crate::denial::Denial;
use crate::head::{self, Fault, Framing, Head};
use crate::http1::Connection;
use crate::incoming::Incoming;
use crate::inspect::{self, Aftercare, Verdict};
use crate::limits::within;
use crate::message::{self, Content};
use crate::relay::LINGER;
use crate::request_body::CUT_SHORT;
use crate::request_target::RequestTarget;
use crate::target::Target;
use crate::tls_eof::AllowUncleanEof;
use crate::{Gateway, in_flight};
use hyper::header::{
    CONNECTION, CONTENT_LENGTH, EXPECT, HOST, HeaderValue, PROXY_AUTHORIZATION, TRANSFER_ENCODING,
};
use hyper::{Method, Response, StatusCode, Version};
use sandbox_events::Route;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::oneshot;

/// A kept-alive connection is closed after this long without a request.
const IDLE: Duration = Duration::from_secs(120);

/// One connection from the program.
pub struct Session {
    gateway: Arc<Gateway>,
    program: Connection,
    route: Route,
    /// Set if the program believes that it is connected to a server. Every request then goes there.
    intercepted: Option<Destination>,
    /// The connection that carried the latest request.
    kept: Option<Server>,
}

struct Server {
    destination: Destination,
    connection: Connection,
    /// Set if the connection ends at a company proxy, with that proxy's credentials if it has any.
    proxy: Option<Option<String>>,
}

/// What a request decides about its response.
#[derive(Default)]
struct Asked {
    method: Method,
    takes_chunks: bool,
    keeps_alive: bool,
    is_websocket: bool,
}

/// What a connection carries after a response.
#[derive(Clone, Copy, PartialEq)]
enum Then {
    Requests,
    WebSocket,
    Nothing,
}

impl Session {
    /// Its requests must give a whole URL.
    pub fn new(gateway: Arc<Gateway>, program: Connection, route: Route) -> Session {
        Session {
            gateway,
            program,
            route,
            intercepted: None,
            kept: None,
        }
    }

    pub fn toward(mut self, destination: Destination, connection: Option<Connection>) -> Session {
        self.kept = connection.map(|connection| Server {
            destination: destination.clone(),
            connection,
            proxy: None,
        });
        self.intercepted = Some(destination);
        self
    }

    /// An error drops the program's connection unanswered.
    pub async fn serve(mut self) -> io::Result<()> {
        while let Ok(head) = within(IDLE, self.program.read_head(Head::parse)).await {
            if Box::pin(self.answer(head)).await? != Then::Requests {
                break;
            }
        }
        self.kept = None;
        in_flight::all_sent();
        // Closing with input unread would reset the connection, and might lose the response.
        self.program.start_body(Framing::UntilClose, false);
        let linger = async { tokio::join!(self.program.shutdown(), self.program.skip_body()) };
        Ok(tokio::time::timeout(LINGER, linger).await.map(drop)?)
    }

    async fn answer(&mut self, head: Result<Head, Fault>) -> io::Result<Then> {
        let (mut call, asked) = match head.and_then(|it| self.call(it)) {
            Ok(both) => both,
            Err(fault) => {
                let target = self.intercepted.as_ref().map(|it| &it.target);
                return self
                    .respond(
                        self.refuse(target, &Denial::Malformed(fault)),
                        &Asked::default(),
                    )
                    .await;
            }
        };
        let destination = call.destination.clone();
        let own = match Box::pin(inspect::judge(&self.gateway, &mut call)).await {
            Ok(Verdict::Send(aftercare)) => match Box::pin(self.connect(destination.clone())).await
            {
                Ok((server, is_fresh)) => {
                    return Box::pin(self.exchange(server, is_fresh, call, aftercare, asked)).await;
                }
                Err(denial) => message::refusal(&denial, Some(&destination.target)),
            },
            Ok(Verdict::Answered(response)) => response,
            Err(denial) => self.refuse(Some(&destination.target), &denial),
        };
        // Many clients read no response until they have sent their whole body.
        let skipping = async { self.program.is_waiting() || self.program.skip_body().await };
        tokio::join!(skipping, self.respond(own, &asked)).1
    }

    fn call(&self, head: Head) -> Result<(Box<Call>, Asked), Fault> {
        if head.parts.method == Method::CONNECT {
            return Err("request: CONNECT must be the first request of a connection to the proxy");
        }
        let (line, framing, mut head) = (
            RequestTarget::parse(&head.target)?,
            head.framing()?,
            head.parts,
        );
        let destination = self
            .destination(&line)
            .ok_or("proxy request: it needs a URL with a valid host, or CONNECT first")?;
        let asked = Asked {
            method: head.method.clone(),
            takes_chunks: head.version == Version::HTTP_11,
            keeps_alive: message::keeps_alive(head.version, &head.headers),
            is_websocket: message::strip_hop_by_hop(&mut head.headers),
        };
        let body = Incoming::on(
            &self.program,
            framing,
            asked.takes_chunks && head.headers.contains_key(EXPECT),
        )
        .into();
        Ok((
            Call {
                destination,
                route: self.route,
                head,
                line,
                body,
            }
            .into(),
            asked,
        ))
    }

    /// Sends the request while it passes the response on, since a server may answer early.
    async fn exchange(
        &mut self,
        server: Server,
        is_fresh: bool,
        mut call: Box<Call>,
        aftercare: Aftercare,
        mut asked: Asked,
    ) -> io::Result<Then> {
        // Some servers read the body of a GET as a next request, which nobody has judged.
        let has_body = call.head.headers.contains_key(TRANSFER_ENCODING)
            || call
                .head
                .headers
                .get(CONTENT_LENGTH)
                .is_some_and(|it| it != "0");
        let is_last =
            has_body && ![Method::POST, Method::PUT, Method::PATCH].contains(&asked.method);
        if is_last {
            call.head
                .headers
                .insert(CONNECTION, HeaderValue::from_static("close"));
        }
        let (head, is_chunked) = (
            server.address(&mut call)?,
            call.head.headers.contains_key(TRANSFER_ENCODING),
        );
        let body = Box::new(call.body);
        drop(call.head);
        let (program, target) = (&self.program, Some(&server.destination.target));
        let ((ended, mut has_ended), mut is_answered) = (oneshot::channel(), false);
        // It ends only if the program's body is malformed.
        let upload = async {
            let is_sent = server
                .connection
                .write_message(head, body, is_chunked)
                .await
                .is_ok();
            if !program.skip_body().await && (program.is_idle().await || program.has_input().await)
            {
                return;
            }
            let _ = ended.send(is_sent);
            if !program.has_input().await {
                // As without a gateway, the server decides whether it still answers.
                server.connection.shutdown().await;
                in_flight::all_sent();
            }
            std::future::pending().await
        };
        let download = async {
            let (response, keeps_server) =
                match read_response(&server.connection, &asked.method, Some(program)).await {
                    Ok((mut head, body)) => {
                        let keeps_alive =
                            message::keeps_alive(head.version, &head.headers) && !is_last;
                        let is_accepted =
                            message::strip_hop_by_hop(&mut head.headers) && asked.is_websocket;
                        match head.status != StatusCode::SWITCHING_PROTOCOLS || is_accepted {
                            true => (aftercare.apply(&self.gateway, head, body), keeps_alive),
                            false => (
                                self.refuse(
                                    target,
                                    &io::Error::other("the server switched protocols").into(),
                                ),
                                false,
                            ),
                        }
                    }
                    // The server closed as the request went out. The program sees just that, as it
                    // would without a gateway, since only it knows whether repeating is safe.
                    Err(error) if !is_fresh && error.kind() != ErrorKind::InvalidData => {
                        return Err(error);
                    }
                    Err(error) => (self.refuse(target, &error.into()), false),
                };
            is_answered = true;
            let (is_body_withheld, is_sent) = (program.is_waiting(), has_ended.try_recv().ok());
            // A program that is still sending must learn that the server has stopped listening.
            asked.keeps_alive &= keeps_server || is_sent == Some(true);
            let then = Box::pin(self.respond(response, &asked)).await?;
            if then == Then::Nothing {
                program.shutdown().await;
            }
            let is_sent = match is_sent {
                None => !is_body_withheld && has_ended.await == Ok(true),
                Some(is_sent) => is_sent,
            };
            Ok((then, is_sent && keeps_server))
        };
        let outcome = tokio::select! {
            biased;
            () = upload => None,
            outcome = download => Some(outcome?),
        };
        match outcome {
            None if is_answered => Err(ErrorKind::InvalidData.into()),
            None => {
                Box::pin(self.respond(
                    self.refuse(target, &Denial::Malformed(CUT_SHORT)),
                    &Asked::default(),
                ))
                .await
            }
            Some((Then::WebSocket, _)) => Box::pin(relay(program, &server.connection)).await,
            Some((then, keeps_server)) => {
                self.kept = keeps_server.then_some(server);
                Ok(then)
            }
        }
    }

    async fn respond(&self, response: Response<Content>, asked: &Asked) -> io::Result<Then> {
        let (mut head, body) = response.into_parts();
        let (headers, has_body) = (
            &mut head.headers,
            head::has_body(&asked.method, head.status),
        );
        if let Content::Own(text) = &body {
            headers.insert(CONTENT_LENGTH, text.len().into());
        }
        let is_chunked = has_body && asked.takes_chunks && !headers.contains_key(CONTENT_LENGTH);
        if is_chunked {
            headers
                .entry(TRANSFER_ENCODING)
                .or_insert(HeaderValue::from_static("chunked"));
        } else if has_body {
            headers.remove(TRANSFER_ENCODING);
        }
        // A program that gets its answer in place of `100 Continue` may or may not send the body.
        let then = match head.status {
            StatusCode::SWITCHING_PROTOCOLS => Then::WebSocket,
            _ if asked.keeps_alive && !self.program.is_waiting() => Then::Requests,
            _ => {
                headers.insert(CONNECTION, HeaderValue::from_static("close"));
                Then::Nothing
            }
        };
        let body = if has_body {
            body
        } else {
            Content::Own(Default::default())
        };
        let written = self
            .program
            .write_message(head::write_response(&head), body, is_chunked)
            .await;
        written
            .map(|()| then)
            .map_err(|_| ErrorKind::BrokenPipe.into())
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

    /// Also says whether the connection is new. It logs a failure itself.
    async fn connect(&mut self, destination: Destination) -> Result<(Server, bool), Denial> {
        if let Some(kept) = self.kept.take()
            && kept.destination == destination
            && kept.connection.is_idle().await
        {
            return Ok((kept, false));
        }
        let Destination { target, is_tls } = &destination;
        let dialled = match is_tls {
            true => self.gateway.dial(target, self.route).await?,
            false => self.gateway.dial_for_plain_http(target).await?,
        };
        let connection = match is_tls {
            true => {
                let stream = self
                    .gateway
                    .tls
                    .connect(&target.host, dialled.stream, false)
                    .await
                    .map_err(Denial::Failed);
                Connection::new(AllowUncleanEof(
                    stream.inspect_err(|denial| self.log(Some(target), denial))?,
                ))
            }
            false => Connection::new(dialled.stream),
        };
        let proxy = dialled.proxy.map(|proxy| proxy.authorization.clone());
        Ok((
            Server {
                destination,
                connection,
                proxy,
            },
            true,
        ))
    }

    fn log(&self, target: Option<&Target>, denial: &Denial) {
        self.gateway
            .log
            .denial("request", target, self.route, denial);
    }

    fn refuse(&self, target: Option<&Target>, denial: &Denial) -> Response<Content> {
        self.log(target, denial);
        message::refusal(denial, target)
    }
}

impl Server {
    /// The head of `call` for this connection: a server takes a path, and a proxy a whole URL.
    fn address(&self, call: &mut Call) -> io::Result<Vec<u8>> {
        let (headers, at) = (&mut call.head.headers, self.destination.target.to_string());
        headers
            .entry(HOST)
            .or_insert(at.parse().map_err(io::Error::other)?);
        if let Some(Some(login)) = &self.proxy {
            headers.insert(
                PROXY_AUTHORIZATION,
                login.parse().map_err(io::Error::other)?,
            );
        }
        let origin = self
            .proxy
            .as_ref()
            .map_or(String::new(), |_| format!("http://{at}"));
        Ok(head::write_request(
            &call.head,
            &[origin.into(), call.line.path_and_query()].concat(),
        ))
    }
}

/// Carries a WebSocket until both directions have ended.
async fn relay(program: &Connection, server: &Connection) -> io::Result<Then> {
    let copy = async |from: &Connection, to: &Connection| {
        let copied = to
            .write_message(
                Vec::new(),
                Incoming::on(from, Framing::UntilClose, false),
                false,
            )
            .await;
        to.shutdown().await;
        copied
    };
    let up = async {
        copy(program, server)
            .await
            .inspect(|()| in_flight::all_sent())
    };
    let relayed = crate::relay::both(up, copy(server, program)).await;
    relayed
        .map(|()| Then::Nothing)
        .map_err(|_| ErrorKind::BrokenPipe.into())
}
