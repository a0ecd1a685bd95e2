//! Comparing two path patterns as written, without looking at a file system.

use crate::path::{PathPattern, Token};
use crate::wildcard::matches_each;

type Part<'a> = Vec<Token<'a>>;

/// Whether `path` has a wildcard. A final `**` does not count: it names the directory itself.
pub(super) fn has_wildcard(path: &PathPattern) -> bool {
    let tokens: Vec<_> = path.parts().flatten().collect();
    let backwards = tokens.into_iter().rev();
    (backwards.skip_while(|token| *token == Token::AnyDepth)).any(Token::is_wildcard)
}

impl PathPattern {
    /// Whether all that this pattern names provably lies at or below what `outer` names.
    pub fn is_within(&self, outer: &PathPattern) -> bool {
        within(self, outer)
    }
}

/// Whether all that `inner` names lies at or below `outer`, for any value of the variables. It
/// assumes that no symlink lies where the two differ.
pub(crate) fn within(inner: &PathPattern, outer: &PathPattern) -> bool {
    // Most pairs differ before the first wildcard, which takes no parsing to see.
    let plain = outer.as_str().split(['*', '?']).next().unwrap_or_default();
    if outer.as_str() == "/" || inner == outer {
        return true;
    } else if !inner.as_str().starts_with(plain.trim_end_matches('/')) {
        return false;
    }
    let (inner, mut outer): (Vec<Part>, Vec<Part>) =
        (inner.parts().collect(), outer.parts().collect());
    // A variable may hold `..`, so the two must agree up to the last part that can lead anywhere.
    let start = inner.iter().rposition(can_climb).unwrap_or(0) + 1;
    if outer.get(..start) != Some(&inner[..start]) || is_in_a_process(&inner) {
        return false;
    }
    // A rule on a directory covers all below it.
    outer.push(vec![Token::AnyDepth]);
    let is_any_depth = |part: &Part| *part == [Token::AnyDepth];
    matches_each(&outer[start..], &inner[start..], is_any_depth, |o, i| {
        !is_any_depth(i) && name_covers(o, i)
    })
}

/// Whether nothing lies at or below both patterns, on the same assumptions as [`within`].
pub(super) fn are_disjoint(a: &PathPattern, b: &PathPattern) -> bool {
    let (a, b): (Vec<Part>, Vec<Part>) = (a.parts().collect(), b.parts().collect());
    let is_shared = |(a, b): &(&Part, &Part)| a == b && **a != [Token::AnyDepth];
    let fork = std::iter::zip(&a, &b).take_while(is_shared).count();
    let stays_below = |path: &[Part]| !path[fork..].iter().any(can_climb) && !is_in_a_process(path);
    match (a.get(fork), b.get(fork)) {
        (Some(x), Some(y)) => fork > 0 && stays_below(&a) && stays_below(&b) && names_differ(x, y),
        _ => false,
    }
}

/// Whether no name matches both parts, even on a file system that ignores case and normalization.
fn names_differ(a: &Part, b: &Part) -> bool {
    let (a, b) = (letters(a), letters(b));
    for at in 0..a.len().max(b.len()) {
        // `Some("")` is the end of the name. `None` could match more than one character.
        let letter = |part: &Part| match part.get(at) {
            None => Some(String::new()),
            Some(Token::Text(text)) if text.is_ascii() => Some(text.to_ascii_lowercase()),
            Some(_) => None,
        };
        match (letter(&a), letter(&b)) {
            (Some(a), Some(b)) if a == b => {}
            (a, b) => return a.is_some() && b.is_some(),
        }
    }
    false
}

/// Whether `part` can lead out of its directory: it is `..`, or has a variable that may hold `..`.
fn can_climb(part: &Part) -> bool {
    *part == [Token::Text("..")] || part.iter().any(|t| matches!(t, Token::Variable(_)))
}

/// Whether `path` lies in /proc/PID, which has symlinks to anywhere, such as /proc/self/root.
fn is_in_a_process(path: &[Part]) -> bool {
    matches!(path, [root, top, process, _, ..]
        if root.is_empty() && *top == [Token::Text("proc")] && *process != [Token::Text("sys")])
}

fn name_covers(outer: &Part, inner: &Part) -> bool {
    let is_any_run = |token: &Token| *token == Token::AnyRun;
    matches_each(&letters(outer), &letters(inner), is_any_run, |o, i| {
        o == i || *o == Token::AnyOne && matches!(i, Token::Text(_))
    })
}

/// The same part, with a token for each character.
fn letters<'a>(part: &Part<'a>) -> Part<'a> {
    let split = |token: &Token<'a>| match *token {
        Token::Text(text) => text.split_inclusive(|_| true).map(Token::Text).collect(),
        other => vec![other],
    };
    part.iter().flat_map(split).collect()
}
