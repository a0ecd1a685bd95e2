//! A gateway and its servers, all on loopback.
#![allow(dead_code, reason = "each test file uses a part")]

use sandbox_gateway::{Config, Gateway, Sockets};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::{thread, time::Duration};

pub fn listener() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

pub fn server(serve: impl Fn(TcpStream) + Clone + Send + 'static) -> u16 {
    let (listener, port) = listener();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let serve = serve.clone();
            thread::spawn(move || serve(stream));
        }
    });
    port
}

pub fn echo() -> u16 {
    server(|stream| drop(std::io::copy(&mut &stream, &mut &stream)))
}

/// `a.test` and `b.test` are pinned to loopback.
pub fn config(allow: &[String]) -> Config {
    let pin = |name: &str| (name.parse().unwrap(), [127, 0, 0, 1].into());
    let allow = allow.iter().map(|entry| entry.parse().unwrap()).collect();
    Config {
        allow,
        resolve: vec![pin("a.test"), pin("b.test")],
        ..Config::default()
    }
}

pub fn gateway(allow: &[String]) -> Gateway {
    Gateway::with_env(config(allow), &|_| None).unwrap()
}

/// Gives the proxy's port.
pub fn start(gateway: Gateway, sockets: Sockets) -> u16 {
    let (proxy, port) = listener();
    thread::spawn(move || {
        gateway.serve(Sockets {
            proxy: Some(proxy),
            ..sockets
        })
    });
    port
}

pub fn proxy(allow: &[String]) -> u16 {
    start(gateway(allow), Sockets::default())
}

pub fn send(port: u16, bytes: impl AsRef<[u8]>) -> TcpStream {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream
        .set_read_timeout(Some(Duration::from_secs(60)))
        .unwrap();
    stream.write_all(bytes.as_ref()).unwrap();
    stream
}

pub fn head(stream: &mut impl Read) -> String {
    let (mut head, mut byte) = (Vec::new(), [0]);
    while !head.ends_with(b"\r\n\r\n") && stream.read_exact(&mut byte).is_ok() {
        head.extend(byte);
    }
    String::from_utf8(head).unwrap()
}

pub fn tunnel(proxy: u16, host: &str, port: u16) -> TcpStream {
    let mut stream = send(proxy, format!("CONNECT {host}:{port} HTTP/1.1\r\n\r\n"));
    assert!(head(&mut stream).starts_with("HTTP/1.1 200"));
    stream
}

/// Sends `bytes`, half-closes, and gives all that comes back.
pub fn finish(mut stream: TcpStream, bytes: &[u8]) -> Vec<u8> {
    let (mut writer, mut answer) = (stream.try_clone().unwrap(), Vec::new());
    thread::scope(|scope| {
        scope.spawn(move || {
            writer
                .write_all(bytes)
                .and(writer.shutdown(std::net::Shutdown::Write))
        });
        stream.read_to_end(&mut answer).unwrap();
    });
    answer
}
