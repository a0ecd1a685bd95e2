//! The least that a relay does: the floor under a new connection. It checks nothing, and serves one
//! connection at a time.

use crate::Result;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::os::fd::AsFd;

/// Relays to the `server` port for as long as this process lasts. Returns its own port.
pub fn start(server: u16, takes_connect: bool) -> Result<u16> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let port = listener.local_addr()?.port();
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            // The client notices, and fails.
            let _ = relay(&client, server, takes_connect);
        }
    });
    Ok(port)
}

fn relay(mut client: &TcpStream, server: u16, takes_connect: bool) -> io::Result<()> {
    let mut buffer = [0; 1024];
    if takes_connect && client.read(&mut buffer)? == 0 {
        return Ok(());
    }
    let server = &TcpStream::connect((Ipv4Addr::LOCALHOST, server))?;
    if takes_connect {
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    }
    let mut ways = vec![(client, server), (server, client)];
    while !ways.is_empty() {
        let sources = ways.iter().map(|way| way.0.as_fd());
        let mut polled = Vec::from_iter(sources.map(|fd| PollFd::new(fd, PollFlags::POLLIN)));
        poll(&mut polled, PollTimeout::NONE)?;
        let ready = polled.iter().position(|fd| fd.any() == Some(true));
        let ready = ready.ok_or(io::ErrorKind::TimedOut)?;
        let (mut from, mut to) = ways[ready];
        match from.read(&mut buffer)? {
            0 => ways.remove(ready).1.shutdown(Shutdown::Write)?,
            count => to.write_all(&buffer[..count])?,
        }
    }
    Ok(())
}
