//! Lengths of time, for people and for JSON.

use std::fmt;
use std::time::Duration;

use serde::{Serialize, Serializer};

/// Nanoseconds, with room for 2³² of the longest `Duration`. In JSON it is milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Time(pub(crate) u128);

const MILLISECOND: u128 = 1_000_000;
const SECOND: u128 = 1000 * MILLISECOND;
const MINUTE: u128 = 60 * SECOND;
const HOUR: u128 = 60 * MINUTE;
const DAY: u128 = 24 * HOUR;
const YEAR: u128 = 365 * DAY + 6 * HOUR;

impl Time {
    pub(crate) const HOUR: Self = Self(HOUR);

    /// The largest unit of which this is at least one: its nanoseconds, and its suffix.
    pub(crate) fn unit(self) -> (u128, &'static str) {
        let units = [
            (YEAR, "y"),
            (DAY, "d"),
            (HOUR, "h"),
            (MINUTE, "m"),
            (SECOND, "s"),
            (MILLISECOND, "ms"),
            (1000, "us"),
        ];
        units.into_iter().find(|&(size, _)| self.0 >= size).unwrap_or((1, "ns"))
    }
}

impl From<Duration> for Time {
    fn from(duration: Duration) -> Self {
        Self(duration.as_nanos())
    }
}

/// `1.5s`, `2h 5m 30s`: rounded, to three decimals of the last unit at most.
impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (size, suffix) = self.unit();
        let number = self.0 as f64 / size as f64;
        match size {
            _ if self.0 == 0 => f.write_str("0s"),
            MINUTE | HOUR | DAY => {
                let millis = (self.0 + MILLISECOND / 2) / MILLISECOND;
                let parts = [
                    ((millis / 86_400_000) as f64, "d"),
                    ((millis / 3_600_000 % 24) as f64, "h"),
                    ((millis / 60_000 % 60) as f64, "m"),
                    ((millis % 60_000) as f64 / 1e3, "s"),
                ];
                let parts = parts.iter().filter(|(number, _)| *number > 0.0);
                let parts: Vec<_> = parts.map(|(number, unit)| format!("{number}{unit}")).collect();
                f.write_str(&parts.join(" "))
            }
            _ if number >= 1e6 => write!(f, "{number:.2e}{suffix}"),
            _ => write!(f, "{}{suffix}", (number * 1e3).round() / 1e3),
        }
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match u64::try_from(self.0 / MILLISECOND) {
            Ok(whole) if self.0.is_multiple_of(MILLISECOND) => serializer.serialize_u64(whole),
            _ => serializer.serialize_f64(self.0 as f64 / MILLISECOND as f64),
        }
    }
}
