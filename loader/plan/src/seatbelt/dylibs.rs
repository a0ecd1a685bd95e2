//! The files that the program needs in order to start on macOS: itself, its interpreters and its libraries.
//!
//! The program names them, and the program is not trusted. So each must be a Mach-O file, and is
//! granted alone. The system's libraries are no files: they lie in the dynamic linker's cache.

use crate::Environment;
use crate::grants::{Access, Grant};
use crate::planner::Planner;
use crate::program;
use crate::resolve::{Kind, Place};
use policy_format::executable::macho::{Needs, needs};
use policy_format::executable::shebang;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

const MAX_FILES: usize = 1024;
/// A script, `env`, another script, and so on.
const MAX_SCRIPTS: usize = 4;

struct Search<'a, 'p> {
    planner: &'a mut Planner<'p>,
    search_path: Option<&'a OsStr>,
    found: Vec<Grant>,
}

impl Planner<'_> {
    pub(super) fn mach_o_files(&mut self, environment: &Environment) -> Vec<Grant> {
        let (context, is_launcher) = (self.context, !self.policy.command().is_empty());
        let search_path = environment.0.iter().find(|(name, _)| name == "PATH");
        let mut search = Search {
            planner: self,
            search_path: search_path.map(|(_, value)| value.as_os_str()),
            found: Vec::new(),
        };
        // A wrapped command may run itself by its own name, which leads to its launcher.
        let launcher = context.sources.first().filter(|_| is_launcher);
        for program in context.program.iter().chain(launcher) {
            search.program(program, 0);
        }
        search.found
    }
}

impl Search<'_, '_> {
    fn program(&mut self, path: &Path, depth: usize) {
        let Some(place) = self.file(path) else { return };
        let Ok(file) = program::open(&place.path) else {
            return;
        };
        if let Ok(needs) = needs(&file) {
            let directory = place.path.parent().unwrap_or(&place.path).to_owned();
            return self.mach_o(place, needs, Access::Execute, &directory, &[]);
        }
        // Only the file that the user named may be a script without a grant.
        if depth == 0 {
            self.found.push(Grant::implied(place, Access::Execute));
        }
        let Some(line) = shebang(&file).filter(|_| depth < MAX_SCRIPTS) else {
            return;
        };
        self.program(&line.interpreter, depth + 1);
        if let Some(name) = line.env_command
            && let Ok(command) = program::find(&name, self.search_path)
        {
            self.program(&command, depth + 1);
        }
    }

    /// `executable` is the program's directory. A file's run paths also serve its libraries' needs.
    fn mach_o(
        &mut self,
        place: Place,
        needs: Needs,
        access: Access,
        executable: &Path,
        inherited: &[PathBuf],
    ) {
        let is_known = |grant: &Grant| grant.place.path == place.path;
        if self.found.iter().any(is_known) || self.found.len() >= MAX_FILES {
            return;
        }
        let own = place.path.parent().unwrap_or(&place.path).to_owned();
        self.found.push(Grant::implied(place, access));
        let fill_in = |path: &PathBuf| {
            let starts = [("@loader_path", &*own), ("@executable_path", executable)];
            let mut starts = starts.iter();
            let found =
                starts.find_map(|(name, dir)| Some(dir.join(path.strip_prefix(name).ok()?)));
            found.unwrap_or_else(|| path.clone())
        };
        let run_paths = needs.run_paths.iter().map(fill_in);
        let run_paths: Vec<_> = (run_paths.chain(inherited.iter().cloned()))
            .take(MAX_FILES)
            .collect();
        for name in needs.libraries.iter().take(MAX_FILES) {
            let candidates = match name.strip_prefix("@rpath") {
                Ok(rest) => run_paths.iter().map(|dir| dir.join(rest)).collect(),
                Err(_) => vec![fill_in(name)],
            };
            if let Some((place, its)) = candidates.iter().find_map(|path| self.library(path)) {
                self.mach_o(place, its, Access::Read, executable, &run_paths);
            }
        }
    }

    fn library(&mut self, path: &Path) -> Option<(Place, Needs)> {
        let place = self.file(path)?;
        let its = needs(&program::open(&place.path).ok()?).ok()?;
        Some((place, its))
    }

    fn file(&mut self, path: &Path) -> Option<Place> {
        let path = self.planner.context.cwd.join(path);
        let place = self.planner.resolver.existing(&path)?;
        (place.kind == Kind::File).then_some(place)
    }
}
