//! How names are compared: they ignore ASCII case, and treat `-` as `_`.

use std::borrow::Cow;

use crate::table::mix;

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
///
/// A first attempt can pay for it, so it takes sixteen bytes at a time.
#[inline]
pub(crate) fn hash(name: &str) -> u64 {
    let bytes = name.as_bytes();
    let length = bytes.len() as u64;
    if let Some(last) = bytes.last_chunk() {
        let (blocks, _) = bytes.as_chunks();
        mix_block(blocks.iter().fold(length, mix_block), last)
    } else {
        bytes.iter().fold(length, |hash, &byte| mix(hash, blur(byte).into()))
    }
}

#[inline]
fn mix_block(hash: u64, block: &[u8; 16]) -> u64 {
    let block = u128::from_le_bytes(block.map(blur));
    mix(mix(hash, block as u64), (block >> 64) as u64)
}

/// Gives both cases of a letter one value, and `-` and `_` one value.
#[inline]
fn blur(byte: u8) -> u8 {
    if byte == b'-' { 0xff } else { byte | 0xa0 }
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
