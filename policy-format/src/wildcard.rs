//! Wildcard matching, for every kind of pattern: of variables, file names, paths and requests.

/// Whether `pattern` matches all of `subject`.
///
/// An item for which `is_star` holds matches any run of elements. For another item, `take` says how
/// many elements it matches at the start of what is left, which is never empty. Only the latest star
/// is ever tried again, so the time is at most the product of the two lengths.
pub fn matches_with<P, S>(
    pattern: &[P],
    subject: &[S],
    is_star: impl Fn(&P) -> bool,
    take: impl Fn(&P, &[S]) -> Option<usize>,
) -> bool {
    let (mut item, mut at) = (0, 0);
    let mut latest_star = None;
    while at < subject.len() {
        match pattern.get(item) {
            Some(star) if is_star(star) => latest_star = Some((item, at)),
            next => match (next.and_then(|it| take(it, &subject[at..])), latest_star) {
                (Some(length), _) => at += length,
                (None, Some((star, from))) => {
                    (item, at, latest_star) = (star, from + 1, Some((star, from + 1)));
                }
                (None, None) => return false,
            },
        }
        item += 1;
    }
    pattern[item..].iter().all(is_star)
}

/// As [`matches_with`], where each item that is not a star matches one element.
pub fn matches_each<P, S>(
    pattern: &[P],
    subject: &[S],
    is_star: impl Fn(&P) -> bool,
    accepts: impl Fn(&P, &S) -> bool,
) -> bool {
    let take = |item: &P, rest: &[S]| accepts(item, &rest[0]).then_some(1);
    matches_with(pattern, subject, is_star, take)
}

/// Whether `pattern`, in which `*` stands for any run of characters, matches all of `text`.
pub fn matches(pattern: &str, text: &str) -> bool {
    matches_each(
        pattern.as_bytes(),
        text.as_bytes(),
        |it| *it == b'*',
        u8::eq,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_matches_any_run_but_the_ends_do_not_overlap() {
        assert!(matches("A_*", "A_") && matches("*a*b*", "xaxbx") && matches("*", ""));
        assert!(!matches("ab*ba", "aba") && !matches("*a*b*", "ba") && !matches("a", "ab"));
    }

    #[test]
    fn it_agrees_with_trying_every_split() {
        fn slowly(pattern: &[u8], text: &[u8]) -> bool {
            match pattern {
                [] => text.is_empty(),
                [b'*', rest @ ..] => (0..=text.len()).any(|at| slowly(rest, &text[at..])),
                [first, rest @ ..] => text.first() == Some(first) && slowly(rest, &text[1..]),
            }
        }
        let mut random = fastrand::Rng::with_seed(1);
        let mut word = || -> String {
            let length = random.usize(..7);
            (0..length)
                .filter_map(|_| random.choice(['a', 'b', '*']))
                .collect()
        };
        for _ in 0..20_000 {
            let (pattern, text) = (word(), word());
            let expected = slowly(pattern.as_bytes(), text.as_bytes());
            assert_eq!(matches(&pattern, &text), expected, "{pattern} {text}");
        }
    }
}
