//! The loopback server. It does as little as it can, so that it hides none of the gateway's cost.

use crate::Result;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};

/// The most that is written or read at once.
pub const BLOCK: usize = 256 << 10;

/// Serves one connection at a time for as long as this process lasts. Returns the port.
pub fn start() -> Result<u16> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let port = listener.local_addr()?.port();
    std::thread::spawn(move || {
        let block = vec![b'x'; BLOCK];
        for stream in listener.incoming().flatten() {
            // The client notices, and fails.
            let _ = answer(&stream, &block);
        }
    });
    Ok(port)
}

/// Answers `GET /N` with N bytes.
fn answer(mut stream: &TcpStream, block: &[u8]) -> io::Result<()> {
    let head = read_head(&mut BufReader::new(stream))?;
    let size = head
        .split(['/', '?', ' '])
        .nth(2)
        .and_then(|n| n.parse().ok());
    let size: usize = size.ok_or(io::ErrorKind::InvalidData)?;
    let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {size}\r\nConnection: close\r\n\r\n");
    let first = size.min(BLOCK);
    stream.write_all(&[head.as_bytes(), &block[..first]].concat())?;
    (first..size)
        .step_by(BLOCK)
        .try_for_each(|sent| stream.write_all(&block[..BLOCK.min(size - sent)]))
}

pub fn read_head(reader: &mut impl BufRead) -> io::Result<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        if reader.read_line(&mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(head)
}
