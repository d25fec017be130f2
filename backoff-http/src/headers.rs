//! The headers by which a client tells a server of its deadline, and that it is on a retry.

#![cfg_attr(
    not(feature = "tower"),
    allow(dead_code, reason = "a client writes, and a server reads")
)]

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};

use crate::rules::milliseconds;

static GRPC_TIMEOUT: HeaderName = HeaderName::from_static("grpc-timeout");
static ENVOY_TIMEOUT: HeaderName = HeaderName::from_static("x-envoy-expected-rq-timeout-ms");
static INNER_RETRIES: HeaderName = HeaderName::from_static("backoff-inner-retries");

/// `grpc-timeout` has at most eight digits, and then one of these units.
const GRPC_MOST: u128 = 99_999_999;
const GRPC_UNITS: [(u8, Duration); 6] = [
    (b'n', Duration::from_nanos(1)),
    (b'u', Duration::from_micros(1)),
    (b'm', Duration::from_millis(1)),
    (b'S', Duration::from_secs(1)),
    (b'M', Duration::from_secs(60)),
    (b'H', Duration::from_secs(3600)),
];

/// The shortest that can be read.
pub(crate) fn grpc_timeout(headers: &HeaderMap) -> Option<Duration> {
    let read = |value: &HeaderValue| {
        let (unit, digits) = value.as_bytes().split_last()?;
        let (_, unit) = GRPC_UNITS.iter().find(|(letter, _)| letter == unit)?;
        let is_valid = digits.len() <= 8 && digits.iter().all(u8::is_ascii_digit);
        unit.checked_mul(str::from_utf8(digits).ok().filter(|_| is_valid)?.parse().ok()?)
    };
    headers.get_all(&GRPC_TIMEOUT).iter().filter_map(read).min()
}

/// The shortest that can be read. To Envoy, zero means no timeout.
pub(crate) fn envoy_timeout(headers: &HeaderMap) -> Option<Duration> {
    let all = headers.get_all(&ENVOY_TIMEOUT).iter();
    all.filter_map(|value| milliseconds(value.as_bytes())).filter(|time| !time.is_zero()).min()
}

/// It rounds up, so that tonic's own timer does not end an attempt just before its deadline.
pub(crate) fn set_grpc_timeout(headers: &mut HeaderMap, timeout: Duration) {
    let mut counts = GRPC_UNITS.iter().map(|&(letter, unit)| {
        (timeout.as_nanos().div_ceil(unit.as_nanos()).max(1), char::from(letter))
    });
    let (count, unit) = counts.find(|&(count, _)| count <= GRPC_MOST).unwrap_or((GRPC_MOST, 'H'));
    let value = HeaderValue::try_from(format!("{count}{unit}")).expect("it is digits and a letter");
    headers.insert(&GRPC_TIMEOUT, value);
}

/// Sets it, unless the request has a shorter one.
pub(crate) fn shorten_envoy_timeout(headers: &mut HeaderMap, timeout: Duration) {
    let timeout = envoy_timeout(headers).map_or(timeout, |written| written.min(timeout));
    let millis = u32::try_from(timeout.as_millis()).unwrap_or(u32::MAX);
    headers.insert(&ENVOY_TIMEOUT, millis.max(1).into());
}

pub(crate) fn forbids_inner_retries(headers: &HeaderMap) -> bool {
    headers.get_all(&INNER_RETRIES).iter().any(|value| value == "false")
}

pub(crate) fn forbid_inner_retries(headers: &mut HeaderMap) {
    headers.insert(&INNER_RETRIES, HeaderValue::from_static("false"));
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(value: &str) -> Option<Duration> {
        grpc_timeout(&HeaderMap::from_iter([(GRPC_TIMEOUT.clone(), value.parse().unwrap())]))
    }

    #[test]
    fn a_grpc_timeout_is_up_to_eight_digits_and_a_unit() {
        assert_eq!(read("99999999H"), Some(Duration::from_secs(99_999_999 * 3600)));
        assert_eq!(["2M", "120S", "120000m"].map(read), [Some(Duration::from_secs(120)); 3]);
        for malformed in ["", "S", "5", "5s", "+5S", "-5S", "1.5S", "5 S", "100000000n"] {
            assert_eq!(read(malformed), None, "{malformed}");
        }
    }

    proptest! {
        #[test]
        fn a_written_grpc_timeout_is_never_shorter_and_barely_longer(nanos in 1..u64::MAX, shift in 0..64_u32) {
            let (timeout, mut headers) = (Duration::from_nanos((nanos >> shift).max(1)), HeaderMap::new());
            set_grpc_timeout(&mut headers, timeout);
            let written = grpc_timeout(&headers).unwrap();
            prop_assert!(written >= timeout && written - timeout <= timeout / 99_999);
        }
    }
}
