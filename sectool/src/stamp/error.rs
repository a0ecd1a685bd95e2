use std::{fmt, io};

use policy_format::executable;

/// Why a file cannot be changed. The message leaves naming the file to the caller.
#[derive(Debug)]
pub enum Error {
    Executable(executable::Error),
    /// The named step failed.
    Step(String, io::Error),
    NotRegular,
    Script,
    /// Neither ELF nor Mach-O.
    NotExecutable,
    /// A Mach-O file that was signed with a certificate, under this identifier.
    VendorSigned(String),
    /// Neither the header nor the string table of a Mach-O file can take a stamp.
    NoHeaderRoom,
    /// A Mach-O file's stamp is not where stamping puts it.
    ForeignStamp,
    UnknownTrailer {
        size: u64,
        damaged_table: bool,
    },
    /// The program maps a section named `.sandbox` into memory.
    NameTaken,
    /// An offset or a table would outgrow its field or its limit.
    NoRoom,
    /// Another tool has rewritten the file since it was stamped.
    Rewritten,
    /// Why the file cannot be made to confine itself.
    NoStub(&'static str),
    NewerLayout(u32),
    ChangedMeanwhile,
}

impl Error {
    /// For `map_err`: says which step failed.
    pub fn step<E: Into<io::Error>>(step: impl Into<String>) -> impl FnOnce(E) -> Self {
        |error| Self::Step(step.into(), error.into())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const UNSTAMPED: &str = "confine it without a stamp: sandbox-load --policy POLICY PROGRAM";
        match self {
            Self::Executable(error) => error.fmt(f),
            Self::Step(step, error) => write!(f, "cannot {step}: {error}"),
            Self::NotRegular => f.write_str("it is not a regular file"),
            Self::Script => write!(
                f,
                "it is a script, which has no place for a stamp\n  make a stamped launcher for it: sectool wrap POLICY -o LAUNCHER -- PROGRAM\n  or {UNSTAMPED}"
            ),
            Self::NotExecutable => f.write_str("it is not an ELF executable, nor a Mach-O one"),
            Self::VendorSigned(name) => write!(
                f,
                "its vendor has signed it, as {name}, and any change voids that signature\n  \
                 macOS would then deny it its Keychain items and its permissions\n  \
                 leave it alone with `sectool wrap POLICY -o LAUNCHER -- PROGRAM`, or pass --replace-signature"
            ),
            Self::NoHeaderRoom => write!(
                f,
                "it can take no further segment, and does not end in a string table\n  link it with -headerpad 0x200, or {UNSTAMPED}"
            ),
            Self::ForeignStamp => f.write_str("another tool has placed or moved its stamp, so that cannot be taken out\n  start from an unstamped file"),
            Self::UnknownTrailer {
                size,
                damaged_table,
            } => {
                write!(f, "it ends in an unknown trailer of {size} bytes")?;
                if *damaged_table {
                    f.write_str(", and its section table is damaged or truncated")?;
                }
                write!(
                    f,
                    "\n  the program may look for that data at its end, where the stamp would go\n  {UNSTAMPED}"
                )
            }
            Self::NameTaken => f.write_str("the program has a .sandbox section of its own, which it loads"),
            Self::NoRoom => write!(
                f,
                "it is too large, or has too many sections, to take a stamp\n  {UNSTAMPED}"
            ),
            Self::Rewritten => f.write_str(
                "it has been rewritten since it was stamped, as strip and patchelf do, so the original bytes are lost\n  \
                 reinstall it; `objcopy --remove-section .sandbox` also works, unless it carries a payload",
            ),
            Self::NoStub(why) => write!(
                f,
                "{why}, so it cannot confine itself\n  make a launcher for it: sectool wrap POLICY -o LAUNCHER -- PROGRAM"
            ),
            Self::NewerLayout(version) => write!(
                f,
                "it was stamped in layout version {version}, which this release does not know\n  use a newer sectool"
            ),
            Self::ChangedMeanwhile => f.write_str("another program changed it meanwhile; try again"),
        }
    }
}

impl std::error::Error for Error {}

impl From<executable::Error> for Error {
    fn from(error: executable::Error) -> Self {
        Self::Executable(error)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Executable(error.into())
    }
}
