//! What stands, on macOS, for the subcommands that take Linux.

use std::error::Error;
use std::ffi::OsString;
use std::process::ExitCode;

/// Takes Linux
#[derive(clap::Args)]
pub struct Args {
    #[arg(hide = true, trailing_var_arg = true, allow_hyphen_values = true)]
    ignored: Vec<OsString>,
}

type Outcome = Result<ExitCode, Box<dyn Error>>;

macro_rules! refusal {
    ($function:ident, $name:literal) => {
        pub fn $function(_: crate::linux_only::Args) -> crate::linux_only::Outcome {
            Err(concat!("`sectool ", $name, "` takes Linux").into())
        }
    };
}

pub mod changes {
    pub use super::Args;
    refusal!(run, "changes");
}

pub mod learn {
    pub use super::Args;
    refusal!(run, "learn");
}

pub mod undo {
    pub use super::Args;
    refusal!(run, "undo");
}

pub mod runs {
    pub use super::{Args as Ps, Args as Stop};
    refusal!(ps, "ps");
    refusal!(stop, "stop");

    pub mod watch {
        pub use super::super::Args;
        refusal!(run, "watch");
    }
}
