//! Times and their lengths, for people and for JSON.

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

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

    /// Rounded down to a millisecond.
    pub(crate) fn in_millis(self) -> Self {
        Self(self.0 - self.0 % MILLISECOND)
    }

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

/// `45s`, `4m`, `3h 5m`, `2d 7h`: rounded down, to what one reads at a glance.
pub(crate) fn roughly(length: Duration) -> String {
    let time = Time::from(length);
    let (size, suffix) = time.unit();
    let (smaller, its_suffix) = match size {
        HOUR => (MINUTE, "m"),
        DAY => (HOUR, "h"),
        SECOND | MINUTE | YEAR => return format!("{}{suffix}", time.0 / size),
        _ => return "<1s".into(),
    };
    match time.0 % size / smaller {
        0 => format!("{}{suffix}", time.0 / size),
        rest => format!("{}{suffix} {rest}{its_suffix}", time.0 / size),
    }
}

/// `in 4m`, `now`, `3h 5m ago`.
pub(crate) fn from_now(time: SystemTime) -> String {
    match time.elapsed().map_err(|ahead| ahead.duration()) {
        Ok(length) | Err(length) if length.as_secs() == 0 => "now".into(),
        Ok(past) => format!("{} ago", roughly(past)),
        Err(ahead) => format!("in {}", roughly(ahead)),
    }
}

/// RFC 3339 in UTC, to the second.
pub(crate) fn to_the_second(time: SystemTime) -> String {
    humantime::format_rfc3339_seconds(printable(time)).to_string()
}

/// RFC 3339 in UTC, to the millisecond.
pub(crate) fn to_the_millisecond(time: SystemTime) -> String {
    humantime::format_rfc3339_millis(printable(time)).to_string()
}

/// RFC 3339 ends with the year 9999, and a damaged row need not.
fn printable(time: SystemTime) -> SystemTime {
    time.min(UNIX_EPOCH + Duration::from_secs(253_402_300_799))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rough_length_has_a_second_unit_only_where_the_first_is_coarse() {
        let seconds = [0, 1, 59, 299, 3600, 11_159, 86_400, 198_000, 100_000_000];
        let rough = ["<1s", "1s", "59s", "4m", "1h", "3h 5m", "1d", "2d 7h", "3y"];
        assert_eq!(seconds.map(|seconds| roughly(Duration::from_secs(seconds))), rough);
    }
}
