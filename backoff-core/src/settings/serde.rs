//! Lets a policy sit in an application's own configuration.

use std::fmt;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::syntax::{Entry, Item, MAX_DEPTH, Value};
use super::{PolicyError, Settings};
use crate::policy::Policy;

/// Writes the text form, as a string.
impl Serialize for Policy {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Reads the text form from a string, or a map in the shape of a policy's TOML table.
///
/// ```
/// # use backoff_core::Policy;
/// let as_map: Policy = serde_json::from_str(r#"{"fixed": {"delay": "1s"}, "max": 2}"#)?;
/// let as_text: Policy = serde_json::from_str(r#""fixed(delay = '1s'), max = 2""#)?;
/// assert_eq!(as_map, as_text);
/// # Ok::<(), serde_json::Error>(())
/// ```
impl<'de> Deserialize<'de> for Policy {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Binary formats cannot say what comes next, and hold only what `Serialize` wrote.
        let value = if deserializer.is_human_readable() {
            deserializer.deserialize_any(Tree { depth: 0 })?
        } else {
            deserializer.deserialize_str(Tree { depth: 0 })?
        };
        match value {
            Value::Text(text) => text.parse().map_err(de::Error::custom),
            Value::Table(entries) => match Settings::read_whole(&entries, &[]) {
                Ok(settings) => Ok(settings.complete()),
                Err(problems) => {
                    let messages = problems.into_iter().map(|problem| problem.message);
                    Err(de::Error::custom(PolicyError::listing(messages)))
                }
            },
            _ => Err(de::Error::custom("expected a retry policy, as a table or as text")),
        }
    }
}

/// Reads any value into the neutral tree. serde gives no positions, so the spans are empty.
#[derive(Clone, Copy)]
struct Tree {
    depth: usize,
}

impl<'de> DeserializeSeed<'de> for Tree {
    type Value = Item;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Item, D::Error> {
        if self.depth >= MAX_DEPTH {
            return Err(de::Error::custom(format!("nested more than {MAX_DEPTH} deep")));
        }
        let value = deserializer.deserialize_any(Self { depth: self.depth + 1 })?;
        Ok(Item { value, span: 0..0 })
    }
}

impl<'de> Visitor<'de> for Tree {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a retry policy or one of its settings")
    }

    fn visit_bool<E>(self, on: bool) -> Result<Value, E> {
        Ok(Value::Bool(on))
    }

    fn visit_i64<E>(self, n: i64) -> Result<Value, E> {
        Ok(Value::Number(n as f64))
    }

    fn visit_u64<E>(self, n: u64) -> Result<Value, E> {
        Ok(Value::Number(n as f64))
    }

    fn visit_f64<E>(self, n: f64) -> Result<Value, E> {
        Ok(Value::Number(n))
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(Value::Text(text.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = seq.next_element_seed(self)? {
            items.push(item);
        }
        Ok(Value::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut entries = Vec::new();
        while let Some(key) = map.next_key()? {
            entries.push(Entry { key, key_span: 0..0, item: map.next_value_seed(self)? });
        }
        Ok(Value::Table(entries))
    }
}
