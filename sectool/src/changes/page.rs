//! A patch on standard output: exact for a program, and safe for a terminal.

use std::fmt::{self, Display};
use std::io::{self, BufWriter, IsTerminal, Write};

use policy_format::text::Escaped;

use super::patch::Role;

/// Tabs stay. Anything else that a terminal would act on or hide is spelled out.
fn legible(role: Role, line: &[u8]) -> impl Display {
    fmt::from_fn(move |out| {
        let mut pieces = line.split(|byte| *byte == b'\t').map(Escaped).enumerate();
        pieces.try_for_each(|(index, piece)| {
            write!(
                out,
                "{}{piece}",
                if index == 0 { role.sign() } else { "\t" }
            )
        })
    })
}

pub struct Page {
    out: BufWriter<io::Stdout>,
    is_terminal: bool,
    has_colour: bool,
}

impl Page {
    pub fn new() -> Page {
        let is_terminal = io::stdout().is_terminal();
        Page {
            out: BufWriter::new(io::stdout()),
            is_terminal,
            has_colour: is_terminal && std::env::var_os("NO_COLOR").is_none_or(|it| it.is_empty()),
        }
    }

    pub fn comment(&mut self, text: impl Display) -> io::Result<()> {
        self.painted(Some("33"), format_args!("# {text}"))
    }

    pub fn line(&mut self, role: Role, line: &[u8]) -> io::Result<()> {
        let colour = match role {
            _ if !self.is_terminal => {
                self.out.write_all(role.sign().as_bytes())?;
                self.out.write_all(line)?;
                return self.out.write_all(b"\n");
            }
            Role::Binary => return Ok(()),
            Role::Header => Some("1"),
            Role::Hunk => Some("36"),
            Role::Same | Role::Remark => None,
            Role::Removed => Some("31"),
            Role::Added => Some("32"),
        };
        self.painted(colour, legible(role, line))
    }

    /// A line of a patch that should be read, but not be applied by git.
    pub fn commented_line(&mut self, role: Role, line: &[u8]) -> io::Result<()> {
        match role {
            Role::Binary => Ok(()),
            _ => self.comment(format_args!("    {}", legible(role, line))),
        }
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.out.flush()
    }

    fn painted(&mut self, colour: Option<&str>, text: impl Display) -> io::Result<()> {
        match colour.filter(|_| self.has_colour) {
            Some(colour) => writeln!(self.out, "\x1b[{colour}m{text}\x1b[m"),
            None => writeln!(self.out, "{text}"),
        }
    }
}
