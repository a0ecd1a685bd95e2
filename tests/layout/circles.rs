//! No module refers, through others, to itself.

use crate::crates::roots;
use crate::modules::{Graph, graph};
use std::collections::BTreeSet;
use std::path::Path;

fn leads_to(graph: &Graph, from: &str, goal: &str) -> bool {
    let (mut seen, mut pending) = (BTreeSet::new(), vec![from]);
    while let Some(module) = pending.pop() {
        if seen.insert(module) {
            let used = graph.get(module).into_iter().flat_map(|edges| edges.keys());
            pending.extend(used.map(String::as_str));
        }
    }
    seen.contains(goal)
}

/// A line for each reference that is part of a circle.
fn in_circles(graph: &Graph) -> Vec<String> {
    let mut lines = Vec::new();
    for (from, edges) in graph {
        for (to, items) in edges.iter().filter(|(to, _)| leads_to(graph, to, from)) {
            let items = Vec::from_iter(items.iter().cloned()).join(", ");
            lines.push(format!("{from} -> {to}: {items}").replace("crate::", ""));
        }
    }
    lines
}

#[test]
fn no_crate_has_a_circle_among_its_modules() {
    let mut report = String::new();
    for root in roots() {
        let source = std::fs::read_to_string(&root).unwrap();
        let lines = in_circles(&graph(&source, root.parent().unwrap()));
        if !lines.is_empty() {
            report += &format!("\n{}\n  {}", root.display(), lines.join("\n  "));
        }
    }
    assert!(report.is_empty(), "these references form circles:{report}");
}

fn circles_of(source: &str) -> Vec<String> {
    in_circles(&graph(source, Path::new("")))
}

#[test]
fn a_circle_is_found_however_the_item_is_named() {
    for (root, reference) in [
        ("", "use crate::b::B;"),
        ("", "use super::{b::{self as other}}; fn f(_: other::B) {}"),
        ("", "use crate::b::*; fn f(_: B) {}"),
        ("", "fn f() { dbg!(crate::b::B::new()); }"),
        ("", "fn f() { S { ..super::b::B } }"),
        ("pub use b::B as C;", "use crate::C;"),
        ("pub(crate) use b::*;", "use crate::B;"),
    ] {
        let source =
            format!("{root} mod a {{ struct A; {reference} }} mod b {{ struct B(crate::a::A); }}");
        assert_eq!(circles_of(&source), ["a -> b: B", "b -> a: A"], "{source}");
    }
}

#[test]
fn a_parent_refers_to_a_child_by_using_it_and_not_by_exporting_it() {
    let parent = "struct P; pub use a::A; mod a { struct A(crate::P); }";
    assert!(circles_of(parent).is_empty());
    assert!(circles_of(&format!("{parent} #[cfg(test)] fn f(_: A) {{}}")).is_empty());
    assert_eq!(
        circles_of(&format!("{parent} fn f(_: A) {{}}")),
        ["crate -> a: A", "a -> crate: P"]
    );
}
