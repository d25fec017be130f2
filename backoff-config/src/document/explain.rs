//! Says which layer gave each policy each of its settings.

use backoff_core::__private::config::{Key, Span};

use super::{Document, LayerKind, layering};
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
    /// Each policy of an environment, in the order of the file.
    pub fn explain(&self, environment: Option<&str>) -> Result<Vec<Explained>, Error> {
        let layered = layering::stack(self, self.find_environment(environment, None)?);
        let name_of = |index| self.policy_names.get(index).to_owned();
        let explained = layered.resolved().map(|(index, stack, policy)| {
            let origins = Key::ALL.iter().filter_map(|&key| {
                let layer = stack.winner(key)?;
                Some(Origin {
                    key,
                    text: layer.settings.text_of(key)?,
                    layer: layer.kind.clone(),
                    inherited_from: layer.policy.filter(|&owner| owner != index).map(name_of),
                    span: layer.span_of(key),
                })
            });
            Explained { name: name_of(index), policy, origins: origins.collect() }
        });
        Ok(explained.collect())
    }

    /// The line and column at which a span of the file starts. It reads the file up to there.
    pub fn line_and_column(&self, span: &Span) -> (usize, usize) {
        let position = Cursor::new(&self.text).advance_to(span.clone());
        (position.line, position.column)
    }
}
