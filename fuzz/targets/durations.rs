//! Durations and rates, as a policy or a command line has them.
//!
//! An input is a text. The bytes after a `0xff` choose the terms of another, whose sum is known.

#![no_main]

use std::time::Duration;

use backoff_core::__private::cli::{format_rate, parse_duration, parse_rate};
use backoff_core::Policy;
use backoff_fuzz::split;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (text, choices) = split(input);
    let text = String::from_utf8_lossy(text);
    check_text(&text);
    check_rate(&text);
    check_sum(choices);
});

fn check_text(text: &str) {
    let parsed = parse_duration(text);
    assert_eq!(parse_duration(&text.to_ascii_uppercase()).ok(), parsed.clone().ok());
    match parsed {
        Ok(duration) => {
            let written = Policy::builder().fixed(duration).build().unwrap().to_string();
            assert_eq!(parse_duration(written.split('"').nth(1).unwrap()), Ok(duration));
        }
        Err(message) => assert!(!message.contains(char::is_control), "{message:?}"),
    }
}

/// A rate reads back from its text, and has the value that a float gives it.
fn check_rate(text: &str) {
    let rate @ (count, period) = match parse_rate(text) {
        Ok(rate) => rate,
        Err(message) => return assert!(!message.contains(char::is_control), "{message:?}"),
    };
    assert!(count > 0 && !period.is_zero());
    assert_eq!(parse_rate(&format_rate(rate)), Ok(rate));

    let (number, time) = text.split_once('/').or_else(|| text.split_once(" per ")).unwrap();
    let number: f64 = number.trim().replace('_', "").parse().unwrap();
    let time = parse_duration(time).or_else(|_| parse_duration(&format!("1{}", time.trim())));
    let ratio = f64::from(count) / number * time.unwrap().div_duration_f64(period);
    assert!((ratio - 1.0).abs() < 1e-9, "{text:?} is not {rate:?}");
}

/// The spellings of each unit, and its microseconds.
const UNITS: [([&str; 3], u64); 6] = [
    (["us", "\u{b5}s", "microseconds"], 1),
    (["ms", "millis", "milliseconds"], 1000),
    (["s", "sec", "Seconds"], 1_000_000),
    (["m", "M", "minutes"], 60_000_000),
    (["h", "hr", "hour"], 3_600_000_000),
    (["d", "day", "days"], 86_400_000_000),
];

fn check_sum(choices: &[u8]) {
    let (mut text, mut sum) = (String::new(), Duration::ZERO);
    for choice in choices.chunks_exact(4).take(8) {
        let [whole, hundredths, unit, style] = [0, 1, 2, 3].map(|at| usize::from(choice[at]));
        let (names, micros) = UNITS[unit % 6];
        let (number, hundredths) = match hundredths {
            100.. => (whole.to_string(), 0),
            _ => (format!("{whole}.{hundredths:02}"), hundredths),
        };
        if !text.is_empty() {
            text += ["", " ", ", ", " and ", ", and "][style % 5];
        }
        text += &format!("{number}{}{}", ["", " "][style / 5 % 2], names[unit / 6 % 3]);
        sum += Duration::from_nanos(micros * 10 * (whole * 100 + hundredths) as u64);
        assert_eq!(parse_duration(&text), Ok(sum), "{text}");
        let rate = parse_rate(&format!("{whole}{}{text}", ["/", " per "][style % 2])).ok();
        assert_eq!(rate, (whole > 0 && !sum.is_zero()).then_some((whole as u32, sum)), "{text}");
    }
}
