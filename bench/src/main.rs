//! The benchmark. `bench/run` builds it and gives it its directories.
#![forbid(unsafe_code)]

mod brokered;
mod chart;
mod client;
mod everyday;
mod files;
mod gateway;
mod git;
mod inspected;
mod lab;
mod machine;
mod memory;
mod programs;
mod recording;
mod report;
mod review;
mod sample;
mod scaling;
mod server;
mod stamping;
mod startup;

use clap::{Args, Parser, ValueEnum};
use lab::Lab;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

#[derive(Parser)]
enum Role {
    /// Measure, and print the table
    Run(Options),
    /// Be the program that talks to the server
    Client(client::Options),
    /// Be the program that makes many calls on files
    Calls { count: usize },
    /// Be the program that talks over TLS
    Tls { task: inspected::Task, port: u16 },
    /// Run a command once, and print the seconds that it took
    Time {
        program: PathBuf,
        args: Vec<PathBuf>,
    },
    /// Run a command once, and print the most bytes that it had resident
    Peak {
        program: PathBuf,
        args: Vec<PathBuf>,
    },
}

#[derive(Args)]
struct Options {
    /// The directory that holds sandbox-load and sectool
    #[arg(long)]
    binaries: PathBuf,
    /// The directory that holds node and sandbox-runtime
    #[arg(long)]
    peers: PathBuf,
    /// An empty directory for programs and projects
    #[arg(long)]
    files: PathBuf,
    /// An empty directory to be every run's TMPDIR
    #[arg(long)]
    temp: PathBuf,
    /// The page that holds the table
    #[arg(long)]
    page: PathBuf,
    /// Run all sections, and replace the page's table and the chart
    #[arg(long, conflicts_with = "sections")]
    write: bool,
    /// All of them, if none is named
    sections: Vec<Section>,
}

#[derive(Clone, PartialEq, ValueEnum)]
enum Section {
    Startup,
    Files,
    Broker,
    Guards,
    Everyday,
    Record,
    Programs,
    Gateway,
    Inspected,
    Memory,
    Review,
    Stamping,
    // This one comes last, and its rows stay out of the page.
    Scaling,
}

fn main() -> ExitCode {
    let outcome = match Role::parse() {
        Role::Run(options) => run(&options),
        Role::Client(options) => client::run(options).map(|()| ExitCode::SUCCESS),
        Role::Calls { count } => recording::make_calls(count).map(|()| ExitCode::SUCCESS),
        Role::Tls { task, port } => inspected::client(task, port).map(|()| ExitCode::SUCCESS),
        Role::Time { program, args } => sample::time(Command::new(program).args(args)).map(print),
        Role::Peak { program, args } => sample::peak(Command::new(program).args(args)).map(print),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("sandbox-bench: {error}");
        ExitCode::from(2)
    })
}

fn print(figure: f64) -> ExitCode {
    println!("{figure}");
    ExitCode::SUCCESS
}

fn run(options: &Options) -> Result<ExitCode> {
    let machine = machine::describe()?;
    let lab = Lab::enter(
        &options.binaries,
        &options.peers,
        &options.files,
        &options.temp,
    )?;
    let is_wanted =
        |section: &&Section| options.sections.is_empty() || options.sections.contains(section);
    let (mut rows, mut published) = (Vec::new(), 0);
    for section in Section::value_variants().iter().filter(is_wanted) {
        rows.extend(match section {
            Section::Startup => startup::measure(&lab)?,
            Section::Files => files::measure(&lab)?,
            Section::Broker => brokered::measure(&lab)?,
            Section::Guards => git::measure(&lab)?,
            Section::Gateway => gateway::measure(&lab)?,
            Section::Inspected => inspected::measure(&lab)?,
            Section::Everyday => everyday::measure(&lab)?,
            Section::Record => recording::measure(&lab)?,
            Section::Programs => programs::measure(&lab)?,
            Section::Memory => memory::measure(&lab)?,
            Section::Review => review::measure(&lab)?,
            Section::Stamping => stamping::measure(&lab)?,
            Section::Scaling => scaling::measure(&lab)?,
        });
        if *section != Section::Scaling {
            published = rows.len();
        }
    }
    let text = |rows| format!("{machine}\n\n{}", report::table(rows));
    print!("{}", text(&rows));
    if options.write {
        report::write(&options.page, &text(&rows[..published]))?;
        std::fs::write(
            options.page.with_file_name("startup.svg"),
            chart::svg(&rows),
        )?;
    }
    Ok(u8::from(rows.iter().any(report::Row::is_missed)).into())
}
