//! The private home: a directory of the run's own, with links to what the policy grants in the real one.

use crate::context::repository;
use crate::glob::{self, Glob};
use crate::grants::{self, Access, Grant};
use crate::paths::{Tree, within};
use crate::planner::Planner;
use crate::resolve::{Kind, Place, Resolver};
use crate::{Context, Outcome, stores};
use nix::unistd::{AccessFlags, access, geteuid};
use policy_format::credentials::{Kind as Credential, has_secret_backup_name, has_secret_name};
use policy_format::sealed::sha256;
use policy_format::text::escape;
use policy_format::{Fs, Policy, Rule, copies};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

/// Where any tool may make its first cache or configuration, and the variable that moves each.
const BASE_DIRECTORIES: [(&str, &str); 4] = [
    (".cache", "XDG_CACHE_HOME"),
    (".config", "XDG_CONFIG_HOME"),
    (".local/share", "XDG_DATA_HOME"),
    (".local/state", "XDG_STATE_HOME"),
];
/// What a variable has moved out of the real home lies below this, by its whole path.
const ELSEWHERE: &str = ".elsewhere";

/// A path of the host, and where it goes in the private home.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Placed {
    /// Relative.
    pub at: PathBuf,
    pub source: PathBuf,
}

pub struct Home {
    pub dir: PathBuf,
    /// What the loader keeps about it. It lies in the store, out of every run's reach.
    pub records: PathBuf,
    /// The user's own, as `HOME` spells it.
    pub real: PathBuf,
    pub links: Vec<Placed>,
    pub copies: Vec<Placed>,
    /// Each source exists, and has no symlink.
    pub caches: Vec<Placed>,
    pub directories: BTreeSet<PathBuf>,
    /// The lines by which git ignores what the policy hides in the project. It could not read that.
    pub ignored: String,
    /// The variables that name a directory of the host, and so must name its place in here.
    moved: Vec<(OsString, PathBuf)>,
    canonical: PathBuf,
    hidden: Vec<Glob>,
    credentials: Vec<PathBuf>,
    writable: Tree<()>,
}

impl Home {
    pub const NODE_PRELOAD: &str = ".sandbox-load/proxy.cjs";
    pub const SSH: &str = ".sandbox-load/bin/ssh";

    /// Whether the run has a version of its own of the host's `path`.
    pub fn has_own(&self, path: &Path) -> bool {
        let is_base = |dir: &Path| {
            let on_host = self.on_host(&self.dir.join(dir));
            BASE_DIRECTORIES.iter().any(|(default, name)| {
                dir == Path::new(default)
                    || self
                        .moved
                        .iter()
                        .any(|it| it.0 == *name && Some(&it.1) == on_host.as_ref())
            })
        };
        let directories = self.directories.iter().filter(|it| !is_base(it));
        let mut own = directories.chain(self.copies.iter().map(|it| &it.at));
        self.place_of(path)
            .is_some_and(|at| own.any(|it| at.starts_with(it)))
    }

    /// The directory and the records of the home for this project and policy, below the `store`.
    pub fn paths(store: &Path, project: &Path, policy: &Policy) -> (PathBuf, PathBuf) {
        let repository = repository::of(project);
        let key = [
            repository.as_os_str().as_bytes(),
            &[0],
            policy.name().unwrap_or_default().as_bytes(),
        ]
        .concat();
        let named = repository
            .iter()
            .rfind(|it| *it != ".git")
            .unwrap_or_default()
            .to_string_lossy();
        let label = named
            .chars()
            .filter(|it| it.is_ascii_alphanumeric() || *it == '_')
            .take(12);
        let hash = sha256(&key).map(|it| format!("{it:02x}"));
        let name = format!("{}-{}", String::from_iter(label), hash[..8].concat());
        (
            store.with_file_name("homes").join(&name),
            store.join("_homes").join(name),
        )
    }

