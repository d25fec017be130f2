//! Reads each table of the outline into a layer, and follows the names in it.

use std::sync::Arc;

use backoff_core::__private::config::{Entry, Item, Settings, Span, Value, quoted};

use super::doubts::Doubts;
use super::file::File;
use super::findings::Findings;
use super::names::{Names, Suggester};
use super::outline::{EnvironmentOutline, Outline, Section, keep_first, sort_of, unknown_key};
use super::{
    Allowed, Document, Environment, Layer, LayerKind, Link, WarningName, contents, misplaced,
};

/// The document, as yet without its variables and unchecked across layers.
pub(super) fn read(
    source: &Arc<str>,
    text: &Arc<str>,
    outline: Outline,
    findings: &mut Findings<'_>,
) -> Document {
    let Outline { policy_names, environment_names, policies, environments } = outline;
    let mut reader = Reader {
        policies: Targets::new("policy", &policy_names),
        environments: Targets::new("environment", &environment_names),
        findings,
        doubts: Doubts::default(),
    };
    let tables = reader.section(policies, &LayerKind::Table, &["policies"]);
    let environments = environments.into_iter().enumerate();
    let environments = environments.map(|(index, it)| reader.environment(index, it)).collect();
    Document {
        source: Arc::clone(source),
        text: Arc::clone(text),
        doubts: reader.doubts,
        policy_names,
        environment_names,
        tables,
        environments,
        overrides: Vec::new(),
    }
}

struct Reader<'a, 't> {
    policies: Targets<'a>,
    environments: Targets<'a>,
    findings: &'a mut Findings<'t>,
    doubts: Doubts,
}

impl Reader<'_, '_> {
    fn environment(&mut self, index: usize, outline: EnvironmentOutline) -> Environment {
        let name = self.environments.names.get(index);
        let mut link = |key: Option<&Entry>, reference| {
            self.environments.link(index, key?, reference, self.findings)
        };
        let parent = link(outline.extends.as_ref(), Reference::Extends);
        let mut switch = link(outline.switch_to.as_ref(), Reference::SwitchTo);
        if let Some(Link { span, .. }) = switch.take_if(|link| link.target == index) {
            let message =
                format!("the environment {} switches to itself; name another", quoted(name));
            self.findings.add(&span, message);
        }
        let kind = LayerKind::Environment(name.into());
        let mut environment = Environment {
            name_span: outline.name_span,
            orphaned: outline.extends.is_some() && parent.is_none(),
            parent,
            switch,
            tables: self.section(outline.policies, &kind, &["env", name, "policies"]),
            all: None,
            except: None,
        };
        if let Some(table) = outline.all {
            let kind = LayerKind::All(name.into());
            let (all, except) =
                self.layer(table, kind, "except", |file, _, entry| misplaced::home_of(file, entry));
            environment.all = Some(all);
            environment.except = except.map(|except| self.names(except, "except", "db"));
        }
        environment
    }

    fn section(&mut self, section: Section, kind: &LayerKind, path: &[&str]) -> Vec<Layer> {
        let mut layers = Vec::with_capacity(section.entries.len());
        for (index, table) in section.entries {
            if self.findings.is_full() {
                break;
            }
            let (layer, extends) =
                self.layer(table, kind.clone(), "extends", |file, name, entry| {
                    misplaced::in_policy(file, path, name, entry)
                });
            let known = self.findings.count();
            let parent = extends
                .and_then(|key| self.policies.link(index, &key, Reference::Extends, self.findings));
            let flawed = layer.flawed || self.findings.count() > known;
            layers.push(Layer { policy: Some(index), parent, flawed, ..layer });
        }
        layers
    }

