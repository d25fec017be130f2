//! Finds the policies and environments in the tree. It looks inside no policy.
//!
//! Every name is known by the end, so that `extends` can refer to one that is declared later.

use std::collections::HashMap;

use backoff_core::__private::config::{Entry, Span, Value, did_you_mean, quoted};

use super::file::ENVIRONMENT_KEYS;
use super::findings::Findings;
use super::misplaced;
use super::names::Names;
use crate::Error;
use crate::limits::{MAX_ENVIRONMENTS, MAX_POLICIES};

#[derive(Default)]
pub(super) struct Outline {
    pub(super) policy_names: Names,
    pub(super) environment_names: Names,
    pub(super) policies: Section,
    /// In the order of `environment_names`.
    pub(super) environments: Vec<EnvironmentOutline>,
}

#[derive(Default)]
pub(super) struct EnvironmentOutline {
    pub(super) name_span: Span,
    pub(super) extends: Option<Entry>,
    pub(super) switch_to: Option<Entry>,
    pub(super) all: Option<Entry>,
    pub(super) policies: Section,
}

/// The entries under one `policies`, each with the number of its name.
#[derive(Default)]
pub(super) struct Section {
    pub(super) entries: Vec<(usize, Entry)>,
    /// For each name, where it first comes in `entries`.
    first: HashMap<usize, usize>,
}

impl Outline {
    /// Fails only past a limit. Other problems go to `findings`.
    pub(super) fn read(entries: Vec<Entry>, findings: &mut Findings<'_>) -> Result<Self, Error> {
        let mut outline = Self::default();
        for entry in entries {
            if findings.is_full() {
                break;
            } else if entry.is("policies") {
                outline.policies.extend(entry, &mut outline.policy_names, findings)?;
            } else if entry.is("env") {
                for environment in children(entry, ["env", "production"], findings) {
                    outline.read_environment(environment, findings)?;
                }
            } else {
                let advice = misplaced::at_top(findings.file, &entry)
                    .unwrap_or_else(|| did_you_mean(&entry.key, &["policies", "env"]));
                findings.add(&entry.key_span, unknown_key(&entry, &advice));
            }
        }
        Ok(outline)
    }

    fn read_environment(&mut self, entry: Entry, findings: &mut Findings<'_>) -> Result<(), Error> {
        if let Some(message) = misplaced::among_environments(findings.file, &entry) {
            findings.add(&entry.key_span, message);
            return Ok(());
        }
        let index = self.environment_names.intern(&entry.key);
        if index >= MAX_ENVIRONMENTS {
            let message =
                format!("there are more environments than the limit of {MAX_ENVIRONMENTS}");
            return Err(findings.refuse(&entry.key_span, message));
        }
        let name = self.environment_names.get(index);
        if index < self.environments.len() {
            findings.add(&entry.key_span, collision("environment", &entry.key, name));
            return Ok(());
        }
        check_name("an environment", &entry, findings);

        let mut environment =
            EnvironmentOutline { name_span: entry.key_span.clone(), ..Default::default() };
        for entry in children(entry, ["env", "production"], findings) {
            let slot = if findings.is_full() {
                break;
            } else if entry.is("policies") {
                environment.policies.extend(entry, &mut self.policy_names, findings)?;
                continue;
            } else if entry.is("extends") {
                &mut environment.extends
            } else if entry.is("all") {
                &mut environment.all
            } else if entry.is("switch_to") {
                &mut environment.switch_to
            } else {
                let advice = misplaced::in_environment(findings.file, name, &entry)
                    .unwrap_or_else(|| did_you_mean(&entry.key, &ENVIRONMENT_KEYS));
                findings.add(&entry.key_span, unknown_key(&entry, &advice));
                continue;
            };
            keep_first(slot, entry, findings);
        }
        self.environments.push(environment);
        Ok(())
    }
}

impl Section {
    fn extend(
        &mut self,
        table: Entry,
        names: &mut Names,
        findings: &mut Findings<'_>,
    ) -> Result<(), Error> {
        let entries = children(table, ["policies", "db"], findings);
        self.entries.reserve_exact(entries.len().min(MAX_POLICIES));
        for entry in entries {
            if findings.is_full() {
                break;
            }
            if let Some(message) = misplaced::among_policies(findings.file, &entry) {
                findings.add(&entry.key_span, message);
                continue;
            }
            let index = names.intern(&entry.key);
            if index >= MAX_POLICIES {
                let message = format!("there are more policies than the limit of {MAX_POLICIES}");
                return Err(findings.refuse(&entry.key_span, message));
            }
            check_name("a policy", &entry, findings);
            let first = *self.first.entry(index).or_insert(self.entries.len());
            if let Some((_, earlier)) = self.entries.get(first) {
                findings.add(&entry.key_span, collision("policy", &entry.key, &earlier.key));
            }
            self.entries.push((index, entry));
        }
        Ok(())
    }
}

/// Fills `slot`, for a key that TOML lets through twice if the spellings differ.
pub(super) fn keep_first(slot: &mut Option<Entry>, entry: Entry, findings: &mut Findings<'_>) {
    match slot {
        Some(first) => {
            let message = format!("{} is written twice; keep one", quoted(&first.key));
            findings.add(&entry.key_span, message);
        }
        None => *slot = Some(entry),
    }
}

/// What sort of value this is, for a message.
pub(super) fn sort_of(value: &Value) -> &'static str {
    match value {
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::Text(_) => "a string",
        Value::List(_) => "a list",
        Value::Table(_) => "a table",
    }
}

pub(super) fn unknown_key(entry: &Entry, advice: &str) -> String {
    format!("unknown key {}; {advice}", quoted(&entry.key))
}

fn children(entry: Entry, example: [&str; 2], findings: &mut Findings<'_>) -> Vec<Entry> {
    match entry.item.value {
        Value::Table(entries) => entries,
        other => {
            let (key, sort) = (quoted(&entry.key), sort_of(&other));
            let example = findings.file.header(&example);
            findings
                .add(&entry.item.span, format!("{key} is {sort}; write a table such as {example}"));
            Vec::new()
        }
    }
}

fn check_name(kind: &str, entry: &Entry, findings: &mut Findings<'_>) {
    let (name, trimmed) = (&entry.key, entry.key.trim());
    if trimmed.is_empty() {
        findings.add(&entry.key_span, format!("{kind} needs a name"));
    } else if trimmed != name {
        let message =
            format!("{} starts or ends with a space; write {}", quoted(name), quoted(trimmed));
        findings.add(&entry.key_span, message);
    }
}

fn collision(kind: &str, name: &str, earlier: &str) -> String {
    format!(
        "the {kind} {} has the same name as {}, since names ignore case and treat `-` as `_`; \
         keep one",
        quoted(name),
        quoted(earlier),
    )
}
