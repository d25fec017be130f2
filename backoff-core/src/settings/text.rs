//! Parses the text form: the attribute's syntax, in a string.
//!
//! Values may also go in single quotes or none, because a shell has often eaten the double ones.

use std::str::FromStr;

use super::suggest::quoted;
use super::syntax::{Entry, Item, MAX_DEPTH, Problem, Span, Value};
use super::{PolicyError, Settings};
use crate::policy::Policy;

/// Room for the longest schedule of the longest durations.
const MAX_TEXT_BYTES: usize = 128 * 1024;

/// Reads the text form, such as `linear(base = "50ms"), max = 5, jitter`.
impl FromStr for Policy {
    type Err = PolicyError;

    fn from_str(text: &str) -> Result<Self, PolicyError> {
        let settings = Entry::parse_text(text)
            .map_err(|problem| vec![problem])
            .and_then(|entries| Settings::read_whole(&entries, &[]));
        settings.map(|settings| settings.complete()).map_err(|mut problems| {
            problems.sort_by_key(|problem| problem.span.start);
            PolicyError::listing(problems.iter().map(|problem| problem.in_text(text)))
        })
    }
}

impl Problem {
    /// The message, led by the column in the text form that it is about.
    pub fn in_text(&self, text: &str) -> String {
        let column = text.get(..self.span.start).unwrap_or_default().chars().count() + 1;
        format!("column {column}: {}", self.message)
    }
}

impl Entry {
    /// Parses the text form. Spans are byte offsets in `text`.
    pub fn parse_text(text: &str) -> Result<Vec<Self>, Problem> {
        if text.len() > MAX_TEXT_BYTES {
            let message =
                format!("the policy is {} bytes; the limit is {MAX_TEXT_BYTES}", text.len());
            return Err(Problem::new(&(0..0), message));
        }
        let at = text.len() - text.trim_start_matches('\u{feff}').len();
        Parser { text, at, depth: 0 }.separated(None, Parser::entry)
    }
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
    depth: usize,
}

impl<'a> Parser<'a> {
    /// Elements between commas, up to and past `close`, or to the end of the text.
    fn separated<T>(
        &mut self,
        close: Option<char>,
        element: fn(&mut Self) -> Result<T, Problem>,
    ) -> Result<Vec<T>, Problem> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(Problem::new(&self.here(), format!("nested more than {MAX_DEPTH} deep")));
        }
        let mut elements = Vec::new();
        while self.peek() != close {
            elements.push(element(self)?);
            if !self.eat(',') && self.peek() != close {
                return Err(
                    self.unexpected(&close.map_or("`,`".into(), |c| format!("`,` or `{c}`")))
                );
            }
        }
        self.at += close.map_or(0, char::len_utf8);
        self.depth -= 1;
        Ok(elements)
    }

    fn entry(&mut self) -> Result<Entry, Problem> {
        let (key, key_span) = self.word(|c| c.is_alphanumeric() || c == '_' || c == '-');
        if key.is_empty() {
            return Err(self.unexpected("a key such as `max`"));
        }
        let item = if self.eat('=') {
            self.item()?
        } else if self.eat('(') {
            let value = Value::Table(self.separated(Some(')'), Self::entry)?);
            Item { value, span: key_span.start..self.at }
        } else {
            Item { value: Value::Bool(true), span: key_span.clone() }
        };
        Ok(Entry { key: key.into(), key_span, item })
    }

    fn item(&mut self) -> Result<Item, Problem> {
        let next = self.peek();
        let start = self.at;
        let value = match next {
            Some('[') => {
                self.at += 1;
                Value::List(self.separated(Some(']'), Self::item)?)
            }
            Some(quote @ ('"' | '\'')) => {
                let Some((text, _)) = self.text[start + 1..].split_once(quote) else {
                    return Err(Problem::new(
                        &self.here(),
                        format!("this {quote} is never closed"),
                    ));
                };
                self.at += text.len() + 2;
                Value::Text(text.into())
            }
            _ => match self.word(|c| c.is_alphanumeric() || "._%+-/".contains(c)).0 {
                "" => return Err(self.unexpected(r#"a value such as 5 or "50ms""#)),
                "true" => Value::Bool(true),
                "false" => Value::Bool(false),
                word => {
                    word.replace('_', "").parse().map_or(Value::Text(word.into()), Value::Number)
                }
            },
        };
        Ok(Item { value, span: start..self.at })
    }

    fn word(&mut self, belongs: impl Fn(char) -> bool) -> (&'a str, Span) {
        self.peek();
        let (start, rest) = (self.at, &self.text[self.at..]);
        self.at += rest.find(|c| !belongs(c)).unwrap_or(rest.len());
        (&self.text[start..self.at], start..self.at)
    }

    fn eat(&mut self, punctuation: char) -> bool {
        let found = self.peek() == Some(punctuation);
        self.at += usize::from(found);
        found
    }

    /// Skips white space, and returns what follows it.
    fn peek(&mut self) -> Option<char> {
        let rest = self.text[self.at..].trim_start();
        self.at = self.text.len() - rest.len();
        rest.chars().next()
    }

    fn here(&self) -> Span {
        self.at..self.at + self.text[self.at..].chars().next().map_or(0, char::len_utf8)
    }

    fn unexpected(&self, expected: &str) -> Problem {
        let found = match &self.text[self.here()] {
            "" => "the end".into(),
            "“" | "”" | "‘" | "’" => "a curly quote; write a straight one".into(),
            "{" => "`{`; in this form parameters go in parentheses, as `linear(base = …)`".into(),
            other => quoted(other),
        };
        Problem::new(&self.here(), format!("expected {expected}, found {found}"))
    }
}
