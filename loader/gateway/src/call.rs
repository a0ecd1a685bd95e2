//! A request between its reading and its sending, and requests that the gateway sends by itself.

use crate::Gateway;
use crate::denial::Denial;
use crate::head;
use crate::http1::Connection;
use crate::incoming::Incoming;
use crate::limits::{STEP_TIMEOUT, within};
use crate::path;
use crate::request_body::RequestBody;
use crate::request_target::RequestTarget;
use crate::target::Target;
use crate::tls_eof::AllowUncleanEof;
use hyper::header::{self, HeaderMap};
use hyper::http::{request, response};
use hyper::{Method, Request};
use sandbox_events::Route;
use std::io;
use std::time::Duration;

/// Where a request goes.
#[derive(Clone, PartialEq)]
pub struct Destination {
    pub target: Target,
    /// Whether it leaves by verified TLS. Then, and only then, it gets secrets.
    pub is_tls: bool,
}

pub struct Call {
    pub destination: Destination,
    pub route: Route,
    pub head: request::Parts,
    pub line: RequestTarget,
    pub body: RequestBody,
}

impl Call {
    pub fn is_reading(&self) -> bool {
        [Method::GET, Method::HEAD].contains(&self.head.method)
    }

    /// There is none if servers would disagree on it.
    pub fn normal_path(&self) -> Option<String> {
        str::from_utf8(&self.line.path)
            .ok()
            .and_then(path::normalise)
    }

    /// Reads the whole body, which must be as the server would read it.
    pub async fn read_body(&mut self) -> Result<&[u8], Denial> {
        if self.head.headers.contains_key(header::CONTENT_ENCODING) {
            return Err(Denial::Unreadable(
                "with a compressed body that must be judged",
            ));
        }
        self.head.headers.remove(header::EXPECT);
        self.body.read_all().await
    }

    /// The server gets what was judged, in the gateway's own spelling.
    pub fn replace_body(&mut self, kind: &'static str, bytes: Vec<u8>) {
        describe_body(&mut self.head.headers, kind, bytes.len());
        self.body = bytes.into();
    }
}

fn describe_body(headers: &mut HeaderMap, kind: &'static str, length: usize) {
    headers.remove(header::TRANSFER_ENCODING);
    headers.insert(header::CONTENT_TYPE, header::HeaderValue::from_static(kind));
    headers.insert(header::CONTENT_LENGTH, length.into());
}

/// A POST with the headers and the path of a program's request, whose answer the gateway reads itself.
pub struct Post {
    target: Target,
    route: Route,
    path: Vec<u8>,
    request: Request<Vec<u8>>,
}

impl Post {
    pub fn like(call: &Call, kind: &'static str, body: Vec<u8>) -> Result<Post, Denial> {
        let (target, mut headers) = (call.destination.target.clone(), call.head.headers.clone());
        call.destination
            .is_tls
            .then_some(())
            .ok_or(Denial::Unreadable("there without TLS"))?;
        describe_body(&mut headers, kind, body.len());
        [
            header::ACCEPT_ENCODING,
            header::TE,
            header::CONNECTION,
            header::UPGRADE,
        ]
        .iter()
        .for_each(|it| _ = headers.remove(it));
        let host = target.to_string();
        headers.insert(
            header::HOST,
            host.trim_end_matches(":443")
                .parse()
                .map_err(io::Error::other)?,
        );
        let mut request = Request::new(body);
        (*request.method_mut(), *request.headers_mut()) = (Method::POST, headers);
        Ok(Post {
            target,
            route: call.route,
            path: call.line.path.clone(),
            request,
        })
    }

    pub async fn send(self, gateway: &Gateway) -> Result<(response::Parts, Vec<u8>), Denial> {
        let server = gateway.dial(&self.target, self.route).await?.stream;
        let stream = gateway
            .tls
            .connect(&self.target.host, server, false)
            .await?;
        let (server, (request, body)) = (
            Connection::new(AllowUncleanEof(stream)),
            self.request.into_parts(),
        );
        let exchange = async {
            server
                .write(&[head::write_request(&request, &self.path), body].concat())
                .await?;
            let (head, body) = read_response(&server, &request.method, None).await?;
            let mut body = RequestBody::from(body);
            let bytes = body
                .read_all()
                .await
                .map_err(|_| io::Error::other("its answer is cut short, or too long"))?;
            Ok((head, bytes.into()))
        };
        Ok(within(STEP_TIMEOUT, exchange).await?)
    }
}

/// How long a server gets to answer `Expect: 100-continue`. Some ignore it and wait for the body.
const CONTINUE_TIMEOUT: Duration = Duration::from_secs(1);

/// The final response to a request with this `method`. A `program` that waits is told to continue.
pub async fn read_response(
    server: &Connection,
    method: &Method,
    program: Option<&Connection>,
) -> io::Result<(response::Parts, Incoming)> {
    let malformed = |_| {
        io::Error::new(
            io::ErrorKind::InvalidData,
            "the server's response is malformed",
        )
    };
    loop {
        let waiting = program.filter(|it| it.is_waiting());
        let reading = server.read_head(head::parse_response);
        let read = match waiting {
            Some(_) => tokio::time::timeout(CONTINUE_TIMEOUT, reading).await.ok(),
            None => Some(reading.await),
        };
        match (read.transpose()?.transpose().map_err(malformed)?, waiting) {
            (Some(head), _) if !head.status.is_informational() || head.status == 101 => {
                let framing = head::response_framing(method, &head).map_err(malformed)?;
                return Ok((head, Incoming::on(server, framing, false)));
            }
            (head, Some(program)) if head.as_ref().is_none_or(|it| it.status == 100) => {
                program.let_continue().await?
            }
            _ => {}
        }
    }
}
