//! A request between its reading and its sending, and the reading of its answer.

use crate::denial::Denial;
use crate::head;
use crate::http1::Connection;
use crate::incoming::Incoming;
use crate::path;
use crate::request_body::RequestBody;
use crate::request_target::RequestTarget;
use crate::target::Target;
use hyper::Method;
use hyper::header::{self, HeaderMap};
use hyper::http::{request, response};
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

pub fn describe_body(headers: &mut HeaderMap, kind: &'static str, length: usize) {
    headers.remove(header::TRANSFER_ENCODING);
    headers.insert(header::CONTENT_TYPE, header::HeaderValue::from_static(kind));
    headers.insert(header::CONTENT_LENGTH, length.into());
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
