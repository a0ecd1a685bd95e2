//! The supervisor's messages and its log. Each is written by a thread of its own, so that a reader
//! who has stopped holds up neither a signal nor the end of the run.

use super::signals::Signals;
use crate::log::Log;
use crate::report;
use nix::sys::eventfd::{EfdFlags, EventFd};
use sandbox_plan::error::{Result, Step, tell};
use sandbox_sys as sys;
use std::cell::OnceCell;
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex};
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
}

enum Message {
    Text(String),
    /// For `--report-fd`.
    Line(String),
}

/// Its thread starts with the first item, which most runs never have.
struct Queue<T> {
    items: Sender<T>,
    unwritten: Arc<AtomicUsize>,
    work: Arc<Mutex<dyn FnMut() + Send>>,
    thread: OnceCell<JoinHandle<()>>,
}

impl<T: Send + 'static> Queue<T> {
    fn new(progress: &Arc<EventFd>, mut write: impl FnMut(T) + Send + 'static) -> Queue<T> {
        let ((items, queue), unwritten) = (channel(), Arc::new(AtomicUsize::new(0)));
        let (progress, left) = (progress.clone(), unwritten.clone());
        let work = Arc::new(Mutex::new(move || {
            for item in queue.iter() {
                write(item);
                if left.fetch_sub(1, SeqCst) == 1 {
                    let _ = progress.write(1);
                }
            }
        }));
        Queue {
            items,
            unwritten,
            work,
            thread: OnceCell::new(),
        }
    }

    fn start(&self) -> Result<()> {
        if self.thread.get().is_none() {
            let work = self.work.clone();
            let thread = std::thread::Builder::new().spawn(move || {
                // Each thread has capabilities of its own, and giving them up cannot be refused.
                let _ = sys::keep_capabilities(&[]);
                work.lock().map(|mut it| it()).unwrap_or_default()
            });
            let _ = self
                .thread
                .set(thread.step("start the supervisor's writer")?);
        }
        Ok(())
    }

    /// If the program has used up the user's processes, the item waits for a later one, or for the end.
    fn push(&self, item: T) {
        self.unwritten.fetch_add(1, SeqCst);
        let _ = self.items.send(item);
        let _ = self.start();
    }

    /// Writes what is left, in this thread if there is no other.
    fn close(self) {
        drop(self.items);
        match self.thread.into_inner() {
            Some(thread) => drop(thread.join()),
            None => self.work.lock().map(|mut it| it()).unwrap_or_default(),
        }
    }

    /// The items that its thread has yet to write.
    fn len(&self) -> usize {
        self.thread.get().map_or(0, |_| self.unwritten.load(SeqCst))
    }
}

impl Output {
    /// It may start threads from now on, so it comes after the last fork.
    pub fn new(log: Option<&File>, has_events: bool) -> Result<Output> {
        let progress = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK);
        let progress = Arc::new(progress.step("make an eventfd")?);
        let log = log.map(File::try_clone).transpose().step("open the log")?;
        let messages = Queue::new(&progress, |message| match message {
            Message::Text(text) => tell(text),
            Message::Line(line) => report::send(&line),
        });
        let records = log.map(|file| {
            let (mut log, warnings, unwritten) = (
                Log::new(file),
                messages.items.clone(),
                messages.unwritten.clone(),
            );
            Queue::new(&progress, move |line: Option<String>| {
                let warning = match line {
                    Some(line) => log.append(line),
                    None => log.finish(),
                };
                if let Some(warning) = warning {
                    unwritten.fetch_add(1, SeqCst);
                    let _ = warnings.send(Message::Text(warning));
                }
            })
        });
        records.iter().try_for_each(Queue::start)?;
        if records.is_some() || has_events {
            messages.start()?;
        }
        Ok(Output {
            messages,
            records,
            progress,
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
        if self.messages.unwritten.load(SeqCst) > 0 {
            let _ = self.messages.start();
        }
        let mut lost = 0;
        if let Some(records) = &self.records {
            records.push(None);
            lost = wait(&|| records.len());
        }
        if lost > 0 {
            self.tell("the log lacks this run's last records, because nobody reads it");
        }
        if wait(&|| self.messages.len()) + lost == 0 {
            self.records.into_iter().for_each(Queue::close);
            self.messages.close();
        }
    }
}
