//! An access that the policy does not allow.

use crate::json::json_line;
use policy_format::Rule;
use policy_format::text::quote;
use serde::{Deserialize, Serialize};
use std::fmt::{self, Display};

/// The process that was denied.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Program {
    pub name: String,
    /// Whether it is the process that the loader started, and not one of its descendants.
    pub is_main: bool,
}

/// All of its text is safe on a terminal.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Denial {
    /// Unknown in a run that is not explained.
    pub program: Option<Program>,
    pub operation: String,
    pub target: String,
    pub reason: String,
    /// The restriction that decides, if one does.
    pub rule: Option<Rule>,
    pub add: Option<Rule>,
    /// Further lines that belong with `add`.
    pub also: Vec<Rule>,
    pub remove: Option<Rule>,
    /// The suggested change would expose a credential.
    pub is_credential: bool,
    /// Programs try this unasked, and go on without it.
    pub is_harmless: bool,
}

impl Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let program = self.program.as_ref().map_or("the run", |it| &it.name);
        write!(f, "{program}: {} {}", self.operation, self.target)
    }
}

impl Denial {
    pub fn line(&self) -> String {
        let rule = |rule: &Option<Rule>| rule.as_ref().map(|rule| quote(&rule.to_string()));
        let also = Vec::from_iter(self.also.iter().map(|rule| quote(&rule.to_string())));
        let fields = [
            ("program", self.program.as_ref().map(|it| quote(&it.name))),
            ("operation", Some(quote(&self.operation))),
            ("target", Some(quote(&self.target))),
            ("reason", Some(quote(&self.reason))),
            ("rule", rule(&self.rule)),
            ("add", rule(&self.add)),
            ("also", Some(format!("[{}]", also.join(",")))),
            ("remove", rule(&self.remove)),
            ("credential", Some(self.is_credential.to_string())),
            ("harmless", Some(self.is_harmless.to_string())),
        ];
        json_line("denial", &fields)
    }
}
