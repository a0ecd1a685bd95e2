//! The shape of a policy file. docs/policy.schema.json is generated from these types, so their
//! doc comments are what an editor shows.

use serde::Deserialize;
use serde::de::{self, Deserializer, SeqAccess, Visitor};
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use toml::Spanned;

/// Declares a table whose keys are all optional, and which takes no others.
macro_rules! tables {
    ($($(#[$doc:meta])* struct $name:ident { $($(#[$about:meta])* $key:ident: $type:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Default, Deserialize)]
        #[cfg_attr(test, derive(schemars::JsonSchema))]
        #[serde(default, deny_unknown_fields, expecting = "a table")]
        pub struct $name { $($(#[$about])* pub $key: $type,)* }
    )*};
}

tables! {
    /// What an executable may touch. Every key is optional.
    struct Document {
        /// A label for people.
        name: Option<At<String>>,
        /// Presets, and policy files relative to this one. Their rules are added first.
        extends: List,
        /// Grant system programs and libraries, harmless /etc and /dev, /proc and a temporary directory. Default: true.
        base: Option<bool>,
        fs: Fs,
        net: Net,
        env: Env,
        /// Variables of the loader that the program sees only as stand-ins: dummy values.
        secrets: BTreeMap<At<String>, Secret>,
        git: Git,
        /// OAuth logins. The real tokens stay outside, and the program gets stand-ins.
        logins: BTreeMap<At<String>, Login>,
        syscalls: Syscalls,
        limits: Limits,
        macos: Macos,
    }

    /// Files. A path may use ~, $CWD, $EXE_DIR, $GIT_REPO_DIR, any $VAR, ${VAR:-~/fallback}, and the wildcards *, ? and **.
    struct Fs {
        /// Read.
        read: List,
        /// Read and run.
        execute: List,
        /// Read, write, create, rename and remove.
        write: List,
        /// As write; the directory is made if it is missing.
        create: List,
        /// As write; the changes vanish at exit.
        throwaway: List,
        /// No writes here, even inside a write grant.
        read_only: List,
        /// No access here, even inside a grant.
        deny: List,
        /// As deny, but reading a file gives one comment line. For files that git ignores.
        redact: List,
        /// Changes here are held until you apply them. For files that run later, outside the sandbox.
        guard: List,
        /// Takes the guards off these paths. It never lifts deny or read_only.
        unguard: List,
        /// No deny or redact that has a ** applies to these paths.
        exempt: List,
        /// "private" gives the run a home directory of its own, for each project and name. The default is "host".
        home: Option<At<Home>>,
        /// Copied into the private home, links followed, whenever the host's has changed. Without one, as read.
        copy: List,
        /// A directory of the private home that starts as the host's, where the run has a view. Without one, as create and execute.
        cache: List,
        /// A directory of the private home that starts empty. Without one, as create and execute.
        state: List,
        /// No chmod, utimes or xattr changes outside the write grants. The default is true.
        protect_metadata: Option<At<bool>>,
    }

    /// The network. Without this table, nothing gets out.
    struct Net {
        /// Names, *.wildcards, addresses and ranges, each with an optional :port. No port means 80 and 443.
        allow: List,
        /// Hosts, each with the only requests that may go there, such as "GET /**". They need no entry in allow.
        requests: BTreeMap<At<String>, List>,
        /// Pins names to addresses.
        resolve: BTreeMap<At<String>, At<String>>,
        /// What happens to a connection to any other host.
        unlisted: Option<At<Unlisted>>,
        /// The run's own processes may serve and reach each other over loopback and Unix sockets.
        local: Option<At<bool>>,
        /// Ports that the host's loopback may reach.
        listen: List<Port>,
        /// Unix sockets of the host that the program may connect to.
        unix: List,
        /// Any IP traffic. An error beside allow, resolve, ask or secrets.
        unrestricted: Option<At<bool>>,
    }

    /// The environment.
    struct Env {
        /// Variables to pass on, beyond PATH, HOME, USER, TERM, the locale and the like. * is a wildcard.
        keep: List,
        /// Variables to set. The values are taken as written.
        set: BTreeMap<At<String>, At<String>>,
        /// Variables to set, with a leading ~, $VAR and ${VAR:-~/fallback} filled in as in paths. One that uses an unset variable is not set.
        expand: BTreeMap<At<String>, At<String>>,
    }

    /// The gateway sends the real value in place of the stand-in.
    struct Secret {
        /// The hosts that receive it. They need no entry in net.allow.
        hosts: List,
        /// The requests that may carry it, such as "POST /v1/messages". Default: any.
        requests: List,
        /// If the variable is unset, start without it. The hosts stay allowed.
        optional: Option<At<bool>>,
        /// Toward its hosts, a credential other than the run's stand-ins is refused. The default is true.
        exclusive: Option<At<bool>>,
    }

    /// Git over HTTP.
    struct Git {
        /// Repositories as HOST/PATH, each with the branches that may be pushed. * is any text, and ! makes an exception. On such a host no other repository or branch, no tag and no deletion passes.
        push: BTreeMap<At<String>, List>,
    }

    /// The gateway keeps the tokens that this endpoint gives, for all of your runs.
    struct Login {
        /// The OAuth token endpoint.
        token_url: Option<At<String>>,
        /// Where the access token may go. No other credential passes there.
        hosts: List,
    }

    /// Linux system calls.
    struct Syscalls {
        /// "strict" allows only the calls needed to start a process, plus those in allow.
        profile: Option<At<Profile>>,
        /// Calls to add to the profile.
        allow: List,
        /// Calls to remove from the profile. This overrides allow.
        deny: List,
        /// What a denied call does.
        on_violation: Option<At<Violation>>,
    }

    /// Resources.
    struct Limits {
        /// For the whole process tree, such as "4GiB". Needs a delegated cgroup v2.
        memory: Option<At<Amount>>,
        /// Processes and threads in the whole tree. Needs a delegated cgroup v2.
        processes: Option<At<u64>>,
        /// For each process.
        open_files: Option<At<u64>>,
        /// The largest file that a process may write, such as "1GiB".
        file_size: Option<At<Amount>>,
        /// For each process, such as "30m".
        cpu_time: Option<At<Amount>>,
        /// After this long, such as "2h", the whole tree ends with status 124.
        wall_time: Option<At<Amount>>,
    }

    /// Grants for macOS alone. Linux ignores them.
    struct Macos {
        /// As fs.read.
        read: List,
        /// As fs.execute.
        execute: List,
        /// As fs.write.
        write: List,
        /// Mach services that the program may look up.
        services: List,
        /// The program may have Launch Services open URLs, files and applications, outside the sandbox.
        open: Option<At<bool>>,
        /// The program may connect to every port on loopback: its own servers, and the host's too.
        loopback: Option<At<bool>>,
    }
}

macro_rules! choices {
    ($($name:ident: $($choice:ident)|*;)*) => {$(
        #[derive(Deserialize, PartialEq)]
        #[cfg_attr(test, derive(schemars::JsonSchema))]
        #[serde(rename_all = "lowercase")]
        pub enum $name { $($choice,)* }
    )*};
}

choices! {
    Home: Private | Host;
    Unlisted: Deny | Ask;
    Profile: Default | Strict;
    Violation: Errno | Kill;
}

/// A TCP port.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(transparent)]
pub struct Port(#[cfg_attr(test, schemars(range(min = 1, max = 65535)))] pub i64);

/// A size or a duration.
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(inline, description = ""))]
pub struct Amount(pub String);

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let hint = |_| {
            de::Error::custom(r#"write a number and a unit in quotes, such as "60s" or "4GiB""#)
        };
        String::deserialize(deserializer).map(Amount).map_err(hint)
    }
}

/// A value and its place in the file.
#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(inline))]
#[serde(transparent)]
pub struct At<T>(#[cfg_attr(test, schemars(with = "T"))] Spanned<T>);

impl<T> At<T> {
    pub fn value(&self) -> &T {
        self.0.get_ref()
    }

    pub fn span(&self) -> Range<usize> {
        self.0.span()
    }
}

/// A list, or its one item.
pub struct List<T = String>(pub Vec<At<T>>);

impl<T> Default for List<T> {
    fn default() -> Self {
        List(Vec::new())
    }
}

enum OneOrMany<T> {
    One(T),
    Many(Vec<At<T>>),
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let whole = Spanned::<OneOrMany<T>>::deserialize(from)?;
        let span = whole.span();
        Ok(List(match whole.into_inner() {
            OneOrMany::One(item) => vec![At(Spanned::new(span, item))],
            OneOrMany::Many(items) => items,
        }))
    }
}

// An untagged enum would lose the items' places, and the reason for an error.
impl<'de, T: Deserialize<'de>> Deserialize<'de> for OneOrMany<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(OneOrMany::Many(Vec::new()))
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for OneOrMany<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_str<E: de::Error>(self, item: &str) -> Result<Self, E> {
        T::deserialize(de::value::StrDeserializer::new(item)).map(OneOrMany::One)
    }

    fn visit_i64<E: de::Error>(self, item: i64) -> Result<Self, E> {
        T::deserialize(de::value::I64Deserializer::new(item)).map(OneOrMany::One)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self, A::Error> {
        Vec::deserialize(de::value::SeqAccessDeserializer::new(items)).map(OneOrMany::Many)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use schemars::generate::SchemaSettings;
    use schemars::transform::RecursiveTransform;
    use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
    use serde_json::{Value, json};

    impl<T: JsonSchema> JsonSchema for List<T> {
        fn schema_name() -> std::borrow::Cow<'static, str> {
            format!("List of {}", T::schema_name()).into()
        }

        fn json_schema(generator: &mut SchemaGenerator) -> Schema {
            let item = generator.subschema_for::<T>();
            json_schema!({ "anyOf": [{ "type": "array", "items": item }, item] })
        }
    }

    /// TOML has no null: an optional key is just left out.
    fn drop_null(schema: &mut Schema) {
        if schema.get("default") == Some(&Value::Null) {
            schema.remove("default");
        }
        if let Some(Value::Array(types)) = schema.get("type").cloned() {
            schema.insert("type".into(), types[0].clone());
        }
        if let Some(Value::Array(choices)) = schema.get_mut("enum") {
            choices.retain(|choice| *choice != json!(null));
        }
    }

    #[test]
    fn the_published_schema_is_that_of_the_types() {
        let settings = SchemaSettings::draft07().with(|s| s.inline_subschemas = true);
        let settings = settings.with_transform(RecursiveTransform(drop_null));
        let mut schema = settings.into_generator().into_root_schema_for::<Document>();
        schema.insert("title".into(), "sandbox-load policy".into());
        let generated = serde_json::to_string_pretty(&schema).unwrap() + "\n";
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/policy.schema.json");
        if std::env::var_os("UPDATE_SCHEMA").is_some() {
            std::fs::write(path, &generated).unwrap();
        }
        let published = std::fs::read_to_string(path).unwrap();
        assert!(published == generated, "run this test with UPDATE_SCHEMA=1");
    }
}
