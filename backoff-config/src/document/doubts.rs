//! Questions the names that are valid, but probably do not mean what their author thinks.

use std::collections::HashSet;

use backoff_core::__private::config::{Span, canonical_name, did_you_mean, is_respelling, quoted};

use super::{Allowed, Document, Environment, Layer, WarningName};
use crate::limits::MAX_PROBLEMS;

/// A warning about a name.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Doubt {
    pub name: WarningName,
    /// `None` if it is about a variable.
    pub span: Option<Span>,
    pub message: String,
}

/// The doubts that no `allow` silences.
#[derive(Debug, Default)]
pub(super) struct Doubts(pub(super) Vec<Doubt>);

impl Doubts {
    fn add(
        &mut self,
        name: WarningName,
        allowed: Allowed,
        span: &Span,
        message: impl FnOnce() -> String,
    ) {
        if !allowed.contains(name) && self.0.len() < MAX_PROBLEMS {
            self.0.push(Doubt { name, span: Some(span.clone()), message: message() });
        }
    }

    /// It is no error, so that a file written for a later release still loads.
    pub(super) fn unknown_allow(&mut self, allowed: Allowed, name: &str, span: &Span) {
        self.add(WarningName::UnknownAllow, allowed, span, || {
            let names: Vec<_> = WarningName::ALL.iter().map(|name| name.as_str()).collect();
            format!("there is no warning {} to allow; {}", quoted(name), did_you_mean(name, &names))
        });
    }
}

/// `in_use` are the names that attributes use, which are therefore meant.
pub(super) fn find(document: &mut Document, in_use: &[&str]) {
    let mut allowed = vec![Allowed::default(); document.policy_names.len()];
    for table in document.all_tables() {
        table.policy.into_iter().for_each(|policy| allowed[policy].extend(table.allowed));
    }
    let doubts = std::mem::take(&mut document.doubts);
    let mut doubter = Doubter { document, in_use, allowed, doubts };
    doubter.special_policies();
    doubter.unknown_exceptions();
    doubter.special_environments();
    doubter.chained_switches();
    document.doubts = doubter.doubts;
}

struct Doubter<'d> {
    document: &'d Document,
    in_use: &'d [&'d str],
    /// For each policy, what any of its tables allows.
    allowed: Vec<Allowed>,
    doubts: Doubts,
}

impl<'d> Doubter<'d> {
    /// Whoever extends such a policy knows that nothing inherits it unasked.
    fn special_policies(&mut self) {
        let links = self.document.all_tables().filter_map(|table| table.parent.as_ref());
        let mut settled: HashSet<_> = links.map(|link| link.target).collect();
        for table in self.document.all_tables() {
            let Some((policy, name)) = self.named(table) else { continue };
            if looks_special(name) && settled.insert(policy) {
                self.doubts.add(WarningName::SpecialName, self.allowed[policy], &table.name_span, || {
                    format!(
                        "the policy {} has an ordinary name, and no other policy inherits from it; \
                         name it in their `extends`, or use an environment's `all`",
                        quoted(name),
                    )
                });
            }
        }
    }

    /// One that is close to a known name is an error, in `slips`.
    fn unknown_exceptions(&mut self) {
        let known = self.document.policy_names.iter().chain(self.in_use.iter().copied());
        let names: HashSet<_> = known.map(canonical_name).collect();
        for (index, (_, environment)) in self.environments().enumerate() {
            let allowed = self.document.allowed_in(index);
            // Whoever allows a doubtful name has vouched for the names in this list already.
            if allowed.contains(WarningName::DoubtfulName) {
                continue;
            }
            let listed = environment.except.iter().flatten();
            for (name, span) in listed.filter(|(name, _)| !names.contains(&canonical_name(name))) {
                self.doubts.add(WarningName::UnknownExcept, allowed, span, || {
                    format!("`except` has {}, but the file has no such policy", quoted(name))
                });
            }
        }
    }

    fn special_environments(&mut self) {
        let links = self.environments().flat_map(|(_, other)| [&other.parent, &other.switch]);
        let referred_to: HashSet<_> = links.flatten().map(|link| link.target).collect();
        for (index, (name, environment)) in self.environments().enumerate() {
            if looks_special(name) && !referred_to.contains(&index) {
                let (allowed, span) = (self.document.allowed_in(index), &environment.name_span);
                self.doubts.add(WarningName::SpecialName, allowed, span, || {
                    format!(
                        "the environment {} has an ordinary name, and applies only where it is \
                         chosen; put what every environment shares under `policies`",
                        quoted(name),
                    )
                });
            }
        }
    }

    fn chained_switches(&mut self) {
        let document = self.document;
        for (index, (name, environment)) in self.environments().enumerate() {
            let Some(switch) = &environment.switch else { continue };
            let Some(onward) = &document.environments[switch.target].switch else { continue };
            self.doubts.add(WarningName::ChainedSwitch, document.allowed_in(index), &switch.span, || {
                let [target, onward] =
                    [switch, onward].map(|link| quoted(document.environment_name(link.target)));
                format!(
                    "processes in {} follow {target}, and not its own `switch_to` {onward}, since \
                     switches do not chain",
                    quoted(name),
                )
            });
        }
    }

    /// The number and the name of the policy that a table is about.
    fn named(&self, table: &Layer) -> Option<(usize, &'d str)> {
        table.policy.map(|policy| (policy, self.document.policy_names.get(policy)))
    }

    fn environments(&self) -> impl Iterator<Item = (&'d str, &'d Environment)> + use<'d> {
        self.document.environment_names.iter().zip(&self.document.environments)
    }
}

/// Whether other tools would apply something of this name to everything, or take it for a pattern.
fn looks_special(name: &str) -> bool {
    const WORDS: &str = "default defaults default_policy default_retry_policy all any global globals \
        common shared base root fallback";
    name.contains('*') || name == "_" || WORDS.split(' ').any(|word| is_respelling(name, word))
}