    /// Where the host's `path` belongs, relative to the private home.
    pub fn place_of(&self, path: &Path) -> Option<PathBuf> {
        let in_home = [&self.real, &self.canonical]
            .into_iter()
            .find_map(|it| path.strip_prefix(it).ok());
        let is_moved = || self.moved.iter().any(|it| within(path, &it.1));
        let place = in_home.map(PathBuf::from).or_else(|| {
            is_moved().then(|| Path::new(ELSEWHERE).join(path.strip_prefix("/").unwrap_or(path)))
        });
        place.filter(|it| it.components().all(|it| matches!(it, Component::Normal(_))))
    }

    /// The path of the host that `path` in the private home stands for.
    pub fn on_host(&self, path: &Path) -> Option<PathBuf> {
        let rest = path.strip_prefix(&self.dir).ok()?;
        Some(
            rest.strip_prefix(ELSEWHERE)
                .map_or_else(|_| self.real.join(rest), |it| Path::new("/").join(it)),
        )
    }

    /// Whether `at` lies at or below a link, and so is the host's own.
    pub fn is_shared(&self, at: &Path) -> bool {
        self.links.iter().any(|it| at.starts_with(&it.at))
    }

    pub fn is_hidden(&self, path: &Path) -> bool {
        self.hidden.iter().any(|it| it.covers(path))
    }

    /// What a copy of the host's `path` takes. A symlink is not followed to a credential, nor from
    /// where any run could have left it.
    pub fn to_copy(&self, path: &Path, resolver: &mut Resolver) -> Option<PathBuf> {
        let Place {
            path: real, links, ..
        } = resolver.existing(path)?;
        let spelled = path
            .strip_prefix(&self.real)
            .map_or(path.into(), |it| self.canonical.join(it));
        let is_sound = |link: &PathBuf| {
            let dir = link.parent().unwrap_or(link);
            let is_others = || {
                dir.metadata()
                    .is_ok_and(|it| it.uid() != geteuid().as_raw() || it.permissions().readonly())
            };
            // Any other link lies in the target of one of those, which may be a project.
            let is_named = spelled.starts_with(link) || self.real.starts_with(link);
            let mut above = dir
                .ancestors()
                .take_while(|it| !within(&self.canonical, it));
            let mut stays_inside = || {
                within(
                    &real,
                    above.find(|it| it.join(".git").exists()).unwrap_or(dir),
                )
            };
            !self.writable.covers(link)
                && (is_named || is_others() || (stays_inside() && !has_secret_name(&real)))
        };
        let is_credential = || {
            self.credentials
                .iter()
                .any(|it| within(&real, it) || within(it, &real))
        };
        let is_plain = real == spelled || (links.iter().all(is_sound) && !is_credential());
        (is_plain && !self.is_hidden(path) && !self.is_hidden(&real)).then_some(real)
    }

    /// `context` as the program is to see it.
    pub(super) fn seen_from_inside(&self, context: &Context) -> Context {
        let mut inside = context.clone();
        for (name, value) in &mut inside.env {
            let moved = self.moved.iter().find(|it| it.0 == *name);
            if let Some(place) = moved.and_then(|it| self.place_of(&it.1)) {
                *value = self
                    .dir
                    .join(place)
                    .components()
                    .collect::<PathBuf>()
                    .into();
            }
        }
        inside.env.retain(|it| it.0 != "HOME");
        inside.env.push(("HOME".into(), self.dir.clone().into()));
        inside
    }

    /// Links `source`. A directory that must hold something of the run's own is linked entry by entry.
    fn link(&mut self, source: PathBuf, own: &BTreeSet<PathBuf>, is_written: bool) {
        let Some(at) = self
            .place_of(&source)
            .filter(|_| !within(&source, self.dir.parent().unwrap_or(&self.dir)))
        else {
            return;
        };
        let is_top = at.as_os_str().is_empty();
        if is_top || (!is_written && own.iter().any(|it| it.starts_with(&at))) {
            let entries = source.read_dir().into_iter().flatten().flatten();
            entries.for_each(|it| self.link(it.path(), own, is_written));
        } else {
            self.links.push(Placed { at, source });
        }
    }
}

