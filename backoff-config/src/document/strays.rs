//! Questions the policies that only environments define.
//!
//! An environment may add a policy, so a slip in an override's name is valid, and changes nothing.

use std::collections::HashSet;

use backoff_core::__private::config::{canonical_name, quoted};

use super::findings::Findings;
use super::misplaced::header;
use super::names::Suggester;
use super::outline::Outline;
use crate::Warning;

/// `in_use` are the names that attributes use, which are therefore meant.
pub(super) fn check(
    outline: &Outline,
    in_use: &[&str],
    findings: &mut Findings<'_>,
) -> Vec<Warning> {
    let common = outline.policies.entries.iter().map(|(_, entry)| entry.key.as_str());
    let known = common.chain(in_use.iter().copied());
    let mut meant: HashSet<_> = known.clone().map(canonical_name).collect();
    let mut suggester = Suggester::new(known);
    let mut warnings = Vec::new();
    for (name, environment) in outline.environment_names.iter().zip(&outline.environments) {
        for (_, entry) in &environment.policies.entries {
            if !meant.insert(canonical_name(&entry.key)) {
                continue;
            }
            if entry.is("all") {
                let all = header(&["env", name, "all"]);
                let message =
                    format!("there is no policy `all`; to change every policy, write {all}");
                findings.add(&entry.key_span, message);
            } else if let Some(nearest) = suggester.nearest(&entry.key, None) {
                warnings.push(Warning::new(format!(
                    "the environment {} adds the policy {}, which neither `[policies]` nor any \
                     `#[retry]` names; did you mean {}?",
                    quoted(name),
                    quoted(&entry.key),
                    quoted(nearest),
                )));
            }
        }
    }
    warnings
}
