//! A plan's grants, restrictions and mounts, arranged by path.

use super::Restrictor;
use crate::glob::Glob;
use crate::paths::Tree;
use crate::resolve::{Place, Resolver};
use crate::{Access, Context, Effect, Enforcement, Grant, Kind, Plan, View};
use policy_format::path::TEMP_DIR;
use policy_format::{Fs, Rule};
use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// A device and an inode.
pub type Identity = (u64, u64);

#[derive(Clone, Copy)]
pub struct Right<'a> {
    pub access: Access,
    pub rule: Option<&'a Rule>,
}

#[derive(Clone, Copy)]
pub struct Cover<'a> {
    pub effect: Effect,
    pub by: Restrictor<'a>,
}

/// A rule's path with its variables filled in, and no symlink before its first wildcard.
pub struct Pattern<'a> {
    pub rule: &'a Rule,
    pub kind: Fs,
    pub glob: Glob,
}

pub struct Index<'a> {
    /// Landlock ties a rule to an inode, so it also holds for a hard link or a bind mount.
    pub by_inode: BTreeMap<Identity, Vec<Right<'a>>>,
    /// The rights on what the loader makes, which has no inode yet.
    pub by_path: Tree<Vec<Right<'a>>>,
    /// The directories that the loader makes on the host.
    pub made: Tree<()>,
    /// What restrictions cover at launch, whether or not the host can enforce them.
    pub covered: Tree<Vec<Cover<'a>>>,
    /// The restrictor of each of the plan's restrictions.
    pub restrictors: Vec<Restrictor<'a>>,
    pub masks: Tree<Cover<'a>>,
    pub pins: Tree<Restrictor<'a>>,
    /// The view's binds, and whether each is writable.
    pub binds: Tree<bool>,
    /// The directories that the loader creates in a private one, as parents of what is granted there.
    pub private_parents: Tree<()>,
    pub patterns: Vec<Pattern<'a>>,
    pub home: Option<PathBuf>,
}

impl<'a> Index<'a> {
    pub fn new(plan: &'a Plan, context: &Context) -> Self {
        let mut resolver = Resolver::default();
        let home = context.home().and_then(|home| resolver.existing(&home));
        let mut index = Index {
            by_inode: BTreeMap::new(),
            by_path: Tree::new(),
            made: Tree::new(),
            covered: Tree::new(),
            restrictors: restrictors(plan),
            masks: Tree::new(),
            pins: Tree::new(),
            binds: Tree::new(),
            private_parents: Tree::new(),
            patterns: patterns(plan, context, &mut resolver),
            home: home.map(|place| place.path),
        };
        for grant in &plan.grants {
            index.add_grant(plan, grant);
        }
        let restrictors = index.restrictors.clone();
        for (restriction, &by) in plan.restrictions.iter().zip(&restrictors) {
            if restriction.enforcement == Enforcement::Judge {
                continue;
            }
            let effect = Effect::of(restriction.kind);
            let is_covered = |place: &&Place| plan.covers(restriction, place);
            for place in restriction.places.iter().filter(is_covered) {
                let covers = index.covered.entry(&place.path, Vec::new());
                covers.push(Cover { effect, by });
            }
        }
        if let Some(view) = &plan.view {
            index.add_view(plan, view, &restrictors);
        }
        index
    }

    fn add_grant(&mut self, plan: &'a Plan, grant: &Grant) {
        let (path, access) = (&grant.place.path, grant.access);
        let is_temp = plan.scratch.temp.as_ref() == Some(path);
        let rule = match grant.rule {
            Some(at) => Some(&plan.policy.rules()[at]),
            None => temp_rule(plan, access).filter(|_| is_temp),
        };
        let mut private = plan.view.iter().flat_map(|view| &view.private);
        let is_private = private.any(|dir| path == Path::new(dir));
        let rights = match path.symlink_metadata() {
            Ok(found) if !is_private && plan.seatbelt.is_none() => {
                self.by_inode.entry((found.dev(), found.ino())).or_default()
            }
            _ => self.by_path.entry(path, Vec::new()),
        };
        rights.push(Right { access, rule });
        if is_temp || grant.place.kind == Kind::Absent {
            path.ancestors().for_each(|dir| *self.made.entry(dir, ()));
        }
    }

