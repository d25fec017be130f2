//! Says which layer gave each policy each of its settings.

use std::collections::HashSet;

use backoff_core::__private::config::{Key, Span};

use super::{Allowed, Document, LayerKind, layering};
use crate::error::Cursor;
use crate::{Error, Policy};

/// A policy in one environment, and where its settings came from.
#[derive(Clone, Debug)]
pub struct Explained {
    /// Its name, as it is first spelt.
    pub name: String,
    /// The policy, with defaults applied.
    pub policy: Policy,
    /// The settings that some layer writes, in the order of the text form. The rest are defaults.
    pub origins: Vec<Origin>,
    /// The warnings that its layers silence.
    pub allowed: Allowed,
}

/// What the `all` of an environment is to be compared with.
#[derive(Debug)]
pub struct BeforeAll {
    /// Where the nearest `all` is written.
    pub span: Span,
    /// The warnings that it silences.
    pub allowed: Allowed,
    /// For each policy, in the order of [`Document::explain`]: what it is without the environment's
    /// own `all`, if there is one, and with no `all`, if it has a table in the environment.
    pub policies: Vec<Vec<Policy>>,
}

/// Where the winning value of one setting was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    /// The setting.
    pub key: Key,
    /// The setting and its value, in the text form.
    pub text: String,
    /// The layer that wrote it.
    pub layer: LayerKind,
    /// The ancestor that the layer belongs to, if the setting came through `extends`.
    pub inherited_from: Option<String>,
    /// The key's bytes in the file, or for a variable in its value.
    pub span: Span,
}

impl Document {
    /// Each policy of an environment, in the order of the file. Its `switch_to` is not followed.
    pub fn explain(&self, environment: Option<&str>) -> Result<Vec<Explained>, Error> {
        let layered = layering::stack(self, self.find_environment(environment, None)?);
        let name_of = |index| self.policy_names.get(index).to_owned();
        let explained = layered.resolved().map(|(index, stack, policy)| {
            let origins = Key::ALL.iter().filter_map(|&key| {
                let layer = stack.winner(key)?;
                Some(Origin {
                    key,
                    text: stack.settings.text_of(key)?,
                    layer: layer.kind.clone(),
                    inherited_from: layer.policy.filter(|&owner| owner != index).map(name_of),
                    span: layer.span_of(key),
                })
            });
            Explained {
                name: name_of(index),
                policy,
                origins: origins.collect(),
                allowed: stack.allowed,
            }
        });
        Ok(explained.collect())
    }

    /// The same for the policies that a process in the environment gets, which follow its `switch_to`.
    pub fn explain_in_force(&self, chosen: Option<&str>) -> Result<Vec<Explained>, Error> {
        self.explain(chosen.and_then(|name| self.switched_to(name)).or(chosen))
    }

    /// `None` if the environment has no `all`, and inherits none.
    pub fn before_all(&self, environment: &str) -> Option<BeforeAll> {
        let index = self.environment_names.find(environment)?;
        let own = &self.environments[index];
        let all =
            self.ancestry(Some(index)).find_map(|from| self.environments[from].all.as_ref())?;
        let changed: HashSet<_> = own.tables.iter().filter_map(|table| table.policy).collect();
        let [inherited, bare] = [self.ancestry(Some(index)).nth(1), None]
            .map(|all_of| layering::stack_under(self, Some(index), all_of));
        let policies = inherited.iter().zip(bare.iter()).map(|((policy, inherited), (_, bare))| {
            let stacks =
                [own.all.is_some().then_some(inherited), changed.contains(&policy).then_some(bare)];
            let mut policies: Vec<_> = stacks
                .into_iter()
                .flatten()
                .filter_map(|stack| stack.settings.resolve().ok())
                .collect();
            policies.shrink_to_fit();
            policies
        });
        let (span, allowed) = (all.name_span.clone(), self.allowed_in(index));
        Some(BeforeAll { span, allowed, policies: policies.collect() })
    }

    /// Where the value of the environment's `switch_to` is written.
    pub fn switch_span(&self, environment: &str) -> Option<Span> {
        let switch =
            self.environments[self.environment_names.find(environment)?].switch.as_ref()?;
        Some(switch.span.clone())
    }

    /// The line and column at which a span of the file starts. It reads the file up to there.
    pub fn line_and_column(&self, span: &Span) -> (usize, usize) {
        let position = Cursor::new(&self.text).advance_to(span.clone());
        (position.line, position.column)
    }
}
