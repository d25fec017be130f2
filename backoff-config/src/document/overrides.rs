//! Matches each `BACKOFF_POLICY_<NAME>` to a policy, and reads it into a layer.

use std::collections::HashMap;
use std::sync::Arc;

use backoff_core::__private::config::{Entry, Settings, canonical_name, quoted};

use super::findings::Findings;
use super::names::Suggester;
use super::{Document, Doubt, Layer, LayerKind, WarningName};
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
    let mut suggester = Suggester::new(known.keys().map(String::as_str));
    let mut taken = HashMap::new();
    for variable in variables {
        let (label, suffix) = (subject(&variable.name), suffix_for(variable.suffix()));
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
                _ => {
                    let nearest = suggester.nearest(&suffix, None);
                    document.doubts.0.push(unused(&label, &invented, nearest));
                    Ok(&invented)
                }
            };
        match name {
            Ok(name) => {
                let policy = document.policy_names.intern(name);
                document.overrides.push(layer(policy, label, variable, findings));
            }
            Err(message) => findings.add_for_variable(&label, message),
        }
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

fn unused(variable: &str, policy: &str, nearest_suffix: Option<&str>) -> Doubt {
    let advice = nearest_suffix.map_or(String::new(), |suffix| {
        format!("; did you mean {}?", quoted(&format!("{POLICY_PREFIX}{suffix}")))
    });
    let message = format!(
        "{variable} defines the policy {}, which neither the file nor any `#[retry]` names{advice}",
        quoted(policy),
    );
    Doubt { name: WarningName::DoubtfulName, span: None, message }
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
    let entries = Entry::parse_text(text).map_err(|it| problems.push(it)).unwrap_or_default();
    let (settings, spans) = Settings::read(&entries, &[], &mut problems);
    problems.sort_by_key(|problem| problem.span.start);
    for problem in &problems {
        findings.add_for_variable(&label, problem.in_text(text));
    }
    let flawed = variable.text.is_none() || !problems.is_empty();
    Layer {
        policy: Some(policy),
        flawed,
        ..Layer::new(LayerKind::Variable(label), &settings, spans)
    }
}
