//! A table by hash that only grows, so that reading it takes no lock and writes no memory.
//!
//! It is a tree. The hash's top eight bits choose a root, and each further two bits a child. A value
//! goes in the first free place on the path of its hash.

use std::iter::from_fn;
use std::sync::OnceLock;

pub(crate) struct Table<T> {
    roots: [Place<T>; 256],
}

type Place<T> = OnceLock<Box<Node<T>>>;

struct Node<T> {
    hash: u64,
    value: T,
    children: [Place<T>; 4],
}

impl<T> Table<T> {
    pub(crate) const fn new() -> Self {
        Self { roots: [const { OnceLock::new() }; 256] }
    }

    /// The values that were inserted with this hash.
    #[inline]
    pub(crate) fn get(&self, hash: u64) -> impl Iterator<Item = &T> {
        let mut path = self.path(hash);
        from_fn(move || {
            loop {
                let node = path.place.get()?;
                path.descend(node);
                if node.hash == hash {
                    return Some(&node.value);
                }
            }
        })
    }

    pub(crate) fn insert(&self, hash: u64, value: T) -> &T {
        let mut new = Some(Box::new(Node { hash, value, children: Default::default() }));
        let mut path = self.path(hash);
        loop {
            let node =
                path.place.get_or_init(|| new.take().expect("the loop ends once it is taken"));
            if new.is_none() {
                return &node.value;
            }
            path.descend(node);
        }
    }

    #[inline]
    fn path(&self, hash: u64) -> Path<'_, T> {
        let bits = hash.rotate_left(8);
        Path { place: &self.roots[usize::from(bits as u8)], bits }
    }
}

struct Path<'a, T> {
    place: &'a Place<T>,
    bits: u64,
}

impl<'a, T> Path<'a, T> {
    #[inline]
    fn descend(&mut self, node: &'a Node<T>) {
        self.bits = self.bits.rotate_left(2);
        self.place = &node.children[self.bits as usize % 4];
    }
}

/// Hashes a text, after `map` has changed each word of eight bytes. A first attempt can pay for this.
#[inline(always)]
pub(crate) fn hash(bytes: &[u8], map: impl Fn(u64) -> u64) -> u64 {
    let (words, last) = match bytes.last_chunk() {
        Some(&last) => (bytes.as_chunks().0, u64::from_le_bytes(last)),
        None => (&[][..], bytes.iter().fold(0, |word, &byte| word << 8 | u64::from(byte))),
    };
    let mut hash = mix(bytes.len() as u64, map(last));
    for &word in words {
        hash = mix(hash, map(u64::from_le_bytes(word)));
    }
    hash
}

/// Adds a word to a hash. The multiplication spreads it into the top bits, which a table uses first.
#[inline]
fn mix(hash: u64, word: u64) -> u64 {
    (hash.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_find_all_that_they_insert_though_hashes_collide() {
        let table = Table::new();
        let hash = |value: u64| mix(0, value % 500);
        std::thread::scope(|threads| {
            for thread in 0..4 {
                let table = &table;
                threads.spawn(move || {
                    for value in (thread..2000).step_by(4) {
                        assert_eq!(*table.insert(hash(value), value), value);
                    }
                });
            }
        });
        for value in 0..500 {
            let mut found: Vec<_> = table.get(hash(value)).copied().collect();
            found.sort();
            assert_eq!(found, [0, 500, 1000, 1500].map(|offset| value + offset));
        }
        assert_eq!(table.get(mix(0, 500)).count(), 0);
    }
}
