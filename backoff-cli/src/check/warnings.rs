//! Finds the risks of every policy in every environment, and lays each at the key that causes it.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use backoff_config::__private::{Document, Explained, Origin, WarningName};
use backoff_core::__private::cli::{Key, Span, quoted};

use super::looser;
use super::risk::Risk;
use super::risks;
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
        let policies = document.explain(environment)?;
        let templates = reached_by_heirs(&policies);
        for explained in &policies {
            let subject = Subject { explained, environment };
            let (seen, now) =
                (judged.entry(explained.name.clone()).or_default(), fingerprint(subject));
            if !seen.contains(&Some(now)) {
                for risk in risks::of(subject) {
                    let span = cause(&risk, subject).map_or(0..0, |origin| origin.span.clone());
                    if risk.name != WarningName::UnreachableSetting
                        || !templates.contains(&span.start)
                    {
                        warnings.add(subject, risk, span);
                    }
                }
            }
            seen[usize::from(environment.is_some())] = Some(now);
        }
        if let Some(environment) = environment {
            warnings.judge_all(document, environment, &policies);
            warnings.judge_switch(document, environment, &policies)?;
        }
    }
    let count = warnings.shown.len() + warnings.unshown.len();
    let mut shown: Vec<_> = warnings.shown.into_values().collect();
    shown.sort_by_key(|warning| (warning.span.start, warning.risk.name));
    Ok(Found { shown, count, policies: judged.len() })
}

impl Warnings {
    fn judge_all(&mut self, document: &Document, environment: &str, policies: &[Explained]) {
        let before = document.before_all(environment);
        let Some(all) = before.filter(|all| !all.allowed.contains(WarningName::LooserAll)) else {
            return;
        };
        for (explained, before) in policies.iter().zip(&all.policies) {
            let subject = Subject { explained, environment: Some(environment) };
            if let Some(risk) =
                before.iter().find_map(|before| looser::by_all(before, &explained.policy))
            {
                let keys = risk.causes.iter().filter(|&&key| subject.is_from_all(key));
                let key = keys
                    .filter_map(|&key| subject.origin(key))
                    .min_by_key(|key| subject.distance(key));
                // With no such key, it is `except` that has changed.
                self.add(subject, risk, key.map_or(&all.span, |key| &key.span).clone());
            }
        }
    }

    /// A target that does not extend the environment lacks its limits.
    fn judge_switch(
        &mut self,
        document: &Document,
        environment: &str,
        policies: &[Explained],
    ) -> Outcome {
        let Some(span) = document.switch_span(environment) else { return Ok(()) };
        let switched = document.explain_in_force(Some(environment))?.into_iter();
        let switched: HashMap<_, _> = switched.map(|after| (after.name.clone(), after)).collect();
        for explained in policies {
            // Whoever lets the target loosen a policy means that for a switch to it too.
            let after = switched
                .get(&explained.name)
                .filter(|after| !after.allowed.contains(WarningName::LooserAll));
            if let Some(risk) =
                after.and_then(|after| looser::by_switch(&explained.policy, &after.policy))
            {
                self.add(Subject { explained, environment: Some(environment) }, risk, span.clone());
            }
        }
        Ok(())
    }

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

/// Where the keys are that an heir with a `max` of its own inherits. Their owner is a template.
fn reached_by_heirs(policies: &[Explained]) -> HashSet<usize> {
    let is_own_max = |origin: &Origin| origin.key == Key::Max && origin.inherited_from.is_none();
    let heirs = policies.iter().filter(|policy| policy.origins.iter().any(is_own_max));
    let inherited = heirs.flat_map(|heir| &heir.origins).filter(|key| key.inherited_from.is_some());
    inherited.map(|key| key.span.start).collect()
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
