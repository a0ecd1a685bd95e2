//! The widest policy that the host admits.
//!
//! A policy is compared with it twice: as written, and with its paths resolved. `$CWD/a` is within
//! `$CWD` as written, but may be a symlink to anywhere.

use super::config::{Config, refusal, unusable};
use policy_format::path::TEMP_DIR;
use policy_format::text::escape;
use policy_format::{Fs, Policy, Rule, compare};
use sandbox_plan::error::Result;
use sandbox_plan::{Access, Context, Grant, IdealHost, Kind, Plan, Requirement, within};
use std::fmt::Display;
use std::path::{Path, PathBuf};

/// How many reasons a refusal lists.
const SHOWN: usize = 10;

pub struct Ceiling {
    config: PathBuf,
    path: PathBuf,
    home: Option<PathBuf>,
    policy: Policy,
}

impl Ceiling {
    /// Its files become sources of the run.
    pub fn load(config: &Config, path: &Path, context: &mut Context) -> Result<Ceiling> {
        let loaded = policy_format::load(path).map_err(|why| unusable(&config.path, why))?;
        context.sources.extend(loaded.files);
        Ok(Ceiling {
            config: config.path.clone(),
            path: path.into(),
            home: config.home.clone(),
            policy: loaded.policy,
        })
    }

    pub fn check_policy(&self, policy: &Policy) -> Result<()> {
        self.refuse(&compare::widenings(&self.policy, policy))
    }

    pub fn check_plan(&self, plan: &Plan, context: &Context) -> Result<()> {
        let mut here = context.clone();
        if let Some(home) = &self.home {
            here.env.retain(|(name, _)| name != "HOME");
            here.env.push(("HOME".into(), home.into()));
        }
        self.refuse(&beyond(&self.policy, plan, here))
    }

    fn refuse(&self, reasons: &[impl Display]) -> Result<()> {
        if reasons.is_empty() {
            return Ok(());
        }
        let mut text = format!("the policy is not within {}", escape(&self.path));
        text.extend(reasons.iter().take(SHOWN).map(|why| format!("\n  {why}")));
        if reasons.len() > SHOWN {
            text += &format!("\n  and {} more", reasons.len() - SHOWN);
        }
        Err(refusal(&self.config, text))
    }
}

/// Each way in which the paths of `plan` reach beyond those of `policy`, as they resolve `here`.
pub fn beyond(policy: &Policy, plan: &Plan, mut here: Context) -> Vec<String> {
    (here.sources, here.log, here.is_explained) = (Vec::new(), None, false);
    let top = match &plan.seatbelt {
        Some(_) if cfg!(target_os = "macos") => Plan::for_mac(policy.clone(), &here),
        _ => Plan::new(policy.clone(), &here, &IdealHost::default()),
    };
    let mut reasons = Vec::new();
    for (grant, rule) in stated(plan) {
        if !stated(&top).any(|wide| includes(wide, (grant, rule))) {
            let path = escape(&grant.place.path);
            reasons.push(format!("{rule}: here it leads to {path}, which is outside"));
        } else if let Some((path, name)) = exposed(&top, plan, grant) {
            let path = escape(path);
            reasons.push(format!("{rule}: here it opens {path}, despite {name}"));
        }
    }
    let readable = Vec::from_iter(
        stated(&top)
            .map(|it| it.0.place.path.clone())
            .chain(taken(&top).map(|it| it.1)),
    );
    for (named, real) in taken(plan).filter(|it| !readable.iter().any(|wide| within(&it.1, wide))) {
        reasons.push(format!(
            "{}: here it leads to {}, which is outside",
            escape(named),
            escape(real)
        ));
    }
    reasons
}

/// What a private home takes from the host, as it is named and as it resolves.
fn taken(plan: &Plan) -> impl Iterator<Item = (&Path, PathBuf)> {
    let placed = plan
        .home
        .iter()
        .flat_map(|it| it.copies.iter().chain(&it.caches));
    placed.filter_map(|it| Some((&*it.source, it.source.canonicalize().ok()?)))
}

/// The grants that a rule asks for, except for the run's own temporary directory.
fn stated(plan: &Plan) -> impl Iterator<Item = (&Grant, &Rule)> {
    let grants = plan.grants.iter();
    grants
        .filter_map(|grant| Some((grant, &plan.policy.rules()[grant.rule?])))
        .filter(|(_, rule)| !matches!(rule, Rule::Fs(_, path) if path.as_str() == TEMP_DIR))
}

fn includes((wide, wide_rule): (&Grant, &Rule), (grant, rule): (&Grant, &Rule)) -> bool {
    let lasts = |rule: &Rule| !matches!(rule, Rule::Fs(Fs::Throwaway, _));
    within(&grant.place.path, &wide.place.path)
        && match grant.access {
            Access::Write => wide.access == Access::Write && (lasts(wide_rule) || !lasts(rule)),
            Access::List | Access::Read => !matches!(wide.access, Access::List | Access::Connect),
            access => wide.access == access,
        }
}

/// A place that `top` restricts and that `grant` of `plan` leaves open, with the restriction's name.
fn exposed<'a>(
    top: &'a Plan,
    plan: &Plan,
    grant: &'a Grant,
) -> Option<(&'a Path, &'a Requirement)> {
    let strength = |kind| match kind {
        Fs::Deny | Fs::Redact => 3,
        Fs::ReadOnly => 2,
        Fs::Guard => 1,
        _ => 0,
    };
    let is_restricted = |path: &Path, kind| {
        let as_strong = (plan.restrictions.iter()).filter(|r| strength(r.kind) >= strength(kind));
        let mut places = as_strong.flat_map(|restriction| &restriction.places);
        let by_name = (plan.files.as_ref()).and_then(|it| it.names.restricting(path));
        let is_guarded = || {
            plan.guards()
                .is_some_and(|it| it.is_named(path) && !it.is_exception(path))
        };
        places.any(|place| within(path, &place.path))
            || (kind == Fs::Guard
                && (is_guarded()
                    || top.guards().is_some_and(|it| it.is_exception(path))
                    || plan.layers.reviewed().any(|it| within(path, it))))
            || by_name.is_some_and(|it| {
                strength(plan.restrictions[it.restriction].kind) >= strength(kind)
            })
    };
    let granted = grant.place.path.as_path();
    let mut relevant =
        (top.restrictions.iter()).filter(|r| r.kind.hides() || grant.access == Access::Write);
    relevant.find_map(|restriction| {
        // On macOS a restriction also covers a path that does not exist yet.
        let places = restriction.places.iter();
        let places = places.filter(|p| p.kind != Kind::Absent || top.seatbelt.is_some());
        let mut overlaps = places.filter_map(|place| match within(granted, &place.path) {
            true => Some(granted),
            false => within(&place.path, granted).then_some(place.path.as_path()),
        });
        let open = overlaps.find(|path| !is_restricted(path, restriction.kind))?;
        Some((open, &restriction.requirement))
    })
}
