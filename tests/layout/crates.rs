//! Which crate may use which, and which may use `unsafe`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use toml::{Table, Value};

/// Each crate's folder, and the last part of the folder of each crate that it may depend on.
const MAY_USE: &[(&str, &str)] = &[
    ("policy-format", ""),
    ("loader/sys", ""),
    ("loader/plan", "policy-format"),
    ("loader/events", "policy-format"),
    ("loader/enforce", "policy-format plan sys"),
    ("loader/changes", "policy-format plan sys"),
    ("loader/judge", "policy-format plan sys"),
    ("loader/gateway", "policy-format events"),
    ("loader/broker", "policy-format plan sys events changes"),
    (
        "loader/supervisor",
        "policy-format plan sys events enforce changes gateway broker judge",
    ),
    (
        "loader/launch",
        "policy-format plan sys events enforce changes gateway broker judge supervisor",
    ),
    ("loader", LIBRARIES),
    ("sectool", LIBRARIES),
];
const LIBRARIES: &str =
    "policy-format plan sys events enforce changes gateway broker judge supervisor launch";

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The `lib.rs` and `main.rs` files of the product.
pub fn roots() -> Vec<PathBuf> {
    let sources = MAY_USE
        .iter()
        .map(|(folder, _)| repository().join(folder).join("src"));
    let roots = sources.flat_map(|source| ["lib.rs", "main.rs"].map(|name| source.join(name)));
    roots.filter(|root| root.exists()).collect()
}

fn manifest(folder: &str) -> Table {
    let text = fs::read_to_string(repository().join(folder).join("Cargo.toml")).unwrap();
    toml::from_str(&text).unwrap()
}

/// The last part of the folder of each crate of this repository that `folder` is built with, on any target.
fn dependencies(folder: &str) -> BTreeSet<String> {
    let (workspace, own) = (manifest(""), Value::Table(manifest(folder)));
    let targets = own.get("target").and_then(Value::as_table);
    let sections = targets.into_iter().flat_map(Table::values).chain([&own]);
    let lists = sections.flat_map(|it| [it.get("dependencies"), it.get("build-dependencies")]);
    let entries = lists.flatten().flat_map(|list| list.as_table().unwrap());
    let folders = entries.filter_map(|(name, entry)| {
        let inherited = || {
            workspace["workspace"]["dependencies"]
                .get(name)?
                .get("path")
        };
        let path = entry.get("path").or_else(inherited)?.as_str()?;
        let path = repository()
            .join(if entry.get("path").is_some() {
                folder
            } else {
                ""
            })
            .join(path);
        Some(
            path.canonicalize()
                .unwrap()
                .file_name()?
                .to_str()?
                .to_owned(),
        )
    });
    folders.collect()
}

#[test]
fn every_crate_of_the_product_is_in_the_table() {
    let workspace = manifest("");
    let members = workspace["workspace"]["members"].as_array().unwrap();
    let product = members
        .iter()
        .map(|member| member.as_str().unwrap())
        .filter(|member| !["tests", "bench", "fuzz", "examples/agent"].contains(member));
    let listed = MAY_USE.iter().map(|(folder, _)| *folder);
    assert_eq!(BTreeSet::from_iter(product), BTreeSet::from_iter(listed));
}

#[test]
fn a_crate_uses_only_the_crates_that_the_table_allows() {
    assert!(dependencies("loader/gateway").contains("events"));
    for (folder, allowed) in MAY_USE {
        for used in dependencies(folder) {
            assert!(
                allowed.split(' ').any(|name| name == used),
                "{folder} may not use {used}"
            );
        }
    }
}

#[test]
fn every_crate_but_sys_forbids_unsafe_code() {
    let sys = repository().join("loader/sys");
    for root in roots().iter().filter(|root| !root.starts_with(&sys)) {
        let text = fs::read_to_string(root).unwrap();
        let forbids = text.lines().any(|line| line == "#![forbid(unsafe_code)]");
        assert!(forbids, "{} lacks #![forbid(unsafe_code)]", root.display());
    }
}

#[test]
fn the_loader_exports_confine_self_alone() {
    let text = fs::read_to_string(repository().join("loader/src/lib.rs")).unwrap();
    let public: Vec<_> = text
        .lines()
        .filter(|line| line.starts_with("pub "))
        .collect();
    assert!(
        matches!(public[..], [line] if line.starts_with("pub fn confine_self(")),
        "{public:?}"
    );
}
