//! Matches each `BACKOFF_POLICY_<NAME>` to a policy, and reads it into a layer.

use std::collections::HashMap;
use std::slice;
use std::sync::Arc;

use backoff_core::__private::config::{Entry, Item, Settings, Value, canonical_name, quoted};

use super::findings::Findings;
use super::names::{Likeness, Suggester};
use super::slips::{ALLOW, doubt};
use super::{Allowed, Document, Doubt, Layer, LayerKind, WarningName};
use crate::error::subject;
use crate::variables::{POLICY_PREFIX, Variable, suffix_for};

/// `in_use` are the names that attributes use, which restore the punctuation that a variable's
/// name cannot hold.
pub(super) fn read(
    document: &mut Document,
    variables: &[Variable],
    in_use: &[&str],
    findings: &mut Findings<'_>,
) {
    if variables.is_empty() {
        return;
    }
    let known = by_suffix(document.policy_names.iter().chain(in_use.iter().copied()));
    let mut suggester = Suggester::thorough(known.keys().map(String::as_str));
    let mut taken = HashMap::new();
    for variable in variables {
        let (label, suffix) = (subject(&variable.name), suffix_for(variable.suffix()));
        if !variable.has_our_prefix() {
            // Unless it ends in a policy's name, the variable may well be the application's.
            if known.contains_key(&suffix) {
                let ours = quoted(&format!("{POLICY_PREFIX}{suffix}"));
                findings
                    .add_for_variable(&label, format!("this sets no policy; did you mean {ours}?"));
            }
            continue;
        }
        let invented = variable.suffix().to_ascii_lowercase();
        let name =
            match (known.get(&suffix).map(Vec::as_slice), taken.insert(suffix.clone(), variable)) {
                _ if suffix.is_empty() => Err(format!(
                    "there is no policy's name in this; write one, as in {POLICY_PREFIX}DB"
                )),
                (_, Some(other)) => {
                    Err(format!("{} sets the same policy; keep one", quoted(&other.name)))
                }
                (Some([one, other, ..]), _) => Err(format!(
                    "this matches both {} and {}; rename one",
                    quoted(one),
                    quoted(other)
                )),
                (Some([name]), _) => Ok(name),
                _ => Ok(&invented),
            };
        let name = match name {
            Ok(name) => name,
            Err(message) => {
                findings.add_for_variable(&label, message);
                continue;
            }
        };
        let policy = document.policy_names.intern(name);
        let layer = layer(policy, Arc::clone(&label), variable, findings);
        if !known.contains_key(&suffix) && !layer.allowed.contains(WarningName::DoubtfulName) {
            match misspelt(name, suggester.likeness(&suffix)) {
                Some(message) => findings.add_for_variable(&label, message),
                None => document.doubts.0.push(unused(&label, name)),
            }
        }
        document.overrides.push(layer);
    }
}

/// For each `<NAME>`, the distinct names that it stands for. Two are enough to show an ambiguity.
fn by_suffix<'a>(names: impl Iterator<Item = &'a str>) -> HashMap<String, Vec<String>> {
    let mut known = HashMap::<_, Vec<String>>::new();
    for name in names {
        let matches = known.entry(suffix_for(name)).or_default();
        if matches.len() < 2 && matches.iter().all(|it| canonical_name(it) != canonical_name(name))
        {
            matches.push(name.into());
        }
    }
    known
}

/// The error for a variable that defines `policy`, if its `<NAME>` is like a known one.
fn misspelt(policy: &str, suffix: Likeness<&str>) -> Option<String> {
    let doubt = doubt(suffix.map(|suffix| format!("{POLICY_PREFIX}{suffix}")))?;
    Some(format!(
        "this defines the policy {}, and changes none; {doubt} If it is a new policy, add {ALLOW} \
         to the value",
        quoted(policy),
    ))
}

fn unused(variable: &str, policy: &str) -> Doubt {
    let message = format!(
        "{variable} defines the policy {}, which neither the file nor any `#[retry]` names",
        quoted(policy),
    );
    Doubt { name: WarningName::DoubtfulName, span: None, message }
}

/// Whether this is `allow = ["doubtful_name"]`, which is all that a variable has to allow.
fn allows_its_name(entry: &Entry) -> bool {
    let items = match &entry.item.value {
        Value::List(items) => items,
        _ => slice::from_ref(&entry.item),
    };
    let name = match items {
        [Item { value: Value::Text(name), .. }] => WarningName::find(name),
        _ => None,
    };
    entry.is("allow") && name == Some(WarningName::DoubtfulName)
}

fn layer(
    policy: usize,
    label: Arc<str>,
    variable: &Variable,
    findings: &mut Findings<'_>,
) -> Layer {
    if variable.text.is_none() {
        findings.add_for_variable(&label, "the value is not valid Unicode");
    }
    let text = variable.text.as_deref().unwrap_or_default();
    let mut problems = Vec::new();
    let mut entries = Entry::parse_text(text).map_err(|it| problems.push(it)).unwrap_or_default();
    let mut allowed = Allowed::default();
    if entries.extract_if(.., |entry| allows_its_name(entry)).count() > 0 {
        allowed.insert(WarningName::DoubtfulName);
    }
    let (settings, spans) = Settings::read(&entries, &[], &mut problems);
    problems.sort_by_key(|problem| problem.span.start);
    for problem in &problems {
        findings.add_for_variable(&label, problem.in_text(text));
    }
    let flawed = variable.text.is_none() || !problems.is_empty();
    Layer {
        policy: Some(policy),
        allowed,
        flawed,
        ..Layer::new(LayerKind::Variable(label), &settings, spans)
    }
}
