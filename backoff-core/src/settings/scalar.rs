//! Reads single values: durations, counts, numbers and percentages.

use std::time::Duration;

use super::duration::{self, Mistake};
use super::suggest::printable;
use super::syntax::{Item, Problem, Value};
use crate::name::canonical_name;

/// Reads a duration that stands alone, as on a command line, just as one in a policy is read.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let item = Item { value: Value::Text(text.into()), span: 0..text.len() };
    Field { key: "duration", item: &item }.duration().map_err(|problem| problem.message)
}

/// A value, with the key that its errors should name.
#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    pub(super) key: &'static str,
    pub(super) item: &'a Item,
}

impl Field<'_> {
    pub(super) fn duration(self) -> Result<Duration, Problem> {
        let no_unit = |n: &str| format!(r#", which has no unit; write "{n}ms" or "{n}s""#);
        let expected = r#"a duration such as "50ms", "1.5s" or "1m 30s""#;
        let text = match &self.item.value {
            Value::Text(text) => text.trim(),
            // Outside this range, adding a unit would not help.
            Value::Number(n) if (0.0..=u64::MAX as f64).contains(n) => {
                return Err(self.problem(&no_unit(&printable(&n.to_string()))));
            }
            _ => return Err(self.expected(expected)),
        };
        duration::parse(text).map_err(|mistake| match mistake {
            Mistake::NoUnit(number) => self.problem(&no_unit(&printable(&number))),
            Mistake::UnknownUnit(unit) => self.problem(&format!(
                ", and `{}` is not a unit; write ns, us, ms, s, m, h or d",
                printable(&unit),
            )),
            Mistake::Comma => {
                self.problem(r#", which has a comma in a number; write "1.5s" or "1500ms""#)
            }
            Mistake::OutOfRange => {
                self.problem(", which is too large or too fine for its unit; use another unit")
            }
            Mistake::Malformed => self.expected(expected),
        })
    }

    /// A duration, or `false` for none.
    pub(super) fn limit(self) -> Result<Option<Duration>, Problem> {
        // A word such as "none" or "unlimited" is a guess at how to switch the limit off.
        let is_word = self.text().is_some_and(|text| text.starts_with(char::is_alphabetic));
        match self.switch() {
            Some(false) => Ok(None),
            None if !is_word => self.duration().map(Some),
            _ => Err(self.expected(r#"a duration such as "30s", or `false` for none"#)),
        }
    }

    pub(super) fn number(self) -> Result<f64, Problem> {
        self.as_number().ok_or_else(|| self.expected("a number"))
    }

    /// A whole number of at least `least`. `or` ends the message with what else is allowed.
    pub(super) fn count(self, least: u32, or: &str) -> Result<u32, Problem> {
        self.as_number()
            .filter(|&n| f64::from(n as u32) == n && n as u32 >= least)
            .map(|n| n as u32)
            .ok_or_else(|| {
                self.expected(&format!("a whole number from {least} to {}{or}", u32::MAX))
            })
    }

    pub(super) fn percent(self) -> Result<f64, Problem> {
        self.text()
            .and_then(|text| text.strip_suffix('%')?.trim_end().parse().ok())
            .ok_or_else(|| self.expected(r#"a percentage such as "20%""#))
    }

    /// `true` or `false`, quoted or not.
    pub(super) fn switch(self) -> Option<bool> {
        match self.item.value {
            Value::Bool(on) => Some(on),
            _ if self.is("true") => Some(true),
            _ if self.is("false") => Some(false),
            _ => None,
        }
    }

    pub(super) fn is(self, keyword: &str) -> bool {
        self.text().is_some_and(|text| canonical_name(text) == keyword)
    }

    pub(super) fn text(&self) -> Option<&str> {
        match &self.item.value {
            Value::Text(text) => Some(text.trim()),
            _ => None,
        }
    }

    pub(super) fn expected(self, what: &str) -> Problem {
        self.problem(&format!("; write {what}"))
    }

    /// "`key` is value", followed by `rest`.
    pub(super) fn problem(self, rest: &str) -> Problem {
        let value = match &self.item.value {
            Value::Bool(on) => on.to_string(),
            Value::Number(n) => printable(&n.to_string()),
            Value::Text(text) => format!("\"{}\"", printable(text)),
            Value::List(_) => "a list".into(),
            Value::Table(_) => "a table".into(),
        };
        Problem::new(&self.item.span, format!("`{}` is {value}{rest}", self.key))
    }

    /// Numbers may be quoted, as they are when they come from a template or a variable.
    fn as_number(self) -> Option<f64> {
        match self.item.value {
            Value::Number(n) => Some(n),
            _ => self.text()?.parse().ok(),
        }
    }
}
