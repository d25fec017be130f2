//! The text in which a row, a header or commit metadata carries a [`State`].
//!
//! It is `v1;retries=3`, then any of `;previous=MS` (the last wait of `decorrelated`),
//! `;since=MS` (when the deadline began, from 1970) and `;used=MS` (how much of the deadline had
//! gone when a hold began, or the message left for another store). Released versions must read it for ever.

use std::fmt::{self, Write};
use std::time::Duration;

use crate::machine::{Countdown, State};

const VERSION: u32 = 1;

/// Why stored text is not a state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StateError {
    /// A later release wrote it, and it must be left as it is.
    Newer(u32),
    /// We did not write it.
    Malformed,
}

impl fmt::Display for StateError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Newer(version) => write!(
                f,
                "its retry state is in format {version}, and this release reads up to format \
                 {VERSION}; upgrade this program"
            ),
            Self::Malformed => f.write_str("its retry state is malformed"),
        }
    }
}

impl State {
    /// The state for a store with a clock of its own, where the next attempt is `due` by this clock.
    #[doc(hidden)]
    pub fn for_another_clock(self, due: Duration) -> Self {
        let Some(Countdown::Running { since }) = self.deadline else { return self };
        Self { deadline: Some(Countdown::Paused { used: due.saturating_sub(since) }), ..self }
    }

    #[doc(hidden)]
    pub fn to_stored(&self) -> String {
        // Rounded up, or a wait of under a millisecond would be forgotten, and never grow.
        let rounded_up = self.previous.saturating_add(Duration::from_nanos(999_999));
        let previous = (!self.previous.is_zero()).then_some(("previous", rounded_up));
        let deadline = self.deadline.map(|countdown| match countdown {
            Countdown::Running { since } => ("since", since),
            Countdown::Paused { used } => ("used", used),
        });
        let mut text = format!("v{VERSION};retries={}", self.retries);
        for (key, time) in previous.into_iter().chain(deadline) {
            let _ = write!(text, ";{key}={}", u64::try_from(time.as_millis()).unwrap_or(u64::MAX));
        }
        text
    }

    #[doc(hidden)]
    pub fn from_stored(text: &[u8]) -> Result<Self, StateError> {
        let mut fields = text.split(|&byte| byte == b';').map(str::from_utf8);
        match fields.next().and_then(|first| first.ok()?.strip_prefix('v')?.parse().ok()) {
            Some(VERSION) => {}
            Some(newer) if newer > VERSION => return Err(StateError::Newer(newer)),
            _ => return Err(StateError::Malformed),
        }
        let read = |mut state: Self, field: Result<&str, _>| {
            let (key, number) = field.ok()?.split_once('=')?;
            let time = Duration::from_millis(number.parse().ok()?);
            match key {
                "retries" => state.retries = number.parse().ok()?,
                "previous" => state.previous = time,
                "since" => state.deadline = Some(Countdown::Running { since: time }),
                "used" => state.deadline = Some(Countdown::Paused { used: time }),
                _ => return None,
            }
            Some(state)
        };
        fields.try_fold(Self::new(), read).ok_or(StateError::Malformed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_shape_has_one_text_and_reads_back() {
        let ms = Duration::from_millis;
        let state = |retries, previous, deadline| State { retries, previous, deadline };
        for (text, state) in [
            ("v1;retries=0", State::new()),
            ("v1;retries=3;previous=120", state(3, ms(120), None)),
            ("v1;retries=1;since=9", state(1, ms(0), Some(Countdown::Running { since: ms(9) }))),
            ("v1;retries=2;used=0", state(2, ms(0), Some(Countdown::Paused { used: ms(0) }))),
        ] {
            assert_eq!(state.to_stored(), text);
            assert_eq!(State::from_stored(text.as_bytes()), Ok(state));
        }
    }

    #[test]
    fn only_the_time_that_is_used_goes_to_another_clock() {
        for (here, there) in [(";since=200", ";used=800"), (";used=5", ";used=5"), ("", "")] {
            let text = |deadline| format!("v1;retries=2;previous=9{deadline}");
            let state = State::from_stored(text(here).as_bytes()).unwrap();
            assert_eq!(state.for_another_clock(Duration::from_secs(1)).to_stored(), text(there));
        }
    }

    #[test]
    fn a_decorrelated_wait_of_under_a_millisecond_grows_although_it_is_stored() {
        use crate::machine::{Decision, Failure, Randomness};

        let policy = r#"decorrelated(base = "100us")"#.parse().unwrap();
        let mut stored = State::new().to_stored();
        for micros in [300, 3000, 9000] {
            let mut state = State::from_stored(stored.as_bytes()).unwrap();
            let failure = Failure::at(Duration::ZERO).of_message();
            let decision = state.decide(&policy, failure, &mut Randomness::longest());
            assert_eq!(decision, Decision::Wait(Duration::from_micros(micros)));
            stored = state.to_stored();
        }
    }

    #[test]
    fn a_newer_format_is_told_from_garbage() {
        assert_eq!(State::from_stored(b"v2;\xff"), Err(StateError::Newer(2)));
        for text in ["", "v0", "3", "v1;", "v1;retries=-1", "v1;retries=4294967296", "v1;x=1"] {
            assert_eq!(State::from_stored(text.as_bytes()), Err(StateError::Malformed), "{text}");
        }
    }
}
