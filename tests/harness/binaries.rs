//! Finds or builds the programs under test.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

pub(crate) static DIRECTORY: LazyLock<PathBuf> = LazyLock::new(|| {
    let directory = env::var_os("SANDBOX_TEST_BIN").map_or_else(build, PathBuf::from);
    directory
        .canonicalize()
        .expect("the directory of the binaries")
});

/// The path of `sandbox-load`, `sectool` or `probe`.
pub fn binary(name: &str) -> PathBuf {
    DIRECTORY.join(name)
}

/// Cargo builds only a package's own binaries for its tests, so the others could be stale or absent.
fn build() -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--quiet", "--workspace", "--bins"]);
    cargo.arg("--message-format=json-render-diagnostics");
    // Build scripts watch these variables, and would run again if they saw this package's values.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    cargo
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .stderr(Stdio::inherit());
    let output = cargo.output().expect("running cargo");
    assert!(output.status.success(), "the workspace does not build");
    String::from_utf8_lossy(&output.stdout)
        .lines()
        .filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok())
        .filter(|message| message["target"]["name"] == "probe")
        .find_map(|message| {
            Some(
                Path::new(message["executable"].as_str()?)
                    .parent()?
                    .to_owned(),
            )
        })
        .expect("cargo reports the probe")
}
