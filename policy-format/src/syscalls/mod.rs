//! System calls by name, and what each profile makes of them.

mod table;

use crate::text::closest;
use std::fmt::{self, Display};
use std::str::FromStr;
use table::{NONE, TABLE};

pub use table::Class;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arch {
    X86_64,
    Aarch64,
}

impl Arch {
    /// The one that this code is built for.
    pub const NATIVE: Arch = match cfg!(target_arch = "aarch64") {
        true => Arch::Aarch64,
        false => Arch::X86_64,
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Syscall(usize);

impl Syscall {
    /// Whether it is on System V's shared memory, semaphores or message queues.
    pub fn is_system_v(self) -> bool {
        ["shm", "sem", "msg"]
            .iter()
            .any(|it| self.name().starts_with(it))
    }

    pub fn all() -> impl Iterator<Item = Syscall> {
        (0..TABLE.len()).map(Syscall)
    }

    pub fn named(name: &str) -> Option<Syscall> {
        let found = TABLE.binary_search_by_key(&name, |row| row.0);
        found.ok().map(Syscall)
    }

    /// Its place in [`Syscall::all`].
    pub fn index(self) -> usize {
        self.0
    }

    pub fn name(self) -> &'static str {
        TABLE[self.0].0
    }

    pub fn class(self) -> Class {
        TABLE[self.0].3
    }

    pub fn number(self, arch: Arch) -> Option<u16> {
        let number = match arch {
            Arch::X86_64 => TABLE[self.0].1,
            Arch::Aarch64 => TABLE[self.0].2,
        };
        (number != NONE).then_some(number)
    }
}

impl FromStr for Syscall {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Syscall::named(name).ok_or_else(|| match closest(name, Self::all().map(Self::name)) {
            Some(near) => format!("unknown system call; did you mean `{near}`?"),
            None => "unknown system call; the names are those of syscalls(2)".into(),
        })
    }
}

impl Display for Syscall {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashSet;

    #[test]
    fn names_are_sorted_and_numbers_unique() {
        assert!(TABLE.is_sorted_by(|a, b| a.0 < b.0));
        for arch in [Arch::X86_64, Arch::Aarch64] {
            let mut seen = HashSet::new();
            let mut numbers = Syscall::all().filter_map(|call| call.number(arch));
            assert!(numbers.all(|number| seen.insert(number)));
        }
    }
}