impl Planner<'_> {
    /// Plans the private home, if the policy asks for one, and grants it.
    pub(super) fn home(&mut self, grants: &mut Vec<Grant>) -> Option<Home> {
        let (context, rule) = (self.context, &Rule::PrivateHome(true));
        self.policy.has(rule).then_some(())?;
        let store = stores(context)
            .next()
            .and_then(|it| self.resolver.resolve(&it).ok());
        let is_usable = |it: &Place| {
            it.path
                .ancestors()
                .find(|dir| dir.exists())
                .is_some_and(|dir| access(dir, AccessFlags::W_OK).is_ok())
        };
        let Some(store) = store.filter(is_usable) else {
            let reason = "there is no directory to keep one in, so tools have nowhere to write";
            self.cannot_enforce(
                Outcome::Warned,
                rule,
                reason,
                "set HOME or XDG_STATE_HOME to a directory of your own",
            );
            return None;
        };
        let (dir, records) = Home::paths(&store.path, &context.cwd, self.policy);
        let real: PathBuf = context.home().unwrap_or(dir.clone()).components().collect();
        let mut home = Home {
            canonical: self.real_home().ok().flatten().unwrap_or(real.clone()),
            credentials: Vec::new(),
            writable: grants::writable(grants),
            links: Vec::new(),
            copies: Vec::new(),
            caches: Vec::new(),
            directories: BTreeSet::new(),
            ignored: ignored(self.policy),
            moved: Vec::new(),
            hidden: Vec::new(),
            dir,
            records,
            real,
        };
        self.fill(&mut home);
        let placed = home.copies.iter().chain(&home.caches).map(|it| &it.at);
        let own = BTreeSet::from_iter(placed.chain(&home.directories).cloned());
        for grant in grants.iter().filter(|it| it.rule.is_some()) {
            let source = grant.spelled.as_ref().unwrap_or(&grant.place.path);
            let is_hidden = home.place_of(source).is_some()
                && home.hidden.iter().any(|it| it.covers(&grant.place.path));
            if !is_hidden {
                home.link(source.clone(), &own, grant.access == Access::Write);
            }
        }
        home.links.sort();
        home.links
            .dedup_by(|later, earlier| later.at.starts_with(&earlier.at));
        // What the policy lets the run write on the host is shared with the host.
        let shared = Vec::from_iter(home.links.iter().map(|it| it.at.clone()));
        let is_own = |at: &Path| !shared.iter().any(|it| at.starts_with(it));
        home.links.retain(|link| {
            !home
                .caches
                .iter()
                .any(|it| link.at.starts_with(&it.at) && is_own(&it.at))
        });
        home.copies.retain(|it| is_own(&it.at));
        home.caches.retain(|it| is_own(&it.at));
        home.directories.retain(|it| is_own(it));
        // A symlink in its place would have been left by a run, so none is followed.
        let place = Place::new(home.dir.clone(), Kind::Directory);
        grants.extend([Access::Write, Access::Execute].map(|it| Grant::implied(place.clone(), it)));
        Some(home)
    }

    /// Finds the variables to move, and what `copy`, `cache` and `state` name.
    fn fill(&mut self, home: &mut Home) {
        let (context, mut wanted) = (self.context, Vec::new());
        let mut variables = Vec::from_iter(
            BASE_DIRECTORIES
                .iter()
                .filter_map(|it| Some((it.1, PathBuf::from(context.variable(it.1)?)))),
        );
        for rule in self.policy.rules() {
            match rule {
                Rule::Fs(kind @ (Fs::Copy | Fs::Cache | Fs::State), pattern) => {
                    variables.extend(
                        context
                            .last_variable(pattern)
                            .filter(|it| context.variable(it.0).is_some()),
                    );
                    wanted.extend(context.expand(pattern).map(|glob| (rule, *kind, glob)));
                }
                Rule::Fs(Fs::Deny | Fs::Redact, pattern) => home.hidden.extend(
                    context
                        .expand(pattern)
                        .ok()
                        .and_then(|it| it.resolved(&mut self.resolver)),
                ),
                _ => {}
            }
        }
        variables.retain(|(_, dir)| {
            dir.is_absolute() && dir.parent().is_some() && !home.writable.covers(dir)
        });
        home.moved = Vec::from_iter(
            variables
                .into_iter()
                .map(|(name, dir)| (name.into(), dir.components().collect())),
        );
        let moved = home.moved.iter().filter_map(|it| home.place_of(&it.1));
        home.directories = BASE_DIRECTORIES
            .map(|it| it.0.into())
            .into_iter()
            .chain(moved)
            .collect();
        home.directories.remove(Path::new(""));
        for (rule, kind, glob) in wanted {
            let found = match glob.parts.is_empty() {
                true => vec![glob.root],
                false => glob::search(&[&glob])
                    .into_iter()
                    .flat_map(|it| it.paths)
                    .collect(),
            };
            for source in found.iter().map(|it| PathBuf::from_iter(it.components())) {
                let Some(at) = home
                    .place_of(&source)
                    .filter(|it| !it.as_os_str().is_empty())
                else {
                    if !home.writable.covers(&source) {
                        let reason =
                            format!("{} does not lie in the home directory", escape(&source));
                        self.cannot_enforce(
                            Outcome::Refused,
                            rule,
                            reason,
                            "grant it with fs.read or fs.write",
                        );
                    }
                    continue;
                };
                match kind {
                    Fs::Copy => home.copies.push(Placed { at, source }),
                    Fs::Cache => {
                        let is_sound = |place: &Place| {
                            place.kind == Kind::Directory
                                && !place.links.iter().any(|it| home.writable.covers(it))
                                && !home.hidden.iter().any(|it| {
                                    within(&it.root, &place.path)
                                        || it.covers(&place.path)
                                        || it.rests(&place.path).next().is_some()
                                })
                        };
                        let sound = self.resolver.existing(&source).filter(is_sound);
                        home.caches.extend(sound.map(|place| Placed {
                            at: at.clone(),
                            source: place.path,
                        }));
                        home.directories.insert(at);
                    }
                    _ => _ = home.directories.insert(at),
                }
            }
        }
        // A cache that `copy` names is a copy on every host.
        home.caches.retain(|cache| {
            !home
                .copies
                .iter()
                .any(|it| cache.at.starts_with(&it.at) || it.at.starts_with(&cache.at))
        });
        let locations = context.credential_locations(&home.canonical).into_iter();
        let locations = locations.filter(|it| {
            matches!(
                it.kind,
                Credential::Directory | Credential::File | Credential::Login
            )
        });
        home.credentials = locations.map(|it| it.path).collect();
    }
}

