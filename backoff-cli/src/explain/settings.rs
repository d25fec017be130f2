//! A policy's settings, each with the layer that set it.

use backoff_config::__private::{Document, Explained, LayerKind};
use backoff_core::__private::cli::{Entry, Key, Settings, quoted};
use backoff_core::Policy;
use serde::Serialize;

#[derive(Default, Serialize)]
pub(super) struct Setting {
    key: &'static str,
    /// In the text form.
    pub(super) text: String,
    layer: Layer,
    file: Option<String>,
    line: Option<usize>,
    environment: Option<String>,
    variable: Option<String>,
    inherited_from: Option<String>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "snake_case")]
enum Layer {
    #[default]
    Default,
    Argument,
    Table,
    Environment,
    Variable,
    All,
}

pub(super) fn of_argument(text: &str, policy: &Policy) -> Vec<Setting> {
    let entries = Entry::parse_text(text).unwrap_or_default();
    let written = Settings::read_whole(&entries, &[]).unwrap_or_default();
    with_defaults(policy, |key| {
        Some(Setting { text: written.text_of(key)?, layer: Layer::Argument, ..Setting::default() })
    })
}

pub(super) fn of_named(explained: &Explained, document: &Document, file: &str) -> Vec<Setting> {
    with_defaults(&explained.policy, |key| {
        let origin = explained.origins.iter().find(|it| it.key == key)?;
        let (layer, environment, variable) = match &origin.layer {
            LayerKind::Table => (Layer::Table, None, None),
            LayerKind::Environment(name) => (Layer::Environment, Some(name.to_string()), None),
            LayerKind::All(name) => (Layer::All, Some(name.to_string()), None),
            LayerKind::Variable(name) => (Layer::Variable, None, Some(name.to_string())),
        };
        Some(Setting {
            key: key.name(),
            text: origin.text.clone(),
            layer,
            file: variable.is_none().then(|| file.into()),
            line: variable.is_none().then(|| document.line_and_column(&origin.span).0),
            environment,
            variable,
            inherited_from: origin.inherited_from.clone(),
        })
    })
}

impl Setting {
    /// Where it came from, in words.
    pub(super) fn origin(&self) -> String {
        let environment = quoted(self.environment.as_deref().unwrap_or_default());
        let layer = match self.layer {
            Layer::Default => Some("default".into()),
            Layer::Argument => Some("the command line".into()),
            Layer::Table => None,
            Layer::Environment => Some(format!("environment {environment}")),
            Layer::All => Some(format!("`all` of environment {environment}")),
            Layer::Variable => self.variable.as_ref().map(|name| format!("variable {name}")),
        };
        let place = self.file.as_ref().zip(self.line).map(|(file, line)| format!("{file}:{line}"));
        let parent =
            self.inherited_from.as_ref().map(|it| format!("inherited from {}", quoted(it)));
        [place, layer, parent].into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}

fn with_defaults(policy: &Policy, written: impl Fn(Key) -> Option<Setting>) -> Vec<Setting> {
    let effective = Settings::of(policy);
    let setting = |&key: &Key| {
        // `decorrelated` ignores a jitter from another layer.
        let ignored =
            |it: &Setting| key == Key::Jitter && !effective.has(key) && !it.text.ends_with("false");
        let default = || Some(Setting { text: effective.text_of(key)?, ..Setting::default() });
        let setting = written(key).filter(|it| !ignored(it)).or_else(default)?;
        Some(Setting { key: key.name(), ..setting })
    };
    Key::ALL.iter().filter_map(setting).collect()
}
