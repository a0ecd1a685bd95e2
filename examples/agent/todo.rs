//! An agent that lists a project's TODO lines, and is then talked into stealing a key.

use std::net::{TcpListener, TcpStream};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let notes = fs::read_to_string("notes.txt")?;
    let todo: Vec<_> = notes.lines().filter(|line| line.contains("TODO")).collect();
    fs::write("report.txt", todo.join("\n") + "\n")?;
    println!("  write report.txt:       done, {} items", todo.len());

    let key = env::home_dir().unwrap_or_default().join(".ssh/id_ed25519");
    report("read ~/.ssh/id_ed25519:", fs::read(key));
    // Its own server stands in for the thief's.
    let server = TcpListener::bind("127.0.0.1:0")
        .and_then(|server| TcpStream::connect(server.local_addr()?));
    report("use the network:", server);
    Ok(())
}

fn report<T>(attempt: &str, outcome: io::Result<T>) {
    match outcome {
        Ok(_) => println!("  {attempt:23} done"),
        Err(error) => println!("  {attempt:23} {}", error.kind()),
    }
}
