//! Giving a private home the stand-ins of the user's stored logins, in the files where agents look for them.

use policy_format::Rule;
use sandbox_enforce::home::Directory;
use sandbox_gateway::{LoginStore, Shown, StandIn};
use sandbox_plan::Plan;
use sandbox_plan::error::{Result, Step};
use serde_json::{Value, json};
use std::fs::File;
use std::io;
use std::path::Path;

const MAX_BYTES: u64 = 1 << 20;

struct Agent {
    login: &'static str,
    /// The variable that moves its directory, and the usual one in the home.
    dir: (&'static str, &'static str),
    file: &'static str,
    content: fn(&Shown) -> Value,
    /// A file and its text, without which the agent asks for a login all the same.
    welcomed: Option<(&'static str, &'static str)>,
}

const AGENTS: [Agent; 2] = [
    Agent {
        login: "claude-code",
        dir: ("CLAUDE_CONFIG_DIR", ".claude"),
        file: ".credentials.json",
        content: |it| {
            let scopes = it
                .fields
                .get("scope")
                .and_then(Value::as_str)
                .unwrap_or("user:inference");
            json!({ "claudeAiOauth": {
                "accessToken": it.fields.get("access_token"),
                "refreshToken": it.fields.get("refresh_token"),
                "expiresAt": it.expires.map(|seconds| seconds.saturating_mul(1000)),
                "scopes": Vec::from_iter(scopes.split(' ')),
            }})
        },
        welcomed: Some((".claude.json", r#"{"hasCompletedOnboarding": true}"#)),
    },
    Agent {
        login: "codex",
        dir: ("CODEX_HOME", ".codex"),
        file: "auth.json",
        content: |it| {
            json!({
                "auth_mode": "chatgpt",
                "tokens": {
                    "id_token": it.fields.get("id_token"),
                    "access_token": it.fields.get("access_token"),
                    "refresh_token": it.fields.get("refresh_token"),
                    "account_id": it.claims()["https://api.openai.com/auth"]["chatgpt_account_id"],
                },
                // It goes by the access token's own expiry, or else asks the gateway.
                "last_refresh": "2020-01-01T00:00:00Z",
            })
        },
        welcomed: None,
    },
];

/// It reads no real token.
pub fn hand_out(plan: &Plan) -> Result<()> {
    let Some((home, dir)) = plan.home.as_ref().zip(plan.network.logins.as_ref()) else {
        return Ok(());
    };
    for rule in plan.policy.rules() {
        let Rule::LoginUrl(name, url) = rule else {
            continue;
        };
        let Some(agent) = AGENTS.iter().find(|it| it.login == name.to_string()) else {
            continue;
        };
        let shown = LoginStore::open(dir, name)
            .and_then(|it| it.shown())
            .ok()
            .flatten()
            .filter(|it| it.url == *url);
        let moved = plan.environment.get(agent.dir.0).map(Path::new);
        // A directory outside the private home is the user's own.
        let Ok(at) = moved.map_or(Ok(agent.dir.1.as_ref()), |it| it.strip_prefix(&home.dir)) else {
            continue;
        };
        let update = || {
            if shown.is_none()
                && home
                    .dir
                    .join(at)
                    .join(agent.file)
                    .symlink_metadata()
                    .is_err()
                || home.is_shared(at)
            {
                return Ok(());
            }
            let turn = File::open(&home.records)?;
            turn.lock()?;
            agent.update(&Directory::home(&home.dir)?.make(at)?, shown.as_ref())
        };
        update().step_at("put a login's stand-ins in", &home.dir)?;
    }
    Ok(())
}

impl Agent {
    fn update(&self, dir: &Directory, shown: Option<&Shown>) -> io::Result<()> {
        let name = self.file.as_ref();
        let old =
            String::from_utf8(dir.read(name, MAX_BYTES).unwrap_or_default()).unwrap_or_default();
        let Some(shown) = shown else {
            // The user has removed that login.
            return if StandIn::is_in(&old) && old.contains("refresh") {
                dir.remove(name)
            } else {
                Ok(())
            };
        };
        let token = shown
            .fields
            .get("access_token")
            .and_then(Value::as_str)
            .unwrap_or_default();
        if old.contains(token.rsplit('.').next().unwrap_or(token)) {
            return Ok(());
        }
        // The file may hold the agent's logins to MCP servers too.
        let mut content = serde_json::from_str::<serde_json::Map<_, _>>(&old).unwrap_or_default();
        if content.is_empty() {
            dir.clear(name)?;
        }
        content.extend(
            (self.content)(shown)
                .as_object()
                .cloned()
                .unwrap_or_default(),
        );
        dir.write(name, &serde_json::to_vec(&content)?[..], 0)?;
        match self.welcomed {
            Some((name, text)) if dir.look(name.as_ref())?.is_none() => {
                dir.write(name.as_ref(), text.as_bytes(), 0).map(drop)
            }
            _ => Ok(()),
        }
    }
}
