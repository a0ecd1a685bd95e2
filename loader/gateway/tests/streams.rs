//! Forwarded HTTP that is more than one small request and response.
mod common;
use common::*;
use std::io::Write;

/// A request whose server answers `reply` and then echoes.
fn request(headers: &str, reply: &'static str) -> std::net::TcpStream {
    let port = server(move |mut stream| {
        head(&mut stream);
        stream.write_all(reply.as_bytes()).unwrap();
        let _ = std::io::copy(&mut &stream, &mut &stream);
    });
    send(
        proxy(&[format!("a.test:{port}")]),
        format!("GET http://a.test:{port}/ HTTP/1.1\r\n{headers}\r\n"),
    )
}

#[test]
fn a_websocket_upgrade_passes_and_no_other_does() {
    let reply = "HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n";
    let mut stream = request("Connection: Upgrade\r\nUpgrade: websocket\r\n", reply);
    assert!(head(&mut stream).contains(" 101 "));
    assert_eq!(finish(stream, b"frame"), b"frame");
    assert!(
        head(&mut request(
            "Connection: Upgrade\r\nUpgrade: h2c\r\n",
            reply
        ))
        .contains(" 502 ")
    );
}

#[test]
fn an_event_arrives_before_its_response_ends() {
    let mut stream = request(
        "",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nx\r\n\r\n",
    );
    assert!(head(&mut stream).contains(" 200 "));
    assert_eq!(head(&mut stream), "3\r\nx\r\n\r\n");
}
