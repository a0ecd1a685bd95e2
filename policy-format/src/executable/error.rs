use std::{fmt, io};

/// Why an executable cannot be read. The message leaves naming the file to the caller.
#[derive(Debug)]
pub enum Error {
    Io(io::Error),
    /// The file is not an ELF file.
    NotElf,
    /// An ELF file that cannot be run, such as an object file or a core dump.
    NotExecutable,
    /// The named part reaches past the end of the file.
    Truncated(&'static str),
    /// The named part contradicts itself or the format.
    Malformed(&'static str),
    /// The named part is larger than the limit, in bytes.
    TooLarge(&'static str, u64),
    /// There are several stamps, and nothing says which one holds.
    Doubled,
    /// A Mach-O file that is 32-bit, big-endian, or no executable.
    UnsupportedMachO,
    /// The slices of a universal file hold different policies, or only some hold one.
    SlicesDisagree,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Io(error) => error.fmt(f),
            Self::NotElf => f.write_str("it is not an ELF executable"),
            Self::NotExecutable => f.write_str("it is an ELF file, but not an executable"),
            Self::Truncated(part) => {
                write!(
                    f,
                    "it is truncated or damaged: its {part} reaches past the end of the file"
                )
            }
            Self::Malformed(part) => write!(f, "its {part} is damaged"),
            Self::TooLarge(part, limit) => {
                write!(f, "its {part} is too large: the limit is {limit} bytes")
            }
            Self::Doubled => f.write_str("it has more than one stamp"),
            Self::UnsupportedMachO => {
                f.write_str("it is a Mach-O file, but not a 64-bit executable for arm64 or x86-64")
            }
            Self::SlicesDisagree => f.write_str(
                "its slices do not all carry the same policy; stamp the whole file again",
            ),
        }
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}
