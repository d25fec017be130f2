//! Reads a duration as Go or a person writes it: "1m30s", ".5s", "1 hour and 30 minutes".

use std::time::Duration;

use humantime::DurationError;

use crate::policy::from_nanos;

/// Why a text is not a duration.
pub(super) enum Mistake {
    /// This number has no unit.
    NoUnit(String),
    UnknownUnit(String),
    /// A comma in a number, which is a decimal point to some writers and marks thousands for others.
    Comma,
    OutOfRange,
    Malformed,
}

pub(super) fn parse(text: &str) -> Result<Duration, Mistake> {
    let text = text.strip_prefix('+').unwrap_or(text);
    if text == "0" {
        return Ok(Duration::ZERO);
    }
    if text.match_indices(',').any(|(at, _)| !text[..at].trim_end().ends_with(char::is_alphabetic))
    {
        return Err(Mistake::Comma);
    }
    // humantime reads a capital `M` as months.
    let text = text.to_ascii_lowercase().replace(',', " ").replace(" and ", " ").replace(" .", ".");
    let mut total = None;
    for term in terms(&text) {
        total = Some(parse_term(term)?.saturating_add(total.unwrap_or_default()));
    }
    total.ok_or(Mistake::Malformed)
}

/// One number and its unit.
fn parse_term(term: &str) -> Result<Duration, Mistake> {
    let (number, unit) = term.split_at(term.find(|c| !is_of_number(c)).unwrap_or(term.len()));
    if !number.contains(|c: char| c.is_ascii_digit()) {
        return Err(Mistake::Malformed);
    }
    let unit = match unit.trim_start() {
        "" => return Err(Mistake::NoUnit(number.into())),
        "nano" | "nsecs" | "nanosecond" | "nanoseconds" => "ns",
        // The Greek letter, where humantime knows only the micro sign.
        "\u{3bc}s" | "micro" | "micros" | "usecs" | "microsecond" | "microseconds" => "us",
        "milli" | "msecs" | "millisecond" | "milliseconds" => "ms",
        other => other,
    };
    // Only the unit is left to humantime, which refuses ".5s" and "1.333h".
    let unit = humantime::parse_duration(&format!("1{unit}")).map_err(|error| match error {
        DurationError::UnknownUnit { unit, .. } => Mistake::UnknownUnit(unit),
        _ => Mistake::Malformed,
    })?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if fraction.contains('.') {
        return Err(Mistake::Malformed);
    }
    let (unit, digit) = (unit.as_nanos(), |byte: u8| u128::from(byte - b'0'));
    let whole =
        whole.bytes().fold(0, |sum: u128, byte| sum.saturating_mul(10).saturating_add(digit(byte)));
    let part = fraction.bytes().rev().fold(0, |sum, byte| (sum + digit(byte) * unit) / 10);
    match whole.saturating_mul(unit).saturating_add(part) {
        0 if number.contains(|c| ('1'..='9').contains(&c)) => Err(Mistake::OutOfRange),
        nanos if nanos > Duration::MAX.as_nanos() => Err(Mistake::OutOfRange),
        nanos => Ok(from_nanos(nanos)),
    }
}

/// Splits "1m 30s" into "1m" and "30s": a term starts at each number that follows a letter or space.
fn terms(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text;
    std::iter::from_fn(move || {
        let mut pairs = rest.chars().zip(rest.char_indices().skip(1));
        let next = pairs.find(|&(before, (_, c))| {
            is_of_number(c) && (before.is_alphabetic() || before.is_whitespace())
        });
        let (term, after) = rest.split_at(next.map_or(rest.len(), |(_, (at, _))| at));
        rest = after;
        Some(term.trim_end()).filter(|term| !term.is_empty())
    })
}

fn is_of_number(c: char) -> bool {
    c.is_ascii_digit() || c == '.'
}
