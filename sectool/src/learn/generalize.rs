//! Turns recorded accesses into the few grants that a person would write for them.

use super::record::Record;
use policy_format::Fs;
use sandbox_plan::decide::{Credentials, Operation};
use sandbox_plan::{in_process_directory, within};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// A whole directory is granted once this many of its entries are needed.
const MANY: usize = 4;
/// Directories that unrelated programs share, which are never granted for having many entries used.
/// The relative ones are in the home directory.
const SHARED: &str = "/ /etc /opt /var /var/lib /var/tmp /tmp /run /srv /mnt /dev /sys /home \
    .cache .config .local .local/bin .local/share .local/state";

pub type Grants = BTreeSet<(PathBuf, Fs)>;

pub struct Generalizer<'a> {
    pub record: &'a Record,
    pub project: &'a Path,
    pub credentials: &'a Credentials,
}

impl Generalizer<'_> {
    pub fn grants<'p>(&self, accesses: impl Iterator<Item = &'p (PathBuf, Operation)>) -> Grants {
        let needs = accesses.flat_map(|(path, operation)| self.needs(path, *operation));
        let mut grants: Grants = needs.collect();
        for kind in [Fs::Write, Fs::Execute, Fs::Read] {
            drop_covered(&mut grants);
            let much_used = self.much_used(&grants, kind);
            grants.extend(much_used.into_iter().map(|dir| (dir, kind)));
        }
        drop_covered(&mut grants);
        grants
    }

    /// The grants for one access. What the run created may have another name in the next run, so the
    /// grant is then for a directory above it.
    fn needs(&self, path: &Path, operation: Operation) -> Vec<(PathBuf, Fs)> {
        let is_made = self.record.made_above(path).is_some();
        let kind = match operation {
            Operation::Connect => return Vec::new(),
            // The next run's processes have other ids.
            _ if in_process_directory(path).is_some() => return Vec::new(),
            _ if path == Path::new("/dev/ptmx") || within(path, "/dev/pts") => {
                return ["/dev/ptmx", "/dev/pts"]
                    .map(|it| (it.into(), Fs::Write))
                    .into();
            }
            // `fs.create` for a directory inside makes this parent too.
            Operation::MakeDirectory if self.is_shared(path) => return Vec::new(),
            Operation::Read | Operation::List if is_made => return Vec::new(),
            Operation::Read | Operation::List => Fs::Read,
            Operation::Execute => Fs::Execute,
            _ => Fs::Write,
        };
        let granted = match path.parent() {
            _ if is_made => return self.grant_for_created(path, kind).into_iter().collect(),
            Some(dir) if operation == Operation::Remove => dir,
            _ => path,
        };
        vec![(granted.into(), kind)]
    }

    /// The grant for a `path` that the run created: a new directory of the program's own in a shared
    /// one, such as `~/.cache/tool`, or else the directory in which it was created.
    fn grant_for_created(&self, path: &Path, kind: Fs) -> Option<(PathBuf, Fs)> {
        let outermost = self.record.made_above(path)?;
        let made = path.ancestors().take_while(|it| within(it, outermost));
        let own = made.filter(|it| !self.is_shared(it)).last()?;
        let above = own.parent()?;
        let is_in_shared = self.is_shared(above) && !above.ends_with("tmp");
        let (granted, is_made) = match is_in_shared && own.is_dir() && !looks_random(own) {
            true => (own, true),
            false => (above, own != outermost),
        };
        match kind {
            Fs::Write if is_made => Some((granted.into(), Fs::Create)),
            kind => Some((granted.into(), kind)),
        }
    }

    /// The directories of which many entries lead to a grant of this kind.
    fn much_used(&self, grants: &Grants, kind: Fs) -> Vec<PathBuf> {
        let mut entries = BTreeMap::<&Path, BTreeSet<&Path>>::new();
        for (path, _) in grants.iter().filter(|grant| grant.1 == kind) {
            for (entry, dir) in path.ancestors().zip(path.ancestors().skip(1)) {
                entries.entry(dir).or_default().insert(entry);
            }
        }
        let is_much_used = |(dir, entries): &(&Path, BTreeSet<&Path>)| {
            entries.len() >= MANY && !self.is_shared(dir) && !self.credentials.is_exposed_by(dir)
        };
        let much_used = entries.into_iter().filter(is_much_used);
        much_used.map(|(dir, _)| dir.into()).collect()
    }

    pub fn is_shared(&self, dir: &Path) -> bool {
        within(&self.credentials.home, dir)
            || (within(self.project, dir) && dir != self.project)
            || SHARED
                .split(' ')
                .any(|it| self.credentials.home.join(it) == dir)
    }
}

/// Removes each grant that another includes. In sorted order, a directory comes right before its content.
fn drop_covered(grants: &mut Grants) {
    let mut above: Vec<(PathBuf, Fs)> = Vec::new();
    let mut sorted = Vec::from_iter(std::mem::take(grants));
    // For one path, the widest kind comes first.
    sorted
        .chunk_by_mut(|a, b| a.0 == b.0)
        .for_each(<[_]>::reverse);
    for (path, kind) in sorted {
        above.retain(|(dir, _)| within(&path, dir));
        let is_included = |(_, wider): &(_, Fs)| match kind {
            Fs::Read => true,
            Fs::Execute => *wider == Fs::Execute,
            _ => matches!(wider, Fs::Write | Fs::Create),
        };
        if !above.iter().any(is_included) {
            above.push((path.clone(), kind));
            grants.insert((path, kind));
        }
    }
}

/// Whether the name has a part such as `mktemp`, a process number or a hash would give it.
fn looks_random(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.split(|c: char| !c.is_ascii_alphanumeric())
        .any(|part| {
            let count = |is: fn(&u8) -> bool| part.bytes().skip(1).filter(is).count();
            let (digits, capitals) = (count(u8::is_ascii_digit), count(u8::is_ascii_uppercase));
            digits >= 3 || (part.len() >= 6 && digits + capitals >= 2) || part.ends_with("tmp")
        })
}
