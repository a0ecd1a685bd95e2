//! The project's own repository on GitHub.

use super::draft::Draft;
use crate::git::in_directory;
use crate::tools::Tools;
use policy_format::accounts::{Branches, Repository};
use policy_format::text::quote;
use policy_format::{Policy, Rule};
use std::collections::BTreeSet;
use std::path::Path;

const OVER_SSH: [&str; 2] = ["git@github.com:", "ssh://git@github.com/"];
/// A clone does not always say which branch is the default.
const USUAL_DEFAULTS: [&str; 4] = ["main", "master", "trunk", "develop"];

pub struct Origin {
    repository: Repository,
    /// How its URL starts, if that is for ssh.
    ssh: Option<&'static str>,
    protected: BTreeSet<Branches>,
}

impl Origin {
    /// Runs under the `earlier` policy may have changed which branch the clone takes for the default.
    pub fn find(tools: &Tools, root: &Path, earlier: Option<&Policy>) -> Option<Origin> {
        root.join(".git").exists().then_some(())?;
        let ask = |args: &[&str]| {
            let answer = in_directory(tools, root).and_then(|git| git.args(args).answer());
            Some(String::from_utf8(answer.ok()?).ok()?.trim_end().to_owned())
        };
        let url = ask(&["config", "remote.origin.url"])?;
        let ssh = OVER_SSH.into_iter().find(|it| url.starts_with(it));
        let repository: Repository = match ssh {
            Some(start) => url.replacen(start, "github.com/", 1).parse().ok()?,
            None => url
                .strip_prefix("https://")?
                .rsplit('@')
                .next()?
                .parse()
                .ok()?,
        };
        (repository.is_on_github() && repository.path.split('/').count() == 2).then_some(())?;
        let head = ask(&["symbolic-ref", "refs/remotes/origin/HEAD"]);
        let defaults = match head
            .as_ref()
            .and_then(|it| it.strip_prefix("refs/remotes/origin/"))
        {
            Some(name) => vec![name, USUAL_DEFAULTS[0], USUAL_DEFAULTS[1]],
            None => USUAL_DEFAULTS.into(),
        };
        let kept = earlier
            .iter()
            .flat_map(|it| it.rules())
            .filter_map(|rule| match rule {
                Rule::Push(of, Some(branches)) if *of == repository && branches.is_exception() => {
                    Some(branches.clone())
                }
                _ => None,
            });
        let protected = defaults
            .iter()
            .flat_map(|it| format!("!{it}").parse())
            .chain(kept)
            .collect();
        Some(Origin {
            repository,
            ssh,
            protected,
        })
    }

    pub fn line(&self) -> String {
        let protected = String::from_iter(
            self.protected
                .iter()
                .map(|it| format!(", {}", quote(&it.to_string()))),
        );
        format!(
            "git.push.{} = [\"*\"{protected}]  # this project, but not its default branch\n",
            quote(&self.repository.to_string())
        )
    }

    pub fn add_to(&self, draft: &mut Draft) {
        draft.presets.push("github");
        draft.push = Some(self.line());
        // The preset has the first two.
        let over_https = |start| {
            [
                ("GIT_CONFIG_COUNT", "3"),
                ("GIT_CONFIG_KEY_2", "url.https://github.com/.insteadOf"),
                ("GIT_CONFIG_VALUE_2", start),
            ]
        };
        draft.set.extend(
            self.ssh
                .into_iter()
                .flat_map(over_https)
                .map(|(name, value)| (name, value.into())),
        );
    }
}
