//! Turns TOML into core's neutral tree, keeping every span.

use backoff_core::__private::config::{Entry, Item, Span, Value, quoted};
use toml::Spanned;
use toml::de::{DeTable, DeValue};
use toml_parser::lexer::TokenKind;

use super::findings::Findings;
use crate::limits::{MAX_KEY_BYTES, MAX_NESTING, MAX_RECOVERED_BYTES};

/// The top-level entries, as far as they can be made out.
pub(super) fn parse(text: &str, findings: &mut Findings<'_>) -> Vec<Entry> {
    if let Some(dot) = excess_dot(text) {
        findings.add_syntax(Some(dot), too_deep());
        return Vec::new();
    }
    let (table, errors) = if text.len() <= MAX_RECOVERED_BYTES {
        let (table, errors) = DeTable::parse_recoverable(text);
        (table.into_inner(), errors)
    } else {
        match DeTable::parse(text) {
            Ok(table) => (table.into_inner(), Vec::new()),
            Err(error) => (DeTable::new(), vec![error]),
        }
    };
    for error in errors {
        findings.add_syntax(error.span(), syntax_message(text, &error));
    }
    entries(table, 1, findings)
}

fn syntax_message(text: &str, error: &toml::de::Error) -> String {
    let found = error.span().and_then(|span| text.get(span)).unwrap_or_default();
    // Text pasted from a web page has these, and they look like any other space.
    let first = error.span().and_then(|span| text.get(span.start..)?.chars().next());
    if let Some(space) = first.filter(|c| c.is_whitespace() && !c.is_ascii()) {
        return format!("invalid TOML: this space is U+{:04X}; write a plain one", space as u32);
    }
    match found.trim() {
        "" => format!("invalid TOML: {}", error.message()),
        "(" => "invalid TOML at `(`: in a table, write `name(a = b)` as `name = { a = b }`".into(),
        found => format!("invalid TOML at {}: {}", quoted(found), error.message()),
    }
}

/// The dot that takes a dotted key past the limit of nesting.
///
/// `toml` limits brackets and dots separately. Dotted keys in nested inline tables multiply the
/// two, which is deep enough for it to overflow a thread's stack, so this has to come first.
fn excess_dot(text: &str) -> Option<Span> {
    let mut dots = 0;
    let token = toml_parser::Source::new(text).lex().find(|token| {
        match token.kind() {
            TokenKind::Dot => dots += 1,
            TokenKind::Equals | TokenKind::Comma | TokenKind::Newline => dots = 0,
            _ => {}
        }
        dots == MAX_NESTING
    })?;
    Some(token.span().start()..token.span().end())
}

fn too_deep() -> String {
    format!("nested more than {MAX_NESTING} deep")
}

fn entries(table: DeTable<'_>, depth: usize, findings: &mut Findings<'_>) -> Vec<Entry> {
    let entries = table.into_iter().filter_map(|(key, value)| {
        if key.get_ref().len() > MAX_KEY_BYTES {
            let message = format!("this name is longer than the limit of {MAX_KEY_BYTES} bytes");
            findings.add_syntax(Some(key.span()), message);
            return None;
        }
        let item = item(value, depth, findings)?;
        Some(Entry { key_span: key.span(), key: key.into_inner().into_owned(), item })
    });
    let mut entries: Vec<_> = entries.collect();
    // The table is in alphabetical order, but of two keys that conflict the later is to blame.
    entries.sort_by_key(|entry| entry.key_span.start);
    entries
}

fn item(value: Spanned<DeValue<'_>>, depth: usize, findings: &mut Findings<'_>) -> Option<Item> {
    let (span, value) = (value.span(), value.into_inner());
    if depth > MAX_NESTING {
        findings.add_syntax(Some(span), too_deep());
        return None;
    }
    let number = |parsed: Option<f64>| Value::Number(parsed.unwrap_or(f64::INFINITY));
    let value = match value {
        DeValue::Boolean(on) => Value::Bool(on),
        DeValue::Integer(n) => {
            number(i128::from_str_radix(n.as_str(), n.radix()).ok().map(|n| n as f64))
        }
        DeValue::Float(n) => number(n.as_str().parse().ok()),
        DeValue::String(text) => Value::Text(text.into_owned()),
        // No key takes one, and as text it earns a message that says what the key does take.
        DeValue::Datetime(datetime) => Value::Text(datetime.to_string()),
        DeValue::Array(list) => {
            Value::List(list.into_iter().filter_map(|it| item(it, depth + 1, findings)).collect())
        }
        DeValue::Table(table) => Value::Table(entries(table, depth + 1, findings)),
    };
    Some(Item { value, span })
}
