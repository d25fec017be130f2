//! Reads each table of the outline into a layer, and follows its `extends` to a name.

use std::sync::Arc;

use backoff_core::__private::config::{Entry, Item, Settings, Span, Value, quoted};

use super::findings::Findings;
use super::names::{Names, Suggester};
use super::outline::{EnvironmentOutline, Outline, Section, keep_first, sort_of, unknown_key};
use super::{Document, Environment, Layer, LayerKind, Link, misplaced};

/// The document, as yet without its variables and unchecked across layers.
pub(super) fn read(
    source: &Arc<str>,
    text: &Arc<str>,
    outline: Outline,
    findings: &mut Findings<'_>,
) -> Document {
    let Outline { policy_names, environment_names, policies, environments } = outline;
    let mut reader = Reader {
        text,
        policies: Targets::new("policy", &policy_names),
        environments: Targets::new("environment", &environment_names),
        findings,
    };
    let tables = reader.section(policies, &LayerKind::Table, &["policies"]);
    let environments = environments.into_iter().enumerate();
    let environments = environments.map(|(index, it)| reader.environment(index, it)).collect();
    Document {
        source: Arc::clone(source),
        text: Arc::clone(text),
        policy_names,
        environment_names,
        tables,
        environments,
        overrides: Vec::new(),
        warnings: Vec::new(),
    }
}

struct Reader<'a, 't> {
    text: &'a str,
    policies: Targets<'a>,
    environments: Targets<'a>,
    findings: &'a mut Findings<'t>,
}

impl Reader<'_, '_> {
    fn environment(&mut self, index: usize, outline: EnvironmentOutline) -> Environment {
        let name = self.environments.names.get(index);
        let extends = outline.extends.as_ref();
        let parent = extends.and_then(|it| self.environments.link(index, it, self.findings));
        let kind = LayerKind::Environment(name.into());
        Environment {
            orphaned: extends.is_some() && parent.is_none(),
            parent,
            tables: self.section(outline.policies, &kind, &["env", name, "policies"]),
            all: outline.all.map(|entry| self.all(name, entry)),
        }
    }

    fn section(&mut self, section: Section, kind: &LayerKind, path: &[&str]) -> Vec<Layer> {
        let entries = section.entries.into_iter();
        entries.map(|(index, entry)| self.policy(index, entry, kind.clone(), path)).collect()
    }

    fn policy(&mut self, index: usize, table: Entry, kind: LayerKind, path: &[&str]) -> Layer {
        let known = self.findings.mistakes.len();
        let (mut extends, mut entries) = (None, Vec::new());
        for entry in self.contents(&table.key, table.item) {
            if entry.is("extends") {
                keep_first(&mut extends, entry, self.findings);
            } else if let Some(advice) = misplaced::in_policy(self.text, path, &table.key, &entry) {
                self.findings.add(&entry.key_span, unknown_key(&entry, &advice));
            } else {
                entries.push(entry);
            }
        }
        let parent = extends.and_then(|it| self.policies.link(index, &it, self.findings));
        let (settings, spans) = Settings::read(&entries, &["extends"], &mut self.findings.mistakes);
        let flawed = self.findings.mistakes.len() > known;
        Layer { kind, policy: Some(index), parent, settings, spans, flawed }
    }

    fn all(&mut self, environment: &str, table: Entry) -> Layer {
        let known = self.findings.mistakes.len();
        let entries = self.contents(&table.key, table.item);
        let (settings, spans) = Settings::read(&entries, &[], &mut self.findings.mistakes);
        let flawed = self.findings.mistakes.len() > known;
        let kind = LayerKind::All(environment.into());
        Layer { kind, policy: None, parent: None, settings, spans, flawed }
    }

    /// The entries of a table, or of a string in the text form.
    fn contents(&mut self, key: &str, item: Item) -> Vec<Entry> {
        match item.value {
            Value::Table(entries) => entries,
            // More likely a template's unset variable than a wish for the defaults.
            Value::Text(inner) if inner.trim().is_empty() => {
                let message =
                    format!("{} is empty; write its settings, or `{{}}` for none", quoted(key));
                self.findings.add(&item.span, message);
                Vec::new()
            }
            Value::Text(inner) => {
                let to_file = span_in_file(self.text, &item.span, &inner);
                let mut entries = Entry::parse_text(&inner).unwrap_or_else(|problem| {
                    self.findings.add(&to_file(&problem.span), problem.message);
                    Vec::new()
                });
                entries.iter_mut().for_each(|entry| move_entry(entry, &to_file));
                entries
            }
            other => {
                let (key, sort) = (quoted(key), sort_of(&other));
                let message = format!("{key} is {sort}; write a table such as `{{ max = 5 }}`");
                self.findings.add(&item.span, message);
                Vec::new()
            }
        }
    }
}

/// The names that one kind of `extends` can refer to.
struct Targets<'a> {
    kind: &'static str,
    names: &'a Names,
    suggester: Suggester<'a>,
}

impl<'a> Targets<'a> {
    fn new(kind: &'static str, names: &'a Names) -> Self {
        Self { kind, names, suggester: Suggester::new(names.iter()) }
    }

    fn link(&mut self, child: usize, extends: &Entry, findings: &mut Findings<'_>) -> Option<Link> {
        let (Item { value, span }, kind) = (&extends.item, self.kind);
        let Value::Text(name) = value else {
            let sort = sort_of(value);
            findings
                .add(span, format!("`extends` is {sort}; write the name of one {kind}, in quotes"));
            return None;
        };
        let target = self.names.find(name);
        if target.is_none() && !findings.has_bad_syntax() {
            let nearest = self.suggester.nearest(name, Some(self.names.get(child)));
            let advice =
                nearest.map_or(String::new(), |it| format!("; did you mean {}?", quoted(it)));
            findings.add(span, format!("there is no {kind} {} to extend{advice}", quoted(name)));
        }
        Some(Link { target: target?, span: span.clone() })
    }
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
