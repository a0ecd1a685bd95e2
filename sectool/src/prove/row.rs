//! One line of the report: a boundary, and what became of it.

use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Held,
    Granted,
    Open,
    /// It worked, although the policy promises that it does not.
    Broken,
    Untested,
}

#[derive(Serialize)]
pub struct Row {
    pub area: &'static str,
    pub probe: String,
    pub state: State,
    pub detail: String,
}
