//! HTTP/2 and gRPC, where the program and the server both speak it. Each stream is judged as a request.

use crate::call::{Call, Destination};
use crate::denial::Denial;
use crate::http1::Stream;
use crate::incoming::Incoming;
use crate::inspect::{self, Verdict};
use crate::limits::MAX_HEAD;
use crate::message::{self, Content};
use crate::request_body::RequestBody;
use crate::request_target::RequestTarget;
use crate::target::Target;
use crate::{Gateway, in_flight};
use hyper::client::conn::http2::SendRequest;
use hyper::header::HOST;
use hyper::{Method, Request, Response, Uri};
use hyper_util::rt::{TokioExecutor, TokioIo};
use sandbox_events::Route;
use std::io;
use std::sync::Arc;

/// How much of a stream's body, and of a connection's, may wait in the gateway.
const STREAM_WINDOW: u32 = 2 << 20;
const CONNECTION_WINDOW: u32 = 16 << 20;
const MAX_STREAMS: u32 = 2048;

/// Both streams have agreed on HTTP/2. It ends when either does, so that the program connects anew.
pub async fn serve(
    gateway: Arc<Gateway>,
    client: impl Stream,
    server: impl Stream,
    target: Target,
    route: Route,
) -> io::Result<()> {
    let handshake = hyper::client::conn::http2::Builder::new(TokioExecutor::new())
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_header_list_size(MAX_HEAD as u32)
        .handshake(TokioIo::new(server));
    let (sender, to_server) = handshake.await.map_err(io::Error::other)?;
    let service = hyper::service::service_fn(move |request| {
        let (gateway, sender, target) = (gateway.clone(), sender.clone(), target.clone());
        async move {
            let answered = answer(&gateway, sender, request, &target, route).await;
            answered.unwrap_or_else(|denial| {
                gateway.log.denial("request", Some(&target), route, &denial);
                Ok(message::refusal(&denial, Some(&target)))
            })
        }
    });
    let from_client = hyper::server::conn::http2::Builder::new(TokioExecutor::new())
        .auto_date_header(false)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_concurrent_streams(MAX_STREAMS)
        .max_header_list_size(MAX_HEAD as u32)
        .serve_connection(TokioIo::new(client), service);
    // A client of HTTP/2 that leaves early cancels its requests, so there is nothing to deliver.
    in_flight::all_sent();
    let mut from_client = std::pin::pin!(from_client);
    tokio::select! {
        served = &mut from_client => served,
        _ = to_server => {
            from_client.as_mut().graceful_shutdown();
            from_client.await
        }
    }
    .map_err(io::Error::other)
}

/// The inner error resets the stream with the server's own reason, which tells whether to try again.
async fn answer(
    gateway: &Arc<Gateway>,
    mut sender: SendRequest<RequestBody>,
    request: Request<hyper::body::Incoming>,
    target: &Target,
    route: Route,
) -> Result<hyper::Result<Response<Content>>, Denial> {
    let (mut head, body) = request.into_parts();
    if head.method == Method::CONNECT {
        return Err(Denial::Malformed(
            "request: CONNECT is not carried over HTTP/2",
        ));
    }
    message::strip_hop_by_hop(&mut head.headers);
    let line = RequestTarget::parse(head.uri.to_string().as_bytes()).map_err(Denial::Malformed)?;
    let destination = Destination {
        target: target.clone(),
        is_tls: true,
    };
    let mut call = Call {
        destination,
        route,
        head,
        line,
        body: Incoming::Http2(body).into(),
    };
    let aftercare = match inspect::judge(gateway, &mut call).await? {
        Verdict::Send(aftercare) => aftercare,
        Verdict::Answered(response) => return Ok(Ok(response)),
    };
    let Call {
        mut head,
        line,
        body,
        ..
    } = call;
    let authority = line
        .origin
        .as_ref()
        .map_or(target.to_string().into(), |it| it.authority.clone());
    let uri = [b"https://", &authority[..], &line.path_and_query()].concat();
    head.uri = Uri::try_from(uri).map_err(io::Error::other)?;
    head.headers.remove(HOST);
    let response = sender.send_request(Request::from_parts(head, body)).await;
    Ok(response
        .map(Response::into_parts)
        .map(|(head, body)| aftercare.apply(gateway, head, Incoming::Http2(body))))
}
