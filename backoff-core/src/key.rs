//! The name of a destination, such as a host or a merchant.

use std::borrow::Cow;
use std::fmt::{self, Display, Write};
use std::hash::{DefaultHasher, Hasher};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, SocketAddrV6};
use std::rc::Rc;
use std::sync::Arc;

/// A longer key is cut, and ends in a hash of the whole.
const MAX_BYTES: usize = 96;

/// What `key` takes: a string, an integer, an address or `format_args!`, or a pointer to one.
///
/// Keys are compared as text, exactly. One of over 96 bytes is cut and given a hash of the whole,
/// so it stays apart from the others. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a key",
    label = "expected a string, an integer or an address",
    note = "for any other type with `Display`, write `value.to_string()`"
)]
pub trait AsKey {
    #[doc(hidden)]
    fn write_to(&self, text: &mut KeyText);
}

/// A copy of a key. It allocates nothing and borrows nothing. Users cannot name it, which seals the trait.
#[derive(Clone, Copy)]
pub struct KeyText {
    bytes: [u8; MAX_BYTES],
    length: usize,
}

impl KeyText {
    /// What [`set`](Self::set) starts from.
    pub const EMPTY: Self = Self { bytes: [0; MAX_BYTES], length: 0 };

    #[inline]
    pub(crate) fn new<K: AsKey + ?Sized>(key: &K) -> Self {
        let mut text = Self::EMPTY;
        text.set(key);
        text
    }

    /// Copies a key into an empty text. In place, that takes a dozen instructions fewer.
    #[inline(always)]
    pub fn set<K: AsKey + ?Sized>(&mut self, key: &K) {
        key.write_to(self);
    }

    #[inline]
    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }

    pub(crate) fn as_str(&self) -> &str {
        str::from_utf8(self.as_bytes()).unwrap_or_default()
    }

    fn display(&mut self, key: &dyn Display) {
        if write!(self, "{key}").is_err() {
            *self = Self::new(&key.to_string());
        }
    }

    #[cold]
    fn cut(&mut self, key: &str) {
        let mut hasher = DefaultHasher::new();
        hasher.write(key.as_bytes());
        let end = format!("…{:016x}", hasher.finish());
        let start = (0..=MAX_BYTES - end.len()).rev().find_map(|length| key.get(..length));
        *self = Self::new(&format!("{}{end}", start.unwrap_or_default()));
    }
}

impl Write for KeyText {
    #[inline]
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let room = self.bytes[self.length..].get_mut(..text.len()).ok_or(fmt::Error)?;
        room.copy_from_slice(text.as_bytes());
        self.length += text.len();
        Ok(())
    }
}

impl fmt::Debug for KeyText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), f)
    }
}

impl AsKey for str {
    #[inline(always)]
    fn write_to(&self, text: &mut KeyText) {
        if text.write_str(self).is_err() {
            text.cut(self);
        }
    }
}

macro_rules! through_display {
    ($($type:ty),*) => {$(
        impl AsKey for $type {
            fn write_to(&self, text: &mut KeyText) {
                text.display(self);
            }
        }
    )*};
}

through_display!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize);
through_display!(IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, SocketAddrV6);
through_display!(fmt::Arguments<'_>);

macro_rules! through_deref {
    ($(impl[$($generics:tt)*] for $pointer:ty;)*) => {$(
        impl<$($generics)*> AsKey for $pointer {
            #[inline]
            fn write_to(&self, text: &mut KeyText) {
                (**self).write_to(text);
            }
        }
    )*};
}

through_deref! {
    impl[] for String;
    impl[K: AsKey + ?Sized] for &K;
    impl[K: AsKey + ?Sized] for &mut K;
    impl[K: AsKey + ?Sized] for Box<K>;
    impl[K: AsKey + ?Sized] for Rc<K>;
    impl[K: AsKey + ?Sized] for Arc<K>;
    impl[K: AsKey + ToOwned + ?Sized] for Cow<'_, K>;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_its_text_however_it_is_given() {
        let keys = [KeyText::new(&42), KeyText::new("42"), KeyText::new(&format_args!("{}2", 4))];
        assert_eq!(keys.each_ref().map(KeyText::as_str), ["42"; 3]);
    }

    #[test]
    fn an_address_is_the_same_key_in_each_of_its_types() {
        let (ip, socket) = (Ipv4Addr::LOCALHOST, SocketAddrV6::new(Ipv6Addr::LOCALHOST, 80, 0, 0));
        assert_eq!(KeyText::new(&ip).as_str(), KeyText::new(&IpAddr::V4(ip)).as_str());
        assert_eq!(KeyText::new(&socket).as_str(), KeyText::new(&SocketAddr::V6(socket)).as_str());
    }

    #[test]
    fn long_keys_are_cut_and_stay_apart() {
        let longest = "é".repeat(MAX_BYTES / 2);
        assert_eq!(KeyText::new(&longest).as_str(), longest);
        let [one, other] = ["1", "2"].map(|end| KeyText::new(&format!("{longest}{end}")));
        assert!(one.as_str().starts_with("éé") && one.as_str() != other.as_str());
        assert_eq!(KeyText::new(&format_args!("{longest}1")).as_str(), one.as_str());
    }
}
