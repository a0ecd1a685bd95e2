//! The search of the project for repositories, and for what guarded files lead to.

use super::pointers::{self, may_lead};
use super::repository::{Programs, WorkTree, common_dir};
use super::settings::Configuration;
use policy_format::text::escape;
use sandbox_plan::guards::questions::Content;
use sandbox_plan::guards::{Guard, Lead, Reach, Role, is_git_directory, walk};
use sandbox_plan::{FileRules, Match, within};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct Survey {
    pub leads: Vec<Lead>,
    pub work_trees: Vec<WorkTree>,
    /// The guarded files that are judged by their version.
    pub files: Vec<PathBuf>,
}

struct Search<'a> {
    rules: &'a FileRules,
    programs: &'a Programs,
    found: Survey,
    /// The user's and the system's.
    global: Configuration,
    walked: Vec<PathBuf>,
    /// Those that are not known to be guarded yet.
    symlinks: Vec<PathBuf>,
}

impl Survey {
    /// The guards of `rules` follow each lead that it finds.
    pub fn of(rules: &FileRules, programs: &Programs) -> io::Result<Survey> {
        let (found, walked, symlinks) = Default::default();
        let global = global(programs, may_lead);
        let mut search = Search {
            rules,
            programs,
            found,
            global,
            walked,
            symlinks,
        };
        (rules.guards.roots().into_iter()).try_for_each(|root| search.walk(root))?;
        let mut done = 0;
        loop {
            search.follow_symlinks()?;
            let leads = search.found.leads[done..].to_vec();
            if leads.is_empty() {
                return Ok(search.found);
            }
            done += leads.len();
            for lead in leads
                .iter()
                .filter(|it| matches!(it.reach, Reach::Files(_) | Reach::GitDirectory))
            {
                let target = lead
                    .target()
                    .map(|it| it.path)
                    .filter(|it| rules.is_brokered(it));
                if let Some(dir) = target
                    .as_ref()
                    .filter(|it| lead.reach == Reach::GitDirectory && !is_git_directory(it))
                {
                    search.git_directory(dir)?;
                }
                // The files in what has been walked already have only now become guarded.
                if let Some(target) = target
                    && (lead.reach != Reach::GitDirectory
                        || !search.walked.iter().any(|it| within(&target, it)))
                {
                    search.walk(&target)?;
                }
            }
        }
    }
}

pub(super) fn global(programs: &Programs, is_relevant: fn(&[u8]) -> bool) -> Configuration {
    let mut all = Configuration::default();
    programs
        .configurations
        .iter()
        .for_each(|it| all.add_file(programs, it, is_relevant));
    all
}

/// `global`, and the configuration of `git_dir`.
fn configuration(
    programs: &Programs,
    global: &Configuration,
    git_dir: &Path,
) -> io::Result<Configuration> {
    let mut all = global.clone();
    for file in [
        common_dir(git_dir).join("config"),
        git_dir.join("config.worktree"),
    ] {
        all.add_file(programs, &file, may_lead);
    }
    all.failure
        .take()
        .map_or(Ok(all), |why| Err(io::Error::other(why)))
}

/// What git will run in the work tree whose `.git` has these `leads`.
pub(super) fn leads_of_pointer(
    programs: &Programs,
    global: &Configuration,
    leads: &[Lead],
) -> io::Result<Vec<Lead>> {
    let mut found = Vec::new();
    for (lead, target) in leads.iter().filter_map(|it| Some((it, it.target()?.path))) {
        // A linked worktree's `commondir` may come later.
        let is_linked = target.parent().is_some_and(|it| it.ends_with("worktrees"));
        for git_dir in [
            Some(&*target),
            target.ancestors().nth(2).filter(|_| is_linked),
        ]
        .into_iter()
        .flatten()
        {
            let (all, root) = (
                configuration(programs, global, git_dir)?,
                lead.source.with_file_name(""),
            );
            found.extend(pointers::leads_of_work_tree(programs, &root, &all, lead.by));
        }
    }
    Ok(found)
}

