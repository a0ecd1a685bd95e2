//! What has been found out about a project, and the commented TOML that says it.

use policy_format::text::{escape, quote};
use policy_format::{Rule, providers};
use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::path::Path;

/// In the maps with `&'static str` values, each value is the comment that explains its entry.
#[derive(Default)]
pub struct Draft {
    pub presets: Vec<&'static str>,
    pub redact: Vec<String>,
    pub deny: Vec<String>,
    pub exempt: Vec<String>,
    pub copy: BTreeMap<String, &'static str>,
    pub read: BTreeMap<String, &'static str>,
    pub execute: BTreeMap<String, &'static str>,
    pub allow: BTreeMap<String, &'static str>,
    /// For each host, the requests that may go there and the comment.
    pub requests: BTreeMap<String, (BTreeSet<String>, &'static str)>,
    /// A line of `git.push`.
    pub push: Option<String>,
    pub resolve: BTreeMap<String, IpAddr>,
    pub keep: BTreeMap<String, &'static str>,
    pub set: BTreeMap<&'static str, String>,
    /// The variables and secrets of the user's model provider.
    pub provider: Vec<Rule>,
    /// What the user may have to do. Each is one line, safe on a terminal.
    pub notes: Vec<String>,
}

impl Draft {
    pub fn note(&mut self, text: &str) {
        let text = escape(text);
        if !self.notes.contains(&text) {
            self.notes.push(text);
        }
    }

    pub fn to_toml(&self) -> String {
        let presets: Vec<_> = self.presets.iter().map(|name| quote(name)).collect();
        let mut out = String::from(
            "# What a confined program may touch. `sectool presets NAME` prints what a preset grants.\n",
        );
        out.extend(self.notes.iter().map(|note| format!("# {note}\n")));
        out += &format!("\nextends = [{}]\n", presets.join(", "));

        let mut fs = list("fs.read", &self.read) + &list("fs.execute", &self.execute);
        fs += &list("fs.copy", &self.copy);
        fs += &packed(
            "Each reads as one comment line, so that tools go on.",
            "fs.redact",
            &self.redact,
        );
        fs += &packed("Keys.", "fs.deny", &self.deny);
        fs += &packed(
            "The patterns above do not apply to these.",
            "fs.exempt",
            &self.exempt,
        );
        let pins = self.resolve.iter().map(|(name, ip)| {
            format!(
                "net.resolve.{} = \"{ip}\"  # a private address needs a pin\n",
                quote(name)
            )
        });
        let requests = self.requests.iter().map(|(host, (requests, why))| {
            let requests = Vec::from_iter(requests.iter().map(|it| quote(it))).join(", ");
            format!("net.requests.{} = [{requests}]  # {why}\n", quote(host))
        });
        let net = list("net.allow", &self.allow)
            + &String::from_iter(requests.chain(pins).chain(self.push.clone()));
        let mut env = list("env.keep", &self.keep);
        if !self.set.is_empty() {
            env += "# Your tools' settings, since the files that have them may hold tokens and stay closed.\n";
            env.extend(
                self.set
                    .iter()
                    .map(|(name, url)| format!("env.set.{name} = {}\n", quote(url))),
            );
        }
        let mut provider = String::new();
        if !self.provider.is_empty() {
            provider += "# The model provider that your environment selects.\n";
            provider += &(providers::lines(&self.provider).join("\n") + "\n");
        }
        // Without headings, a line that `--explain` suggests can go at the end.
        for lines in [fs, net, env, provider]
            .iter()
            .filter(|lines| !lines.is_empty())
        {
            out += &format!("\n{lines}");
        }
        out
    }
}

fn list(key: &str, entries: &BTreeMap<String, &str>) -> String {
    let lines = entries
        .iter()
        .map(|(item, why)| format!("  {},  # {why}\n", quote(item)));
    match entries.is_empty() {
        true => String::new(),
        false => format!("{key} = [\n{}]\n", lines.collect::<String>()),
    }
}

/// A list whose items share lines.
fn packed(comment: &str, key: &str, items: &[String]) -> String {
    let mut lines: Vec<String> = Vec::new();
    for item in items.iter().map(|it| format!(" {},", quote(it))) {
        match lines
            .last_mut()
            .filter(|line| line.len() + item.len() < 100)
        {
            Some(line) => *line += &item,
            None => lines.push(item),
        }
    }
    format!("# {comment}\n{key} = [\n {}\n]\n", lines.join("\n "))
}

/// `path` as a policy writes it after `prefix`.
pub fn pattern(prefix: &str, path: &Path) -> String {
    format!("{prefix}{}", policy_format::path::spell(path))
}
