//! The HTTP `Retry-After` header.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// A number from here on counts from 1970, where it is in 2001. As a wait it would be 31 years.
const EARLIEST_TIMESTAMP: Duration = Duration::from_secs(1_000_000_000);
/// No server means a longer wait than this, so a longer hint is a mistake.
const LONGEST_HINT: Duration = Duration::from_secs(365 * 24 * 3600);

/// Reads the value of a `Retry-After` header as a hint for `retry_after`.
///
/// It takes what servers really send:
///
/// | Form | Examples |
/// |---|---|
/// | seconds | `120`, `1.5` |
/// | a duration with units | `2s`, `6m0s`, `250ms` |
/// | a time, which is measured from `now` | an HTTP date, RFC 3339 in UTC, or seconds or milliseconds from 1970 |
/// | a list, as a proxy makes of a repeated header | `2, 2`; the first counts |
///
/// A time in the past is a hint of zero. Anything else is no hint, and nor is a wait of over a year.
///
/// ```
/// use backoff_core::parse_retry_after;
/// use std::time::{Duration, SystemTime};
///
/// let now = SystemTime::now();
/// assert_eq!(parse_retry_after("120", now), Some(Duration::from_secs(120)));
/// assert_eq!(parse_retry_after("Sun, 06 Nov 1994 08:49:37 GMT", now), Some(Duration::ZERO));
/// assert_eq!(parse_retry_after("1.5s", now), Some(Duration::from_millis(1500)));
/// assert_eq!(parse_retry_after("soon", now), None);
/// ```
pub fn parse_retry_after(value: impl AsRef<[u8]>, now: SystemTime) -> Option<Duration> {
    let list = str::from_utf8(value.as_ref()).ok()?;
    // An HTTP date has a comma of its own, after the name of its day.
    let has_day = list.trim_start().starts_with(char::is_alphabetic);
    let end = list.match_indices(',').nth(has_day.into()).map_or(list.len(), |(end, _)| end);
    let value = list[..end].trim_matches([' ', '\t']);

    let until = |time: SystemTime| time.duration_since(now).unwrap_or_default();
    let hint = match decimal_seconds(value) {
        Some(wait) if wait < EARLIEST_TIMESTAMP => wait,
        Some(seconds) if seconds < EARLIEST_TIMESTAMP * 1000 => {
            until(UNIX_EPOCH.checked_add(seconds)?)
        }
        Some(millis) => until(UNIX_EPOCH.checked_add(millis / 1000)?),
        None if has_day => until(httpdate::parse_http_date(value).ok()?),
        None => humantime::parse_duration(value)
            .ok()
            .or_else(|| humantime::parse_rfc3339(value).ok().map(until))?,
    };
    plausible(hint)
}

/// The hint, unless it is too long to be meant.
pub fn plausible(hint: Duration) -> Option<Duration> {
    (hint <= LONGEST_HINT).then_some(hint)
}

/// RFC 9110 allows only whole seconds, but rate limiters also send `0.5` and `2.0`.
pub fn decimal_seconds(text: &str) -> Option<Duration> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let mut digits = whole.bytes().chain(fraction.bytes()).peekable();
    if digits.peek().is_none() || !digits.all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let whole = if whole.is_empty() { 0 } else { whole.parse().unwrap_or(u64::MAX) };
    let fraction = Duration::from_secs_f64(format!("0.{fraction}").parse().ok()?);
    Some(Duration::from_secs(whole).saturating_add(fraction))
}
