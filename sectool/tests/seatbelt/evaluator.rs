//! Reads a Seatbelt profile and answers as the kernel is reported to. It shares no code with the
//! generator, and panics at any word that it does not know.

use regex_lite::Regex;
use std::iter::Peekable;
use std::str::Chars;

/// Each occurs in Apple's own profiles, Chromium's or WebKit's, or in that of a sandbox in wide use.
const OPERATIONS: &str = "default file-clone file-ioctl file-link file-map-executable file-read* \
    file-read-metadata file-write* file-write-create file-write-data file-write-unlink \
    iokit-get-properties ipc-posix-sem ipc-posix-shm ipc-posix-shm-read* lsopen mach-lookup \
    network-bind network-inbound network-outbound nvram* process-exec process-fork process-info* pseudo-tty \
    signal sysctl-read system-fcntl system-socket";
/// What `(deny default)` is reported to leave open.
const OPEN_BY_DEFAULT: &str =
    "process-info nvram iokit-get-properties file-link file-clone file-map-executable system-fcntl";

#[derive(Debug, PartialEq)]
enum Form {
    Word(String),
    Text(String),
    List(Vec<Form>),
}

/// What an operation is done to: pairs such as `("path", "/a")` and `("remote", "tcp localhost:80")`.
pub type Facts<'a> = &'a [(&'a str, &'a str)];
type Filter = Box<dyn Fn(Facts) -> bool>;

struct Rule {
    allows: bool,
    operations: Vec<String>,
    filters: Vec<Filter>,
}

pub struct Profile(Vec<Rule>);

fn forms(text: &mut Peekable<Chars>, is_nested: bool) -> Vec<Form> {
    let mut list = Vec::new();
    while let Some(first) = text.next() {
        match first {
            ')' if is_nested => return list,
            ')' => panic!("a parenthesis too many"),
            '(' => list.push(Form::List(forms(text, true))),
            ';' => while text.next_if(|c| *c != '\n').is_some() {},
            '"' => {
                let mut string = String::new();
                loop {
                    match text.next().expect("the end of a string") {
                        '"' => break,
                        '\\' => string.push(text.next_if(|c| "\\\"".contains(*c)).unwrap()),
                        c => string.push(c),
                    }
                }
                list.push(Form::Text(string));
            }
            ' ' | '\n' => {}
            _ => {
                let rest = std::iter::from_fn(|| text.next_if(|c| !" \n()\";".contains(*c)));
                list.push(Form::Word([first].into_iter().chain(rest).collect()));
            }
        }
    }
    assert!(!is_nested, "a parenthesis is missing");
    list
}

fn about(key: &str, test: impl Fn(&str) -> bool + 'static) -> Filter {
    let key = key.to_owned();
    Box::new(move |facts| facts.iter().any(|(of, value)| *of == key && test(value)))
}

fn filter(form: &Form) -> Filter {
    use Form::*;
    let List(items) = form else {
        panic!("{form:?} is no filter")
    };
    let [Word(name), arguments @ ..] = &items[..] else {
        panic!("{form:?} is no filter")
    };
    let spell = |form: &Form| match form {
        Word(text) | Text(text) => text.clone(),
        List(_) => String::new(),
    };
    let values: Vec<_> = arguments.iter().map(spell).collect();
    let first = values[0].clone();
    match (name.as_str(), arguments) {
        ("require-all", _) => {
            let all: Vec<_> = arguments.iter().map(filter).collect();
            Box::new(move |facts| all.iter().all(|one| one(facts)))
        }
        ("require-not", [inner]) => {
            let inner = filter(inner);
            Box::new(move |facts| !inner(facts))
        }
        ("literal", [Text(_)]) => about("path", move |path| path == first),
        ("subpath", [Text(_)]) => {
            assert!(first == "/" || first.starts_with('/') && !first.ends_with('/'));
            about("path", move |path| {
                let rest = path.strip_prefix(first.trim_end_matches('/'));
                rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
            })
        }
        ("regex", [Text(_)]) => {
            let regex = Regex::new(&first).unwrap();
            about("path", move |path| regex.is_match(path))
        }
        ("sysctl-name-prefix" | "ipc-posix-name-prefix", [Text(_)]) => {
            about(name.trim_end_matches("-prefix"), move |it| {
                it.starts_with(&first)
            })
        }
        ("remote" | "local", [Word(_)] | [Word(_), Text(_)]) => {
            let address = values.get(1).map_or("*:*", String::as_str).split_once(':');
            let (host, port) = address.map(|(a, b)| (a.to_owned(), b.to_owned())).unwrap();
            assert!(host == "*" || host == "localhost", "Seatbelt has no {host}");
            about(name, move |asked| {
                let [protocol, at, on] = asked.split([' ', ':']).collect::<Vec<_>>()[..] else {
                    panic!("{asked}")
                };
                (first == "ip" || first == protocol)
                    && (host == "*" || host == at)
                    && (port == "*" || port == on)
            })
        }
        (
            "control-name" | "extension" | "fcntl-command" | "global-name" | "ioctl-command"
            | "socket-domain" | "socket-protocol" | "sysctl-name" | "target" | "vnode-type",
            _,
        ) => about(name, move |asked| values.iter().any(|it| it == asked)),
        _ => panic!("{form:?} is no known filter"),
    }
}

impl Profile {
    pub fn read(text: &str) -> Profile {
        let word = |text: &str| Form::Word(text.into());
        let all = forms(&mut text.chars().peekable(), false);
        assert_eq!(all[0], Form::List(vec![word("version"), word("1")]));
        let rule = |form: &Form| {
            let Form::List(items) = form else {
                panic!("{form:?} is no rule")
            };
            assert!([word("allow"), word("deny")].contains(&items[0]));
            let named = items[1..].iter().map_while(|item| match item {
                Form::Word(name) => Some(name.clone()),
                _ => None,
            });
            let operations: Vec<_> = named.collect();
            for name in &operations {
                assert!(OPERATIONS.split(' ').any(|known| known == name), "{name}");
            }
            Rule {
                allows: items[0] == word("allow"),
                filters: items[1 + operations.len()..].iter().map(filter).collect(),
                operations,
            }
        };
        Profile(all[1..].iter().map(rule).collect())
    }

    /// The last rule that matches wins, but one that names the operation beats any wildcard.
    pub fn allows(&self, operation: &str, facts: Facts) -> bool {
        let last = |is_meant: &dyn Fn(&str) -> bool| {
            let mut rules = self.0.iter().rev();
            let found = rules.find(|rule| {
                rule.operations.iter().any(|name| is_meant(name))
                    && (rule.filters.is_empty() || rule.filters.iter().any(|one| one(facts)))
            });
            found.map(|rule| rule.allows)
        };
        let is_in = |family: &str| operation.starts_with(family);
        last(&|name| name == operation)
            .or_else(|| last(&|name| name.strip_suffix('*').is_some_and(is_in)))
            .or_else(|| OPEN_BY_DEFAULT.split(' ').any(is_in).then_some(true))
            .or_else(|| last(&|name| name == "default"))
            .expect("a default")
    }
}
