//! The loopback server. It does as little as it can, so that it hides none of the gateway's cost.

use crate::Result;
use crate::machine::field;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};

/// The most that is written or read at once.
pub const BLOCK: usize = 256 << 10;
static FILLER: [u8; BLOCK] = [0; BLOCK];

/// Serves one connection at a time for as long as this process lasts. Returns the port.
pub fn start() -> Result<u16> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let port = listener.local_addr()?.port();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            // The client notices, and fails.
            let _ = answer(&stream);
        }
    });
    Ok(port)
}

fn answer(stream: &TcpStream) -> io::Result<()> {
    let (head, size) = read_request(stream)?;
    send(stream, &head, size)
}

/// Reads a request for `/N` and its body. Returns the head of an answer with N bytes, and N.
pub fn read_request(stream: impl Read) -> io::Result<(String, usize)> {
    let mut reader = BufReader::new(stream);
    let head = read_head(&mut reader)?.to_lowercase();
    let length = field(&head, "content-length").and_then(|n| n.parse().ok());
    let length: usize = length.unwrap_or(0);
    let mut body = BufReader::with_capacity(length.min(BLOCK), reader);
    discard(&mut body, length)?;
    let size = head
        .split(['/', '?', ' '])
        .nth(2)
        .and_then(|n| n.parse().ok());
    let size: usize = size.ok_or(io::ErrorKind::InvalidData)?;
    let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {size}\r\nConnection: close\r\n\r\n");
    Ok((head, size))
}

/// Writes `head` and a body of `size` bytes. A short message is one write.
pub fn send(mut stream: impl Write, head: &str, size: usize) -> io::Result<()> {
    let first = size.min(BLOCK);
    stream.write_all(&[head.as_bytes(), &FILLER[..first]].concat())?;
    (first..size)
        .step_by(BLOCK)
        .try_for_each(|sent| stream.write_all(&FILLER[..BLOCK.min(size - sent)]))
}

/// Reads a body of `size` bytes.
pub fn discard(reader: &mut impl BufRead, size: usize) -> io::Result<()> {
    let mut received = 0;
    while received < size {
        let count = reader.fill_buf()?.len();
        if count == 0 {
            return Err(io::Error::other(format!(
                "the body ended at {received} of {size} bytes"
            )));
        }
        reader.consume(count);
        received += count;
    }
    Ok(())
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
