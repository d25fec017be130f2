//! Reads and writes a rate: "50/s", "5000/h", "600/10s".

use std::time::Duration;

use super::duration;
use super::scalar::Field;
use super::syntax::{Item, Problem, Value};

const EXAMPLES: &str = r#"a number and a time, such as "50/s", "5000/h" or "600/10s""#;

/// Reads a rate that stands alone, as on a command line, just as one in a policy is read.
pub fn parse_rate(text: &str) -> Result<(u32, Duration), String> {
    let item = Item { value: Value::Text(text.into()), span: 0..text.len() };
    Field { key: "rate", item: &item }.rate().map_err(|problem| problem.message)
}

impl Field<'_> {
    /// So many attempts in so long.
    pub(super) fn rate(self) -> Result<(u32, Duration), Problem> {
        if let Ok(count) = self.count(1, "") {
            let advice = format!(r#", which has no time; write "{count}/s" or "{count}/m""#);
            return Err(self.problem(&advice));
        }
        let text = self.text().unwrap_or_default();
        let parts = text.split_once('/').or_else(|| text.split_once(" per "));
        let (count, period) = parts.ok_or_else(|| self.expected(EXAMPLES))?;
        let (count, scale) = decimal(count.trim()).ok_or_else(|| self.expected(EXAMPLES))?;
        let period = period.trim();
        let one = if period.starts_with(char::is_alphabetic) { "1" } else { "" };
        let period = duration::parse(&format!("{one}{period}")).map_err(|_| {
            self.problem(r#"; after the slash write s, m, h or d, or a time such as "10s""#)
        })?;
        match (u32::try_from(count), period.checked_mul(scale)) {
            (Ok(0), _) => {
                Err(self.problem(r#", which allows nothing; write at least 1, as in "1/h""#))
            }
            (_, Some(Duration::ZERO)) => Err(self.expected("a time that is longer than zero")),
            (Ok(count), Some(period)) => Ok((count, period)),
            _ => Err(self.problem(", which is too large; use a shorter time, as in \"5000/ms\"")),
        }
    }
}

/// The digits of "2.5" as a whole number, and the power of ten that they are to be divided by.
fn decimal(text: &str) -> Option<(u128, u32)> {
    let text = text.replace('_', "");
    let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
    let fraction = fraction.trim_end_matches('0');
    // Without the zero, the sign in ".+5" would pass for the number's own.
    let digits = format!("{}{fraction}", if whole.is_empty() { "0" } else { whole });
    Some((digits.parse().ok()?, 10_u32.checked_pow(fraction.len().try_into().ok()?)?))
}

/// The text that [`parse_rate`] reads back.
pub fn format_rate((count, period): (u32, Duration)) -> String {
    let period = humantime::format_duration(period).to_string();
    let unit = period.strip_prefix('1').filter(|unit| unit.chars().all(char::is_alphabetic));
    format!("{count}/{}", unit.unwrap_or(&period))
}
