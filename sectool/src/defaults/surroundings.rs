//! What tools look for around a project: programs on the user's PATH, and files in the directories above.

use super::draft::{Draft, pattern};
use super::scan::Project;
use policy_format::{Fs, Rule};
use sandbox_plan::decide::Credentials;
use sandbox_plan::{Context, within};
use std::path::{Path, PathBuf};

/// What an installation has beside its `bin`. Not `etc` or `var`, where services keep passwords.
const BESIDE_BIN: [&str; 5] = ["lib", "lib64", "libexec", "include", "share"];
/// For each toolchain, what it reads above the project and stops at if it cannot.
const READ_ABOVE: [(&str, &str); 5] = [
    ("", ".editorconfig .tool-versions mise.toml .mise.toml"),
    ("python", "pyproject.toml uv.toml .python-version ruff.toml"),
    (
        "rust",
        "Cargo.toml .cargo/config.toml rust-toolchain.toml rust-toolchain",
    ),
    (
        "node",
        "package.json pnpm-workspace.yaml tsconfig.json .nvmrc",
    ),
    ("go", "go.work"),
];
/// The same, for files that hold tokens.
const REDACTED_ABOVE: [&str; 3] = [".npmrc", ".yarnrc", ".yarnrc.yml"];

pub fn add(
    context: &Context,
    project: &Project,
    draft: &mut Draft,
) -> Result<(), policy_format::Error> {
    let credentials = Credentials::new(context);
    let written = |path: &Path| match path.strip_prefix(&credentials.home) {
        Ok(in_home) => pattern("~/", in_home),
        Err(_) => pattern("", path),
    };
    let policy = policy_format::parse("the presets", &draft.to_toml())?.policy;
    let granted = |kinds: &[Fs]| {
        let paths = policy.rules().iter().filter_map(|rule| match rule {
            Rule::Fs(kind, path) if kinds.contains(kind) && path.as_str() != "$TMPDIR" => {
                context.literal(path)?.canonicalize().ok()
            }
            _ => None,
        });
        Vec::from_iter(paths)
    };
    let (executable, readable) = (granted(&[Fs::Execute]), granted(&[Fs::Read, Fs::Execute]));
    let is_new = |path: &Path, granted: &[PathBuf]| !granted.iter().any(|it| within(path, it));

    let path = std::env::split_paths(context.variable("PATH").unwrap_or_default());
    // A symlink in the project could lead anywhere.
    let path = path.filter(|dir| {
        dir.is_absolute()
            && !dir
                .ancestors()
                .any(|it| it.canonicalize().is_ok_and(|it| it == context.cwd))
    });
    let bins = path.flat_map(|dir| dir.canonicalize()).filter_map(|dir| {
        match dir.ends_with("node_modules/.bin") {
            true => dir.parent().map(PathBuf::from),
            false => (dir.ends_with("bin") || dir.ends_with("shims")).then_some(dir),
        }
    });
    for bin in bins {
        let prefix = bin.parent().filter(|it| {
            bin.ends_with("bin") && !credentials.is_exposed_by(it) && !it.ends_with(".local")
        });
        let beside = prefix
            .into_iter()
            .flat_map(|prefix| match prefix.join("go.env").is_file() {
                // Go needs all of its root.
                true => vec![prefix.into()],
                false => BESIDE_BIN.map(|it| prefix.join(it)).into(),
            });
        let is_wanted = |dir: &PathBuf| {
            dir.is_dir()
                && !dir.is_symlink()
                && is_new(dir, &executable)
                && !credentials.is_exposed_by(dir)
                && !within(&context.cwd, dir)
        };
        if is_wanted(&bin) {
            let dirs = beside.chain([bin.clone()]).filter(is_wanted);
            draft
                .execute
                .extend(dirs.map(|it| (written(&it), "programs on your PATH")));
            let environment = prefix
                .map(|it| it.join("pyvenv.cfg"))
                .filter(|it| it.is_file() && !it.is_symlink());
            draft
                .read
                .extend(environment.map(|it| (written(&it), "programs on your PATH")));
        }
    }

    let is_used = |toolchain: &str| toolchain.is_empty() || project.toolchains.contains(&toolchain);
    for dir in context.cwd.ancestors().skip(1) {
        let names = READ_ABOVE
            .iter()
            .filter(|it| is_used(it.0))
            .flat_map(|it| it.1.split(' '));
        let files = names
            .map(|name| dir.join(name))
            .filter(|it| it.is_file() && !it.is_symlink() && is_new(it, &readable));
        draft
            .read
            .extend(files.map(|it| (written(&it), "tools look for it above the project")));
        // A login may put one in the home directory at any time.
        let files = REDACTED_ABOVE
            .map(|name| dir.join(name))
            .into_iter()
            .filter(|_| is_used("node"));
        draft.redact.extend(
            files
                .filter(|it| it.exists() || dir == credentials.home)
                .map(|it| written(&it)),
        );
    }
    Ok(())
}
