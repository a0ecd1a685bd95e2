//! psql, which knows no proxy, and a server that speaks just enough of PostgreSQL's protocol.

use crate::*;
use harness::*;
use std::io::{self, Read, Write};
use std::net::TcpStream;

/// Reads a message's length, and the rest of it.
fn rest(mut stream: &TcpStream) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut body = vec![0; u32::from_be_bytes(length) as usize - 4];
    stream.read_exact(&mut body).map(|()| body)
}

fn answer(mut stream: TcpStream) -> io::Result<()> {
    // The short messages ask for encryption.
    while rest(&stream)?.len() == 4 {
        stream.write_all(b"N")?;
    }
    stream.write_all(b"R\0\0\0\x08\0\0\0\0Z\0\0\0\x05I")?;
    stream.read_exact(&mut [0])?;
    rest(&stream)?;
    stream.write_all(b"C\0\0\0\x0bLISTEN\0Z\0\0\0\x05I")?;
    stream.read_to_end(&mut Vec::new()).map(drop)
}

#[test]
fn psql_reaches_a_listed_database() {
    check(NETWORK, |world| {
        let port = web::serve("127.0.0.1", answer);
        // Debian's psql is a Perl script that looks for its clusters in /etc.
        let psql = |policy: &str| {
            let policy = format!("{policy}\nfs.read = ['/etc/postgresql-common', '/etc/perl']");
            world.require("psql").under(&policy)
        };
        let command = |host: &str| format!("psql -X -U me -h {host} -p {port} -c listen");
        for (run, _) in in_both_columns(psql(&format!("net.allow = '127.0.0.1:{port}'"))) {
            run.words(&command("127.0.0.1"))
                .output()
                .assert_stdout("LISTEN");
        }
        for (run, has_namespace) in in_both_columns(psql(&allowing(port))) {
            run.clone()
                .words(&command("127.0.0.1"))
                .output()
                .assert_status(2);
            if has_namespace {
                run.words(&command("api.test"))
                    .output()
                    .assert_stdout("LISTEN");
            }
        }
    });
}
