//! One line of the report: a topic, and what this host does about it.

use serde::Serialize;

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Enforced,
    /// Enforced, but by denying more than the policy asks for.
    Limited,
    /// A policy that asks for it does not run.
    Refused,
    /// This host cannot restrict it.
    Open,
}

#[derive(Serialize)]
pub struct Row {
    pub id: &'static str,
    pub topic: &'static str,
    pub state: State,
    pub detail: String,
    pub remedy: Option<String>,
}
