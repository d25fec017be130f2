//! Says which layer gave each policy each of its settings.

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

/// What an environment's own `all` changes.
#[derive(Debug)]
pub struct BeforeAll {
    /// Where the `all` is written.
    pub span: Span,
    /// The warnings that it silences.
    pub allowed: Allowed,
    /// Each policy as it would be without it, in the order of [`Document::explain`]. `None` is a
    /// policy that would not be valid.
    pub policies: Vec<Option<Policy>>,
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

    /// `None` unless the environment has an `all` of its own.
    pub fn before_all(&self, environment: &str) -> Option<BeforeAll> {
        let index = self.environment_names.find(environment)?;
        let all = self.environments[index].all.as_ref()?;
        let layered = layering::stack_under(self, Some(index), self.ancestry(Some(index)).nth(1));
        let policies = layered.iter().map(|(_, stack)| stack.settings.resolve().ok()).collect();
        Some(BeforeAll { span: all.name_span.clone(), allowed: all.allowed, policies })
    }

    /// The line and column at which a span of the file starts. It reads the file up to there.
    pub fn line_and_column(&self, span: &Span) -> (usize, usize) {
        let position = Cursor::new(&self.text).advance_to(span.clone());
        (position.line, position.column)
    }
}
