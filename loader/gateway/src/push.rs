//! `[git.push]` on git's own protocol. Only the commands are held in memory; the pack streams through.

use crate::Gateway;
use crate::call::Call;
use crate::denial::Denial;
use crate::host_rules::AMBIGUOUS;
use crate::message::{self, Content};
use crate::parsed::Parsed;
use crate::path::may_name;
use crate::receive_pack::{Commands, RESULT};
use hyper::Response;
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE, EXPECT};
use policy_format::text::escape;

const SERVICE: &str = "git-receive-pack";
/// Git's older protocol changes references with these.
const WEBDAV: [&str; 4] = ["MKCOL", "MOVE", "COPY", "LOCK"];

/// Gives git's own form of refusal, if `call` is a push that the policy does not allow.
pub async fn judge(
    gateway: &Gateway,
    call: &mut Call,
) -> Result<Option<Response<Content>>, Denial> {
    let Some(repository) = repository(call)? else {
        return Ok(None);
    };
    let commands = read_commands(call).await?;
    let target = &call.destination.target;
    // Before a large push, git tries its login with no command.
    if commands.updates.is_empty() {
        let is_empty = call.body.read_all().await? == b"0000";
        return is_empty
            .then_some(None)
            .ok_or(Denial::Unreadable("as a push without a command"));
    }
    let verdicts = commands.updates.iter().map(|(name, is_deletion)| {
        match commands.asks_for("push-options") {
            // Some servers merge by them.
            true => Err(Denial::Push {
                why: "git.push allows no push options".into(),
                lacking: None,
            }),
            false => gateway.hosts.push(target, &repository, name, *is_deletion),
        }
    });
    let mut denials = Vec::from_iter(verdicts.map(Result::err));
    let Some(first) = denials.iter().position(Option::is_some) else {
        return Ok(None);
    };
    let reasons = denials.iter().map(|denial| match denial {
        Some(denial) => escape(format!(
            "the sandbox policy blocks it: {denial}; tell the user"
        )),
        None => "the sandbox policy blocks another part of this push".into(),
    });
    let Some(report) = commands.report(reasons) else {
        return Err(denials.swap_remove(first).expect("it was found"));
    };
    denials[first]
        .iter()
        .for_each(|it| gateway.log.denial("request", Some(target), call.route, it));
    // Git reads no answer before it has sent the whole pack.
    std::mem::replace(&mut call.body, Vec::new().into())
        .discard()
        .await;
    Ok(Some(message::own(RESULT, report)))
}

/// Whether `path` is one to which the common servers take uploads for Git LFS.
fn is_lfs(path: &str) -> bool {
    let rest = path.split_once(".git/").map_or("", |it| it.1);
    rest.starts_with("info/lfs/") || rest.starts_with("gitlab-lfs/")
}

/// The path of the repository, if `call` is a push. What a server could take for one must plainly be one.
fn repository(call: &mut Call) -> Result<Option<String>, Denial> {
    let kinds = call
        .head
        .headers
        .get_all(CONTENT_TYPE)
        .iter()
        .map(|it| it.as_bytes());
    let is_push = kinds
        .chain(call.line.query.as_deref())
        .chain([&call.line.path[..]])
        .any(|it| may_name(it, SERVICE));
    let is_into_git =
        may_name(&call.line.path, ".git/") && call.normal_path().is_none_or(|it| !is_lfs(&it));
    let is_webdav =
        WEBDAV.contains(&call.head.method.as_str()) || (call.head.method == "PUT" && is_into_git);
    if !is_push && !is_webdav {
        return Ok(None);
    }
    let path = call.normal_path().ok_or(Denial::Unreadable(AMBIGUOUS))?;
    let repository = path
        .strip_suffix(SERVICE)
        .and_then(|it| it.strip_suffix('/')?.strip_prefix('/'))
        .map(String::from);
    call.line.path = path.into();
    match repository {
        Some(repository) if call.head.method == "POST" && call.line.query.is_none() => {
            Ok(Some(repository))
        }
        _ => Err(Denial::Unreadable("as a push in another form than git's")),
    }
}

async fn read_commands(call: &mut Call) -> Result<Commands, Denial> {
    let codings = Vec::from_iter(
        call.head
            .headers
            .get_all(CONTENT_ENCODING)
            .iter()
            .map(|it| it.as_bytes()),
    );
    let parse = match codings[..] {
        [] => Commands::parse,
        [b"gzip" | b"x-gzip"] => Commands::parse_compressed,
        _ => return Err(Denial::Unreadable("as a push in an unknown encoding")),
    };
    call.head.headers.remove(EXPECT);
    loop {
        let has_more = call.body.read_more().await?;
        match parse(call.body.start()) {
            Parsed::Done(commands) => return Ok(commands),
            Parsed::Partial if has_more => {}
            _ => return Err(Denial::Unreadable("as a push that is signed or malformed")),
        }
    }
}
