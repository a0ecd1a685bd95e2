//! The program whose traffic is measured. It keeps its own time, so start-up is not in the figure.

use crate::Result;
use crate::sample::median;
use crate::server::{BLOCK, discard, read_head, send};
use clap::{Args, ValueEnum};
use std::io::{self, BufReader, Write};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

const TRANSFER: usize = 256 << 20;
const CONNECTIONS: usize = 200;
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Args)]
pub struct Options {
    task: Task,
    route: Route,
    /// HOST:PORT
    server: String,
}

#[derive(Clone, Copy, ValueEnum)]
enum Task {
    /// Print the bytes per second of one large download
    Download,
    /// Print the bytes per second of one large upload
    Upload,
    /// Print the median seconds of a connection that fetches one byte
    Connections,
    /// Make this many connections, and keep all of them open to the end
    Hold100,
    Hold1000,
    /// Download and make connections, then print a line and wait for the end of the input
    Idle,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Route {
    /// Ignore the proxy variables
    Dial,
    /// Ask the proxy for a tunnel
    Connect,
    /// Send the proxy a whole URL
    Http,
}

pub fn run(options: Options) -> Result<()> {
    let first_hop = match options.route {
        Route::Dial => options.server.clone(),
        _ => std::env::var("HTTP_PROXY")?.replace("http://", ""),
    };
    let look_up = || -> Result<Client> {
        let address = first_hop.to_socket_addrs()?.next().ok_or("no address")?;
        Ok(Client {
            address,
            route: options.route,
            server: &options.server,
        })
    };
    match options.task {
        Task::Download => println!("{}", look_up()?.download()?),
        Task::Upload => println!("{}", look_up()?.upload()?),
        Task::Connections => println!("{}", look_up()?.connections()?),
        Task::Hold100 => look_up()?.hold(100)?,
        Task::Hold1000 => look_up()?.hold(1000)?,
        Task::Idle => {
            look_up()?.download()?;
            look_up()?.connections()?;
            println!("idle");
            io::copy(&mut io::stdin(), &mut io::sink())?;
        }
    }
    Ok(())
}

struct Client<'a> {
    address: SocketAddr,
    route: Route,
    server: &'a str,
}

impl Client<'_> {
    fn download(&self) -> Result<f64> {
        // The first connection is slower than the rest.
        self.exchange(0, 1)?;
        Ok(TRANSFER as f64 / self.exchange(0, TRANSFER)?)
    }

    fn upload(&self) -> Result<f64> {
        self.exchange(0, 1)?;
        Ok(TRANSFER as f64 / self.exchange(TRANSFER, 1)?)
    }

    fn connections(&self) -> Result<f64> {
        Ok(median(
            (0..CONNECTIONS)
                .map(|_| self.exchange(0, 1))
                .collect::<Result<_>>()?,
        ))
    }

    fn hold(&self, count: usize) -> Result<()> {
        let open = |_| {
            let mut reader = BufReader::with_capacity(256, TcpStream::connect(self.address)?);
            ask(
                &mut reader,
                &format!("CONNECT {} HTTP/1.1\r\n\r\n", self.server),
            )?;
            ask(&mut reader, "GET /0 HTTP/1.1\r\n\r\n").map(|()| reader)
        };
        (0..count).map(open).collect::<Result<Vec<_>>>().map(drop)
    }

    /// The seconds from making a socket to having closed it. In between, `sent` bytes go to the
    /// server and `size` bytes come back.
    fn exchange(&self, sent: usize, size: usize) -> Result<f64> {
        let server = self.server;
        let tunnel = format!("CONNECT {server} HTTP/1.1\r\nHost: {server}\r\n\r\n");
        let origin = if self.route == Route::Http {
            &format!("http://{server}")
        } else {
            ""
        };
        let request = format!(
            "POST {origin}/{size} HTTP/1.1\r\nHost: {server}\r\nContent-Length: {sent}\r\n\r\n"
        );

        let start = Instant::now();
        let stream = TcpStream::connect(self.address)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        let mut reader = BufReader::with_capacity(size.clamp(1024, BLOCK), stream);
        if self.route == Route::Connect {
            ask(&mut reader, &tunnel)?;
        }
        send(reader.get_ref(), &request, sent)?;
        expect_success(&mut reader)?;
        discard(&mut reader, size)?;
        drop(reader);
        Ok(start.elapsed().as_secs_f64())
    }
}

fn ask(reader: &mut BufReader<TcpStream>, request: &str) -> Result<()> {
    reader.get_mut().write_all(request.as_bytes())?;
    expect_success(reader)
}

fn expect_success(reader: &mut BufReader<TcpStream>) -> Result<()> {
    match read_head(reader)? {
        head if head.starts_with("HTTP/1.1 200 ") => Ok(()),
        head => Err(format!("the answer was {head:?}").into()),
    }
}
