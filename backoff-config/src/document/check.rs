//! Finds the mistakes that show only once layers are stacked, in every environment.

use std::collections::HashSet;
use std::ptr;

use backoff_core::__private::config::{Key, quoted};

use super::findings::Findings;
use super::layering::{self, Layered};
use super::lineage::Lineage;
use super::names::Names;
use super::{Document, Layer, LayerKind, Link, losses};
use crate::limits::MAX_ANCESTORS;

/// A mistake that many environments or policies inherit is reported for the first of them.
pub(super) fn every_environment(document: &Document, findings: &mut Findings<'_>) {
    let mut checker = Checker {
        document,
        findings,
        context: String::new(),
        blamed_links: HashSet::new(),
        blamed_settings: HashSet::new(),
    };
    let environments = &document.environments;
    let links: Vec<_> = environments.iter().map(|it| it.parent.as_ref()).collect();
    let lineage = Lineage::of(links.len(), |index| links[index].map(|link| link.target));
    checker.lineage("environment", &document.environment_names, &links, &lineage);

    checker.environment(None);
    let mut orphaned = vec![false; links.len()];
    for &index in &lineage.order {
        orphaned[index] =
            environments[index].orphaned || links[index].is_some_and(|link| orphaned[link.target]);
        if !orphaned[index] && !checker.findings.is_full() {
            checker.context =
                format!(" in the environment {}", quoted(document.environment_name(index)));
            checker.environment(Some(index));
        }
    }
}

struct Checker<'a, 't> {
    document: &'a Document,
    findings: &'a mut Findings<'t>,
    /// Names the environment being checked, for the middle of a message.
    context: String,
    blamed_links: HashSet<*const Link>,
    blamed_settings: HashSet<(*const Layer, Key)>,
}

impl Checker<'_, '_> {
    fn environment(&mut self, environment: Option<usize>) {
        let layered = layering::stack(self.document, environment);
        let names = &self.document.policy_names;
        self.lineage("policy", names, &layered.links, &layered.lineage);
        for link in layered.orphans.iter().filter_map(|&policy| layered.links[policy]) {
            self.blame(link, |context| {
                let parent = quoted(names.get(link.target));
                let context = if context.is_empty() { " outside environments" } else { context };
                format!(
                    "there is no policy {parent} to extend{context}; define it under `[policies]`"
                )
            });
        }
        self.endless_growth(&layered);
        if let Some(environment) = environment {
            losses::refuse(self.document, environment, &layered, self.findings);
        }
    }

    fn lineage(&mut self, kind: &str, names: &Names, links: &[Option<&Link>], lineage: &Lineage) {
        for cycle in &lineage.cycles {
            // The link that comes last in the file is the one that closed the cycle.
            let members = cycle.iter().enumerate().filter_map(|(at, &it)| Some((at, links[it]?)));
            let Some((at, link)) = members.max_by_key(|(_, link)| link.span.start) else {
                continue;
            };
            self.blame(link, |context| {
                let (name, path) = (quoted(names.get(cycle[at])), cycle_text(names, cycle, at));
                format!("the {kind} {name} extends itself{context}: {path}; remove one `extends`")
            });
        }
        for (index, link) in lineage.too_deep.iter().filter_map(|&it| Some((it, links[it]?))) {
            self.blame(link, |context| {
                format!(
                    "the {kind} {}{context} has a chain of `extends` longer than the limit of \
                     {MAX_ANCESTORS}",
                    quoted(names.get(index)),
                )
            });
        }
    }

    fn blame(&mut self, link: &Link, message: impl FnOnce(&str) -> String) {
        if self.blamed_links.insert(link) {
            self.findings.add(&link.span, message(&self.context));
        }
    }

    fn endless_growth(&mut self, layered: &Layered<'_>) {
        for (policy, stack) in layered.iter().filter(|(_, stack)| !stack.flawed) {
            let Err(message) = stack.settings.resolve() else { continue };
            let Some(max) = stack.winner(Key::Max) else { continue };
            // The mistake is a `max` meeting a strategy, so it is new if either of them is.
            let strategy = stack.winner(Key::Strategy).map_or(ptr::null(), ptr::from_ref);
            let new_max = self.blamed_settings.insert((max, Key::Max));
            let new_strategy = self.blamed_settings.insert((strategy, Key::Strategy));
            if !new_max && !new_strategy {
                continue;
            }
            let name = quoted(self.document.policy_names.get(policy));
            let message = format!("the policy {name}{}: {message}", self.context);
            match &max.kind {
                LayerKind::Variable(variable) => self.findings.add_for_variable(variable, message),
                _ => self.findings.add(&max.span_of(Key::Max), message),
            }
        }
    }
}

/// The members of a cycle from the one at `start` back to itself, cut short if there are many.
fn cycle_text(names: &Names, cycle: &[usize], start: usize) -> String {
    const NAMED: usize = 10;
    let members = cycle.iter().cycle().skip(start).take(cycle.len().min(NAMED));
    let mut path: Vec<_> = members.map(|&index| quoted(names.get(index))).collect();
    if cycle.len() > NAMED {
        path.push(format!("{} more", cycle.len() - NAMED));
    }
    path.push(quoted(names.get(cycle[start])));
    path.join(" -> ")
}
