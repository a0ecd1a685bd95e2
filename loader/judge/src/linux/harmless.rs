//! Which changes to git's configuration run nothing, and send no push of the user's elsewhere.

use super::settings::{Edit, Setting, split, values};
use policy_format::wildcard;
use sandbox_plan::{Ip, Network};
use std::collections::BTreeSet;

/// Keys that may have any value. A `*` also stands for a subsection.
#[rustfmt::skip]
const FREE: &[&str] = &[
    "user.name", "user.email", "init.defaultbranch", "advice.detachedhead", "color.ui",
    "core.repositoryformatversion", "core.filemode", "core.logallrefupdates", "core.ignorecase", "core.symlinks",
    "core.precomposeunicode", "core.autocrlf", "core.quotepath", "core.sparsecheckout", "core.sparsecheckoutcone",
    "index.sparse", "pull.rebase", "pull.ff", "gc.auto", "submodule.active", "submodule.*.active", "submodule.*.branch",
    "branch.*.rebase", "branch.*.description", "branch.*-merge-base", "remote.*.tagopt", "remote.*.gh-resolved",
    "merge.conflictstyle", "diff.algorithm", "rebase.autosquash", "rebase.autostash", "fetch.prune", "push.autosetupremote",
    "core.eol", "core.safecrlf", "core.longpaths", "lfs.repositoryformatversion", "lfs.*.access", "lfs.*.locksverify",
];

/// Keys that may be removed, or have one of these values.
#[rustfmt::skip]
const LIMITED: &[(&str, &[&str])] = &[
    ("core.bare", &["false"]),
    ("submodule.*.update", &["checkout", "rebase", "merge", "none"]),
];

/// Keys that may be added with this value.
#[rustfmt::skip]
const ADDED: &[(&str, &str)] = &[
    ("extensions.worktreeconfig", "true"), ("extensions.relativeworktrees", "true"),
    ("filter.lfs.clean", "git-lfs clean -- %f"), ("filter.lfs.smudge", "git-lfs smudge -- %f"),
    ("filter.lfs.process", "git-lfs filter-process"), ("filter.lfs.required", "true"),
];

/// Keys that may have a plain word as their value in a repository that the run has made.
#[rustfmt::skip]
const IN_OWN: &[&str] = &[
    "core.bare", "extensions.objectformat", "extensions.refstorage", "extensions.partialclone",
    "commit.gpgsign", "tag.gpgsign", "remote.*.mirror", "push.default",
];

/// What is known of the repository, besides the change.
pub struct Facts<'a> {
    /// Whether the run has made it.
    pub is_own: bool,
    /// The remotes that the run has added.
    pub own_remotes: &'a BTreeSet<String>,
    /// All of its configuration, with the user's and what is included, before and after the change.
    pub old: &'a [Setting],
    pub new: &'a [Setting],
    /// The branches that it has had at a launch.
    pub had_branches: &'a BTreeSet<Vec<u8>>,
    pub has_branch: &'a dyn Fn(&str) -> bool,
    pub is_work_tree_allowed: &'a dyn Fn(&[u8]) -> bool,
    pub network: &'a Network,
}