    fn add_view(&mut self, plan: &'a Plan, view: &View, restrictors: &[Restrictor<'a>]) {
        for dir in &view.private {
            let rights = plan.scratch.access.iter().map(|&access| Right {
                access,
                rule: temp_rule(plan, access),
            });
            (self.by_path.entry(dir.as_ref(), Vec::new())).extend(rights);
        }
        for bind in &view.binds {
            self.binds.entry(&bind.path, bind.is_writable);
        }
        let ends = view.binds.iter().map(|bind| &bind.path);
        for end in ends.chain(&view.links).chain([&plan.cwd]) {
            let way = end.ancestors().filter(|dir| view.is_private(dir));
            way.for_each(|dir| *self.private_parents.entry(dir, ()));
        }
        // A view does not record which restriction a mask is for, so that is looked up by path. The
        // lookup fails only for a mask on another bind mount of the restricted path.
        let unknown = Restrictor::OtherMount;
        let mut on_the_way = Tree::new();
        for (restriction, &by) in plan.restrictions.iter().zip(restrictors) {
            for place in &restriction.places {
                let own = (place.kind != Kind::Absent).then_some(&place.path);
                for dir in own
                    .into_iter()
                    .chain(&place.links)
                    .flat_map(|p| p.ancestors())
                {
                    on_the_way.entry(dir, by);
                }
            }
        }
        for path in &view.pins {
            let by = on_the_way.get(path).copied().unwrap_or(unknown);
            self.pins.entry(path, by);
        }
        for &(ref path, effect) in &view.masks {
            let mut covers = self.covered.get(path).into_iter().flatten();
            let cover = covers.find(|cover| cover.effect == effect);
            let by = cover.map_or(unknown, |cover| cover.by);
            self.masks.entry(path, Cover { effect, by });
        }
    }
}

/// The restrictor of each of the plan's restrictions, in their order.
pub fn restrictors(plan: &Plan) -> Vec<Restrictor<'_>> {
    let requirements = plan.restrictions.iter().map(|it| &it.requirement);
    let restrictors = requirements.map(|requirement| match requirement.rule() {
        Some(rule @ Rule::Fs(kind, _)) if kind.is_restriction() => Restrictor::Rule(rule),
        _ => Restrictor::Loader(requirement),
    });
    restrictors.collect()
}

fn temp_rule(plan: &Plan, access: Access) -> Option<&Rule> {
    let wanted = match access {
        Access::Execute => Fs::Execute,
        _ => Fs::Write,
    };
    plan.policy.rules().iter().find(
        |rule| matches!(rule, Rule::Fs(kind, path) if *kind == wanted && path.as_str() == TEMP_DIR),
    )
}

fn patterns<'a>(plan: &'a Plan, context: &Context, resolver: &mut Resolver) -> Vec<Pattern<'a>> {
    let is_judged = (plan.restrictions.iter()).any(|it| it.enforcement == Enforcement::Judge);
    let pattern = |rule: &'a Rule| match rule {
        Rule::Fs(Fs::Guard, _) if is_judged => None,
        Rule::Fs(Fs::Unguard | Fs::Exempt | Fs::Copy | Fs::Cache | Fs::State, _) => None,
        Rule::Fs(kind, path) if path.as_str() != TEMP_DIR => {
            let glob = context.expand(path).ok()?.resolved(resolver)?;
            let kind = *kind;
            Some(Pattern { rule, kind, glob })
        }
        _ => None,
    };
    plan.policy.rules().iter().filter_map(pattern).collect()
}
