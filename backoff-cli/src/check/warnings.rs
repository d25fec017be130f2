//! Finds the risks of every policy in every environment, and lays each at the key that causes it.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use backoff_config::__private::{Document, LayerKind, Origin, WarningName};
use backoff_core::__private::cli::{Span, quoted};

use super::looser;
use super::risks::{self, Risk};
use super::subject::Subject;
use crate::exit::Outcome;

/// Past this many, warnings are counted and not shown.
const MAX_SHOWN: usize = 10_000;

pub(super) struct Warning {
    pub(super) span: Span,
    pub(super) title: String,
    pub(super) risk: Risk,
    /// How many more policies get the risk from this key, in the environment of the title.
    pub(super) others: usize,
    environment: Option<String>,
}

#[derive(Default)]
pub(super) struct Found {
    /// In the order of the file.
    pub(super) shown: Vec<Warning>,
    /// The number of warnings, shown or not.
    pub(super) count: usize,
    pub(super) policies: usize,
}

/// A warning is one kind of risk, at one place in the file.
type Identity = (usize, WarningName);

#[derive(Default)]
struct Warnings {
    shown: HashMap<Identity, Warning>,
    unshown: HashSet<Identity>,
}

pub(super) fn find(document: &Document) -> Outcome<Found> {
    let mut warnings = Warnings::default();
    // Most environments leave most policies as they are with no environment, or in the one before.
    let mut judged = HashMap::<String, [Option<u64>; 2]>::new();
    for environment in [None].into_iter().chain(document.environments().map(Some)) {
        let before = environment.and_then(|name| document.before_all(name));
        for (index, explained) in document.explain(environment)?.iter().enumerate() {
            let subject = Subject { explained, environment };
            let (seen, now) =
                (judged.entry(explained.name.clone()).or_default(), fingerprint(subject));
            if !seen.contains(&Some(now)) {
                for risk in risks::of(subject) {
                    let span = cause(&risk, subject).map_or(0..0, |origin| origin.span.clone());
                    warnings.add(subject, risk, span);
                }
            }
            seen[usize::from(environment.is_some())] = Some(now);

            if let Some(all) =
                before.as_ref().filter(|all| !all.allowed.contains(WarningName::LooserAll))
                && let Some(policy) = &all.policies[index]
                && let Some(risk) = looser::risk(policy, &explained.policy)
            {
                let key = risk.causes.iter().filter_map(|&key| subject.origin(key)).find(|origin| {
                    matches!(&origin.layer, LayerKind::All(name) if Some(&**name) == environment)
                });
                // With no such key, it is `except` that has changed.
                warnings.add(subject, risk, key.map_or(&all.span, |key| &key.span).clone());
            }
        }
    }
    let count = warnings.shown.len() + warnings.unshown.len();
    let mut shown: Vec<_> = warnings.shown.into_values().collect();
    shown.sort_by_key(|warning| (warning.span.start, warning.risk.name));
    Ok(Found { shown, count, policies: judged.len() })
}

impl Warnings {
    fn add(&mut self, Subject { explained, environment }: Subject<'_>, risk: Risk, span: Span) {
        if explained.allowed.contains(risk.name) {
            return;
        }
        let identity = (span.start, risk.name);
        if let Some(warning) = self.shown.get_mut(&identity) {
            warning.others += usize::from(warning.environment.as_deref() == environment);
        } else if self.shown.len() == MAX_SHOWN {
            self.unshown.insert(identity);
        } else {
            let place = environment.map(|name| format!(" in the environment {}", quoted(name)));
            let (name, place) = (quoted(&explained.name), place.unwrap_or_default());
            let title = format!("the policy {name}{place} {}", risk.claim);
            let environment = environment.map(String::from);
            self.shown.insert(identity, Warning { span, title, risk, others: 0, environment });
        }
    }
}

/// All that a policy's risks depend on: which keys it has, from where, and what it allows.
fn fingerprint(subject: Subject<'_>) -> u64 {
    let mut hasher = DefaultHasher::new();
    for origin in &subject.explained.origins {
        (origin.key, origin.span.start, subject.is_own(origin.key)).hash(&mut hasher);
    }
    subject.explained.allowed.hash(&mut hasher);
    hasher.finish()
}

/// Of the keys behind a risk, the one in the nearest layer, since that is what changed.
fn cause<'a>(risk: &Risk, subject: Subject<'a>) -> Option<&'a Origin> {
    let mut origins = risk.causes.iter().filter_map(|&key| subject.origin(key));
    // If `jitter = false` is written, no change of strategy is to blame.
    if risk.name == WarningName::NoJitter {
        return origins.next();
    }
    origins.min_by_key(|origin| subject.distance(origin))
}
