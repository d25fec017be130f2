//! The `Retry-After` header.

use std::time::{Duration, SystemTime};

use backoff_core::parse_retry_after;

use crate::harness::secs;

/// Reads `value` at 08:49:00 on 6 November 1994.
fn hint(value: impl AsRef<[u8]>) -> Option<Duration> {
    parse_retry_after(value, SystemTime::UNIX_EPOCH + secs(784_111_740))
}

#[test]
fn whole_seconds() {
    for (value, seconds) in [("0", 0), ("120", 120), ("007", 7), (" \t5 ", 5)] {
        assert_eq!(hint(value), Some(secs(seconds)), "{value:?}");
    }
}

#[test]
fn decimal_seconds() {
    for (value, millis) in [("1.5", 1500), ("0.001", 1), (".25", 250), ("2.0", 2000), ("3.", 3000)]
    {
        assert_eq!(hint(value), Some(Duration::from_millis(millis)), "{value:?}");
    }
    assert_eq!(hint(format!("1.{}", "9".repeat(100))), Some(secs(2)));
}

#[test]
fn all_three_forms_of_date() {
    for value in [
        "Sun, 06 Nov 1994 08:49:37 GMT",
        "Sunday, 06-Nov-94 08:49:37 GMT",
        "Sun Nov  6 08:49:37 1994",
    ] {
        assert_eq!(hint(value), Some(secs(37)), "{value:?}");
    }
}

#[test]
fn a_past_date_is_zero() {
    assert_eq!(hint("Thu, 01 Jan 1970 00:00:00 GMT"), Some(Duration::ZERO));
}

#[test]
fn a_duration_with_units() {
    for (value, millis) in
        [("2s", 2000), ("0m2s", 2000), ("6m0s", 360_000), ("1.5s", 1500), ("20ms", 20)]
    {
        assert_eq!(hint(value), Some(Duration::from_millis(millis)), "{value:?}");
    }
}

#[test]
fn the_first_of_a_list_counts() {
    const DATE: &str = "Sun, 06 Nov 1994 08:49:02 GMT";
    for value in ["2, 2", "2,120", "2s, 2s", &format!("2, {DATE}"), &format!("{DATE}, {DATE}")] {
        assert_eq!(hint(value), Some(secs(2)), "{value:?}");
    }
}

#[test]
fn a_timestamp_is_measured_from_now() {
    let now = SystemTime::UNIX_EPOCH + secs(1_800_000_000);
    for (value, millis) in [
        ("1800000002", 2000),
        ("1800000002.5", 2500),
        ("1800000002500", 2500),
        ("2027-01-15T08:00:02Z", 2000),
        ("2027-01-15T08:00:02.5+00:00", 2500),
        ("1700000000", 0),
    ] {
        assert_eq!(parse_retry_after(value, now), Some(Duration::from_millis(millis)), "{value:?}");
    }
}

#[test]
fn a_wait_of_over_a_year_is_a_mistake_and_no_hint() {
    assert_eq!(hint("31536000"), Some(secs(365 * 86_400)));
    let huge = "9".repeat(100);
    for value in
        ["31536001", "2y", "Fri, 31 Dec 9999 23:59:59 GMT", &huge, &format!("{huge}.{huge}")]
    {
        assert_eq!(hint(value), None, "{value:?}");
    }
}

#[test]
fn anything_else_is_no_hint() {
    let numbers = ["", " ", "-1", "+1", "1e3", "0x10", "-2s", ", 2", "1 2", "１２"];
    let dates = [
        "Sun, 06 Nov 1994 08:49:37 GMT junk",
        "Sun, 06 Nov 1994 08:49:37 PST",
        "Thu, 31 Nov 1994 08:49:37 GMT",
        "Sun, 00 Nov 1994 08:49:37 GMT",
    ];
    let decimals = [".", "-0.5", "1.5.2", "1. 5", "1.5e3", "inf", "NaN"];
    for value in numbers.into_iter().chain(decimals).chain(dates) {
        assert_eq!(hint(value), None, "{value:?}");
    }
    assert_eq!(hint(b"12\xff"), None);
}
