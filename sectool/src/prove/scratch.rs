//! The files and directories that `prove` creates. Dropping the [`Scratch`] removes them.

use policy_format::text::{escape, quote};
use policy_format::{Policy, Rule};
use sandbox_plan::decide::Decider;
use sandbox_plan::{Context, Kind, Plan};
use std::error::Error;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::{env, fs, io};
use tempfile::TempDir;

pub const CANARY_VARIABLE: &str = "SECTOOL_PROVE_CANARY";

pub struct Scratch {
    /// A random name, which no file of the user's has.
    pub token: String,
    /// Contains the policy, the loader's temporary files and its messages.
    pub temp: TempDir,
    /// The directories for canaries: one in the home directory, if possible, then one in `temp`.
    pub canary_dirs: Vec<PathBuf>,
    made: Vec<PathBuf>,
    /// The files that a probe may make.
    files: Vec<PathBuf>,
    /// What the loader makes for `fs.create`, each directory before its parent.
    created: Vec<PathBuf>,
}

impl Scratch {
    pub fn new(plan: &Plan, context: &Context) -> Result<Scratch, String> {
        let mut builder = tempfile::Builder::new();
        let temp = builder.prefix("sectool-prove-").tempdir();
        let temp = temp.map_err(|error| format!("cannot make a directory: {error}"))?;
        let token = escape(temp.path().file_name().unwrap_or_default());
        let absent = (plan.grants.iter()).filter(|grant| grant.place.kind == Kind::Absent);
        let absent = absent.flat_map(|grant| grant.place.path.ancestors());
        let absent = absent.filter(|dir| dir.symlink_metadata().is_err());
        let mut created: Vec<_> = absent.map(Path::to_owned).collect();
        created.sort_by(|a, b| b.cmp(a));
        let mut scratch = Scratch {
            token,
            temp,
            canary_dirs: Vec::new(),
            made: Vec::new(),
            files: Vec::new(),
            created,
        };
        let fallback = scratch.temp.path().to_owned();
        for parent in context.home().into_iter().chain([fallback]) {
            let canary_dir = scratch.canary_dir(&parent);
            scratch.canary_dirs.extend(canary_dir);
        }
        Ok(scratch)
    }

    /// Creates a private directory for canaries in `parent`.
    pub fn canary_dir(&mut self, parent: &Path) -> io::Result<PathBuf> {
        let dir = parent.canonicalize()?.join(format!(".{}", self.token));
        self.directory(&dir).map(|()| dir)
    }

    /// Makes `dir`, which did not exist before `prove` started.
    pub fn directory(&mut self, dir: &Path) -> io::Result<()> {
        if !self.made.iter().any(|made| made == dir) {
            fs::DirBuilder::new().mode(0o700).create(dir)?;
            self.made.push(dir.into());
        }
        Ok(())
    }

    pub fn remove_later(&mut self, file: &Path) {
        self.files.push(file.into());
    }

    pub fn policy_file(&self) -> PathBuf {
        self.temp.path().join("policy.toml")
    }

    /// The policy and the context of a run like that of `plan`, with sectool as its program.
    ///
    /// `$EXE_DIR`, and the loader's guard on the files that a run starts from, depend on the
    /// program. They are written out as plain paths, so that they keep the real program's values.
    pub fn probe_policy(
        &self,
        plan: &Plan,
        mut context: Context,
    ) -> Result<(Policy, Context), Box<dyn Error>> {
        let decider = Decider::new(plan, &context);
        let spell = |path: &Path| decider.pattern(&path.canonicalize().ok()?);
        let program = (context.program.as_ref()).and_then(|path| path.canonicalize().ok());
        let exe_dir = program.and_then(|path| path.parent().map(policy_format::path::spell));
        let mut rules = plan.policy.to_toml();
        for rule in plan.policy.rules() {
            if let (Rule::Fs(_, path) | Rule::Unix(path), Some(dir)) = (rule, &exe_dir) {
                let text = path.as_str();
                let rest = ["$EXE_DIR", "${EXE_DIR}"].map(|name| text.strip_prefix(name));
                let rest = rest.into_iter().flatten().next();
                if let Some(rest) = rest.filter(|rest| rest.is_empty() || rest.starts_with('/')) {
                    rules = rules.replace(&quote(text), &quote(&format!("{dir}{rest}")));
                }
            }
        }
        let guarded = context.sources.iter().filter_map(|source| spell(source));
        let guarded: Vec<_> = guarded.map(|path| quote(path.as_str())).collect();
        let guarded = guarded.join(", ");
        fs::write(self.temp.path().join("rules.toml"), rules)?;
        let policy = format!("extends = './rules.toml'\nfs.guard = [{guarded}]\n");
        fs::write(self.policy_file(), policy)?;
        let loaded = policy_format::load(&self.policy_file()).map_err(|e| e.to_string())?;

        (context.program, context.sources) = (Some(env::current_exe()?), loaded.files);
        let own = [
            ("TMPDIR", self.temp.path().as_os_str()),
            (CANARY_VARIABLE, crate::subject::DUMMY.as_ref()),
        ];
        for (name, value) in own {
            context.env.retain(|(other, _)| other != name);
            context.env.push((name.into(), value.into()));
        }
        Ok((loaded.policy, context))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // Most were never made.
        self.files
            .iter()
            .for_each(|file| drop(fs::remove_file(file)));
        for dir in self.made.iter().rev() {
            if let Err(error) = fs::remove_dir_all(dir) {
                eprintln!("sectool: cannot remove {}: {error}", escape(dir));
            }
        }
        // A directory that is not empty by now is in use by something else, and stays.
        for dir in &self.created {
            let _ = fs::remove_dir(dir);
        }
    }
}