    /// Reads a table's settings and its `allow`, and hands back the key called `own`.
    ///
    /// `advise` is told the table's name, and recognises a key that belongs elsewhere.
    fn layer(
        &mut self,
        table: Entry,
        kind: LayerKind,
        own: &str,
        advise: impl Fn(File<'_>, &str, &Entry) -> Option<String>,
    ) -> (Layer, Option<Entry>) {
        let known = self.findings.count();
        let (mut own_entry, mut allow, mut entries) = (None, None, Vec::new());
        for entry in contents::of(&table.key, table.item, self.findings) {
            if entry.is(own) {
                keep_first(&mut own_entry, entry, self.findings);
            } else if entry.is("allow") {
                keep_first(&mut allow, entry, self.findings);
            } else if let Some(advice) = advise(self.findings.file, &table.key, &entry) {
                self.findings.add(&entry.key_span, unknown_key(&entry, &advice));
            } else {
                entries.push(entry);
            }
        }
        let mut problems = Vec::new();
        let (settings, spans) = Settings::read(&entries, &[own, "allow"], &mut problems);
        problems.into_iter().for_each(|problem| self.findings.add(&problem.span, problem.message));
        let layer = Layer {
            name_span: table.key_span,
            allowed: allow.map(|allow| self.allowed(allow)).unwrap_or_default(),
            flawed: self.findings.count() > known,
            ..Layer::new(kind, &settings, spans)
        };
        (layer, own_entry)
    }

    fn allowed(&mut self, allow: Entry) -> Allowed {
        let (names, mut allowed) = (self.names(allow, "allow", "no_jitter"), Allowed::default());
        names
            .iter()
            .filter_map(|(name, _)| WarningName::find(name))
            .for_each(|n| allowed.insert(n));
        for (name, span) in names.iter().filter(|(name, _)| WarningName::find(name).is_none()) {
            self.doubts.unknown_allow(allowed, name, span);
        }
        allowed
    }

    /// The names in a list. One name may stand alone.
    fn names(&mut self, entry: Entry, key: &str, example: &str) -> Vec<(String, Span)> {
        let (items, verb) = match entry.item.value {
            Value::List(items) => (items, "has"),
            _ => (vec![entry.item], "is"),
        };
        let name = |Item { value, span }| match value {
            Value::Text(name) => Some((name.trim().into(), span)),
            other => {
                let sort = sort_of(&other);
                let message =
                    format!("`{key}` {verb} {sort}; write names in quotes, as in [\"{example}\"]");
                self.findings.add(&span, message);
                None
            }
        };
        items.into_iter().filter_map(name).collect()
    }
}

/// A key whose value names a policy or an environment.
#[derive(Clone, Copy)]
enum Reference {
    Extends,
    SwitchTo,
}

/// The names that such a key can refer to.
struct Targets<'a> {
    kind: &'static str,
    names: &'a Names,
    suggester: Suggester<'a>,
}

impl<'a> Targets<'a> {
    fn new(kind: &'static str, names: &'a Names) -> Self {
        Self { kind, names, suggester: Suggester::new(names.iter()) }
    }

    /// `owner` is the number of the name under which `entry` is written.
    fn link(
        &mut self,
        owner: usize,
        entry: &Entry,
        reference: Reference,
        findings: &mut Findings<'_>,
    ) -> Option<Link> {
        let (key, verb) = match reference {
            Reference::Extends => ("extends", "extend"),
            Reference::SwitchTo => ("switch_to", "switch to"),
        };
        let (Item { value, span }, kind) = (&entry.item, self.kind);
        let is_off = matches!(value, Value::Bool(false))
            || matches!(value, Value::Text(name) if name.is_empty());
        if is_off && matches!(reference, Reference::SwitchTo) {
            findings
                .add(span, "`switch_to` names no environment; to end the switch, remove the line");
            return None;
        }
        let Value::Text(name) = value else {
            let sort = sort_of(value);
            findings
                .add(span, format!("`{key}` is {sort}; write the name of one {kind}, in quotes"));
            return None;
        };
        let target = self.names.find(name);
        if target.is_none() && !findings.has_bad_syntax() {
            let nearest = self.suggester.nearest(name, self.names.get(owner));
            let advice =
                nearest.map_or(String::new(), |it| format!("; did you mean {}?", quoted(it)));
            findings.add(span, format!("there is no {kind} {} to {verb}{advice}", quoted(name)));
        }
        Some(Link { target: target?, span: span.clone() })
    }
}
