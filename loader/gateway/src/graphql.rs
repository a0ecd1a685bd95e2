//! Telling what a GraphQL document would change. Only what has one plain reading passes.

#[derive(Debug, PartialEq)]
pub enum Document<'a> {
    Queries,
    /// One mutation of one field, whose only argument is `input: $VARIABLE`.
    Mutation {
        field: &'a str,
        variable: &'a str,
    },
}

pub fn read(text: &str) -> Option<Document<'_>> {
    let tokens = tokens(text)?;
    let mut depth = 0usize;
    let mut outermost = Vec::new();
    for token in &tokens {
        match *token {
            "{" | "(" => depth += 1,
            "}" | ")" => depth = depth.checked_sub(1)?,
            _ if depth == 0 => outermost.push(*token),
            _ => {}
        }
    }
    if !outermost
        .iter()
        .any(|it| ["mutation", "subscription"].contains(it))
    {
        return Some(Document::Queries);
    }
    let start = tokens.iter().position(|it| *it == "{")?;
    let (head, body) = tokens.split_at(start);
    let (["mutation", "(", "$", declared, ":", _, "!", ")"]
    | ["mutation", _, "(", "$", declared, ":", _, "!", ")"]) = head
    else {
        return None;
    };
    let [
        "{",
        field,
        "(",
        "input",
        ":",
        "$",
        variable,
        ")",
        "{",
        selection @ ..,
        "}",
        "}",
    ] = body
    else {
        return None;
    };
    // The selection must not end the field, and start another.
    let step = |depth: usize, token: &&str| match *token {
        "{" => Some(depth + 1),
        "}" => depth.checked_sub(1),
        _ => Some(depth),
    };
    (declared == variable && selection.iter().try_fold(0, step) == Some(0))
        .then_some(Document::Mutation { field, variable })
}

/// Names and punctuation. A string is one token. Parsers disagree on where a comment or a block
/// string ends only at characters that are refused here.
fn tokens(mut text: &str) -> Option<Vec<&str>> {
    let is_name = |it: char| it.is_ascii_alphanumeric() || it == '_';
    let mut tokens = Vec::new();
    loop {
        text = text.trim_start_matches([' ', '\t', '\n', '\r', ',']);
        let length = match text.chars().next() {
            None => return Some(tokens),
            Some('#') => {
                let (comment, rest) = text.split_once('\n').unwrap_or((text, ""));
                comment
                    .trim_end_matches('\r')
                    .chars()
                    .all(|it| it == '\t' || (it.is_ascii() && !it.is_control()))
                    .then_some(())?;
                text = rest;
                continue;
            }
            Some('"') if text.starts_with("\"\"\"") => return None,
            Some('"') => {
                let mut is_escaped = false;
                let end = text[1..].find(|it: char| {
                    let ends = it.is_control() || (it == '"' && !is_escaped);
                    is_escaped = it == '\\' && !is_escaped;
                    ends
                })?;
                text[1 + end..].starts_with('"').then_some(end + 2)?
            }
            // Some parsers end a number where a name begins.
            Some(first) if first.is_ascii_digit() => text
                .find(|it: char| !it.is_ascii_digit())
                .unwrap_or(text.len()),
            Some(first) if is_name(first) => text.find(|it| !is_name(it)).unwrap_or(text.len()),
            Some(first) if first.is_ascii_punctuation() => 1,
            Some(_) => return None,
        };
        let (token, rest) = text.split_at(length);
        tokens.push(token);
        text = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_mutation_cannot_hide_beside_a_first_or_in_a_query() {
        let plain =
            "mutation Create($input: CreateInput!) { create(input: $input) { pull { id, url } } }";
        assert_eq!(
            read(plain),
            Some(Document::Mutation {
                field: "create",
                variable: "input"
            })
        );
        for text in [
            "{ a(b: \"mutation {\") { mutation } } # mutation",
            "query Q($a: Int = 1) { a } fragment F on T { b }",
        ] {
            assert_eq!(read(text), Some(Document::Queries), "{text}");
        }
        for text in [
            "mutation($input: T!) { create: merge(input: $input) { id } }",
            "mutation($input: T!) { create(input: $input) { id } merge(input: $input) { id } }",
            "mutation($input: T!) { create(input: $input) { id } } mutation B { merge { id } }",
            "mutation($input: T!) { ...F } fragment F on Mutation { merge { id } }",
            "mutation { create(input: {id: 1}) { id } }",
            "query A { a } mutation B { merge { id } }",
            "{ a(b: \"\\\\\") } mutation { merge { id } }",
            "{ a } # \r mutation { merge { id } }",
            "{ a(b: \"\"\" \" \"\"\") } mutation { merge { id } }",
        ] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
