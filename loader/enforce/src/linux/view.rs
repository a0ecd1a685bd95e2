//! Building the view, in a mount namespace of the run's own.

use nix::errno::Errno;
use nix::fcntl::{OFlag, openat};
use nix::mount::{MsFlags, mount};
use nix::sys::stat::{Mode, fstat, mkdirat};
use nix::unistd::{chroot, fchdir, mkdir, ttyname};
use sandbox_plan::error::{Result, Step};
use sandbox_plan::platform::open_exact;
use sandbox_plan::{Bind, Effect, Ip, Plan, RESOLV_CONF, TERMINALS, TMP, View};
use sandbox_sys as sys;
use std::fs::{self, File};
use std::io::Write;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::unix::fs::symlink;
use std::path::Path;

const NAME_SERVER: &str = "nameserver 127.0.0.1\n";
const CERTIFICATES: &str = "certificates";
const DENIED_FILE: &str = "denied-file";
const DENIED_DIRECTORY: &str = "denied-directory";

/// A tmpfs that the program never sees whole. The private directories and the masks come from it.
struct Stage(OwnedFd);

/// Returns the directory for the certificates, if that is the view's own. Only this descriptor can write there.
pub fn build(view: &View, plan: &Plan) -> Result<Option<OwnedFd>> {
    // Copies keep the flags and the mounts of this moment, so they come before any change.
    let trees = view
        .binds
        .iter()
        .map(|bind| copy(&bind.path, bind.is_writable));
    let trees = trees.collect::<Result<Vec<_>>>()?;
    let links = view
        .links
        .iter()
        .map(|link| link.read_link().step_at("read", link));
    let links = links.collect::<Result<Vec<_>>>()?;
    if view.rest_is_read_only {
        open_exact("/")
            .and_then(|root| sys::make_read_only(&root))
            .step("make / read-only")?;
    }
    // A mount point cannot be renamed, even if the mount is on a tree that is covered afterwards.
    // Covered, it is no border to the program either, so renames across it do not fail with EXDEV.
    for path in &view.pins {
        put(&copy(path, true)?, path)?;
    }

    let stage = Stage::mount()?;
    if !view.masks.is_empty() {
        stage.make_masks()?;
    }
    for dir in &view.private {
        stage.private(Path::new(dir))?;
    }
    lay_out_private(view, &plan.start, &links)?;
    for (bind, tree) in view.binds.iter().zip(&trees) {
        put(tree, &bind.path)?;
    }
    if view.has_own_terminals {
        own_terminals()?;
    }
    if plan.network.ip == Ip::Private {
        stage.resolver()?;
    }
    for (path, effect) in &view.masks {
        stage.mask(path, *effect)?;
    }
    let certificates = plan.scratch.certificates.iter().find(|it| it.is_in_view);
    let certificates = certificates.map(|it| stage.certificates(&it.dir));
    // The old working directory lies on the covered tree, where there are no masks.
    std::env::set_current_dir(&plan.start).step_at("enter", &plan.start)?;
    certificates.transpose()
}

/// A read-only copy of the host's mounts, with the run's /proc. It is made before the view.
pub struct HostTree(OwnedFd);

impl HostTree {
    pub fn copy() -> Result<HostTree> {
        copy(Path::new("/"), false).map(HostTree)
    }

    /// Makes it this process's root. The kernel takes it apart when the descriptor is closed.
    pub fn enter(&self) -> Result<RawFd> {
        let entered = fchdir(&self.0).and_then(|()| chroot("."));
        entered
            .map(|()| self.0.as_raw_fd())
            .step("enter the copy of the host's mounts")
    }
}

fn own_terminals() -> Result<()> {
    // `ttyname` searches /dev for a terminal that is no longer in /dev/pts.
    let console = Path::new("/dev/console");
    let terminal = (0..3).find_map(|fd| ttyname(sys::inherited(fd)?).ok());
    if let Some(terminal) = terminal.filter(|_| console.exists()) {
        put(&copy(&terminal, false)?, console)?;
    }
    let (flags, options) = (
        MsFlags::MS_NOSUID | MsFlags::MS_NOEXEC,
        "mode=600,ptmxmode=666",
    );
    mount(
        Some("devpts"),
        TERMINALS,
        Some("devpts"),
        flags,
        Some(options),
    )
    .step("mount a private /dev/pts")
}

fn is_directory(fd: impl AsFd) -> nix::Result<bool> {
    Ok(fstat(fd)?.st_mode & libc::S_IFMT == libc::S_IFDIR)
}

