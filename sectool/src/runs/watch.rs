//! `sectool watch`: denials as they happen, and the questions of `net.unlisted = "ask"`.

use super::{Contact, text};
use crate::output;
use nix::sys::termios::{FlushArg, tcflush};
use sandbox_events::control::{self, Claim, ControlSocket};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::error::Error;
use std::io::{self, BufRead, IsTerminal, Write};
use std::os::unix::net::UnixStream;
use std::process::ExitCode;
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::{Duration, Instant};

const LOOK_EVERY: Duration = Duration::from_millis(100);
const CHOICES: &str = "[o]nce, for this [r]un, or [n]o?";

/// Show the denials of your supervised runs as they happen, and answer their questions
#[derive(clap::Args)]
pub struct Args {
    /// Print each event as a line of JSON
    #[arg(long)]
    json: bool,
}

enum News {
    Found(i32, UnixStream),
    Event(i32, Value),
    /// A line of standard input. At its end there is none, and every answer is no.
    Typed(Option<String>),
}

struct Question {
    run: i32,
    event: Value,
    since: Instant,
}

struct Watcher {
    as_json: bool,
    runs: BTreeMap<i32, UnixStream>,
    /// The user sees only the first.
    questions: VecDeque<Question>,
    is_asking: bool,
    /// Has one line read. Nothing is read without a question, so a script can pipe its answers in.
    read_line: Sender<()>,
    is_reading: bool,
}

pub fn run(args: Args) -> Result<ExitCode, Box<dyn Error>> {
    let _known_to_runs = ControlSocket::of_watcher()?;
    let ((sender, news), (read_line, orders)) = (mpsc::channel(), mpsc::channel());
    let typed = sender.clone();
    thread::spawn(move || {
        for () in orders {
            let _ = typed.send(News::Typed(io::stdin().lines().next().and_then(Result::ok)));
        }
    });
    let mut watcher = Watcher {
        as_json: args.json,
        runs: BTreeMap::new(),
        questions: VecDeque::new(),
        is_asking: false,
        read_line,
        is_reading: false,
    };
    watcher.show(&json!({ "event": "watching" }), "watching; Ctrl-C ends it")?;
    let (mut known, mut next_look) = (BTreeSet::new(), Instant::now());
    loop {
        if next_look <= Instant::now() {
            let claims = control::runs()?;
            for claim in claims.difference(&known) {
                let (claim, sender) = (Claim::clone(claim), sender.clone());
                thread::spawn(move || follow(&claim, &sender));
            }
            (known, next_look) = (claims, Instant::now() + LOOK_EVERY);
        }
        if let Ok(news) = news.recv_timeout(LOOK_EVERY) {
            watcher.hear(news)?;
        }
        watcher.withdraw(
            |it| it.since.elapsed() > sandbox_events::TIME_TO_ANSWER,
            "no answer in time, so no",
        )?;
        watcher.ask()?;
    }
}

fn follow(claim: &Claim, sender: &Sender<News>) -> Option<()> {
    let Contact { about, events } = Contact::make(claim, None).ok()?;
    let stream = events.get_ref().try_clone().ok()?;
    sender.send(News::Found(claim.pid, stream)).ok()?;
    let events = events.lines().map_while(Result::ok);
    let events = events.filter_map(|line| serde_json::from_str(&line).ok());
    for event in [about]
        .into_iter()
        .chain(events)
        .chain([json!({ "event": "end" })])
    {
        sender.send(News::Event(claim.pid, event)).ok()?;
    }
    Some(())
}

impl Watcher {
    fn show(&self, event: &Value, words: &str) -> io::Result<()> {
        match self.as_json {
            true => output::json(event),
            false => output::text(&format!("{words}\n")),
        }
    }

    fn hear(&mut self, news: News) -> io::Result<()> {
        let (run, mut event) = match news {
            News::Found(run, stream) => {
                self.runs.insert(run, stream);
                return Ok(());
            }
            News::Typed(line) => return self.answer(line),
            News::Event(run, event) => (run, event),
        };
        event
            .as_object_mut()
            .map(|it| it.insert("run".into(), run.into()));
        let field = |key| text(&event, key);
        let words = match field("event").as_str() {
            "run" => {
                let unseen = match event["explains"] == true {
                    true => "",
                    false => "; without --explain, only its network denials show",
                };
                format!(
                    "{} runs in {}{unseen}",
                    field("program"),
                    field("directory")
                )
            }
            "denial" if event["harmless"] == true && !self.as_json => return Ok(()),
            "denial" => {
                let program = event["program"]
                    .is_string()
                    .then(|| field("program") + ": ");
                let [operation, target, reason] = ["operation", "target", "reason"].map(field);
                let program = program.unwrap_or_default();
                format!("denied {program}{operation} {target}: {reason}")
            }
            "question" => {
                let since = Instant::now();
                self.questions.push_back(Question { run, event, since });
                return Ok(());
            }
            "settled" => {
                let is_it = |it: &Question| it.run == run && it.event["id"] == event["id"];
                return self.withdraw(is_it, "answered elsewhere");
            }
            "end" => {
                self.runs.remove(&run);
                self.withdraw(|it| it.run == run, "the run has ended")?;
                "ended".into()
            }
            _ => return Ok(()),
        };
        self.show(&event, &format!("run {run}: {words}"))
    }

    fn withdraw(&mut self, is_over: impl Fn(&Question) -> bool, why: &str) -> io::Result<()> {
        if let Some(shown) = self
            .questions
            .front()
            .filter(|it| self.is_asking && is_over(it))
        {
            let event = json!({ "event": "withdrawn", "run": shown.run, "id": shown.event["id"] });
            self.show(&event, &format!("  {why}"))?;
            self.is_asking = false;
        }
        self.questions.retain(|question| !is_over(question));
        Ok(())
    }

    fn ask(&mut self) -> io::Result<()> {
        let Some(Question { run, event, .. }) = self.questions.front().filter(|_| !self.is_asking)
        else {
            return Ok(());
        };
        // What was typed earlier is no answer to this question.
        if io::stdin().is_terminal() {
            tcflush(io::stdin(), FlushArg::TCIFLUSH)?;
        }
        let target = text(event, "target");
        self.show(event, &format!("run {run}: connect to {target}: {CHOICES}"))?;
        self.is_asking = true;
        if !std::mem::replace(&mut self.is_reading, true) {
            self.read_line.send(()).map_err(io::Error::other)?;
        }
        Ok(())
    }

    fn answer(&mut self, line: Option<String>) -> io::Result<()> {
        self.is_reading = false;
        if !std::mem::take(&mut self.is_asking) {
            return Ok(());
        }
        let (answer, words) = match line.map(|it| it.trim().to_lowercase()).as_deref() {
            Some("o" | "once") => ("once", "allowed once"),
            Some("r" | "run") => ("run", "allowed for this run"),
            Some("n" | "no") | None => ("no", "refused"),
            // It is asked again.
            Some(_) => return Ok(()),
        };
        let Some(Question { run, event, .. }) = self.questions.pop_front() else {
            return Ok(());
        };
        if let Some(mut stream) = self.runs.get(&run) {
            // A run that has ended needs no answer.
            let _ = stream.write_all(format!("{} {answer}\n", event["id"]).as_bytes());
        }
        let (id, add) = (&event["id"], text(&event, "add"));
        let event =
            json!({ "event": "answer", "run": run, "id": id, "answer": answer, "add": add });
        self.show(&event, &format!("  {words}; to allow it always, add {add}"))
    }
}
