//! Requests that the gateway sends by itself.

use crate::Gateway;
use crate::call::{Call, describe_body, read_response};
use crate::denial::Denial;
use crate::head;
use crate::http1::Connection;
use crate::limits::{STEP_TIMEOUT, within};
use crate::request_body::RequestBody;
use crate::target::Target;
use crate::tls_eof::AllowUncleanEof;
use hyper::http::response;
use hyper::{Method, Request, header};
use sandbox_events::Route;
use std::io;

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
