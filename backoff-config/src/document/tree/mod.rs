//! Turns TOML into core's neutral tree, keeping every span.

mod nodes;
mod syntax;

use backoff_core::__private::config::{Entry, Item, Value, canonical_name, did_you_mean, quoted};
use toml_parser::decoder::ScalarKind;
use toml_parser::parser::{ValidateWhitespace, parse_document};
use toml_parser::{ParseError, Source};

use self::nodes::{Builder, Id, Nodes, Piece, ROOT, Shape};
use super::findings::Findings;
use crate::Error;
use crate::limits::{MAX_KEY_BYTES, MAX_NODES};

/// The entries of the table that holds the policies, as far as they can be made out.
///
/// Fails only past a limit. Other problems go to `findings`.
pub(super) fn parse(findings: &mut Findings<'_>) -> Result<Vec<Entry>, Error> {
    let text = findings.file.text;
    let (source, mut builder) = (Source::new(text), Builder::new(text));
    let mut report = |error: ParseError| {
        if !findings.is_full() {
            findings.add_syntax(syntax::span(&error), syntax::message(text, &error));
        }
    };
    let mut receiver = ValidateWhitespace::new(&mut builder, source);
    parse_document(&source.lex().into_vec(), &mut receiver, &mut report);
    let nodes = builder.finish().map_err(|at| {
        let message = format!("there are more keys and list items than the limit of {MAX_NODES}");
        findings.refuse(&at.range(), message)
    })?;
    let tree = Tree { text, nodes };
    tree.refuse_stray_switches(findings);
    Ok(tree.chosen_table(findings).map_or(Vec::new(), |table| tree.entries(table, findings)))
}

struct Tree<'t> {
    text: &'t str,
    nodes: Nodes,
}

