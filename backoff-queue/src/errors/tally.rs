//! Counts the commonest items of a stream in bounded memory, by the Space-Saving method of Metwally, Agrawal and El Abbadi.

use std::collections::HashMap;
use std::hash::Hash;

/// Counts of at most `room` items, each with a value of the caller's. They are exact until one more comes.
///
/// Then the rarer half is dropped. An item that is over `2 / room` of the stream is there at the end.
#[derive(Debug)]
pub(super) struct Tally<K, V> {
    entries: HashMap<K, Entry<V>>,
    room: usize,
    /// The most times that an item without an entry can have come.
    most_missed: u64,
}

#[derive(Debug)]
struct Entry<V> {
    count: u64,
    /// The most times that it can have come before `count` began.
    missed: u64,
    value: V,
}

impl<K: Eq + Hash, V> Tally<K, V> {
    pub(super) fn new(room: usize) -> Self {
        Self { entries: HashMap::new(), room, most_missed: 0 }
    }

    /// Counts an item, and gives its value.
    pub(super) fn add(&mut self, item: K, new: impl FnOnce() -> V) -> &mut V {
        if self.entries.len() >= self.room && !self.entries.contains_key(&item) {
            self.drop_rarer_half();
        }
        let missed = self.most_missed;
        let entry =
            self.entries.entry(item).or_insert_with(|| Entry { count: 0, missed, value: new() });
        entry.count += 1;
        &mut entry.value
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&K, u64, &V)> {
        self.entries.iter().map(|(item, entry)| (item, entry.count, &entry.value))
    }

    /// Items are judged by the most times that they can have come, or a late one could never catch up.
    fn drop_rarer_half(&mut self) {
        let mut entries = Vec::from_iter(self.entries.drain());
        let (_, (_, middle), _) = entries
            .select_nth_unstable_by_key(self.room / 2 - 1, |(_, it)| {
                (it.count + it.missed, it.count)
            });
        self.most_missed = middle.count + middle.missed;
        self.entries.extend(entries.drain(self.room / 2..));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counted(room: usize, stream: impl Iterator<Item = u64>) -> HashMap<u64, u64> {
        let mut tally = Tally::new(room);
        for item in stream {
            tally.add(item, || ());
            assert!(tally.entries.len() <= room);
        }
        tally.iter().map(|(&item, count, ())| (item, count)).collect()
    }

    #[test]
    fn counts_are_exact_while_there_is_room() {
        assert_eq!(counted(10, (0..1000).map(|n| n % 10)), (0..10).map(|n| (n, 100)).collect());
    }

    #[test]
    fn a_late_item_overtakes_earlier_ones_though_it_comes_among_many_that_differ() {
        let early = (0..2000).map(|n| 1 + n % 100);
        let late = (0..50_000).map(|n| if n % 40 == 0 { 0 } else { 1000 + n });
        let counts = counted(100, early.chain(late));
        assert!((1200..=1250).contains(&counts[&0]), "{}", counts[&0]);
    }
}
