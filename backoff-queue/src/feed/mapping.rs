//! The job that an entry becomes.

use std::borrow::Cow;

use backoff_core::__private::consumers::warn;
use serde::ser::{Serialize, SerializeMap, Serializer};
use twox_hash::XxHash64;

use super::Stream;
use crate::limits::check_key;
use crate::store::{Entry, Row};
use crate::{Error, NewJob};

/// The most of a stream's name, or of a value that is unfit for a key, that is kept beside its hash.
const KEPT_BYTES: usize = 180;

pub(super) struct Mapping {
    /// What each id begins with.
    prefix: String,
    /// Sets apart the jobs of other groups and streams.
    seed: u64,
    key: Option<Label>,
    order: Option<Label>,
}

/// The field that gives the key or the order.
struct Label {
    field: String,
    purpose: &'static str,
    has_warned: bool,
}

impl Mapping {
    pub(super) fn new(stream: &Stream) -> Self {
        let label = |field: &Option<String>, purpose| {
            field.clone().map(|field| Label { field, purpose, has_warned: false })
        };
        Self {
            prefix: legible(stream.name.as_bytes()),
            seed: XxHash64::oneshot(0, [&*stream.name, &stream.group].join("\0").as_bytes()),
            key: label(&stream.key_field, "key"),
            order: label(&stream.order_field, "order"),
        }
    }

    /// The id ends in a hash of the fields. A stream that is made again, or one of the same name on another
    /// server, gives out the same ids for other entries, and those must not pass for duplicates.
    pub(super) fn row(&mut self, entry: &Entry) -> Result<Row, Error> {
        let row = NewJob::new(Fields(&entry.fields)).id("-").into_row::<Fields<'_>>()?;
        let hash = XxHash64::oneshot(self.seed, &row.payload) >> 32;
        Ok(Row {
            id: format!("{}:{}:{hash:08x}", self.prefix, entry.id),
            key: self.key.as_mut().and_then(|label| label.of(entry)),
            ordered_by: self.order.as_mut().and_then(|label| label.of(entry)),
            ..row
        })
    }
}

impl Label {
    fn of(&mut self, entry: &Entry) -> Option<String> {
        let Self { field, purpose, has_warned } = self;
        let mut pairs = entry.fields.chunks_exact(2);
        let Some([_, value]) = pairs.find(|pair| pair[0] == field.as_bytes()) else {
            if !std::mem::replace(has_warned, true) {
                let names = entry.fields.iter().step_by(2).take(20).map(|name| legible(name));
                let (id, names) = (&entry.id, Vec::from_iter(names).join(", "));
                warn(&format_args!(
                    "the entry {id} has no field {field:?}, only {names}; such entries have no {purpose}"
                ));
            }
            return None;
        };
        match str::from_utf8(value) {
            Ok("") => None,
            Ok(text) if check_key(text).is_ok() => Some(text.into()),
            _ => Some(format!("{}~{:016x}", legible(value), XxHash64::oneshot(0, value))),
        }
    }
}

/// The start of any bytes, as text that an id may hold.
fn legible(bytes: &[u8]) -> String {
    let mut used = 0;
    let fits = |character: &char| {
        used += character.len_utf8();
        used <= KEPT_BYTES
    };
    String::from_utf8_lossy(bytes).chars().filter(|it| !it.is_control()).take_while(fits).collect()
}

/// An object in the entry's own order. A value that is not text is a list of its bytes.
struct Fields<'a>(&'a [Vec<u8>]);

impl Serialize for Fields<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_map(None)?;
        for pair in self.0.chunks_exact(2) {
            let escaped = |_| Cow::Owned(pair[0].escape_ascii().to_string());
            object.serialize_key(&str::from_utf8(&pair[0]).map_or_else(escaped, Cow::Borrowed))?;
            match str::from_utf8(&pair[1]) {
                Ok(text) => object.serialize_value(text)?,
                Err(_) => object.serialize_value(&pair[1])?,
            }
        }
        object.end()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(stream: &str, fields: &[&[u8]]) -> Row {
        let stream = Stream::new("", stream, "g").key_field("to").order_field("of");
        let fields = fields.iter().map(|field| field.to_vec()).collect();
        Mapping::new(&stream).row(&Entry { id: "7-0".into(), fields }).unwrap()
    }

    #[test]
    fn any_fields_are_kept_whole_and_in_order() {
        let row = row("s", &[b"to", b"acme", b"\xffn", b"\x00\xfe", b"to", b"1.0", b"of", b""]);
        let payload = r#"{"to":"acme","\\xffn":[0,254],"to":"1.0","of":""}"#;
        assert_eq!(str::from_utf8(&row.payload), Ok(payload));
        assert_eq!((row.key.as_deref(), row.ordered_by), (Some("acme"), None));
    }

    #[test]
    fn a_value_that_is_unfit_for_a_key_still_has_one_of_its_own() {
        let long = |last| [&[b'x'; 300][..], &[last]].concat();
        let values =
            [&b"\xff"[..], b"\xfe", b"a\0", b"a", &long(b'1'), &long(b'2')].map(<[u8]>::to_vec);
        let keys = values.map(|value| row("s", &[b"to", &value]).key.unwrap());
        assert!(keys.iter().all(|key| check_key(key).is_ok()));
        assert_eq!(std::collections::BTreeSet::from(keys).len(), 6);
    }

    /// A feed that is upgraded must know the jobs that it stored before.
    #[test]
    fn an_id_is_the_same_in_every_release_and_fits_any_name() {
        assert_eq!(row("orders", &[b"a", b"1"]).id, "orders:7-0:ab19838d");
        assert_ne!(row("orders", &[b"a", b"1"]).id, row("orders", &[b"a", b"2"]).id);
        crate::limits::check_id(&row(&"é\n".repeat(500), &[b"a", b"1"]).id).unwrap();
    }
}
