//! Refuses an `except` that takes more from a policy than the settings beside it.
//!
//! Whoever writes `all = { hold = "1m", except = ["reports"] }` means to spare `reports` the hold.
//! But an `all` is merged with the one that it inherits, so `reports` would lose that one's limits too.

use std::collections::{HashMap, HashSet};

use backoff_core::__private::config::{Key, canonical_name, quoted};

use super::findings::Findings;
use super::layering::{self, Layered};
use super::{Document, WarningName};

/// `layered` has the policies of the environment.
pub(super) fn refuse(
    document: &Document,
    environment: usize,
    layered: &Layered<'_>,
    findings: &mut Findings<'_>,
) {
    let own = &document.environments[environment];
    let (Some(all), Some(except), Some(parent)) = (&own.all, &own.except, &own.parent) else {
        return;
    };
    // An `except` with no settings beside it can only be about the inherited ones.
    if all.settings.is_empty() || layered.all.allowed.contains(WarningName::LooserAll) {
        return;
    }
    let (inherited, never_covered) = layering::all(document, Some(parent.target));
    let never_covered: HashSet<_> =
        never_covered.iter().map(|(name, _)| canonical_name(name)).collect();
    let tables: HashMap<_, _> =
        own.tables.iter().filter_map(|table| Some((table.policy?, table))).collect();

    for (name, span) in except {
        let policy = document.policy_names.find(name);
        let stack = policy.and_then(|policy| layered.get(policy));
        if findings.is_full()
            || never_covered.contains(&canonical_name(name))
            || stack.is_some_and(|stack| stack.allowed.contains(WarningName::LooserAll))
        {
            continue;
        }
        let rewritten = policy.and_then(|policy| tables.get(&policy)).map(|table| &*table.settings);
        let is_lost = |&&key: &&Key| {
            let is_kept = |text| stack.is_some_and(|own| own.settings.text_of(key) == Some(text));
            inherited.settings.text_of(key).is_some_and(|text| !is_kept(text))
                && rewritten.unwrap_or_default().iter().all(|(setting, _)| setting.key() != key)
        };
        let lost: Vec<_> = Key::ALL.iter().filter(is_lost).map(|key| quoted(key.name())).collect();
        if !lost.is_empty() {
            let path = ["env", document.environment_name(environment), "policies", name];
            let message = format!(
                "`except` also takes from {} the {} that it gets from the `all` of {}; write what \
                 it should have under {}, or `allow = [\"looser_all\"]` beside `except`",
                quoted(name),
                lost.join(" and "),
                quoted(document.environment_name(parent.target)),
                findings.file.header(&path),
            );
            findings.add(span, message);
        }
    }
}
