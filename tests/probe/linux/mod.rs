//! The probe's modes, and the dispatch of one operation.

mod files;
mod namespaces;
mod network;
mod process;
mod shell;
#[allow(unsafe_code)]
mod sys;
mod syscalls;
mod terminal;

use nix::errno::Errno;
use std::os::unix::process::CommandExt;
use std::process::{Command, exit};
use std::{env, io};

/// What a module makes of an operation: `None` if it is not one of its own.
type Attempt = io::Result<Option<String>>;

const MODULES: [fn(&[&str]) -> Attempt; 6] = [
    files::attempt,
    namespaces::attempt,
    network::attempt,
    process::attempt,
    syscalls::attempt,
    terminal::attempt,
];

pub fn main() {
    if env::args_os().nth(1).is_some_and(|mode| mode == "--args") {
        return println!("{:?}", env::args_os().collect::<Vec<_>>());
    }
    let args: Vec<String> = env::args().skip(1).collect();
    let args: Vec<&str> = args.iter().map(String::as_str).collect();
    match args[..] {
        ["--serve"] => {
            println!("ready");
            for line in io::stdin().lines().map_while(Result::ok) {
                report(&line);
            }
        }
        ["--after", operations, ref command @ ..] => {
            for operation in operations.split(';') {
                if let Err(error) = attempt(operation) {
                    misuse(&format!("{operation}: {error}"));
                }
            }
            exec(command);
        }
        ["--shell", ref command @ ..] => shell::run(command).expect("job control"),
        ["--foreground", ref command @ ..] => {
            shell::take_terminal().expect("taking the terminal");
            exec(command);
        }
        _ => args.join(" ").split(';').for_each(report),
    }
}

fn report(operation: &str) {
    let answer = match attempt(operation) {
        Ok(value) if value.is_empty() => "ok".to_owned(),
        Ok(value) => format!("ok {}", value.trim_end().replace('\n', "\\n")),
        Err(error) => match error.raw_os_error() {
            Some(code) => format!("{:?}", Errno::from_raw(code)),
            None => format!("error {error}"),
        },
    };
    println!("{} => {answer}", operation.trim());
}

fn attempt(operation: &str) -> io::Result<String> {
    let words: Vec<String> = operation.split_whitespace().map(expand).collect();
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    for module in MODULES {
        if let Some(value) = module(&words)? {
            return Ok(value);
        }
    }
    misuse(&format!("unknown operation `{operation}`"))
}

fn expand(word: &str) -> String {
    let (head, rest) = word.split_at(word.find('/').unwrap_or(word.len()));
    let name = match head.strip_prefix('$') {
        Some(name) => name,
        None if head == "~" => "HOME",
        None => return word.to_owned(),
    };
    env::var(name).unwrap_or_else(|_| misuse(&format!("${name} is not set"))) + rest
}

fn exec(command: &[&str]) -> ! {
    let error = Command::new(command[0]).args(&command[1..]).exec();
    misuse(&format!("{}: {error}", command[0]))
}

/// Ends the probe for a fault of the test, so that it cannot pass for a denial.
fn misuse(message: &str) -> ! {
    eprintln!("probe: {message}");
    exit(99)
}

fn parse<T: std::str::FromStr>(word: &str) -> T {
    word.parse()
        .unwrap_or_else(|_| misuse(&format!("cannot parse `{word}`")))
}

/// The answer of an operation that has nothing to show.
fn done<T>(_: T) -> String {
    String::new()
}
