//! The name of a destination, such as a host or a merchant.

use std::borrow::Cow;
use std::fmt::{self, Display, Write};
use std::hash::{DefaultHasher, Hasher};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, SocketAddrV6};
use std::rc::Rc;
use std::sync::Arc;

use crate::secrets::without_secrets;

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
    /// Whether the whole key is a secret, such as an API key. It has no part in comparing keys.
    is_secret: bool,
}

impl KeyText {
    /// What [`set`](Self::set) starts from.
    pub const EMPTY: Self = Self { bytes: [0; MAX_BYTES], length: 0, is_secret: false };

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

    /// The key as it is compared.
    pub fn as_str(&self) -> &str {
        str::from_utf8(self.as_bytes()).unwrap_or_default()
    }

    /// Has events give only a hash of the key.
    pub fn keep_secret(&mut self) {
        self.is_secret = true;
    }

    pub(crate) fn is_secret(&self) -> bool {
        self.is_secret
    }

    /// The key as events give it.
    pub(crate) fn shown(&self) -> Cow<'_, str> {
        if self.is_secret { hashed(self.as_str()).into() } else { without_secrets(self.as_str()) }
    }

    /// Formats the key once, since some values can be formatted no more often.
    fn display(&mut self, key: &dyn Display) {
        let mut spill = Spill { text: self, whole: None };
        let _ = write!(spill, "{key}");
        if let Some(whole) = spill.whole {
            self.cut(&whole);
        }
    }

    #[cold]
    fn cut(&mut self, key: &str) {
        // A URL that was cut in its password would no longer look as if it had one.
        let (shown, end) = (without_secrets(key), hashed(key));
        let start = (0..=MAX_BYTES - end.len()).rev().find_map(|length| shown.get(..length));
        *self = Self::new(&format!("{}{end}", start.unwrap_or_default()));
    }
}

fn hashed(key: &str) -> String {
    let mut hasher = DefaultHasher::new();
    hasher.write(key.as_bytes());
    format!("…{:016x}", hasher.finish())
}

/// Writes into a key's text for as long as that has room, and then into a copy that has no limit.
struct Spill<'a> {
    text: &'a mut KeyText,
    whole: Option<String>,
}

impl Write for Spill<'_> {
    fn write_str(&mut self, more: &str) -> fmt::Result {
        if self.whole.is_some() || self.text.write_str(more).is_err() {
            self.whole.get_or_insert_with(|| self.text.as_str().into()).push_str(more);
        }
        Ok(())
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
        fmt::Debug::fmt(&self.shown(), f)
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

    #[test]
    fn a_long_key_is_formatted_once() {
        struct Once(std::cell::Cell<Option<String>>);
        impl Display for Once {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0.take().expect("it was formatted twice"))
            }
        }
        let long = "x".repeat(MAX_BYTES);
        let key = KeyText::new(&format_args!("a{}b", Once(Some(long.clone()).into())));
        assert_eq!(key.as_str(), KeyText::new(&format!("a{long}b")).as_str());
    }

    #[test]
    fn urls_that_differ_in_a_secret_are_two_keys_and_neither_shows_it() {
        for length in [1, MAX_BYTES] {
            let url = |letter: &str| format!("https://me:{}@a.test/", letter.repeat(length));
            let [one, other] = ["X", "Y"].map(|letter| KeyText::new(&url(letter)));
            assert_ne!(one.as_str(), other.as_str());
            assert!(one.shown().starts_with("https://a.test/") && !one.shown().contains('X'));
        }
    }
}
