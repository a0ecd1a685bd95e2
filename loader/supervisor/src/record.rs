//! Beginning and ending the record of a `sectool run`.

use policy_format::text::escape;
use sandbox_enforce::Job;
use sandbox_events::record::{self, Exit, Start, Writer};
use sandbox_plan::stores;
use std::ffi::OsStr;

const MAX_WORDS: usize = 16;
/// What follows an option that has one of these may be a credential.
const CREDENTIALS: [&str; 8] = [
    "pass", "token", "key", "secret", "auth", "user", "header", "cookie",
];

/// The run goes on without a record, after this warning.
pub fn warning(error: impl std::fmt::Display) -> String {
    format!("warning: `sectool log` and `undo` will not have all of this run: {error}")
}

/// There is none unless the run is to be recorded.
pub fn begin(job: &Job) -> Result<Option<Writer>, String> {
    let Some(recording) = &job.context.recording else {
        return Ok(None);
    };
    let store = stores(&job.context)
        .next()
        .ok_or_else(|| warning("neither HOME nor XDG_STATE_HOME is set"))?;
    let start = Start {
        command: command(job),
        policy: escape(&recording.policy),
        undoes: None,
    };
    let writer = Writer::create(&record::directory(&store, &job.context.cwd), start);
    writer
        .map(Some)
        .map_err(|error| warning(format_args!("{}: {error}", escape(store))))
}

/// `status` is a wait status. Returns a warning.
pub fn end(writer: Writer, status: i32) -> Option<String> {
    let exit = match libc::WIFSIGNALED(status) {
        true => Exit::Signal(libc::WTERMSIG(status)),
        false => Exit::Status(libc::WEXITSTATUS(status) as u8),
    };
    writer.end(exit).err().map(warning)
}

/// An argument may be a key, a header, a query or a prompt, so only short, plain words are kept.
fn command(job: &Job) -> Vec<String> {
    let is_plain = |word: &str| {
        word.len() <= 32
            && word
                .bytes()
                .all(|it| it.is_ascii_alphanumeric() || b"-_./~^@".contains(&it))
            && !(word.len() > 2 && (word.starts_with("-p") || word.starts_with("-u")))
            && word.bytes().filter(u8::is_ascii_digit).count() < 4
            && (word.len() < 8
                || !job.context.env.iter().any(|it| {
                    it.1.len() >= 8 && it.1.to_str().is_some_and(|value| word.contains(value))
                }))
    };
    let is_private = |before: &OsStr| {
        let option = before.to_string_lossy().to_lowercase();
        ["-p", "-u"].contains(&&*option)
            || (option.starts_with('-') && CREDENTIALS.iter().any(|it| option.contains(it)))
    };
    let arguments = job.command.windows(2).take(MAX_WORDS).map(|pair| {
        pair[1]
            .to_str()
            .filter(|it| is_plain(it) && (it.starts_with("--") || !is_private(&pair[0])))
            .unwrap_or("…")
            .into()
    });
    job.command
        .iter()
        .take(1)
        .map(escape)
        .chain(arguments)
        .collect()
}