/// Makes the way to what lies in the private directories, such as a project under /tmp.
fn lay_out_private(view: &View, cwd: &Path, targets: &[impl AsRef<Path>]) -> Result<()> {
    let make_parent = |path: &Path| path.parent().map_or(Ok(()), fs::create_dir_all);
    let binds = view.binds.iter().filter(|bind| view.is_private(&bind.path));
    for Bind {
        path, is_directory, ..
    } in binds.clone()
    {
        match is_directory {
            true => fs::create_dir_all(path),
            false => make_parent(path)
                .and_then(|()| File::create(path))
                .map(drop),
        }
        .step_at("make a place for", path)?;
    }
    for (link, target) in view.links.iter().zip(targets) {
        make_parent(link)
            .and_then(|()| symlink(target, link))
            .step_at("make a place for", link)?;
    }
    if view.is_private(cwd) {
        fs::create_dir_all(cwd).step_at("make a place for", cwd)?;
    } else if binds.count() + targets.len() == 0 {
        return Ok(());
    }
    // A write beside a grant must fail, and not seem to work and then vanish.
    for dir in &view.private {
        for entry in fs::read_dir(dir).step_at("list", dir)? {
            let path = entry.step_at("list", dir)?.path();
            put(&copy(&path, false)?, &path)?;
        }
    }
    Ok(())
}

fn copy(path: &Path, is_writable: bool) -> Result<OwnedFd> {
    open_exact(path)
        .and_then(|at| copy_of(&at, is_writable))
        .step_at("bind", path)
}

fn copy_of(at: &OwnedFd, is_writable: bool) -> nix::Result<OwnedFd> {
    let tree = sys::clone_tree(at)?;
    if !is_writable {
        sys::make_read_only(&tree)?;
    }
    Ok(tree)
}

fn put(tree: &OwnedFd, path: &Path) -> Result<()> {
    open_exact(path)
        .and_then(|at| sys::attach(tree, &at))
        .step_at("mount on", path)
}

impl Stage {
    /// It lies on /tmp, where either the private /tmp or the host's then covers it.
    fn mount() -> Result<Stage> {
        let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV;
        mount(Some("tmpfs"), TMP, Some("tmpfs"), flags, Some("mode=700"))
            .step("mount a private /tmp")?;
        Ok(Stage(open_exact(TMP).step("open the private /tmp")?))
    }

    /// With no permissions, no capabilities and a read-only mount, not even the owner gets in.
    fn make_masks(&self) -> Result<()> {
        mkdirat(&self.0, DENIED_DIRECTORY, Mode::empty()).step("make a mask")?;
        let file = self.create(DENIED_FILE, Mode::empty());
        file.map(drop).step("make a mask")
    }

    fn create(&self, name: &str, mode: Mode) -> nix::Result<File> {
        openat(
            &self.0,
            name,
            OFlag::O_CREAT | OFlag::O_WRONLY | OFlag::O_CLOEXEC,
            mode,
        )
        .map(File::from)
    }

    fn open(&self, name: impl AsRef<Path>) -> nix::Result<OwnedFd> {
        let flags = OFlag::O_PATH | OFlag::O_CLOEXEC;
        openat(&self.0, name.as_ref(), flags, Mode::empty())
    }

    fn copy(&self, name: impl AsRef<Path>, is_writable: bool) -> nix::Result<OwnedFd> {
        copy_of(&self.open(name)?, is_writable)
    }

    fn private(&self, dir: &Path) -> Result<()> {
        let name = dir.file_name().unwrap_or_default();
        let tree = mkdirat(&self.0, name, Mode::S_IRWXU).and_then(|()| self.copy(name, true));
        put(&tree.step_at("make a private", dir)?, dir)
    }

    fn certificates(&self, dir: &Path) -> Result<OwnedFd> {
        let made = || {
            mkdirat(&self.0, CERTIFICATES, Mode::S_IRWXU)?;
            mkdir(dir, Mode::S_IRWXU)?;
            Ok::<_, Errno>([self.copy(CERTIFICATES, false)?, self.open(CERTIFICATES)?])
        };
        let [read_only, writable] = made().step_at("create", dir)?;
        put(&read_only, dir).map(|()| writable)
    }

    /// Points name lookup at the gateway. Without the file, resolvers ask that address anyway.
    fn resolver(&self) -> Result<()> {
        let Ok(path) = Path::new(RESOLV_CONF).canonicalize() else {
            return Ok(());
        };
        let mut file = self
            .create("resolv.conf", Mode::S_IRUSR)
            .step("make resolv.conf")?;
        file.write_all(NAME_SERVER.as_bytes())
            .step("write resolv.conf")?;
        put(
            &self.copy("resolv.conf", false).step("bind resolv.conf")?,
            &path,
        )
    }

    fn mask(&self, path: &Path, effect: Effect) -> Result<()> {
        let at = open_exact(path).step_at("protect", path)?;
        let tree = is_directory(&at).and_then(|is_directory| match effect {
            Effect::Hide if is_directory => self.copy(DENIED_DIRECTORY, false),
            Effect::Hide => self.copy(DENIED_FILE, false),
            Effect::ReadOnly => copy_of(&at, false),
            Effect::Pin => copy_of(&at, true),
        });
        tree.and_then(|tree| sys::attach(&tree, &at))
            .step_at("protect", path)
    }
}
