//! Any file name is reported exactly, and can be given back.

use super::*;
use serde_json::Value;

const NAMES: &str = r#"n=0; for name in 'a\nb' 'a\\nb' '\351' '\\xe9' 'tag\363\240\201\201' 'tag' '"q"' 'x  [skipped]'; do
    n=$((n + 1)); echo text$n >"$(printf "$name")"; done"#;

/// The one added line in the diff of the file that is named.
fn line_of(world: &World, name: &str) -> String {
    let diff = world.sectool(&["changes", "diff", "one", name]);
    let lines = diff.assert_status(0).stdout.lines();
    lines.filter(|it| it.starts_with("+text")).collect()
}

#[track_caller]
fn assert_each_names_another_file<'n>(world: &World, names: impl Iterator<Item = &'n str>) {
    let mut lines: Vec<_> = names.map(|name| line_of(world, name)).collect();
    lines.sort();
    assert_eq!(lines, Vec::from_iter((1..=8).map(|n| format!("+text{n}"))));
}

#[test]
fn json_has_the_names_themselves() {
    check(REVIEW, |world| {
        review(world, NAMES);
        let output = changes(world, "list --json");
        assert!(output.stdout.is_ascii(), "{output}");
        let report: Value = serde_json::from_str(&output.stdout).unwrap();
        let changes = report["changes"].as_array().unwrap();
        let paths = || changes.iter().map(|it| it["path"].as_str().unwrap());
        for name in ["a\nb", "a\\nb", "tag\u{e0041}", "\"q\""] {
            assert!(paths().any(|it| it == name), "{output}");
        }
        let bytes = changes.iter().filter_map(|it| it["path_bytes"].as_array());
        assert_eq!(Vec::from_iter(bytes), [&[0xe9]]);
        assert_each_names_another_file(world, paths());
    });
}

#[test]
fn the_list_spells_each_name_in_its_own_way() {
    check(REVIEW, |world| {
        review(world, NAMES);
        let list = changes(world, "list").stdout;
        assert!(
            list.is_ascii() && list.contains(r#""tag\U000e0041""#),
            "{list}"
        );
        let names = list.lines().filter_map(|it| it.strip_prefix("  added    "));
        assert_each_names_another_file(world, names);
    });
}

#[test]
fn an_argument_that_fits_two_files_is_refused() {
    check(REVIEW, |world| {
        review(world, r#"echo text1 >a; echo text2 >'"a"'"#);
        changes(world, r#"apply one "a""#)
            .assert_status(2)
            .assert_says("./");
        assert_eq!(line_of(world, r#"./"a""#), "+text2");
    });
}
