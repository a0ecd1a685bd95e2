//! Claude Code's `.claude.json`. It mixes settings and MCP servers with the account and with every
//! project's history, and changes all the time. So a private home gets a part of it, merged into its own.

use sandbox_enforce::home::Directory;
use sandbox_gateway::StandIn;
use sandbox_plan::{Context, Home};
use serde_json::{Value, json};
use std::path::PathBuf;
use std::{fs, io};

const NAME: &str = ".claude.json";
const SETTINGS: &str = "hasCompletedOnboarding lastOnboardingVersion theme editorMode verbose autoCompactEnabled \
    preferredNotifChannel diffTool bypassPermissionsModeAccepted mcpServers";
const OF_A_PROJECT: &str = "hasTrustDialogAccepted hasCompletedProjectOnboarding allowedTools mcpServers \
    enabledMcpjsonServers disabledMcpjsonServers disabledMcpServers";
const KEY: &str = "ANTHROPIC_API_KEY";
const MAX_BYTES: u64 = 64 << 20;

pub struct State {
    pub source: PathBuf,
    pub part: Value,
    /// The host's spelling of the file that the run uses.
    target: PathBuf,
}

impl State {
    pub fn read(context: &Context) -> Option<State> {
        let (source, target) = match context
            .variable("CLAUDE_CONFIG_DIR")
            .map(|it| context.cwd.join(it).join(NAME))
        {
            Some(moved) => (moved.clone(), moved),
            None => (
                context.home()?.join(NAME),
                context.home()?.join(".claude").join(NAME),
            ),
        };
        let all: Value = serde_json::from_slice(&fs::read(&source).ok()?).ok()?;
        let mut part = pick(&all, SETTINGS);
        for dir in [&context.cwd, context.start()]
            .into_iter()
            .filter_map(|it| it.to_str())
        {
            if let Some(project) = all["projects"].get(dir) {
                part["projects"][dir] = pick(project, OF_A_PROJECT);
            }
        }
        // It knows a key that the user has agreed to use by the end of it.
        let end = |key: &str| json!(key.get(key.len().saturating_sub(20)..));
        let approved = all["customApiKeyResponses"]["approved"].as_array();
        let key = context.variable(KEY).and_then(|it| it.to_str());
        if let Some(key) = key.filter(|key| approved.is_some_and(|it| it.contains(&end(key)))) {
            part["customApiKeyResponses"]["approved"] =
                json!([end(StandIn::new(KEY, key.as_bytes()).as_str())]);
        }
        Some(State {
            source,
            part,
            target,
        })
    }

    /// It does nothing unless the user's part has changed since the last time.
    pub(super) fn merge_into(&self, home: &Home, dir: &Directory) -> io::Result<()> {
        let record = home.records.join("claude-state");
        let before: Value =
            serde_json::from_slice(&fs::read(&record).unwrap_or_default()).unwrap_or_default();
        let Some(at) = home
            .place_of(&self.target)
            .filter(|it| !home.is_shared(it) && before != self.part)
        else {
            return Ok(());
        };
        let (parent, name) = dir.parent(&at)?;
        let own = parent
            .read(name, MAX_BYTES)
            .ok()
            .and_then(|it| serde_json::from_slice(&it).ok());
        if own.is_none() {
            parent.clear(name)?;
        }
        let mut own = own.unwrap_or_default();
        merge(&mut own, &before, &self.part);
        parent.write(name, &serde_json::to_vec_pretty(&own)?[..], 0)?;
        fs::write(record, self.part.to_string())
    }
}

fn pick(from: &Value, keys: &str) -> Value {
    Value::Object(
        keys.split(' ')
            .filter_map(|key| Some((key.into(), from.get(key)?.clone())))
            .collect(),
    )
}

/// Makes the changes from `before` to `now` in `own`.
fn merge(own: &mut Value, before: &Value, now: &Value) {
    match (own, now) {
        (own, _) if before == now && !own.is_null() => {}
        (Value::Object(own), Value::Object(now)) => {
            own.retain(|key, _| now.contains_key(key) || before.get(key).is_none());
            now.iter().for_each(|(key, value)| {
                merge(own.entry(key).or_insert(value.clone()), &before[key], value)
            })
        }
        (own, now) => *own = now.clone(),
    }
}
