//! What `sectool run` does for a known agent, beyond its preset.

mod claude;
mod conversations;

pub use claude::State as ClaudeState;

use crate::defaults;
use policy_format::credentials::contains;
use policy_format::{Policy, Rule};
use sandbox_enforce::home::Directory;
use sandbox_plan::{Context, Home};
use std::error::Error;
use std::ffi::OsString;
use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

#[derive(Clone, Copy)]
pub struct Agent {
    pub preset: &'static str,
    pub command: &'static str,
    /// A pattern for the files or directories that each hold conversations of one project.
    conversations: Option<&'static str>,
}

const fn agent(
    preset: &'static str,
    command: &'static str,
    conversations: Option<&'static str>,
) -> Agent {
    Agent {
        preset,
        command,
        conversations,
    }
}

/// opencode keeps all projects' conversations in one database, and aider keeps them in the project.
#[rustfmt::skip]
pub const AGENTS: [Agent; 6] = [
    agent("claude-code", "claude", Some("${CLAUDE_CONFIG_DIR:-~/.claude}/projects/*")),
    agent("codex", "codex", Some("${CODEX_HOME:-~/.codex}/sessions/*/*/*/*.jsonl")),
    agent("gemini-cli", "gemini", Some("~/.gemini/tmp/*")),
    agent("copilot-cli", "copilot", Some("${COPILOT_HOME:-~/.copilot}/session-state/*")),
    agent("opencode", "opencode", None),
    agent("aider", "aider", None),
];

/// Where the browser returns to after a login to Codex.
const CODEX_LOGIN_PORT: u16 = 1455;

impl Agent {
    pub fn named(command: &Path) -> Option<Agent> {
        AGENTS.into_iter().find(|it| command.ends_with(it.command))
    }

    /// `policy` with this agent's preset and the user's model provider. The policy's own settings win.
    pub fn add_to(self, policy: &Policy, context: &Context) -> Result<Policy, Box<dyn Error>> {
        let mut text = format!("base = false\nextends = '{}'\n", self.preset);
        if policy.has(&Rule::PrivateHome(false)) {
            text += "fs.home = 'host'\n";
        }
        match self.command {
            "codex" => text += &format!("net.listen = {CODEX_LOGIN_PORT}\n"),
            // aider has no file of instructions, and this variable would replace a `read` of the user's.
            "aider" if !mentions(context, &["~/.aider.conf.yml", ".aider.conf.yml"], "read:") => {
                text += "env.expand.AIDER_READ = '$TMPDIR/.sandbox-policy'\n"
            }
            _ => {}
        }
        let policy = policy.over(&policy_format::parse(self.preset, &text)?.policy)?;
        Ok(policy.with(&defaults::provider_rules(&policy, &context.env).0)?)
    }

    /// They turn its own sandbox off, which cannot start inside this one.
    pub fn arguments(self, context: &Context, given: &[OsString]) -> &'static [&'static str] {
        let settings = [
            "${CLAUDE_CONFIG_DIR:-~/.claude}/settings.json",
            ".claude/settings*.json",
        ];
        match self.command {
            // It repeats its flags in the command that it prints for resuming, which runs unconfined.
            "claude" if mentions(context, &settings, "\"sandbox\"") => {
                &["--settings", r#"{"sandbox":{"enabled":false}}"#]
            }
            "codex" if given.iter().any(|it| it == "--no-daemon") => {
                &["-c", "sandbox_mode=danger-full-access"]
            }
            // The daemon would listen in the host's /tmp.
            "codex" => &["-c", "sandbox_mode=danger-full-access", "--no-daemon"],
            _ => &[],
        }
    }

    /// Brings the user's earlier conversations in this project, and `claude`, into the private `home`.
    pub fn seed(
        self,
        home: &Home,
        context: &Context,
        claude: Option<&ClaudeState>,
    ) -> io::Result<()> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&home.records)?;
        // The loader takes the same lock to lay the home out.
        let turn = File::open(&home.records)?;
        turn.lock()?;
        let dir = Directory::home(&home.dir)?;
        claude.map(|it| it.merge_into(home, &dir)).transpose()?;
        let done = home.records.join(format!("imported-{}", self.preset));
        if let Some(pattern) = self.conversations.filter(|_| !done.exists()) {
            conversations::import(&matches(context, pattern), &context.cwd, home, &dir)?;
            File::create(done)?;
        }
        Ok(())
    }
}

fn matches(context: &Context, pattern: &str) -> Vec<std::path::PathBuf> {
    context.matches(&pattern.parse().expect("it is a constant"))
}

fn mentions(context: &Context, patterns: &[&str], text: &str) -> bool {
    let mut files = patterns.iter().flat_map(|it| matches(context, it));
    files.any(|file| contains(&file, text))
}