fn ignored(policy: &Policy) -> String {
    let line = |rule: &Rule| {
        let Rule::Fs(kind, path) = rule else {
            return None;
        };
        let rest = path
            .as_str()
            .strip_prefix("$CWD/")
            .filter(|it| !it.contains(['$', '\\']))?;
        match kind {
            Fs::Deny | Fs::Redact if rest.starts_with("**/") => {
                // Git is quickest with a bare name, and takes a leading `#` for a comment.
                let (dirs, name) = rest.rsplit_once('/')?;
                let start = match dirs {
                    "**" if !name.starts_with('!') => String::new(),
                    _ => format!("{dirs}/"),
                };
                let backups = copies::backups(name);
                let backups = backups.map(|it| format!("{start}{}\n", it.replace('#', "\\#")));
                Some(format!("{rest}\n") + &String::from_iter(backups))
            }
            Fs::Exempt => {
                // The user's own lines may ignore a directory, or backups by a pattern.
                let name = PathBuf::from(rest.replace('*', "."));
                let is_file = match has_secret_backup_name(&name) {
                    true => !rest.contains('*'),
                    false => has_secret_name(&name),
                };
                is_file.then(|| format!("!/{rest}\n"))
            }
            _ => None,
        }
    };
    policy.rules().iter().filter_map(line).collect()
}
