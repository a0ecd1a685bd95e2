//! Answering the file broker, until it has gone.

use super::judge::{Judge, MAX_PATHS};
use super::unfinished;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use policy_format::text::escape;
use sandbox_plan::guards::questions::Question;
use sandbox_sys::stream::Stream;
use std::collections::BTreeSet;
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

/// Answers `first` and the questions after it, and gives the run's last messages to `tell`. After an
/// error the run must end.
pub fn serve(
    mut judge: Judge,
    broker: Stream,
    first: Question,
    tell: impl Fn(String) + Clone + Send + 'static,
) -> io::Result<()> {
    let (broker, todos) = (
        Arc::new(broker),
        Arc::new(Mutex::new(BTreeSet::<PathBuf>::new())),
    );
    // The program can make git hang, and with it the first thread. A rebase is cleaned all the same.
    let clean = {
        let (broker, todos, root, tell) = (
            broker.clone(),
            todos.clone(),
            judge.root.to_owned(),
            tell.clone(),
        );
        move || {
            let mut closed = [PollFd::new(broker.as_fd(), PollFlags::empty())];
            while poll(&mut closed, PollTimeout::NONE).is_err() {}
            let todos = todos.lock().expect("a panic ends the process");
            let messages = Vec::from_iter(todos.iter().filter_map(|it| clean_rebase(it, &root)));
            messages.into_iter().for_each(tell)
        }
    };
    let cleaner = std::thread::Builder::new().spawn(clean)?;
    let mut next = Some(first);
    while let Some(question) = next {
        let sent = match question {
            Question::Survey => broker.send(&judge.survey()?),
            Question::Entering(git_dir) => {
                judge.enter(git_dir);
                broker.send(&())
            }
            Question::NewWorkTree(root) => broker.send(&judge.leads_of_new_work_tree(&root)),
            Question::Moved { from, to } => {
                judge.note_move(&from, &to);
                broker.send(&())
            }
            Question::Indexing(git_dir) => broker.send(&judge.before_index(git_dir)),
            Question::Committing(git_dir) => broker.send(&judge.may_commit(&git_dir)),
            Question::Judge(proposal) => broker.send(&judge.judge(&proposal)),
            Question::Held(path) => broker.send(&judge.held(&path)),
            Question::Withdraw(path) => broker.send(&judge.withdraw(&path)),
            Question::Index { index, work_tree } => {
                judge.note_index(&index, &work_tree);
                broker.send(&())
            }
            Question::Unwritten(path) => {
                let has_room = judge.unwritten.len() < MAX_PATHS;
                judge.unwritten.extend(has_room.then_some(path));
                broker.send(&())
            }
            Question::Todo(path) => {
                let mut todos = todos.lock().expect("a panic ends the process");
                let has_room = todos.len() < MAX_PATHS;
                todos.extend(has_room.then_some(path));
                broker.send(&has_room)
            }
        };
        next = match sent {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => None,
            sent => sent.and_then(|()| broker.receive())?,
        };
    }
    cleaner.join().expect("a panic ends the process");
    judge.finish().into_iter().for_each(tell);
    Ok(())
}

fn clean_rebase(todo: &Path, root: &Path) -> Option<String> {
    let git_dir = todo.ancestors().nth(2)?;
    let start = format!(
        "a rebase is unfinished in {}",
        escape(git_dir.strip_prefix(root).unwrap_or(git_dir))
    );
    Some(match unfinished::remove_commands(todo).transpose()? {
        Ok(0) => start,
        Ok(count) => format!("{start}; `exec` lines removed from its steps: {count}"),
        Err(error) => {
            format!("warning: {start}, and its steps could not be cleaned ({error}); abort it")
        }
    })
}
