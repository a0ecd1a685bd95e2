//! The files that the program needs in order to start: itself, its interpreters and its libraries.
//!
//! The program names them, and the program is not trusted. So each must be an ELF executable or
//! library, and is granted alone.

use super::grants::{Access, Grant};
use super::paths::within;
use super::planner::Planner;
use super::resolve::{Kind, Place};
use crate::program;
use policy_format::executable::{Linkage, linkage, shebang};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const MAX_FILES: usize = 1024;
/// How many scripts the kernel lets interpret one another.
const MAX_SCRIPTS: usize = 4;
const CACHE: &str = "/etc/ld.so.cache";

#[cfg(target_arch = "x86_64")]
const SYSTEM: [&str; 3] = ["/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib"];
#[cfg(target_arch = "aarch64")]
const SYSTEM: [&str; 3] = ["/usr/lib/aarch64-linux-gnu", "/usr/lib64", "/usr/lib"];

struct Search<'a, 'p> {
    planner: &'a mut Planner<'p>,
    granted: &'a [Grant],
    library_path: Vec<PathBuf>,
    cache: Option<Vec<u8>>,
    found: Vec<Grant>,
}

impl Planner<'_> {
    /// `env` is the program's own environment.
    pub(super) fn program_files(
        &mut self,
        granted: &[Grant],
        env: &[(OsString, OsString)],
    ) -> Vec<Grant> {
        let Some(program) = self.context.program.clone() else {
            return Vec::new();
        };
        let variable = |name: &str| {
            env.iter()
                .find(|(key, _)| key == name)
                .map(|(_, v)| v.as_os_str())
        };
        let library_path = directories(variable("LD_LIBRARY_PATH"), &self.context.cwd);
        let mut search = Search {
            planner: self,
            granted,
            library_path,
            cache: None,
            found: Vec::new(),
        };
        search.program(&program, variable("PATH"), 0);
        // A wrapped command may run itself by its own name, which leads to its launcher.
        if !search.planner.policy.command().is_empty()
            && let Some(launcher) = search.planner.context.sources.first()
        {
            search.program(launcher, None, 0);
        }
        search.found
    }
}

impl Search<'_, '_> {
    fn program(&mut self, path: &Path, search_path: Option<&OsStr>, depth: usize) {
        let Some(place) = self.file(path) else { return };
        let Ok(file) = program::open(&place.path) else {
            return;
        };
        if let Ok(linkage) = linkage(&file) {
            return self.elf(place, linkage, Access::Execute, &[]);
        }
        // Only the file that the user named may be a script without a grant.
        if depth == 0 {
            self.found.push(Grant::implied(place, Access::Execute));
        }
        if depth == MAX_SCRIPTS {
            return;
        }
        let Some(line) = shebang(&file) else {
            // A shell runs a text file without `#!` as a shell script.
            if depth == 0 {
                self.program(Path::new("/bin/sh"), search_path, 1);
            }
            return;
        };
        self.program(&line.interpreter, search_path, depth + 1);
        if let Some(command) = line.env_command
            && let Ok(command) = program::find(&command, search_path)
        {
            self.program(&command, search_path, depth + 1);
        }
    }

    fn elf(&mut self, place: Place, linkage: Linkage, access: Access, inherited: &[PathBuf]) {
        let is_known = self
            .found
            .iter()
            .any(|grant| grant.place.path == place.path);
        if is_known || self.found.len() >= MAX_FILES {
            return;
        }
        let origin = place.path.parent().unwrap_or(&place.path).to_owned();
        self.found.push(Grant::implied(place, access));
        if let Some(interpreter) = linkage
            .interpreter
            .as_deref()
            .and_then(|path| self.file(path))
            && !self.is_granted(&interpreter.path)
            && let Some(its) = read_linkage(&interpreter.path)
        {
            self.elf(interpreter, its, Access::Execute, &[]);
        }
        // The order of ld.so(8). An RPATH, unlike a RUNPATH, also serves the libraries' own needs.
        let rpath = [&directories(linkage.rpath.as_deref(), &origin), inherited].concat();
        let own = match &linkage.runpath {
            Some(runpath) => [
                self.library_path.clone(),
                directories(Some(runpath), &origin),
            ]
            .concat(),
            None => [&rpath[..], &self.library_path].concat(),
        };
        for name in linkage.needed.iter().take(MAX_FILES) {
            let mut paths: Vec<_> = own.iter().map(|dir| dir.join(name)).collect();
            if name.as_bytes().contains(&b'/') {
                paths = directories(Some(name), &origin);
            }
            if paths
                .iter()
                .any(|path| self.library(path, &linkage, &rpath))
            {
                continue;
            }
            // System libraries depend only on each other, so the search stops at one that is granted.
            let system = SYSTEM.iter().map(|dir| Path::new(dir).join(name));
            if system
                .clone()
                .any(|path| self.is_granted(&path) && path.exists())
            {
                continue;
            }
            let mut paths = self.cached(name).into_iter().chain(system);
            paths.any(|path| self.library(&path, &linkage, &rpath));
        }
    }

    /// Grants `path` if it is a library that `user` can load.
    fn library(&mut self, path: &Path, user: &Linkage, rpath: &[PathBuf]) -> bool {
        let Some(place) = self.file(path) else {
            return false;
        };
        let fits = |its: &Linkage| (its.is_64, its.machine) == (user.is_64, user.machine);
        let its = read_linkage(&place.path).filter(fits);
        its.map(|its| self.elf(place, its, Access::Read, rpath))
            .is_some()
    }

    /// The paths that the dynamic linker's cache holds for `name`. They lie in it as C strings.
    fn cached(&mut self, name: &OsStr) -> Vec<PathBuf> {
        if self.cache.is_none() {
            self.cache = Some(std::fs::read(CACHE).unwrap_or_default());
            let place = self.file(Path::new(CACHE));
            self.found
                .extend(place.map(|place| Grant::implied(place, Access::Read)));
        }
        let strings = self
            .cache
            .iter()
            .flat_map(|cache| cache.split(|byte| *byte == 0));
        let paths =
            strings.filter(|text| text.starts_with(b"/") && text.ends_with(name.as_bytes()));
        let paths = paths.map(|text| PathBuf::from(OsStr::from_bytes(text)));
        paths
            .filter(|path| path.file_name() == Some(name))
            .collect()
    }

    fn file(&mut self, path: &Path) -> Option<Place> {
        let place = self
            .planner
            .resolver
            .existing(&self.planner.context.cwd.join(path))?;
        (place.kind == Kind::File).then_some(place)
    }

    fn is_granted(&self, path: &Path) -> bool {
        (self.granted.iter())
            .any(|grant| grant.access == Access::Execute && within(path, &grant.place.path))
    }
}

fn read_linkage(path: &Path) -> Option<Linkage> {
    linkage(&program::open(path).ok()?).ok()
}

/// Splits a search path, and fills in `$ORIGIN`.
fn directories(list: Option<&OsStr>, origin: &Path) -> Vec<PathBuf> {
    let directory = |dir: PathBuf| {
        let rest = dir
            .strip_prefix("$ORIGIN")
            .or(dir.strip_prefix("${ORIGIN}"));
        rest.map(|rest| origin.join(rest)).unwrap_or(dir)
    };
    list.into_iter()
        .flat_map(std::env::split_paths)
        .map(directory)
        .collect()
}