fn is_word(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

/// Whether git reaches `url` by a transport of its own, and no part of it can be taken for an option.
fn is_ordinary_url(url: &str) -> bool {
    let (scheme, rest) = url.split_once("://").unwrap_or(("file", url));
    let host = rest.split('/').next().unwrap_or_default();
    let is_plain = |c: char| c.is_alphanumeric() || "._-@:[]+~".contains(c);
    ["https", "http", "ssh", "git", "file"].contains(&scheme)
        && !url.is_empty()
        && !url.contains(char::is_control)
        && host.chars().all(is_plain)
        && (url.contains("://") || !host.contains("::"))
        && !host
            .split(['@', ':', '['])
            .any(|part| part.starts_with('-'))
}

/// Whether fetching by `refspec` changes only the remote's own copies of branches, or adds a tag.
fn is_tracking(refspec: &str, remote: &str) -> bool {
    let to = refspec.split_once(':').map_or("", |it| it.1);
    to.starts_with(&format!("refs/remotes/{remote}/"))
        || (to.starts_with("refs/tags/") && !refspec.starts_with('+'))
}

pub fn remotes(settings: &[Setting]) -> BTreeSet<&str> {
    let keys = settings.iter().map(|it| split(&it.key));
    keys.filter_map(|(section, name, _)| name.filter(|_| section == "remote"))
        .collect()
}

/// The remotes from which git fetches a missing object.
fn promisors(settings: &[Setting]) -> BTreeSet<&str> {
    let names = settings.iter().filter_map(|it| match split(&it.key) {
        ("remote", name, "promisor" | "partialclonefilter") => name,
        ("extensions", None, "partialclone") => str::from_utf8(&it.value).ok(),
        _ => None,
    });
    names.collect()
}

impl Facts<'_> {
    pub fn allow(&self, edits: &[Edit]) -> bool {
        edits.iter().all(|it| self.allow_edit(it).unwrap_or(false))
            && self.fetches_lazily_within_reach()
            && (self.is_own || self.keeps_pushes(edits))
    }

    /// In a partial clone even `git status` can fetch, and a URL can carry what the run has read. So
    /// each remote that it gains must be one that the run can reach itself.
    fn fetches_lazily_within_reach(&self) -> bool {
        let is_within_reach = |url: &str| {
            let authority = url
                .strip_prefix("https://")
                .and_then(|it| it.split('/').next());
            let (host, port) =
                authority.map_or(("", ""), |it| it.split_once(':').unwrap_or((it, "443")));
            let is_allowed =
                |(host, port)| self.network.endpoints().any(|it| it.matches(&host, port));
            self.network.ip == Ip::Unrestricted
                || url.starts_with("file:///")
                || !url.contains(':')
                || host
                    .parse()
                    .ok()
                    .zip(port.parse().ok())
                    .is_some_and(is_allowed)
        };
        let urls = |settings, name| values(settings, format!("remote.{name}.url").as_bytes());
        promisors(self.new).into_iter().all(|name| {
            let new = urls(self.new, name);
            (promisors(self.old).contains(name) && urls(self.old, name) == new)
                || (is_word(name)
                    && new
                        .iter()
                        .all(|it| str::from_utf8(it).is_ok_and(is_within_reach)))
        })
    }

    fn allow_edit(&self, edit: &Edit) -> Option<bool> {
        let key = str::from_utf8(&edit.key).ok()?;
        let new = edit
            .new
            .iter()
            .map(|it| str::from_utf8(it).ok())
            .collect::<Option<Vec<_>>>()?;
        let all = |is_allowed: &dyn Fn(&str) -> bool| new.iter().all(|it| is_allowed(it));
        // Git takes a name for an option, and Git LFS reads the settings by line and by parts of a key.
        let has_sound_name = match split(&edit.key) {
            ("remote", Some(name), _) => is_word(name) || remotes(self.old).contains(name),
            (_, name, _) => name.is_none_or(|it| !it.starts_with('-')),
        };
        let is_plain = |text: &str| !text.contains(char::is_control);
        if !has_sound_name
            || !is_plain(key)
            || key.contains('=')
            || key.to_lowercase().contains("customtransfer")
            || !all(&is_plain)
        {
            return None;
        }
        let fits = |pattern: &&str| wildcard::matches(pattern, key);
        let is_new = |remote: &str| {
            is_word(remote)
                && (self.is_own
                    || self.own_remotes.contains(remote)
                    || !remotes(self.old).contains(remote))
        };
        let is_listed = FREE.iter().any(fits)
            || LIMITED
                .iter()
                .any(|(pattern, allowed)| fits(pattern) && all(&|it| allowed.contains(&it)))
            || ADDED
                .iter()
                .any(|(name, value)| *name == key && new == [*value])
            || (self.is_own && IN_OWN.iter().any(fits) && all(&is_word));
        Some(
            is_listed
                || match split(&edit.key) {
                    ("core", None, "worktree") => {
                        all(&|it| (self.is_work_tree_allowed)(it.as_bytes()))
                    }
                    ("submodule", Some(_), "url") => all(&is_ordinary_url),
                    ("branch", Some(_), "remote" | "pushremote") => all(&is_ordinary_url),
                    ("branch", Some(_), "merge") => all(&|it| it.starts_with("refs/")),
                    ("remote", Some(name), "url" | "pushurl") => {
                        is_new(name) && all(&is_ordinary_url)
                    }
                    ("remote", Some(name), "fetch") => {
                        // `remote rename` changes the section's name first.
                        let names = || self.own_remotes.iter().map(String::as_str).chain([name]);
                        self.is_own || all(&|it| names().any(|name| is_tracking(it, name)))
                    }
                    ("remote", Some(_), "promisor" | "partialclonefilter") => true,
                    _ => false,
                },
        )
    }

    /// Whether each branch that the user had is still pushed to the same place.
    fn keeps_pushes(&self, edits: &[Edit]) -> bool {
        let users =
            &remotes(self.old) - &BTreeSet::from_iter(self.own_remotes.iter().map(String::as_str));
        let default = match Vec::from_iter(&users)[..] {
            [only] => only.as_bytes(),
            _ => b"origin",
        };
        // A new `origin` would get the pushes of every branch that names no remote.
        let has_new_origin =
            !users.is_empty() && !users.contains("origin") && remotes(self.new).contains("origin");
        let is_upstream = |it: &&[u8]| [&b"upstream"[..], b"tracking"].contains(it);
        let goes_upstream = values(self.old, b"push.default")
            .last()
            .is_some_and(is_upstream);
        let keeps = |branch: &str| {
            let last = |settings, key: String| values(settings, key.as_bytes()).pop();
            let target = |settings| {
                let remote = last(settings, format!("branch.{branch}.pushremote"))
                    .or(last(settings, "remote.pushdefault".into()))
                    .or(last(settings, format!("branch.{branch}.remote")));
                let own = format!("refs/heads/{branch}");
                let merge = last(settings, format!("branch.{branch}.merge"))
                    .filter(|it| goes_upstream && *it != own.as_bytes());
                (remote.filter(|it| *it != b".").unwrap_or(default), merge)
            };
            let (old, new) = (target(self.old), target(self.new));
            let is_url = old.0.iter().any(|byte| b":/".contains(byte));
            let is_unset = last(self.new, format!("branch.{branch}.remote")).is_none()
                && last(self.new, format!("branch.{branch}.pushremote")).is_none();
            old == new || (users.is_empty() && !is_url) || (is_unset && !(self.has_branch)(branch))
        };
        let branches = edits.iter().filter_map(|it| match split(&it.key) {
            ("branch", name, _) => name.filter(|it| self.had_branches.contains(it.as_bytes())),
            _ => None,
        });
        // A branch can name a remote that is not there yet.
        let is_awaited = |remote: &&str| {
            let names_it = |it: &Setting| match split(&it.key) {
                ("branch", Some(name), "remote" | "pushremote") => {
                    self.had_branches.contains(name.as_bytes())
                }
                key => key == ("remote", None, "pushdefault"),
            };
            self.old
                .iter()
                .any(|it| it.value == remote.as_bytes() && names_it(it))
        };
        let mut added = remotes(self.new)
            .into_iter()
            .filter(|it| !remotes(self.old).contains(it));
        !has_new_origin
            && (users.is_empty() || !added.any(|it| is_awaited(&it)))
            && BTreeSet::from_iter(branches).into_iter().all(keeps)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ordinary_url_names_no_helper_and_no_option() {
        for url in [
            "https://a.test/b.git",
            "git@a.test:me/b",
            "ssh://me@[::1]:22/b",
            "../b",
            "/srv/my b",
            "origin",
            ".",
        ] {
            assert!(is_ordinary_url(url), "{url}");
        }
        for url in [
            "ext::sh -c x",
            "fd::3",
            "hg://a/b",
            "-u./x",
            "ssh://-oProxyCommand=x/b",
            "me@-x:b",
            "ssh://%2dx/b",
            "https://a/\nb",
            "ssh://`x`/b",
            "",
        ] {
            assert!(!is_ordinary_url(url), "{url}");
        }
    }
}
