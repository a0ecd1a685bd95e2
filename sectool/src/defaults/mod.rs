//! The policy that `init` writes for a project, and that `run` uses where there is no file.
//!
//! The project is not trusted: its files give names and nothing more, and none of them runs.

mod draft;
mod git;
mod github;
mod providers;
mod registries;
mod remote;
mod scan;
mod secrets;
mod surroundings;

pub use draft::{Draft, pattern};
pub use github::Origin;
pub use providers::rules as provider_rules;

use crate::tools::Tools;
use policy_format::Policy;
use policy_format::autorun::{self, Guard, Root};
use policy_format::text::escape;
use sandbox_plan::{Context, within};
use scan::Project;

/// `earlier` is a policy under which runs may have changed the project in `context.cwd`.
pub fn draft(
    context: &Context,
    agents: &[&'static str],
    earlier: Option<&Policy>,
) -> Result<Draft, Box<dyn std::error::Error>> {
    if holds_home(&context.cwd, context) {
        let here = escape(&context.cwd);
        return Err(format!("{here} is or holds the home directory; start in a project's").into());
    }
    let (project, tools) = (Project::scan(&context.cwd), Tools::new(context));
    let mut draft = least();
    draft
        .presets
        .extend(project.toolchains.iter().chain(agents));
    secrets::fit(&tools, &context.cwd, &project, earlier, &mut draft);
    Origin::find(&tools, &context.cwd, earlier).inspect(|it| it.add_to(&mut draft));
    note_unguarded_files(context, &mut draft);
    git::configuration(&tools, context, &mut draft);
    registries::add(&tools, context, &project, &mut draft);
    surroundings::add(context, &project, &mut draft)?;
    providers::add(&context.env, &mut draft)?;
    Ok(draft)
}

/// What the draft for any project has.
pub fn least() -> Draft {
    let mut draft = Draft::default();
    draft.presets.push("workspace");
    secrets::add_patterns(&mut draft);
    draft
}

pub fn holds_home(dir: &std::path::Path, context: &Context) -> bool {
    let home = context.home().and_then(|home| home.canonicalize().ok());
    within(home.unwrap_or("/".into()), dir)
}

/// Names the project's files that run later outside the sandbox, and that `workspace` leaves writable.
fn note_unguarded_files(context: &Context, draft: &mut Draft) {
    let writable = autorun::entries(Root::Project).filter(|it| it.guard == Guard::Writable);
    let paths = writable.map(|entry| entry.pattern);
    let found: Vec<_> = paths.filter(|it| context.cwd.join(it).exists()).collect();
    if !found.is_empty() {
        draft.note(&format!(
            "What a run writes to {} can run outside the sandbox later. To prevent that, use fs.guard.",
            found.join(", ")
        ));
    }
}
