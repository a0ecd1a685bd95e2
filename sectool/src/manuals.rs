//! `sectool manuals`: the man pages and shell completions that a package ships.

use clap::{Arg, ArgAction, Command, CommandFactory, ValueHint};
use clap_complete::Shell;
use clap_mangen::Man;
use sandbox_load::internal::HELP;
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

pub fn run(args: Args) -> Result<ExitCode, Box<dyn Error>> {
    let loader = loader().ok_or("the loader's help has an unknown layout")?;
    for mut command in [loader, sectool()] {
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
fn sectool() -> Command {
    let whole = crate::Command::command();
    Command::new("sectool")
        .version(env!("CARGO_PKG_VERSION"))
        .about(whole.get_about().cloned().unwrap_or_default())
        .disable_help_subcommand(true)
        .subcommand_required(true)
        .subcommands(whole.get_subcommands().filter(|s| !s.is_hide_set()))
}

/// The loader links no parser library, so its description is read from its help.
fn loader() -> Option<Command> {
    let (about, rest) = HELP.split_once("\n\nUsage: ")?;
    let (usage, rest) = rest.split_once("\n\nOptions:\n")?;
    let (options, statuses) = rest.split_once("\n\n")?;
    let program = Arg::new("PROGRAM")
        .help("The program, found as a shell finds it, and its arguments")
        .required(true)
        .num_args(1..)
        .trailing_var_arg(true)
        .value_hint(ValueHint::CommandWithArguments);
    let command = Command::new("sandbox-load")
        .version(env!("CARGO_PKG_VERSION"))
        .about(about)
        .override_usage(usage)
        .after_help(statuses)
        .arg(program);
    // Clap adds -h and -V, the only short options, by itself.
    let long = options.lines().filter(|l| l.trim().starts_with("--"));
    long.map(option).try_fold(command, |c, o| Some(c.arg(o?)))
}

fn option(line: &'static str) -> Option<Arg> {
    let (form, help) = line.trim().strip_prefix("--")?.split_once("  ")?;
    let (name, value) = form.split_once(' ').unwrap_or((form, ""));
    let option = Arg::new(name).long(name).help(help.trim());
    Some(match value {
        "" => option.action(ArgAction::SetTrue),
        "FILE" => option.value_name(value).value_hint(ValueHint::FilePath),
        _ => option.value_name(value),
    })
}
