//! The run's side of the control protocol: what it tells `sectool ps` and `watch`, and the
//! connections that wait for the user's approval.
//!
//! It sends JSON lines: one `run` event, then `denial`, `question` and `settled` events. It reads
//! lines of a question's number and `once`, `run` or `no`. To a line of `allow` and an entry of
//! `net.allow`, a run of `sectool run` answers with an `allowed` event.

use super::messages::{FromGateway, ToGateway};
use nix::sys::socket::{MsgFlags, send};
use policy_format::Rule;
use policy_format::net::Endpoint;
use policy_format::text::{escape, quote};
use sandbox_enforce::Job;
use sandbox_events::{TIME_TO_ANSWER, control, json_line};
use sandbox_plan::Plan;
use sandbox_sys::channel::Channel;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io::{BufRead, BufReader};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// A program must not be able to bury the user in questions.
const MAX_QUESTIONS: usize = 16;
/// How many denials a watcher is told that happened before it came.
const RECENT: usize = 20;

#[derive(Clone)]
pub struct ApprovalQueue(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    callers: Vec<Arc<UnixStream>>,
    recent: VecDeque<String>,
    questions: BTreeMap<u64, Question>,
    asked: u64,
    allowed: BTreeSet<Endpoint>,
    /// Set if the run takes hosts from `sectool allow`.
    gateway: Option<Arc<Channel<ToGateway, FromGateway>>>,
}

/// A connection that waits in the gateway. Dropping this refuses it.
pub struct Waiting {
    gateway: Arc<Channel<ToGateway, FromGateway>>,
    number: u64,
    since: Instant,
    is_allowed: bool,
}

impl Waiting {
    pub fn new(gateway: Arc<Channel<ToGateway, FromGateway>>, number: u64) -> Waiting {
        Waiting {
            gateway,
            number,
            since: Instant::now(),
            is_allowed: false,
        }
    }

    fn allow(mut self) {
        self.is_allowed = true;
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        // The run ends when its gateway does.
        let _ = self
            .gateway
            .send(&ToGateway::Answer(self.number, self.is_allowed));
    }
}

struct Question {
    entry: Endpoint,
    line: String,
    waiting: Vec<Waiting>,
}

impl ApprovalQueue {
    pub fn new(gateway: Option<Arc<Channel<ToGateway, FromGateway>>>) -> ApprovalQueue {
        ApprovalQueue(Arc::new(Mutex::new(State {
            gateway,
            ..State::default()
        })))
    }

    pub fn confirm(&self, entry: &Endpoint) {
        let line = json_line("allowed", &[("target", Some(quote(&entry.to_string())))]);
        self.state().broadcast(&line);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn broadcast(&self, line: &str) {
        let mut state = self.state();
        state.broadcast(line);
        if state.recent.len() == RECENT {
            state.recent.pop_front();
        }
        state.recent.push_back(line.into());
    }

    pub fn ask(&self, entry: Endpoint, connection: Waiting) {
        let mut state = self.state();
        if state.allowed.contains(&entry) {
            return connection.allow();
        }
        state.forget_lapsed();
        if let Some(same) = state.questions.values_mut().find(|it| it.entry == entry) {
            return same.waiting.push(connection);
        }
        if state.questions.len() == MAX_QUESTIONS || !control::is_watched() {
            return;
        }
        state.asked += 1;
        let (id, waiting) = (state.asked, vec![connection]);
        let fields = [
            ("id", Some(id.to_string())),
            ("target", Some(quote(&entry.to_string()))),
            ("add", Some(quote(&Rule::Allow(entry.clone()).to_string()))),
        ];
        let line = json_line("question", &fields);
        state.broadcast(&line);
        let question = Question {
            entry,
            line,
            waiting,
        };
        state.questions.insert(id, question);
    }

    /// Forgets the connection of this number.
    pub fn withdraw(&self, number: u64) {
        for question in self.state().questions.values_mut() {
            question.waiting.retain(|it| it.number != number);
        }
    }

    /// Tells a caller what it has missed, and listens to it on a thread of its own.
    pub fn admit(&self, stream: UnixStream, plan: &Plan, job: &Job, started: Instant) {
        let (queue, stream, mut state) = (self.clone(), Arc::new(stream), self.state());
        state.forget_lapsed();
        let questions = state.questions.values().map(|question| &question.line);
        let missed = state.recent.iter().chain(questions).map(String::as_str);
        let opening = greeting(plan, job, started) + &missed.collect::<String>();
        if stream.set_nonblocking(false).is_ok() && write(&stream, &opening) {
            state.callers.push(stream.clone());
            // Without a thread it cannot answer, which means no.
            let _ = std::thread::Builder::new().spawn(move || queue.listen(&stream));
        }
    }

    fn listen(&self, stream: &Arc<UnixStream>) {
        for line in BufReader::new(&**stream).lines().map_while(Result::ok) {
            if let Some((Ok(id), answer)) = line.split_once(' ').map(|(id, it)| (id.parse(), it)) {
                self.state().settle(id, answer);
            } else if let Some(Ok(entry)) = line.strip_prefix("allow ").map(str::parse) {
                let gateway = self.state().gateway.clone();
                let _ = gateway.map(|it| it.send(&ToGateway::Allow(entry)));
            }
        }
        (self.state().callers).retain(|other| !Arc::ptr_eq(other, stream));
        // A watcher may be about to call. One that is ending seems to be there a moment longer.
        loop {
            let mut state = self.state();
            state.forget_lapsed();
            if !state.callers.is_empty() || state.questions.is_empty() {
                return;
            } else if !control::is_watched() {
                return state.questions.clear();
            }
            drop(state);
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

impl State {
    /// A caller that does not keep up is dropped.
    fn broadcast(&mut self, line: &str) {
        self.callers.retain(|stream| write(stream, line));
    }

    fn settle(&mut self, id: u64, answer: &str) {
        let Some(question) = self.questions.remove(&id) else {
            return;
        };
        self.broadcast(&json_line("settled", &[("id", Some(id.to_string()))]));
        if matches!(answer, "once" | "run") {
            question.waiting.into_iter().for_each(Waiting::allow);
        }
        if answer == "run" {
            self.allowed.insert(question.entry);
        }
    }

    fn forget_lapsed(&mut self) {
        self.questions.retain(|_, question| {
            question
                .waiting
                .retain(|it| it.since.elapsed() < TIME_TO_ANSWER);
            !question.waiting.is_empty()
        });
    }
}

fn write(stream: &UnixStream, text: &str) -> bool {
    let flags = MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_NOSIGNAL;
    let is_whole = send(stream.as_raw_fd(), text.as_bytes(), flags) == Ok(text.len());
    if !is_whole {
        let _ = stream.shutdown(Shutdown::Both);
    }
    is_whole
}

fn greeting(plan: &Plan, job: &Job, started: Instant) -> String {
    let name = (plan.policy.name()).map(|it| format!("\"{}\"", policy_format::text::JsonText(it)));
    let fields = [
        ("name", name),
        ("program", Some(quote(&escape(&job.command[0])))),
        ("directory", Some(quote(&escape(&plan.cwd)))),
        ("seconds", Some(started.elapsed().as_secs().to_string())),
        ("asks", Some(plan.network.asks.to_string())),
        ("adjustable", Some(plan.network.is_adjustable.to_string())),
        ("explains", Some(plan.is_explained.to_string())),
    ];
    json_line("run", &fields)
}
