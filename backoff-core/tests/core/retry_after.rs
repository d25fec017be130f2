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
    assert_eq!(hint(format!("{0}.{0}", "9".repeat(100))), Some(Duration::MAX));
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
fn a_huge_number_stays_huge() {
    assert_eq!(hint("9".repeat(100)), Some(secs(u64::MAX)));
}

#[test]
fn anything_else_is_no_hint() {
    let numbers = ["", " ", "-1", "+1", "1e3", "0x10", "120s", "120, 120", "1 2", "１２"];
    let dates = [
        "Sun, 06 Nov 1994 08:49:37 GMT junk",
        "Sun, 06 Nov 1994 08:49:37 PST",
        "Thu, 31 Nov 1994 08:49:37 GMT",
        "Sun, 00 Nov 1994 08:49:37 GMT",
        "1994-11-06T08:49:37Z",
    ];
    let decimals = [".", "-0.5", "1.5.2", "1,5", "1. 5", "1.5e3", "inf", "NaN"];
    for value in numbers.into_iter().chain(decimals).chain(dates) {
        assert_eq!(hint(value), None, "{value:?}");
    }
    assert_eq!(hint(b"12\xff"), None);
}
