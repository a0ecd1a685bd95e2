//! Which module of a crate names an item of which other.
//!
//! This reads tokens, so it sees the code of every target and the arguments of macros. It does not
//! know types, so a method call is no reference. Code under `#[cfg(test)]` is left out.

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// The segments of a path. That of a module starts with `crate`.
type Segments = Vec<String>;
/// For each module, the modules that it refers to, and the names of the items.
pub type Graph = BTreeMap<String, BTreeMap<String, BTreeSet<String>>>;

const DEFINING_KEYWORDS: [&str; 7] = ["const", "enum", "fn", "static", "struct", "trait", "type"];

#[derive(Default)]
struct Module {
    defined: BTreeSet<String>,
    /// Each name that a `use` brings in, which is `*` for a glob, and its path.
    imports: Vec<(String, Segments)>,
    /// Every path in the module, except those that it only re-exports.
    references: Vec<Segments>,
}

#[derive(Default)]
struct Crate(BTreeMap<Segments, Module>);

/// The graph of the crate whose root has the text `source`, and lies in `folder`.
pub fn graph(source: &str, folder: &Path) -> Graph {
    let mut all = Crate::default();
    all.read(source.parse().unwrap(), &["crate".into()], folder, true);
    let mut graph = Graph::new();
    for (name, module) in &all.0 {
        for path in &module.references {
            for (owner, item) in all.resolve(name, path, false) {
                if let Some(item) = item.filter(|_| owner != *name) {
                    let edges = graph.entry(name.join("::")).or_default();
                    edges.entry(owner.join("::")).or_default().insert(item);
                }
            }
        }
    }
    graph
}

impl Crate {
    /// Adds `stream` to the module `name`, whose children lie in `folder`.
    fn read(&mut self, stream: TokenStream, name: &[String], folder: &Path, is_top_level: bool) {
        let tokens = Vec::from_iter(stream);
        let (mut rest, mut is_public) = (&tokens[..], false);
        self.0.entry(name.to_vec()).or_default();
        while let [token, after @ ..] = rest {
            let module = self.0.get_mut(name).unwrap();
            let was_public = std::mem::take(&mut is_public);
            rest = match (token, after) {
                (TokenTree::Punct(_), [attribute, ..])
                    if is(token, "#")
                        && attribute.to_string().replace(' ', "") == "[cfg(test)]" =>
                {
                    let end = after
                        .iter()
                        .position(|it| is(it, ";") || braced(it).is_some());
                    &after[end.map_or(after.len(), |end| end + 1)..]
                }
                // Skips a field, a method or a lifetime, and the second dot of `..`.
                (_, [second, after @ ..])
                    if (is(token, ".") || is(token, "'"))
                        && !matches!(second, TokenTree::Group(_)) =>
                {
                    after
                }
                (TokenTree::Group(group), _) => {
                    is_public = was_public;
                    self.read(group.stream(), name, folder, false);
                    after
                }
                (_, _) if is(token, "pub") => {
                    is_public = true;
                    after
                }
                (_, [TokenTree::Ident(child), body, after @ ..]) if is(token, "mod") => {
                    let folder = folder.join(child.to_string());
                    // Each `#[path]` attribute, with or without `cfg_attr`, names a file of the module.
                    let attributes = tokens[..tokens.len() - rest.len()].iter().rev();
                    let attributes =
                        attributes.take_while(|it| !is(it, ";") && braced(it).is_none());
                    let mut files: Vec<_> = attributes
                        .filter_map(path_attribute)
                        .map(|file| folder.with_file_name(file))
                        .collect();
                    if files.is_empty() {
                        let file = folder.with_extension("rs");
                        files.push(if file.exists() {
                            file
                        } else {
                            folder.join("mod.rs")
                        });
                    }
                    for file in files {
                        let stream = braced(body)
                            .unwrap_or_else(|| fs::read_to_string(file).unwrap().parse().unwrap());
                        self.read(
                            stream,
                            &[name, &[child.to_string()]].concat(),
                            &folder,
                            true,
                        );
                    }
                    after
                }
                (_, _) if is(token, "use") => {
                    let mut imports = Vec::new();
                    let after = use_tree(after, Vec::new(), &mut imports);
                    if !was_public {
                        module
                            .references
                            .extend(imports.iter().map(|(_, path)| path.clone()));
                    }
                    module.imports.extend(imports);
                    after
                }
                (_, [TokenTree::Ident(item), ..])
                    if is_top_level && DEFINING_KEYWORDS.iter().any(|word| is(token, word)) =>
                {
                    module.defined.insert(item.to_string());
                    after
                }
                (TokenTree::Ident(_), _) => {
                    let (path, after) = path(rest);
                    module.references.push(path);
                    after
                }
                _ => after,
            };
        }
    }

