//! The judge's process. It reads what the program proposes for guarded files, and asks git about it.
//!
//! Many runs never have a question, so it confines itself only when the first one comes. It has a
//! session of its own, and ends when the broker has gone: so it cleans up after a killed run too.

use super::helper::{self, Process};
use super::messages::{FromJudge, channel};
use nix::sched::CloneFlags;
use sandbox_changes::Store;
use sandbox_enforce::{Job, helpers};
use sandbox_judge::{Programs, Project, State};
use sandbox_plan::error::{Error, Result, Step};
use sandbox_plan::guards::questions::Question;
use sandbox_plan::{FileRules, Plan};
use sandbox_sys::channel::Channel;
use sandbox_sys::stream::Stream;
use sandbox_sys::{self as sys, wait_for};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

/// What says where git and its configuration are.
const VARIABLES: [&str; 5] = [
    "PATH",
    "HOME",
    "XDG_CONFIG_HOME",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_SYSTEM",
];

/// The supervisor's end.
pub struct Judge {
    process: Process,
    channel: Channel<(), FromJudge>,
    messages: Vec<String>,
    is_finished: bool,
}

/// Forks the judge of a run that has guards. It answers the `broker`.
pub fn start(plan: &Plan, rules: &FileRules, job: &mut Job, broker: Stream) -> Result<Judge> {
    let (channel, supervisor) = channel()?;
    let Some(pid) = sys::fork(CloneFlags::empty()).step("start the judge")? else {
        let supervisor = Arc::new(supervisor);
        let last = match run(plan, rules, job, broker, &supervisor) {
            Ok(()) => FromJudge::Finished,
            Err(error) => FromJudge::Failed(error.message),
        };
        let _ = supervisor.send(&last);
        sys::exit(0)
    };
    let (process, messages, is_finished) = (Process(pid), Vec::new(), false);
    Ok(Judge {
        process,
        channel,
        messages,
        is_finished,
    })
}

fn run(
    plan: &Plan,
    rules: &FileRules,
    job: &mut Job,
    broker: Stream,
    supervisor: &Arc<Channel<FromJudge, ()>>,
) -> Result<()> {
    helper::identify_as(c"sandbox-judge")?;
    nix::unistd::setsid().step("leave the process group")?;
    helper::erase_variables(&mut job.context, |name| {
        VARIABLES.iter().any(|it| name == *it)
    });
    helper::close_all_but([broker.as_fd().as_raw_fd(), supervisor.as_raw_fd()])?;
    // Without input there is nothing to read yet, and so nothing to fear.
    while wait_for([Some(broker.as_fd())], None).step("wait for the broker")? != [true] {}
    if broker.has_ended() {
        return Ok(());
    }
    let programs = Programs::find(&job.context, |path| rules.is_writable(path));
    let store = open_store(plan);
    let dirs = store.as_ref().map_or(&[][..], |it| &it.1);
    helpers::confine_judge(plan, programs.path(), &programs.configurations, dirs)?;

    let Some(first) = broker.receive::<Question>().step("hear from the broker")? else {
        return Ok(());
    };
    let judge = sandbox_judge::Judge::new(plan, rules, programs, store.map(|it| it.0));
    let supervisor = supervisor.clone();
    let tell = move |message| _ = supervisor.send(&FromJudge::Message(message));
    sandbox_judge::serve(judge, broker, first, tell).step("judge changes to guarded files")
}

/// With the directories that it writes in. A run goes on without them, and can then hold nothing.
fn open_store(plan: &Plan) -> Result<((State, Project), [PathBuf; 2]), String> {
    let store = plan
        .layers
        .state
        .as_ref()
        .ok_or("neither HOME nor XDG_STATE_HOME is set")?;
    let state = State::in_store(store);
    let project = state.project(&plan.cwd);
    let dirs = Store::create(store).and_then(|_| state.create(&project));
    Ok(((state, project), dirs.map_err(|it| it.to_string())?))
}

impl Judge {
    /// It has none once it has said all.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        (!self.is_finished).then(|| self.channel.as_fd())
    }

    /// It is an error if the judge has failed or was killed.
    pub fn hear(&mut self) -> Result<()> {
        let message = self.channel.receive();
        self.is_finished = !matches!(message, Ok(Some(FromJudge::Message(_))));
        match message.step("hear from the judge")? {
            Some(FromJudge::Message(message)) => self.messages.push(message),
            Some(FromJudge::Finished) => {}
            Some(FromJudge::Failed(why)) => return Err(Error::refused(why)),
            None => return Err(helper::was_killed("the judge of guarded files")),
        }
        Ok(())
    }

    /// The broker has gone. Returns the messages for the user that the judge has by `deadline`.
    pub fn finish(mut self, deadline: Instant) -> Vec<String> {
        while !self.is_finished {
            let left = deadline.saturating_duration_since(Instant::now());
            match wait_for([self.descriptor()], Some(left)) {
                Ok([true]) => {
                    let failure = self.hear().err();
                    self.messages.extend(failure.map(|it| it.message))
                }
                Ok(_) if !left.is_zero() => {}
                _ => {
                    self.messages
                        .push("warning: git took too long to say what the run has changed; see `sectool changes list` and `git status`".into());
                    break;
                }
            }
        }
        drop(self.process);
        self.messages
    }
}