impl Search<'_> {
    fn walk(&mut self, top: &Path) -> io::Result<()> {
        let guards = &self.rules.guards;
        if self.walked.iter().any(|it| it == top) {
            return Ok(());
        }
        self.walked.push(top.into());
        let mut last = (PathBuf::new(), false);
        walk(top, &mut |path, kind| {
            let kind = match kind {
                // The program gets no further there either.
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::PermissionDenied | ErrorKind::InvalidFilename
                    ) =>
                {
                    return Ok(false);
                }
                kind => kind.map_err(|it| {
                    io::Error::other(format!("cannot list {}: {it}", escape(path)))
                })?,
            };
            let dir = path.parent().unwrap_or(path);
            if last.0.as_os_str() != dir.as_os_str() {
                last = (dir.into(), guards.is_ordinary(dir));
            }
            if last.1
                && kind.is_file()
                && path != top
                && !guards.may_name(path.file_name().unwrap_or_default().as_encoded_bytes())
            {
                return Ok(false);
            }
            // An earlier run may have moved `HEAD` aside.
            let is_sent_there = || {
                guards
                    .git_directories(path)
                    .last()
                    .is_some_and(|it| it.0 == dir)
            };
            if path.ends_with(".git") {
                self.work_tree(dir)?;
            } else if (path.ends_with("HEAD") && is_git_directory(dir))
                || (path.ends_with("config") && !is_git_directory(dir) && is_sent_there())
            {
                self.git_directory(dir)?;
            }
            if kind.is_symlink() {
                self.symlinks.push(path.into());
            } else if kind.is_file()
                && let Some(guard) = guards.on(path, false)
            {
                self.file(path, guard)?;
            }
            Ok(kind.is_dir()
                && (path == top || guards.is_surveyed(path))
                && !guards.is_exception(path))
        })
    }

    fn add(&mut self, mut leads: Vec<Lead>) -> io::Result<()> {
        leads.retain(|it| !self.found.leads.contains(it));
        self.found.leads.extend_from_slice(&leads);
        let has_room = self.rules.guards.follow(leads);
        has_room
            .then_some(())
            .ok_or_else(|| io::Error::other("guarded files lead to too many others"))
    }

    fn work_tree(&mut self, root: &Path) -> io::Result<()> {
        let entry = root.join(".git");
        let Some(by) = self.rules.guards.on_repository(&entry) else {
            return Ok(());
        };
        self.found.work_trees.extend(WorkTree::at(root));
        // A run can complete the git directory that it names, so that need not be there.
        let leads = match Content::at(&entry) {
            Ok(Some(pointer)) => pointers::leads_of_git_file(&entry, by, &pointer),
            _ => vec![Lead::new(&entry, ".git", Reach::GitDirectory, by)],
        };
        self.add(leads_of_pointer(self.programs, &self.global, &leads)?)
    }

    fn git_directory(&mut self, dir: &Path) -> io::Result<()> {
        let Some(by) = self.rules.guards.on_repository(dir) else {
            return Ok(());
        };
        let found =
            is_git_directory(dir).then(|| Lead::new(&dir.join("HEAD"), ".", Reach::Repository, by));
        self.add(Vec::from_iter(found))?;
        let all = configuration(self.programs, &self.global, dir)?;
        self.add(pointers::leads_of_git_directory(
            self.programs,
            dir,
            &all,
            by,
        ))?;
        // A repository outside the project has the project as a work tree, and a bare one runs hooks in itself.
        let hooks = pointers::leads_of_work_tree(self.programs, dir, &all, by);
        self.add(
            hooks
                .into_iter()
                .filter(|it| it.text.is_absolute() || !dir.ends_with(".git"))
                .collect(),
        )
    }

    fn file(&mut self, path: &Path, guard: Guard) -> io::Result<()> {
        match guard.role {
            Role::File => self.found.files.push(path.into()),
            Role::GitFile | Role::CommonDir | Role::WorkTree | Role::Alternates => {
                let bytes = Content::at(path)
                    .ok()
                    .flatten()
                    .map_or(Vec::new(), |it| it.bytes);
                self.add(pointers::leads_of_file(path, guard, &bytes))?;
            }
            _ => {}
        }
        self.hard_links(path, guard.by)
    }

    fn hard_links(&mut self, path: &Path, by: Match) -> io::Result<()> {
        let linked = path.symlink_metadata().ok().filter(|it| it.nlink() > 1);
        let lead = linked.map(|it| Lead::new(path, ".", Reach::Linked(it.dev(), it.ino()), by));
        self.add(Vec::from_iter(lead))
    }

    fn follow_symlinks(&mut self) -> io::Result<()> {
        for link in std::mem::take(&mut self.symlinks) {
            let guards = &self.rules.guards;
            let target = guards.on(&link, true).and_then(|_| link.read_link().ok());
            match target.map_or(Vec::new(), |it| guards.leads_of_symlink(&link, &it)) {
                leads if leads.is_empty() => self.symlinks.push(link),
                leads => {
                    self.found.files.push(link);
                    self.add(leads)?;
                }
            }
        }
        Ok(())
    }
}
