//! A policy in JSON, rewritten as TOML with a line for each key. So both have one reader. A key
//! that is given twice is an error, where most readers of JSON would drop the first.

use crate::text::{escape, quote};
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use std::collections::BTreeSet;
use std::fmt::{self, Display};

enum Value {
    /// In TOML's spelling, as the keys below are.
    Plain(String),
    List(Vec<Value>),
    Table(Vec<(String, Value)>),
}

/// The result has at most about `most` bytes.
pub fn to_toml(json: &str, most: usize) -> Result<String, String> {
    let value = serde_json::from_str(json).map_err(|error| {
        format!(
            "this is not a policy in JSON: {}",
            escape(error.to_string())
        )
    })?;
    let mut text = String::new();
    write_lines(&value, &mut Vec::new(), &mut text, most).ok_or("its keys are too long")?;
    Ok(text)
}

fn write_lines<'a>(
    value: &'a Value,
    keys: &mut Vec<&'a str>,
    text: &mut String,
    most: usize,
) -> Option<()> {
    match value {
        Value::Table(entries) if keys.is_empty() || !entries.is_empty() => {
            for (key, value) in entries {
                keys.push(key);
                write_lines(value, keys, text, most)?;
                keys.pop();
            }
        }
        _ => *text += &format!("{} = {value}\n", keys.join(".")),
    }
    (text.len() <= most).then_some(())
}

impl Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Value::Plain(text) => f.write_str(text),
            Value::List(items) => write!(
                f,
                "[{}]",
                Vec::from_iter(items.iter().map(Value::to_string)).join(", ")
            ),
            Value::Table(entries) => write!(
                f,
                "{{{}}}",
                Vec::from_iter(entries.iter().map(|(key, it)| format!("{key} = {it}"))).join(", ")
            ),
        }
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Value, D::Error> {
        from.deserialize_any(Reader)
    }
}

struct Reader;

impl<'de> Visitor<'de> for Reader {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("text, a whole number, true, false, a list or an object")
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Value, E> {
        Ok(Value::Plain(value.to_string()))
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Value, E> {
        Ok(Value::Plain(value.to_string()))
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<Value, E> {
        Ok(Value::Plain(quote(value)))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Value, A::Error> {
        Vec::deserialize(de::value::SeqAccessDeserializer::new(items)).map(Value::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let (mut entries, mut keys) = (Vec::new(), BTreeSet::new());
        while let Some((key, value)) = map.next_entry::<String, Value>()? {
            if !keys.insert(key.clone()) {
                return Err(de::Error::custom(format!("duplicate key {key:.80}")));
            }
            let is_bare = !key.is_empty()
                && key
                    .bytes()
                    .all(|it| it.is_ascii_alphanumeric() || it == b'_');
            entries.push((if is_bare { key } else { quote(&key) }, value));
        }
        Ok(Value::Table(entries))
    }
}
