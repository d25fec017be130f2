//! A payload's JSON. serde_json alone would write a NaN or an infinity as `null`, and the handler
//! would get another value, or none.

use std::fmt::Display;

use serde::ser::{self, Error, Serialize, Serializer};

pub(crate) fn encode<T: Serialize>(payload: &T) -> serde_json::Result<Vec<u8>> {
    serde_json::to_vec(&Finite(payload))
}

/// How many arrays and objects it has one inside another. A raw value passes the serializer unseen, so this reads the text.
pub(crate) fn depth(json: &[u8]) -> usize {
    let (mut depth, mut deepest, mut is_in_string, mut bytes) = (0usize, 0, false, json.iter());
    while let Some(byte) = bytes.next() {
        match (byte, is_in_string) {
            (b'"', _) => is_in_string = !is_in_string,
            (b'\\', true) => _ = bytes.next(),
            (b'[' | b'{', false) => (depth, deepest) = (depth + 1, deepest.max(depth + 1)),
            (b']' | b'}', false) => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    deepest
}

/// Wraps a value, a serializer or a part of one, and passes on all but floats that are not finite.
struct Finite<T>(T);

impl<T: Serialize + ?Sized> Serialize for Finite<&T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(Finite(serializer))
    }
}

type Name = &'static str;

macro_rules! pass_on {
    (floats: $($method:ident($float:ty))*) => {$(
        fn $method(self, float: $float) -> Result<S::Ok, S::Error> {
            match float.is_finite() {
                true => self.0.$method(float),
                false => Err(S::Error::custom(format_args!("it holds the float {float}"))),
            }
        }
    )*};
    (leaves: $($method:ident($($name:ident: $type:ty),*))*) => {$(
        fn $method(self, $($name: $type),*) -> Result<S::Ok, S::Error> {
            self.0.$method($($name),*)
        }
    )*};
    (wrappers: $($method:ident($($name:ident: $type:ty),*))*) => {$(
        fn $method<T: Serialize + ?Sized>(self, $($name: $type,)* value: &T) -> Result<S::Ok, S::Error> {
            self.0.$method($($name,)* &Finite(value))
        }
    )*};
    (compounds: $($method:ident($($name:ident: $type:ty),*) -> $part:ident)*) => {$(
        type $part = Finite<S::$part>;

        fn $method(self, $($name: $type),*) -> Result<Self::$part, S::Error> {
            self.0.$method($($name),*).map(Finite)
        }
    )*};
    (parts: $($part:ident { $($method:ident($($name:ident: $type:ty)?))* })*) => {$(
        impl<S: ser::$part> ser::$part for Finite<S> {
            type Ok = S::Ok;
            type Error = S::Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $($name: $type,)? value: &T) -> Result<(), S::Error> {
                self.0.$method($($name,)? &Finite(value))
            })*

            fn end(self) -> Result<S::Ok, S::Error> {
                self.0.end()
            }
        }
    )*};
}

impl<S: Serializer> Serializer for Finite<S> {
    type Ok = S::Ok;
    type Error = S::Error;

    pass_on! { floats: serialize_f32(f32) serialize_f64(f64) }
    pass_on! { leaves:
        serialize_i8(n: i8) serialize_i16(n: i16) serialize_i32(n: i32) serialize_i64(n: i64)
        serialize_u8(n: u8) serialize_u16(n: u16) serialize_u32(n: u32) serialize_u64(n: u64)
        serialize_i128(n: i128) serialize_u128(n: u128) serialize_bool(flag: bool)
        serialize_char(letter: char) serialize_str(text: &str) serialize_bytes(bytes: &[u8])
        serialize_none() serialize_unit() serialize_unit_struct(name: Name)
        serialize_unit_variant(name: Name, index: u32, variant: Name)
    }
    pass_on! { wrappers:
        serialize_some()
        serialize_newtype_struct(name: Name)
        serialize_newtype_variant(name: Name, index: u32, variant: Name)
    }
    pass_on! { compounds:
        serialize_seq(len: Option<usize>) -> SerializeSeq
        serialize_map(len: Option<usize>) -> SerializeMap
        serialize_tuple(len: usize) -> SerializeTuple
        serialize_struct(name: Name, len: usize) -> SerializeStruct
        serialize_tuple_struct(name: Name, len: usize) -> SerializeTupleStruct
        serialize_tuple_variant(name: Name, index: u32, variant: Name, len: usize) -> SerializeTupleVariant
        serialize_struct_variant(name: Name, index: u32, variant: Name, len: usize) -> SerializeStructVariant
    }

    fn collect_str<T: Display + ?Sized>(self, value: &T) -> Result<S::Ok, S::Error> {
        self.0.collect_str(value)
    }
}

pass_on! { parts:
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeMap { serialize_key() serialize_value() }
    SerializeStruct { serialize_field(key: Name) }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeStructVariant { serialize_field(key: Name) }
}
