//! A file and its variables, validated for every environment. Nothing here does I/O.
//!
//! The stages are `tree` (TOML to core's neutral tree), `outline` (the tree to named tables),
//! `tables` (each table to a layer), `overrides` (variables to layers) and `check`, which stacks the
//! layers of every environment through `layering`. What a key means is core's business alone.

mod check;
mod explain;
mod findings;
mod layering;
mod lineage;
mod misplaced;
mod names;
mod outline;
mod overrides;
mod strays;
mod tables;
mod tree;

use std::sync::Arc;

use backoff_core::__private::config::{Key, Settings, Span, did_you_mean, quoted};
pub use explain::{Explained, Origin};

use self::findings::Findings;
use self::names::Names;
use self::outline::Outline;
use crate::variables::Variable;
use crate::{Error, Policies, Warning};

/// The policies of a file in all of its environments, known to be valid.
#[derive(Debug)]
pub struct Document {
    source: Arc<str>,
    text: Arc<str>,
    policy_names: Names,
    environment_names: Names,
    /// The tables under `[policies]`.
    tables: Vec<Layer>,
    environments: Vec<Environment>,
    overrides: Vec<Layer>,
    warnings: Vec<Warning>,
}

/// Where a layer was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LayerKind {
    /// A table under `[policies]`.
    Table,
    /// A policy's table in this environment.
    Environment(Arc<str>),
    /// The variable of this name.
    Variable(Arc<str>),
    /// The `all` of this environment.
    All(Arc<str>),
}

impl Document {
    /// The names of the environments, in the order of the file.
    pub fn environments(&self) -> impl Iterator<Item = &str> {
        self.environment_names.iter()
    }

    /// What is doubtful about the names in environments and variables.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// The file's contents, which spans refer to.
    pub fn text(&self) -> &Arc<str> {
        &self.text
    }

    /// `in_use` are the names of policies that this binary's attributes use.
    pub(crate) fn parse(
        source: &Arc<str>,
        text: Arc<str>,
        variables: &[Variable],
        in_use: &[&str],
    ) -> Result<Self, Error> {
        let mut findings = Findings::new(source, &text);
        let entries = tree::parse(&text, &mut findings);
        if entries.is_empty() && findings.is_empty() {
            let message = "the file is empty; if you mean to have no policies, write `[policies]`";
            return Err(Error::unplaced(source, message));
        }
        let outline = Outline::read(&text, entries, &mut findings)?;
        let warnings = strays::check(&outline, in_use, &mut findings);
        let mut document = Self { warnings, ..tables::read(source, &text, outline, &mut findings) };
        overrides::read(&mut document, variables, in_use, &mut findings);
        if !findings.has_bad_syntax() {
            check::every_environment(&document, &mut findings);
        }
        findings.finish().map(|()| document)
    }

    pub(crate) fn source(&self) -> &Arc<str> {
        &self.source
    }

    /// The index of an environment. `chosen_by` is the variable that gave the name, if one did.
    pub(crate) fn find_environment(
        &self,
        name: Option<&str>,
        chosen_by: Option<&str>,
    ) -> Result<Option<usize>, Error> {
        let Some(name) = name else { return Ok(None) };
        self.environment_names.find(name).map(Some).ok_or_else(|| {
            let by = chosen_by.map_or(String::new(), |variable| format!(", chosen by {variable},"));
            let advice = did_you_mean(name, &self.environments().collect::<Vec<_>>());
            let message = format!("the environment {}{by} is not declared; {advice}", quoted(name));
            Error::unplaced(&self.source, message)
        })
    }

    pub(crate) fn environment_name(&self, index: usize) -> &str {
        self.environment_names.get(index)
    }

    pub(crate) fn policies(&self, environment: Option<usize>) -> Policies {
        let layered = layering::stack(self, environment);
        let mut policies: Policies = layered
            .resolved()
            .map(|(index, _, policy)| (self.policy_names.get(index), policy))
            .collect();
        policies.set_over_defaults(layered.all.settings);
        policies
    }
}

#[derive(Debug, Default)]
struct Environment {
    parent: Option<Link>,
    /// Its `extends` names nothing, so what it holds cannot be judged.
    orphaned: bool,
    tables: Vec<Layer>,
    all: Option<Layer>,
}

/// What one table or variable says.
#[derive(Debug)]
struct Layer {
    kind: LayerKind,
    /// The policy that it is about; `None` for an `all`.
    policy: Option<usize>,
    parent: Option<Link>,
    settings: Settings,
    /// Where each setting was written: in the file, or in the variable's value.
    spans: Vec<(Key, Span)>,
    /// A mistake in it has been reported, so a setting that seems to be missing may not be.
    flawed: bool,
}

impl Layer {
    fn span_of(&self, key: Key) -> Span {
        self.spans.iter().find(|(other, _)| *other == key).map_or(0..0, |(_, span)| span.clone())
    }
}

/// An `extends`.
#[derive(Debug)]
struct Link {
    target: usize,
    span: Span,
}
