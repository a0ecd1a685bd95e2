//! The supervisor's messages and its log. Each is written by a thread of its own, so that a reader
//! who has stopped holds up neither a signal nor the end of the run.

use super::signals::Signals;
use crate::log::Log;
use crate::report;
use nix::sys::eventfd::{EfdFlags, EventFd};
use sandbox_plan::error::{Result, Step, tell};
use sandbox_sys as sys;
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// How long each writer gets to finish once the run's time is up.
const GRACE: Duration = Duration::from_millis(400);
/// At the end of a run, these mean that the user will not wait for a writer.
const INTERRUPTS: [i32; 4] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM];

pub struct Output {
    messages: Queue<Message>,
    /// `None` is the end of the log.
    records: Option<Queue<Option<String>>>,
    /// It becomes readable when a writer has emptied its queue.
    progress: Arc<EventFd>,
    threads: Vec<JoinHandle<()>>,
}

#[derive(Clone)]
enum Message {
    Text(String),
    /// For `--report-fd`.
    Line(String),
}

#[derive(Clone)]
struct Queue<T> {
    items: Sender<T>,
    unwritten: Arc<AtomicUsize>,
}

impl<T: Send + 'static> Queue<T> {
    fn start(
        progress: &Arc<EventFd>,
        mut write: impl FnMut(T) + Send + 'static,
    ) -> Result<(Queue<T>, JoinHandle<()>)> {
        let ((items, queue), unwritten) = (channel(), Arc::new(AtomicUsize::new(0)));
        let (progress, left) = (progress.clone(), unwritten.clone());
        let thread = std::thread::Builder::new().spawn(move || {
            // Each thread has capabilities of its own, and giving them up cannot be refused.
            let _ = sys::keep_capabilities(&[]);
            for item in queue {
                write(item);
                if left.fetch_sub(1, SeqCst) == 1 {
                    let _ = progress.write(1);
                }
            }
        });
        Ok((
            Queue { items, unwritten },
            thread.step("start the supervisor's writer")?,
        ))
    }

    fn push(&self, item: T) {
        self.unwritten.fetch_add(1, SeqCst);
        let _ = self.items.send(item);
    }

    fn len(&self) -> usize {
        self.unwritten.load(SeqCst)
    }
}

impl Output {
    /// This starts threads, so it comes after the last fork.
    pub fn new(log: Option<&File>) -> Result<Output> {
        let progress = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK);
        let progress = Arc::new(progress.step("make an eventfd")?);
        let log = log.map(File::try_clone).transpose().step("open the log")?;
        let (messages, thread) = Queue::start(&progress, |message| match message {
            Message::Text(text) => tell(text),
            Message::Line(line) => report::send(&line),
        })?;
        let records = log.map(|file| {
            let (mut log, warnings) = (Log::new(file), messages.clone());
            Queue::start(&progress, move |line: Option<String>| {
                let warning = match line {
                    Some(line) => log.append(line),
                    None => log.finish(),
                };
                warning
                    .into_iter()
                    .for_each(|it| warnings.push(Message::Text(it)));
            })
        });
        let (records, second) = records.transpose()?.unzip();
        let threads = Vec::from_iter([thread].into_iter().chain(second));
        Ok(Output {
            messages,
            records,
            progress,
            threads,
        })
    }

    pub fn tell(&self, message: impl ToString) {
        self.messages.push(Message::Text(message.to_string()))
    }

    pub fn report(&self, line: String) {
        self.messages.push(Message::Line(line))
    }

    pub fn log(&self, line: &str) {
        (self.records.iter()).for_each(|records| records.push(Some(line.into())))
    }

    /// While something is unwritten, the descriptor to wait for before asking again.
    pub fn backlog(&self) -> Option<BorrowedFd<'_>> {
        let _ = self.progress.read();
        let has_records = self.records.as_ref().is_some_and(|it| it.len() > 0);
        (has_records || self.messages.len() > 0).then(|| self.progress.as_fd())
    }

    /// Waits for the writers, but not long past `deadline`, nor past an interrupt. Afterwards this
    /// process has one thread again, unless a writer was given up on.
    pub fn finish(self, signals: &Signals, mut deadline: Option<Instant>) {
        let mut wait = |unwritten: &dyn Fn() -> usize| {
            let begun = Instant::now();
            while unwritten() > 0 {
                let left = deadline
                    .map(|at| (at.max(begun) + GRACE).saturating_duration_since(Instant::now()));
                let fds = [self.progress.as_fd(), signals.as_fd()].map(Some);
                if left == Some(Duration::ZERO) || sys::wait_for(fds, left).is_err() {
                    break;
                }
                let _ = self.progress.read();
                while let Ok(Some(signal)) = signals.next() {
                    deadline = INTERRUPTS.contains(&signal).then_some(begun).or(deadline);
                }
            }
            unwritten()
        };
        let mut lost = 0;
        if let Some(records) = &self.records {
            records.push(None);
            lost = wait(&|| records.len());
        }
        if lost > 0 {
            self.tell("the log lacks this run's last records, because nobody reads it");
        }
        if wait(&|| self.messages.len()) + lost == 0 {
            drop((self.messages, self.records));
            self.threads
                .into_iter()
                .for_each(|thread| drop(thread.join()));
        }
    }
}
