//! Turns TOML into core's neutral tree, keeping every span.

mod syntax;

use backoff_core::__private::config::{Entry, Item, Value, canonical_name, did_you_mean, quoted};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::findings::Findings;
use crate::Error;
use crate::limits::{MAX_KEY_BYTES, MAX_NESTING};

/// The entries of the table that holds the policies, as far as they can be made out.
///
/// Fails only past a limit. Other problems go to `findings`.
pub(super) fn parse(findings: &mut Findings<'_>) -> Result<Vec<Entry>, Error> {
    syntax::with_root(findings, |root, findings| {
        refuse_stray_switches(root, findings);
        chosen_table(root, findings).map_or(Vec::new(), |table| entries(table, 1, findings))
    })
}

/// The rest of the file is the application's, and need only be valid TOML.
fn chosen_table<'r, 't>(
    root: &'r DeTable<'t>,
    findings: &mut Findings<'_>,
) -> Option<&'r DeTable<'t>> {
    let (path, mut table) = (findings.file.table, root);
    for (depth, name) in path.iter().enumerate() {
        let respelt =
            || table.iter().find(|(key, _)| canonical_name(key.get_ref()) == canonical_name(name));
        let whole = quoted(&path[..=depth].join("."));
        let Some((key, value)) = table.get_key_value(name.as_str()).or_else(respelt) else {
            // The parser may have given up before it came to the table.
            if !findings.has_bad_syntax() {
                let keys: Vec<_> = table.keys().map(|key| &**key.get_ref()).collect();
                let advice = did_you_mean(name, &keys);
                findings.add_unplaced(format!("the file has no table {whole}; {advice}"));
            }
            return None;
        };
        let Some(inner) = value.get_ref().as_table() else {
            let example = findings.file.header(&["policies", "db"]);
            findings
                .add(&key.span(), format!("{whole} is not a table; write one such as {example}"));
            return None;
        };
        table = inner;
    }
    Some(table)
}

/// In an incident it is easy to leave our table's name out of the header, and then nothing would change.
fn refuse_stray_switches(root: &DeTable<'_>, findings: &mut Findings<'_>) {
    if findings.file.table.first().is_none_or(|name| canonical_name(name) == "env") {
        return;
    }
    let environments = root.get("env").and_then(|env| env.get_ref().as_table());
    for (name, environment) in environments.into_iter().flatten() {
        let keys = environment.get_ref().as_table();
        if let Some((switch, _)) = keys.and_then(|keys| keys.get_key_value("switch_to")) {
            let header = findings.file.header(&["env", name.get_ref()]);
            let message =
                format!("`switch_to` is outside the table of policies; put it under {header}");
            findings.add(&switch.span(), message);
        }
    }
}

/// A table's entries, in the order of the file. `depth` is that of their values.
fn entries(table: &DeTable<'_>, depth: usize, findings: &mut Findings<'_>) -> Vec<Entry> {
    // A list that grew as it went would have room for four, where most tables hold one.
    let mut entries = Vec::with_capacity(table.len());
    for (key, value) in table {
        if key.get_ref().len() > MAX_KEY_BYTES {
            let message = format!("this name is longer than the limit of {MAX_KEY_BYTES} bytes");
            findings.add_syntax(Some(key.span()), message);
        } else if let Some(item) = item(value, depth, findings) {
            entries.push(Entry { key: key.get_ref().to_string(), key_span: key.span(), item });
        }
    }
    entries.sort_unstable_by_key(|entry| entry.key_span.start);
    entries
}

fn item(value: &Spanned<DeValue<'_>>, depth: usize, findings: &mut Findings<'_>) -> Option<Item> {
    let span = value.span();
    if depth > MAX_NESTING {
        findings.add_syntax(Some(span), format!("nested more than {MAX_NESTING} deep"));
        return None;
    }
    let number = |parsed: Option<f64>| Value::Number(parsed.unwrap_or(f64::INFINITY));
    let value = match value.get_ref() {
        DeValue::Boolean(on) => Value::Bool(*on),
        DeValue::Integer(integer) => {
            number(i128::from_str_radix(integer.as_str(), integer.radix()).ok().map(|n| n as f64))
        }
        DeValue::Float(float) => number(float.as_str().parse().ok()),
        DeValue::String(text) => Value::Text(text.to_string()),
        // No key takes a date, and as text it earns a message that says what the key does take.
        DeValue::Datetime(_) => Value::Text(findings.file.text.get(span.clone())?.into()),
        DeValue::Array(items) => {
            let mut list = Vec::with_capacity(items.len());
            list.extend(items.iter().filter_map(|each| item(each, depth + 1, findings)));
            Value::List(list)
        }
        DeValue::Table(table) => Value::Table(entries(table, depth + 1, findings)),
    };
    Some(Item { value, span })
}
