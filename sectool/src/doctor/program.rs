//! Whether the program of a stamped file can be started: it, or a launcher's command, must be
//! executable, and so must each interpreter that it names.

use policy_format::Policy;
use policy_format::executable::{self, Kind};
use policy_format::text::escape;
use sandbox_launch::find_command;
use sandbox_plan::Plan;
use sandbox_plan::program::find as find_program;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Linux follows this many interpreters that are scripts themselves.
const MAX_SCRIPTS: usize = 4;

/// Why `stamped`, whose plan is `plan`, would not start.
pub fn check(stamped: &Path, plan: &Plan) -> Result<(), String> {
    let mut program = runnable(stamped).map_err(|why| format!("cannot run {why}"))?;
    if let Some(name) = command(&plan.policy) {
        program = find_command(name).map_err(|error| {
            format!(
                "cannot run its command {}: {error}\n  \
                 install that, or make the launcher again with `sectool wrap`",
                escape(name)
            )
        })?;
    }
    // `env` searches the PATH that the policy gives the program.
    let search_path = plan.environment.0.iter().find(|(name, _)| name == "PATH");
    let search_path = search_path.map(|(_, value)| value.as_os_str());
    for _ in 0..=MAX_SCRIPTS {
        let next = interpreter(&program, search_path);
        match next.map_err(|why| format!("cannot run {}: {why}", escape(&program)))? {
            Some(interpreter) => program = interpreter,
            None => break,
        }
    }
    Ok(())
}

fn command(policy: &Policy) -> Option<&OsStr> {
    Some(OsStr::from_bytes(policy.command().first()?))
}

/// The program that runs `program`, if it names one.
fn interpreter(program: &Path, search_path: Option<&OsStr>) -> Result<Option<PathBuf>, String> {
    // A program can be executable without being readable.
    let Ok(file) = File::open(program) else {
        return Ok(None);
    };
    let missing = |why| format!("it needs {why}");
    match executable::kind(&file) {
        Ok(Kind::Elf) if cfg!(target_os = "macos") => Err("it is not built for macOS".into()),
        Ok(Kind::MachO) if cfg!(target_os = "linux") => Err("it is built for macOS".into()),
        Ok(Kind::Elf) => {
            let linker = executable::linkage(&file)
                .ok()
                .and_then(|it| it.interpreter);
            linker.map(|it| runnable(&it).map_err(missing)).transpose()
        }
        _ => {
            let Some(shebang) = executable::shebang(&file) else {
                return Ok(None);
            };
            let interpreter = runnable(&shebang.interpreter).map_err(missing)?;
            let Some(name) = shebang.env_command else {
                return Ok(Some(interpreter));
            };
            let found = find_program(&name, search_path);
            found
                .map(Some)
                .map_err(|error| missing(format!("{}: {error}", escape(&name))))
        }
    }
}

/// `path`, which is not looked up on the PATH, if it can be executed.
fn runnable(path: &Path) -> Result<PathBuf, String> {
    let found = find_program(Path::new(".").join(path).as_os_str(), None);
    found.map_err(|error| format!("{}: {error}", escape(path)))
}
