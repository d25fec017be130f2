//! The HTTP `Retry-After` header.

use std::time::{Duration, SystemTime};

/// Reads the value of a `Retry-After` header as a hint for `retry_after`.
///
/// It takes seconds, which may have a decimal point, or an HTTP date, which is measured from
/// `now`. Anything else is no hint, and a date in the past is a hint of zero. A huge number stays
/// huge, so that `max_retry_after` stops the call instead of the hint being ignored.
///
/// ```
/// use backoff_core::parse_retry_after;
/// use std::time::{Duration, SystemTime};
///
/// let now = SystemTime::now();
/// assert_eq!(parse_retry_after("120", now), Some(Duration::from_secs(120)));
/// assert_eq!(parse_retry_after("Sun, 06 Nov 1994 08:49:37 GMT", now), Some(Duration::ZERO));
/// assert_eq!(parse_retry_after("1.5", now), Some(Duration::from_millis(1500)));
/// assert_eq!(parse_retry_after("soon", now), None);
/// ```
pub fn parse_retry_after(value: impl AsRef<[u8]>, now: SystemTime) -> Option<Duration> {
    let value = str::from_utf8(value.as_ref()).ok()?.trim_matches([' ', '\t']);
    seconds(value).or_else(|| {
        let date = httpdate::parse_http_date(value).ok()?;
        Some(date.duration_since(now).unwrap_or_default())
    })
}

/// RFC 9110 allows only whole seconds, but rate limiters also send `0.5` and `2.0`.
fn seconds(text: &str) -> Option<Duration> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let mut digits = whole.bytes().chain(fraction.bytes()).peekable();
    if digits.peek().is_none() || !digits.all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let whole = if whole.is_empty() { 0 } else { whole.parse().unwrap_or(u64::MAX) };
    let fraction = Duration::from_secs_f64(format!("0.{fraction}").parse().ok()?);
    Some(Duration::from_secs(whole).saturating_add(fraction))
}
