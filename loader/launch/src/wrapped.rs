//! The command that a launcher's stamp names.

use policy_format::Policy;
use policy_format::sealed::sha256;
use policy_format::text::escape;
use sandbox_plan::error::{Error, Result, tell};
use sandbox_plan::program;
use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The program that a launcher's `policy` names, and its command line with `args` at the end.
pub fn command(policy: &Policy, args: &[OsString]) -> Result<(PathBuf, Vec<OsString>)> {
    let words = policy.command().iter();
    let words = words.map(|word| OsStr::from_bytes(word).to_owned());
    let command: Vec<_> = words.chain(args.iter().cloned()).collect();
    let path = find(&command[0]).map_err(|error| Error::cannot_run(command[0].as_ref(), error))?;
    Ok((path, command))
}

/// Finds a launcher's command. A launcher may have that name itself, and come first on the PATH.
pub fn find(name: &OsStr) -> std::io::Result<PathBuf> {
    let is_skipped = |path: &Path| match program::open(path) {
        Ok(file) => {
            let policy = program::read_policy(&file).ok().flatten();
            policy.is_some_and(|it| it.command().first().is_some_and(|c| c == name.as_bytes()))
        }
        // Inside a sandbox, it cannot be run either.
        Err(_) => true,
    };
    program::find_but(name, env::var_os("PATH").as_deref(), is_skipped)
}

/// Says so if a policy file that the launcher was made from has changed since.
pub fn warn_if_outdated(policy: &Policy) {
    let is_changed = |(path, digest): &(&Path, &[u8; 32])| {
        let is_policy = path
            .metadata()
            .is_ok_and(|it| it.is_file() && it.len() <= 1 << 20);
        is_policy && std::fs::read(path).is_ok_and(|it| sha256(&it) != **digest)
    };
    let mut sources = policy
        .sources()
        .iter()
        .map(|(path, digest)| (Path::new(OsStr::from_bytes(path)), digest));
    if let Some((path, _)) = sources.find(is_changed) {
        tell(format_args!(
            "warning: {} has changed since this launcher was made, which keeps the old policy\n  run `sectool wrap` again, or use `sectool run`",
            escape(path)
        ));
    }
}
