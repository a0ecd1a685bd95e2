//! The host's say: `signers` and `ceiling`.

use crate::error::{Error, Result};
use crate::plan::Context;
use policy_format::Policy;
use std::fs::File;

/// Refuses a run that the host's configuration does not admit. `stamped` is the file that holds
/// `policy`; there is none with `--policy`.
pub fn admit(
    context: &mut Context,
    _: &Policy,
    _stamped: Option<&File>,
    _best_effort: bool,
) -> Result<()> {
    let user = context
        .home()
        .map(|home| home.join(".config/sandbox-load/config.toml"));
    match user
        .into_iter()
        .chain(["/etc/sandbox-load/config.toml".into()])
        .any(|path| path.exists())
    {
        true => Err(Error::refused(
            "this release cannot apply a host configuration",
        )),
        false => Ok(()),
    }
}