impl Tree<'_> {
    /// The rest of the file is the application's, and need only be valid TOML.
    fn chosen_table(&self, findings: &mut Findings<'_>) -> Option<Id> {
        let (path, mut table) = (findings.file.table, ROOT);
        for (depth, name) in path.iter().enumerate() {
            let children = self.nodes.children(table);
            let keys: Vec<_> = children.iter().map(|&id| self.key(id)).collect();
            let is_respelt = |key: &String| canonical_name(key) == canonical_name(name);
            let exact = keys.iter().position(|key| key == name);
            let whole = quoted(&path[..=depth].join("."));
            let Some(found) = exact.or_else(|| keys.iter().position(is_respelt)) else {
                let advice =
                    did_you_mean(name, &keys.iter().map(String::as_str).collect::<Vec<_>>());
                findings.add_unplaced(format!("the file has no table {whole}; {advice}"));
                return None;
            };
            table = children[found];
            let node = self.nodes.get(table);
            if matches!(node.shape, Shape::Scalar | Shape::List | Shape::ListOfTables) {
                let example = findings.file.header(&["policies", "db"]);
                let message = format!("{whole} is not a table; write one such as {example}");
                findings.add(&node.key.range(), message);
                return None;
            }
        }
        Some(table)
    }

    /// In an incident it is easy to leave our table's name out of the header, and then nothing would change.
    fn refuse_stray_switches(&self, findings: &mut Findings<'_>) {
        if findings.file.table.first().is_none_or(|name| canonical_name(name) == "env") {
            return;
        }
        let child = |table, name: &str| {
            self.nodes.children(table).into_iter().find(|&id| self.key(id) == name)
        };
        for environment in child(ROOT, "env").map_or(Vec::new(), |env| self.nodes.children(env)) {
            if let Some(switch) = child(environment, "switch_to") {
                let header = findings.file.header(&["env", &self.key(environment)]);
                let message =
                    format!("`switch_to` is outside the table of policies; put it under {header}");
                findings.add(&self.nodes.get(switch).key.range(), message);
            }
        }
    }

    fn entries(&self, table: Id, findings: &mut Findings<'_>) -> Vec<Entry> {
        let children = self.nodes.children(table);
        // A list that grew as it went would have room for four, where most tables hold one.
        let mut entries = Vec::with_capacity(children.len());
        for id in children {
            let (key, key_span) = (self.key(id), self.nodes.get(id).key.range());
            if key.len() > MAX_KEY_BYTES {
                let message =
                    format!("this name is longer than the limit of {MAX_KEY_BYTES} bytes");
                findings.add_syntax(Some(key_span), message);
            } else {
                entries.push(Entry { key, key_span, item: self.item(id, findings) });
            }
        }
        entries
    }

    fn item(&self, id: Id, findings: &mut Findings<'_>) -> Item {
        let node = self.nodes.get(id);
        let value = match node.shape {
            Shape::Scalar => self.scalar(node.value),
            Shape::List | Shape::ListOfTables => {
                let items = self.nodes.children(id).into_iter();
                Value::List(items.map(|item| self.item(item, findings)).collect())
            }
            _ => Value::Table(self.entries(id, findings)),
        };
        Item { value, span: node.value.range() }
    }

    fn key(&self, id: Id) -> String {
        let mut key = String::new();
        self.nodes.get(id).key.raw(self.text).decode_key(&mut key, &mut ());
        key
    }

    fn scalar(&self, scalar: Piece) -> Value {
        let number = |parsed: Option<f64>| Value::Number(parsed.unwrap_or(f64::INFINITY));
        let mut text = String::new();
        match scalar.raw(self.text).decode_scalar(&mut text, &mut ()) {
            ScalarKind::Boolean(on) => Value::Bool(on),
            ScalarKind::Integer(radix) => {
                number(i128::from_str_radix(&text, radix.value()).ok().map(|n| n as f64))
            }
            ScalarKind::Float => number(text.parse().ok()),
            // No key takes a date, and as text it earns a message that says what the key does take.
            ScalarKind::String | ScalarKind::DateTime => Value::Text(text),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::document::file::File;

    fn as_toml(value: Value) -> toml::Value {
        match value {
            Value::Bool(on) => on.into(),
            Value::Number(number) => number.into(),
            Value::Text(text) => text.into(),
            Value::List(items) => {
                items.into_iter().map(|item| as_toml(item.value)).collect::<Vec<_>>().into()
            }
            Value::Table(entries) => {
                let pairs = entries.into_iter().map(|entry| (entry.key, as_toml(entry.item.value)));
                pairs.collect::<toml::Table>().into()
            }
        }
    }

    /// Lines that often define or extend the same few tables, and now and then are not TOML.
    fn line() -> impl Strategy<Value = String> {
        const KEY: &str = r#"(a|b|'a'|"\\u0062")( ?\. ?[ab]){0,2}"#;
        let value = r#"true|1\.5|'x'|"\\n"|'''y'''"#.prop_recursive(3, 8, 3, |value| {
            let pair = (KEY, value.clone()).prop_map(|(key, value)| format!("{key} = {value}"));
            let list = |element: BoxedStrategy<_>| prop::collection::vec(element, 0..3);
            prop_oneof![
                list(value).prop_map(|items| format!("[{}]", items.join(",\n"))),
                list(pair.boxed()).prop_map(|pairs| format!("{{ {} }}", pairs.join(", "))),
            ]
        });
        prop_oneof![
            6 => (KEY, value).prop_map(|(key, value)| format!("{key} = {value} # note")),
            4 => KEY.prop_map(|key| format!("[{key}]")),
            2 => KEY.prop_map(|key| format!("[[{key}]]")),
            1 => r#"[\[\]{}a.=,' ]{0,8}"#,
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 3000,
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn it_agrees_with_the_toml_crate(lines in prop::collection::vec(line(), 1..5)) {
            let (source, text) = ("test".into(), lines.join("\n"));
            let mut findings = Findings::new(&source, File { text: &text, table: &[] });
            let ours = as_toml(Value::Table(parse(&mut findings).unwrap()));
            let theirs = text.parse::<toml::Table>().ok().map(toml::Value::from);
            prop_assert_eq!(findings.finish().ok().map(|()| ours), theirs);
        }
    }
}
