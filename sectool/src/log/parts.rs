//! The parts of a log that come from the gateway and from the file broker.

use super::screen::Screen;
use serde_json::{Value, json};

/// Its text is safe on a terminal.
pub struct Refusal {
    pub program: Option<String>,
    pub operation: &'static str,
    pub target: String,
    pub reason: String,
    pub count: u64,
    /// The command that lifts it, or else the line of policy.
    pub allow: Option<String>,
    pub add: Option<String>,
    pub is_credential: bool,
    pub is_harmless: bool,
}

/// What the file broker has recorded, as JSON and as lines.
#[derive(Default)]
pub struct Files {
    pub json: serde_json::Map<String, Value>,
    pub screen: Screen,
    pub refusals: Vec<Refusal>,
    pub is_seen: bool,
}

impl Refusal {
    pub fn json(&self) -> Value {
        json!({
            "program": self.program, "operation": self.operation, "target": self.target, "reason": self.reason, "count": self.count,
            "allow": self.allow, "add": self.add, "credential": self.is_credential, "harmless": self.is_harmless,
        })
    }

    pub fn lines(&self) -> [String; 2] {
        let program = self
            .program
            .as_ref()
            .map_or(String::new(), |it| format!("{it}: "));
        let times = if self.count > 1 {
            format!(" ({} times)", self.count)
        } else {
            String::new()
        };
        let mark = if self.is_credential {
            "  # EXPOSES A CREDENTIAL"
        } else {
            ""
        };
        let remedy = match (&self.allow, &self.add) {
            (Some(command), _) => format!("  {command}{mark}"),
            (None, Some(line)) => format!("  it takes {line}"),
            (None, None) => format!("  {}", self.reason),
        };
        [
            format!("{program}{} {:.100}{times}", self.operation, self.target),
            remedy,
        ]
    }
}