    /// Where `path` leads from `from`: to a module and an item that it defines, or to a module
    /// itself. There is no answer for another crate's item, and there may be one for each target.
    /// `is_inside` says that earlier segments led to `from`, so the path cannot start with another crate.
    fn resolve(
        &self,
        from: &[String],
        path: &[String],
        is_inside: bool,
    ) -> Vec<(Segments, Option<String>)> {
        let [first, rest @ ..] = path else {
            return vec![(from.to_vec(), None)];
        };
        let child = [from, &path[..1]].concat();
        match first.as_str() {
            "crate" if !rest.is_empty() => return self.resolve(&from[..1], rest, true),
            "super" if from.len() > 1 => return self.resolve(&from[..from.len() - 1], rest, true),
            "self" => return self.resolve(from, rest, true),
            _ if !rest.is_empty() && self.0.contains_key(&child) => {
                return self.resolve(&child, rest, true);
            }
            _ => {}
        }
        let module = &self.0[from];
        if module.defined.contains(first)
            && (rest.is_empty() || first.starts_with(char::is_uppercase))
        {
            return vec![(from.to_vec(), Some(first.clone()))];
        }
        // In `use name;` and `use name::name;`, the path's first segment is another crate or a child.
        let named = module.imports.iter().filter(|(name, import)| {
            name == first && (import[0] != *first || self.0.contains_key(&child))
        });
        let named: Vec<_> = named.collect();
        if !named.is_empty() {
            let through =
                |(_, import): &(_, Segments)| self.resolve(from, &[import, rest].concat(), false);
            return named.into_iter().flat_map(through).collect();
        }
        if self.0.contains_key(&child) {
            return vec![(child, None)];
        }
        let globs = module
            .imports
            .iter()
            .filter(|(name, import)| name == "*" && import[0] != *first);
        let found: Vec<_> = globs
            .flat_map(|(_, import)| self.glob(from, import))
            .flat_map(|source| self.resolve(&source, path, false))
            .collect();
        // A macro may define an item.
        let is_ours =
            is_inside && found.is_empty() && !module.imports.iter().any(|(name, _)| name == first);
        if is_ours {
            vec![(from.to_vec(), Some(first.clone()))]
        } else {
            found
        }
    }

    /// The module whose items `use import::*` brings into `from`, if it is one of this crate's.
    fn glob(&self, from: &[String], import: &[String]) -> Option<Segments> {
        let mut module = from.to_vec();
        for segment in import {
            match segment.as_str() {
                "crate" => module.truncate(1),
                "super" => drop(module.pop()),
                "self" => {}
                _ => module.push(segment.clone()),
            }
        }
        self.0.contains_key(&module).then_some(module)
    }
}

fn path_attribute(token: &TokenTree) -> Option<String> {
    let text = token.to_string().replace(' ', "");
    let (file, _) = text.split_once("path=\"")?.1.split_once('"')?;
    Some(file.into())
}

fn is(token: &TokenTree, text: &str) -> bool {
    match token {
        TokenTree::Ident(ident) => ident == text,
        TokenTree::Punct(punct) => text.chars().eq([punct.as_char()]),
        _ => false,
    }
}

fn braced(token: &TokenTree) -> Option<TokenStream> {
    match token {
        TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => Some(group.stream()),
        _ => None,
    }
}

/// Reads `a::b::c` and any `::` after it, and returns the tokens that follow.
fn path(mut tokens: &[TokenTree]) -> (Segments, &[TokenTree]) {
    let mut segments = Vec::new();
    while let [TokenTree::Ident(segment), after @ ..] = tokens {
        segments.push(segment.to_string());
        match after {
            [one, two, after @ ..] if is(one, ":") && is(two, ":") => tokens = after,
            _ => return (segments, after),
        }
    }
    (segments, tokens)
}

/// Reads what follows `use`, adds its names to `imports`, and returns the tokens that follow.
fn use_tree<'a>(
    tokens: &'a [TokenTree],
    mut prefix: Segments,
    imports: &mut Vec<(String, Segments)>,
) -> &'a [TokenTree] {
    let (segments, after) = path(tokens);
    prefix.extend(segments);
    if prefix.len() > 1 {
        prefix.pop_if(|last| last == "self");
    }
    match after {
        [TokenTree::Group(list), after @ ..] => {
            for tree in Vec::from_iter(list.stream())
                .split(|it| is(it, ","))
                .filter(|tree| !tree.is_empty())
            {
                use_tree(tree, prefix.clone(), imports);
            }
            after
        }
        [word, name, after @ ..] if is(word, "as") => {
            imports.push((name.to_string(), prefix));
            after
        }
        [star, after @ ..] if is(star, "*") => {
            imports.push(("*".into(), prefix));
            after
        }
        _ => {
            imports.extend(prefix.last().cloned().map(|name| (name, prefix)));
            after
        }
    }
}
