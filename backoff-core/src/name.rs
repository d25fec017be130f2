//! How names are compared: they ignore ASCII case, and treat `-` as `_`.

use std::borrow::Cow;

use crate::table;

/// The form in which keys, keywords and names are compared.
pub fn canonical_name(name: &str) -> Cow<'_, str> {
    if name.bytes().any(|byte| byte == b'-' || byte.is_ascii_uppercase()) {
        name.to_ascii_lowercase().replace('-', "_").into()
    } else {
        name.into()
    }
}

/// Whether `name` is a spelling of `canonical`.
pub(crate) fn is_spelling_of(name: &str, canonical: &str) -> bool {
    let letter = |byte: u8| if byte == b'-' { b'_' } else { byte.to_ascii_lowercase() };
    name.len() == canonical.len()
        && name.bytes().zip(canonical.bytes()).all(|(a, b)| letter(a) == b)
}

/// A hash that is the same for every spelling of a name.
#[inline(always)]
pub(crate) fn hash(name: &str) -> u64 {
    table::hash(name.as_bytes(), blur)
}

/// In each byte of a word, gives both cases of a letter one value, and `-` and `_` one value.
///
/// Bit 1 is set in `_` and not in `-`. Wherever it is set, the bits in which those two differ are
/// flipped. That also pairs some digits with letters, which costs no more than a collision.
#[inline(always)]
fn blur(word: u64) -> u64 {
    const EACH_BYTE: u64 = u64::from_le_bytes([1; 8]);
    let flips = (word >> 1 & EACH_BYTE) * u64::from(b'-' ^ b'_');
    (word ^ flips) | (EACH_BYTE * u64::from(b'a' ^ b'A'))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_spelling_of_a_name_has_its_hash() {
        let long = "Orders-DB_réplica.EU-West-1.Read-Only_Pool";
        for name in long.char_indices().map(|(end, _)| &long[..end]) {
            let canonical = canonical_name(name);
            assert_eq!(hash(name), hash(&canonical), "{name}");
            assert!(is_spelling_of(name, &canonical) && !is_spelling_of(long, &canonical));
        }
    }

    #[test]
    fn names_that_differ_in_a_number_have_different_hashes() {
        let names = |n| [format!("{n}"), format!("tenant-orders-db-{n}-read-only-replica")];
        let hashes: BTreeSet<_> = (0..50_000).flat_map(names).map(|name| hash(&name)).collect();
        assert_eq!(hashes.len(), 100_000);
    }
}
