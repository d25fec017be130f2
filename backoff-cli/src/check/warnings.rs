//! Finds the risks of every policy in every environment, and lays each at the key that causes it.

use std::collections::{HashMap, HashSet};

use backoff_config::__private::{Document, Explained, LayerKind, Origin};
use backoff_core::__private::cli::{Key, Span, quoted};

use super::risks::{self, Kind, Risk};
use crate::exit::Outcome;

pub(super) struct Warning {
    pub(super) span: Span,
    pub(super) title: String,
    pub(super) risk: Risk,
    /// Each policy that gets the risk from this key, the one in the title included.
    pub(super) policies: HashSet<String>,
}

/// The warnings in the order of the file, and the number of policies.
pub(super) fn find(document: &Document) -> Outcome<(Vec<Warning>, usize)> {
    let mut warnings = HashMap::new();
    // With the same keys from the same places, a policy is as it was in an earlier environment.
    let mut judged = HashMap::<String, HashSet<Vec<(Key, usize)>>>::new();
    for environment in [None].into_iter().chain(document.environments().map(Some)) {
        for explained in document.explain(environment)? {
            let places = explained.origins.iter().map(|it| (it.key, it.span.start)).collect();
            if !judged.entry(explained.name.clone()).or_default().insert(places) {
                continue;
            }
            for risk in risks::of(&explained.policy) {
                let span = cause(&risk, &explained, environment).map_or(0..0, |it| it.span.clone());
                let warning = warnings.entry((span.start, risk.kind)).or_insert_with(|| {
                    let place = environment.map(|it| format!(" in the environment {}", quoted(it)));
                    let (name, place) = (quoted(&explained.name), place.unwrap_or_default());
                    let title = format!("the policy {name}{place} {}", risk.claim);
                    Warning { span, title, risk, policies: HashSet::new() }
                });
                warning.policies.insert(explained.name.clone());
            }
        }
    }
    let mut warnings: Vec<_> = warnings.into_values().collect();
    warnings.sort_by_key(|it| (it.span.start, it.risk.kind));
    Ok((warnings, judged.len()))
}

/// Of the keys behind a risk, the one in the nearest layer, since that is what changed.
fn cause<'a>(risk: &Risk, policy: &'a Explained, environment: Option<&str>) -> Option<&'a Origin> {
    let origin = |&key| policy.origins.iter().find(|it| it.key == key);
    let mut origins = risk.causes.iter().filter_map(origin);
    // If `jitter = false` is written, no change of strategy is to blame.
    if risk.kind == Kind::NoJitter {
        return origins.next();
    }
    origins.min_by_key(|origin| {
        let distance = match &origin.layer {
            LayerKind::Environment(name) | LayerKind::All(name) => {
                u8::from(Some(&**name) != environment)
            }
            LayerKind::Table | LayerKind::Variable(_) => 2,
        };
        (distance, origin.inherited_from.is_some())
    })
}
