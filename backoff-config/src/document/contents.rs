//! Gives the entries of a policy, whether it is a table or a string in the text form.

use backoff_core::__private::config::{Entry, Item, Span, Value, quoted};

use super::findings::Findings;
use super::outline::sort_of;
use crate::limits::MAX_NODES_IN_POLICY;

/// The entries of the value of `key`, or none if it is no policy.
pub(super) fn of(key: &str, item: Item, findings: &mut Findings<'_>) -> Vec<Entry> {
    let span = item.span.clone();
    let entries = entries(key, item, findings);
    if size_of_table(&entries) <= MAX_NODES_IN_POLICY {
        return entries;
    }
    let limit = format!("more keys and list items than the limit of {MAX_NODES_IN_POLICY}");
    findings.add(&span, format!("{} has {limit}", quoted(key)));
    Vec::new()
}

fn entries(key: &str, item: Item, findings: &mut Findings<'_>) -> Vec<Entry> {
    let mistake = match item.value {
        Value::Table(entries) => return entries,
        // More likely a template's unset variable than a wish for the defaults.
        Value::Text(inner) if inner.trim().is_empty() => {
            "is empty; write its settings, or `{}` for none".into()
        }
        Value::Text(inner) => {
            let to_file = span_in_file(findings.file.text, &item.span, &inner);
            let mut entries = Entry::parse_text(&inner).unwrap_or_else(|problem| {
                findings.add(&to_file(&problem.span), problem.message);
                Vec::new()
            });
            entries.iter_mut().for_each(|entry| move_entry(entry, &to_file));
            return entries;
        }
        other => format!("is {}; write a table such as `{{ max = 5 }}`", sort_of(&other)),
    };
    findings.add(&item.span, format!("{} {mistake}", quoted(key)));
    Vec::new()
}

/// The keys and list items in a value, at any depth.
fn size(value: &Value) -> usize {
    match value {
        Value::List(items) => items.iter().map(|item| 1 + size(&item.value)).sum(),
        Value::Table(entries) => size_of_table(entries),
        Value::Bool(_) | Value::Number(_) | Value::Text(_) => 0,
    }
}

fn size_of_table(entries: &[Entry]) -> usize {
    entries.iter().map(|entry| 1 + size(&entry.item.value)).sum()
}

/// Maps spans in a string's value to spans in the file. Escapes shift the bytes, so in a string
/// that has them, every span is that of the whole string.
fn span_in_file(text: &str, string: &Span, value: &str) -> impl Fn(&Span) -> Span + use<> {
    let written = text.get(string.clone()).unwrap_or_default();
    let quotes = if written.starts_with("'''") || written.starts_with(r#"""""#) { 3 } else { 1 };
    let unclosed = written.get(..written.len().saturating_sub(quotes));
    let start = unclosed.and_then(|it| it.strip_suffix(value)).map(|it| string.start + it.len());
    let whole = string.clone();
    move |span| start.map_or(whole.clone(), |start| start + span.start..start + span.end)
}

fn move_entry(entry: &mut Entry, to_file: &impl Fn(&Span) -> Span) {
    entry.key_span = to_file(&entry.key_span);
    move_item(&mut entry.item, to_file);
}

fn move_item(item: &mut Item, to_file: &impl Fn(&Span) -> Span) {
    item.span = to_file(&item.span);
    match &mut item.value {
        Value::List(items) => items.iter_mut().for_each(|item| move_item(item, to_file)),
        Value::Table(entries) => entries.iter_mut().for_each(|entry| move_entry(entry, to_file)),
        Value::Bool(_) | Value::Number(_) | Value::Text(_) => {}
    }
}
