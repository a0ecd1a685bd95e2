//! Whether a policy file may be used as it is now, and how to show what it would add.

use super::record::Record;
use crate::agents::AGENTS;
use crate::defaults;
use policy_format::compare::{Widening, widenings};
use policy_format::{Loaded, Policy};
use sandbox_plan::{Context, IdealHost, Plan};
use std::collections::BTreeSet;
use std::error::Error;

/// How many missing restrictions are named.
const MAX_MISSING: usize = 6;

pub enum Standing {
    /// The user has approved it, or it is provably within what they have.
    Usable,
    /// With a line for each way in which it is wider.
    Unapproved(Vec<String>),
}

impl Standing {
    pub fn of(
        file: &Loaded,
        record: Option<&Record>,
        context: &Context,
    ) -> Result<Standing, Box<dyn Error>> {
        if record.is_some_and(|it| it.is_of(file)) {
            return Ok(Standing::Usable);
        }
        let lines = widening(file, record, context)?;
        Ok(
            match lines.is_empty() && record.is_some_and(Record::has_file) {
                true => Standing::Usable,
                false => Standing::Unapproved(lines),
            },
        )
    }
}

/// What `new` allows beyond the policy of `record`, or without one beyond any project's default.
pub fn widening(
    new: &Loaded,
    record: Option<&Record>,
    context: &Context,
) -> Result<Vec<String>, Box<dyn Error>> {
    let old = match record {
        Some(record) => record.policy()?.policy,
        None => policy_format::parse("the default policy", &defaults::least().to_toml())?.policy,
    };
    let mut found = widenings(&old, &new.policy);
    // `run` adds an agent's preset, whose hosts and state a line of the file may bear on.
    for agent in AGENTS {
        if found.is_empty()
            && let Ok(new) = agent.add_to(&new.policy, context)
        {
            // If that agent could not start before, all that its preset adds is new.
            found = widenings(&agent.add_to(&old, context).unwrap_or(old.clone()), &new);
        }
    }
    Ok(match found.is_empty() {
        true => as_resolved(&old, &new.policy, context),
        false => describe(found, new),
    })
}

/// A path that is narrower as written may be a symlink that came with the same checkout.
fn as_resolved(old: &Policy, new: &Policy, context: &Context) -> Vec<String> {
    let plan = Plan::new(new.clone(), context, &IdealHost::default());
    sandbox_launch::beyond(old, &plan, context.clone())
}

/// A preset is one line, however many rules it has.
fn describe(found: Vec<Widening>, new: &Loaded) -> Vec<String> {
    let (dropped, added): (Vec<_>, Vec<_>) = found.into_iter().partition(|it| it.is_dropped);
    let (mut presets, mut lines) = (BTreeSet::new(), Vec::new());
    for widening in added {
        let origin = new.origin(&widening.rule).unwrap_or_default();
        // A file's origin starts with its absolute path.
        match origin
            .strip_prefix("preset ")
            .and_then(|it| it.split(':').next())
        {
            Some(name) => _ = presets.insert(format!("+ the preset {name}")),
            None => lines.push(format!("+ {widening}")),
        }
    }
    lines.extend(presets);
    lines.extend(
        dropped
            .iter()
            .take(MAX_MISSING)
            .map(|it| format!("- {}", it.rule)),
    );
    if dropped.len() > MAX_MISSING {
        lines.push(format!("- and {} more limits", dropped.len() - MAX_MISSING));
    }
    lines
}
