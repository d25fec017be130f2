//! Stacks the layers of every policy in one environment. The order of layers lives here alone.

use backoff_core::__private::config::{Key, Settings, Span};

use super::lineage::Lineage;
use super::{Allowed, Document, Layer, Link};
use crate::Policy;

/// One environment's policies. The vectors are indexed by the numbers of their names.
pub(super) struct Layered<'d> {
    /// `None` for a policy that this environment lacks.
    stacks: Vec<Option<Stack<'d>>>,
    pub(super) all: Stack<'d>,
    /// The names that `all` leaves out.
    pub(super) except: &'d [(String, Span)],
    /// The `extends` that is in force for each policy.
    pub(super) links: Vec<Option<&'d Link>>,
    pub(super) lineage: Lineage,
    /// Policies whose parent exists only in other environments.
    pub(super) orphans: Vec<usize>,
}

/// Some layers, flattened.
#[derive(Clone, Default)]
pub(super) struct Stack<'d> {
    pub(super) settings: Settings,
    winners: [Option<&'d Layer>; Key::ALL.len()],
    pub(super) allowed: Allowed,
    /// A layer has a mistake or is missing, so these are not the settings that were meant.
    pub(super) flawed: bool,
}

/// `environment` must have a sound lineage.
pub(super) fn stack(document: &Document, environment: Option<usize>) -> Layered<'_> {
    stack_under(document, environment, environment)
}

/// The policies of `environment`, under the `all` of `all_of`.
pub(super) fn stack_under(
    document: &Document,
    environment: Option<usize>,
    all_of: Option<usize>,
) -> Layered<'_> {
    let chain: Vec<_> = document.ancestry(environment).collect();
    let environments = || chain.iter().rev().map(|&index| &document.environments[index]);

    let count = document.policy_names.len();
    let (mut stacks, mut links) = (vec![None::<Stack<'_>>; count], vec![None; count]);
    for table in document.tables.iter().chain(environments().flat_map(|it| &it.tables)) {
        let Some(policy) = table.policy else { continue };
        stacks[policy].get_or_insert_default().push(table);
        links[policy] = table.parent.as_ref().or(links[policy]);
    }

    // Parents go in now, so that a child inherits neither a variable nor `all`.
    let lineage = Lineage::of(count, |policy| links[policy].map(|link| link.target));
    let mut orphans = Vec::new();
    for &policy in &lineage.order {
        let Some(link) = links[policy] else { continue };
        let mut inherited = stacks[link.target].clone().unwrap_or_else(|| {
            orphans.push(policy);
            Stack { flawed: true, ..Stack::default() }
        });
        if let Some(own) = &mut stacks[policy] {
            inherited.overlay(own);
            *own = inherited;
        }
    }
    if lineage.order.len() < count {
        let mut sound = vec![false; count];
        lineage.order.iter().for_each(|&policy| sound[policy] = true);
        for (stack, sound) in stacks.iter_mut().zip(sound) {
            stack.iter_mut().for_each(|stack| stack.flawed |= !sound);
        }
    }

    for variable in &document.overrides {
        let Some(policy) = variable.policy else { continue };
        stacks[policy].get_or_insert_default().push(variable);
    }

    let ((all, except), mut left_out) = (all(document, all_of), vec![false; count]);
    for policy in except.iter().filter_map(|(name, _)| document.policy_names.find(name)) {
        left_out[policy] = true;
    }
    for (stack, _) in stacks.iter_mut().zip(left_out).filter(|&(_, is_left_out)| !is_left_out) {
        stack.iter_mut().for_each(|stack| stack.overlay(&all));
    }
    Layered { stacks, all, except, links, lineage, orphans }
}

/// An environment's `all` over those that it inherits, and the names that it leaves out.
pub(super) fn all(
    document: &Document,
    environment: Option<usize>,
) -> (Stack<'_>, &[(String, Span)]) {
    let owners: Vec<_> =
        document.ancestry(environment).map(|index| &document.environments[index]).collect();
    let mut all = Stack::default();
    owners.iter().rev().filter_map(|owner| owner.all.as_ref()).for_each(|layer| all.push(layer));
    (all, owners.iter().find_map(|owner| owner.except.as_deref()).unwrap_or_default())
}

impl<'d> Layered<'d> {
    /// The policy with this number, if the environment has it.
    pub(super) fn get(&self, policy: usize) -> Option<&Stack<'d>> {
        self.stacks[policy].as_ref()
    }

    /// Each policy that the environment has, with the number of its name.
    pub(super) fn iter(&self) -> impl Iterator<Item = (usize, &Stack<'d>)> {
        self.stacks.iter().enumerate().filter_map(|(index, stack)| Some((index, stack.as_ref()?)))
    }

    /// The same, with defaults applied. In a checked document, every policy resolves.
    pub(super) fn resolved(&self) -> impl Iterator<Item = (usize, &Stack<'d>, Policy)> {
        self.iter()
            .filter_map(|(index, stack)| Some((index, stack, stack.settings.resolve().ok()?)))
    }
}

impl<'d> Stack<'d> {
    /// The layer that set `key`.
    pub(super) fn winner(&self, key: Key) -> Option<&'d Layer> {
        self.winners[key as usize]
    }

    fn push(&mut self, layer: &'d Layer) {
        // Its values may be past their limits, and every heir would copy them.
        if layer.flawed {
            self.flawed = true;
            return;
        }
        for (setting, _) in &layer.settings {
            self.settings.put(setting.clone());
            self.winners[setting.key() as usize] = Some(layer);
        }
        self.allowed.extend(layer.allowed);
    }

    fn overlay(&mut self, upper: &Self) {
        self.settings.overlay(&upper.settings);
        for (winner, upper) in self.winners.iter_mut().zip(upper.winners) {
            *winner = upper.or(*winner);
        }
        self.allowed.extend(upper.allowed);
        self.flawed |= upper.flawed;
    }
}

#[cfg(test)]
mod tests {
    use backoff_core::__private::config::Entry;

    use super::*;
    use crate::document::LayerKind;

    #[test]
    fn a_flawed_layer_leaves_its_heirs_nothing_to_copy() {
        let text = format!("schedule(delays = [{}1s])", "1s, ".repeat(1000));
        let mut problems = Vec::new();
        let (settings, spans) =
            Settings::read(&Entry::parse_text(&text).unwrap(), &[], &mut problems);
        let flawed = !problems.is_empty();
        let layer = Layer { flawed, ..Layer::new(LayerKind::Table, &settings, spans) };

        let mut stack = Stack::default();
        stack.push(&layer);
        assert!(stack.flawed && !stack.settings.has(Key::Strategy));
    }
}
