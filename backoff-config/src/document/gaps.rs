//! Finds the environments that a running program could not switch to, for want of a name that it needs.

use std::collections::HashSet;

use backoff_core::__private::config::{Need, quoted};

use super::{Document, Layer};
use crate::Warning;

impl Document {
    /// A warning for each environment that lacks any of these names.
    pub(crate) fn gaps(&self, needs: &[Need]) -> Vec<Warning> {
        let numbers: Vec<_> = needs.iter().map(|need| self.policy_names.find(&need.name)).collect();
        let needed: HashSet<_> = numbers.iter().flatten().copied().collect();
        let defined_in = |layers: &[Layer]| -> HashSet<_> {
            layers.iter().filter_map(|layer| layer.policy).filter(|n| needed.contains(n)).collect()
        };
        let everywhere = &defined_in(&self.tables) | &defined_in(&self.overrides);
        let added: Vec<_> = self.environments.iter().map(|own| defined_in(&own.tables)).collect();

        let gap = |(index, environment): (usize, &str)| {
            let is_defined = |policy: usize| {
                everywhere.contains(&policy)
                    || self.ancestry(Some(index)).any(|from| added[from].contains(&policy))
            };
            let lacking = needs.iter().zip(&numbers).filter(|(_, n)| !n.is_some_and(is_defined));
            let lacking: Vec<_> = lacking
                .map(|(need, _)| format!("{}, which `{}` uses", quoted(&need.name), need.function))
                .collect();
            (!lacking.is_empty()).then(|| {
                Warning::new(format!(
                    "the environment {} cannot be put in force, since it lacks the policy {}",
                    quoted(environment),
                    lacking.join(", and "),
                ))
            })
        };
        self.environments().enumerate().filter_map(gap).collect()
    }
}
