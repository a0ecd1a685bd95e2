//! The supervisor's messages and its log. A reader that has stopped must not keep a run past
//! `limits.wall_time`, so with that limit a thread does the writing, and is given up on in time.

use crate::log::Log;
use sandbox_plan::error::{Result, Step, tell};
use std::cell::RefCell;
use std::fs::File;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// How long a write may take once the run's time is up.
const GRACE: Duration = Duration::from_millis(500);

enum Write {
    Message(String),
    Record(String),
    EndOfLog,
}

pub struct Output(RefCell<Mode>);

enum Mode {
    Direct(Option<Log>),
    Timed(Writer),
    /// A write has outlasted the limit.
    Abandoned,
}

struct Writer {
    writes: Sender<Write>,
    done: Receiver<()>,
    thread: JoinHandle<()>,
    deadline: Instant,
}

impl Output {
    /// With a `deadline` this starts a thread, so it comes after the last fork.
    pub fn new(log: Option<&File>, deadline: Option<Instant>) -> Result<Output> {
        let log = log.map(File::try_clone).transpose().step("open the log")?;
        let mut log = log.map(Log::new);
        let Some(deadline) = deadline else {
            return Ok(Output(Mode::Direct(log).into()));
        };
        let ((writes, queue), (finished, done)) = (channel(), channel());
        let thread = std::thread::Builder::new().spawn(move || {
            for write in queue {
                perform(write, &mut log);
                let _ = finished.send(());
            }
        });
        let writer = Writer {
            writes,
            done,
            thread: thread.step("start the supervisor's writer")?,
            deadline,
        };
        Ok(Output(Mode::Timed(writer).into()))
    }

    pub fn tell(&self, message: impl ToString) {
        self.write(Write::Message(message.to_string()))
    }

    pub fn log(&self, line: &str) {
        self.write(Write::Record(line.into()))
    }

    /// Afterwards this process has one thread again, unless a write is stuck.
    pub fn finish(self) {
        self.write(Write::EndOfLog);
        if let Mode::Timed(Writer { writes, thread, .. }) = self.0.into_inner() {
            drop(writes);
            let _ = thread.join();
        }
    }

    fn write(&self, write: Write) {
        let mut mode = self.0.borrow_mut();
        match &mut *mode {
            Mode::Direct(log) => perform(write, log),
            Mode::Timed(writer) => {
                let left = writer.deadline.saturating_duration_since(Instant::now()) + GRACE;
                if writer.writes.send(write).is_err() || writer.done.recv_timeout(left).is_err() {
                    *mode = Mode::Abandoned;
                }
            }
            Mode::Abandoned => {}
        }
    }
}

fn perform(write: Write, log: &mut Option<Log>) {
    let message = match write {
        Write::Message(message) => Some(message),
        Write::Record(line) => log.as_mut().and_then(|log| log.append(line)),
        Write::EndOfLog => log.as_mut().and_then(Log::finish),
    };
    message.into_iter().for_each(tell);
}
