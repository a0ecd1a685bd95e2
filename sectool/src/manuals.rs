//! `sectool manuals`: the man pages and shell completions that a package ships.

use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;
use std::error::Error;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Write man pages and shell completions; for packagers
#[derive(clap::Args)]
pub struct Args {
    /// What will be installed as /usr/share
    share: PathBuf,
}

/// `whole` is sectool's command line, with its hidden subcommands.
pub fn run(args: Args, whole: &Command) -> Result<ExitCode, Box<dyn Error>> {
    for mut command in [sandbox_launch::command(), sectool(whole)] {
        command.build();
        write_pages(&command, &args.share)?;
        let name = command.get_name().to_owned();
        for (shell, path) in [
            (Shell::Bash, format!("bash-completion/completions/{name}")),
            (
                Shell::Fish,
                format!("fish/vendor_completions.d/{name}.fish"),
            ),
            (Shell::Zsh, format!("zsh/vendor-completions/_{name}")),
        ] {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut command, &name, &mut script);
            fs::write(with_parents(args.share.join(path))?, script)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn with_parents(path: PathBuf) -> std::io::Result<PathBuf> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    Ok(path)
}

fn write_pages(command: &Command, share: &Path) -> std::io::Result<()> {
    let page =
        Man::new(command.clone()).source(concat!("sandbox-load ", env!("CARGO_PKG_VERSION")));
    let path = with_parents(share.join("man/man1").join(page.get_filename()))?;
    page.render(&mut File::create(path)?)?;
    (command.get_subcommands()).try_for_each(|subcommand| write_pages(subcommand, share))
}

/// Built anew, because completions would offer hidden subcommands too.
fn sectool(whole: &Command) -> Command {
    Command::new("sectool")
        .version(env!("CARGO_PKG_VERSION"))
        .about(whole.get_about().cloned().unwrap_or_default())
        .disable_help_subcommand(true)
        .subcommand_required(true)
        .subcommands(whole.get_subcommands().filter(|s| !s.is_hide_set()))
}
