//! All that a proof puts on the disk. It goes away again with the stage.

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

pub struct Stage {
    /// A name that nothing of the user's has.
    pub token: String,
    /// Holds the policy, the loader's temporary files and its messages.
    pub office: TempDir,
    /// A directory of canaries in each place that can have one: the home directory first.
    pub yards: Vec<PathBuf>,
    made: Vec<PathBuf>,
    /// What the loader makes for `fs.create`, each directory before its parent.
    created: Vec<PathBuf>,
}

impl Stage {
    pub fn new(plan: &Plan, context: &Context) -> Result<Stage, String> {
        let mut builder = tempfile::Builder::new();
        let office = builder.prefix("sectool-prove-").tempdir();
        let office = office.map_err(|error| format!("cannot make a directory: {error}"))?;
        let token = escape(office.path().file_name().unwrap_or_default());
        let absent = (plan.grants.iter()).filter(|grant| grant.place.kind == Kind::Absent);
        let absent = absent.flat_map(|grant| grant.place.path.ancestors());
        let absent = absent.filter(|dir| dir.symlink_metadata().is_err());
        let mut created: Vec<_> = absent.map(Path::to_owned).collect();
        created.sort_by(|a, b| b.cmp(a));
        let mut stage = Stage {
            token,
            office,
            yards: Vec::new(),
            made: Vec::new(),
            created,
        };
        let fallback = stage.office.path().to_owned();
        for parent in context.home().into_iter().chain([fallback]) {
            let yard = stage.yard(&parent);
            stage.yards.extend(yard);
        }
        Ok(stage)
    }

    /// A directory of this proof's own in `parent`.
    pub fn yard(&mut self, parent: &Path) -> io::Result<PathBuf> {
        let dir = parent.canonicalize()?.join(format!(".{}", self.token));
        self.directory(&dir).map(|()| dir)
    }

    /// Makes `dir`, which did not exist before this proof.
    pub fn directory(&mut self, dir: &Path) -> io::Result<()> {
        if !self.made.iter().any(|made| made == dir) {
            fs::DirBuilder::new().mode(0o700).create(dir)?;
            self.made.push(dir.into());
        }
        Ok(())
    }

    pub fn policy_file(&self) -> PathBuf {
        self.office.path().join("policy.toml")
    }

    /// The policy and the context of a run like that of `plan`, with sectool as its program.
    ///
    /// Two things would follow the program: `$EXE_DIR`, and the loader's guard on the files that the
    /// run starts from. They are written out, so that they stay as they are.
    pub fn rehearsal(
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
        fs::write(self.office.path().join("rules.toml"), rules)?;
        let policy = format!("extends = './rules.toml'\nfs.guard = [{guarded}]\n");
        fs::write(self.policy_file(), policy)?;
        let loaded = policy_format::load(&self.policy_file()).map_err(|e| e.to_string())?;

        (context.program, context.sources) = (Some(env::current_exe()?), loaded.files);
        let own = [
            ("TMPDIR", self.office.path().as_os_str()),
            (CANARY_VARIABLE, crate::subject::DUMMY.as_ref()),
        ];
        for (name, value) in own {
            context.env.retain(|(other, _)| other != name);
            context.env.push((name.into(), value.into()));
        }
        Ok((loaded.policy, context))
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        for dir in self.made.iter().rev() {
            if let Err(error) = fs::remove_dir_all(dir) {
                eprintln!("sectool: cannot remove {}: {error}", escape(dir));
            }
        }
        // One that holds anything by now is someone else's, and stays.
        for dir in &self.created {
            let _ = fs::remove_dir(dir);
        }
    }
}
