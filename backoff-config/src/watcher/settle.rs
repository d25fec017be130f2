//! Decides when a changed file has stopped changing. It does no I/O, and is told each reading.
//!
//! A save shows an empty or partial file for a moment, and that can be valid TOML. So a change
//! counts only once it has been read the same twice running.

use std::time::Duration;

/// The time between readings. A change takes two readings, which leaves over half of the promised second for loading it.
pub(super) const INTERVAL: Duration = Duration::from_millis(200);

#[derive(Debug)]
pub(super) struct Settle<T> {
    /// What was last acted on, whether it was good or bad.
    handled: T,
    /// The previous reading, if it differed from `handled`.
    pending: Option<T>,
}

impl<T: Clone + PartialEq> Settle<T> {
    pub(super) fn new(handled: T) -> Self {
        Self { handled, pending: None }
    }

    /// Whether this is what was last acted on.
    pub(super) fn has_handled(&self, reading: &T) -> bool {
        self.handled == *reading
    }

    /// Returns the reading if it is time to act on it, which happens once for each change.
    pub(super) fn observe(&mut self, reading: T) -> Option<T> {
        let previous = self.pending.take();
        if reading == self.handled {
            None
        } else if previous.as_ref() == Some(&reading) {
            self.handled = reading;
            previous
        } else {
            self.pending = Some(reading);
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Settle;

    /// Each letter is a reading, starting from `a`. A dot marks a reading that is not acted on.
    fn acted_on(readings: &str) -> String {
        let mut settle = Settle::new('a');
        readings.chars().map(|reading| settle.observe(reading).unwrap_or('.')).collect()
    }

    #[test]
    fn an_unchanged_file_is_left_alone() {
        assert_eq!(acted_on("aaaa"), "....");
    }

    #[test]
    fn a_change_is_acted_on_once_at_its_second_reading() {
        assert_eq!(acted_on("abbbb"), "..b..");
    }

    #[test]
    fn a_file_that_keeps_changing_is_left_until_it_stops() {
        assert_eq!(acted_on("bcbcdd"), ".....d");
    }

    #[test]
    fn glimpses_of_two_saves_do_not_add_up() {
        assert_eq!(acted_on("babab"), ".....");
    }

    #[test]
    fn going_back_to_earlier_contents_is_a_change() {
        assert_eq!(acted_on("bbaabb"), ".b.a.b");
    }
}
