//! A file and its variables, validated for every environment. Nothing here does I/O.
//!
//! The stages are `tree` (TOML to core's neutral tree), `outline` (the tree to named tables),
//! `tables` (each table to a layer), `overrides` (variables to layers), `slips` and `doubts` (errors
//! and warnings about names) and `check`, which stacks the layers of every environment through
//! `layering`. What a setting means is core's business alone.

mod allow;
mod check;
mod contents;
mod doubts;
mod explain;
mod file;
mod findings;
mod gaps;
mod layering;
mod lineage;
mod losses;
mod misplaced;
mod names;
mod outline;
mod overrides;
mod revision;
mod slips;
mod tables;
mod tree;

use std::sync::Arc;

pub use allow::{Allowed, WarningName};
use backoff_core::__private::config::{Key, Setting, Settings, Span, did_you_mean, quoted};
pub use doubts::Doubt;
pub use explain::{BeforeAll, Explained, Origin};

use self::doubts::Doubts;
use self::file::File;
use self::findings::Findings;
use self::names::Names;
use self::outline::Outline;
use crate::limits::MAX_ANCESTORS;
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
    doubts: Doubts,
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

    /// What is doubtful about the names in the file and the variables.
    pub fn doubts(&self) -> &[Doubt] {
        &self.doubts.0
    }

    /// The doubts that say that something has no effect on a running program.
    pub fn warnings(&self) -> impl Iterator<Item = Warning> {
        use WarningName::{SpecialName, UnknownAllow};
        let doubts = self.doubts().iter();
        let harmful = doubts.filter(|doubt| !matches!(doubt.name, SpecialName | UnknownAllow));
        harmful.map(|doubt| Warning::new(doubt.message.clone()))
    }

    /// The environment that this one's `switch_to` names.
    pub fn switched_to(&self, environment: &str) -> Option<&str> {
        let switch =
            self.environments[self.environment_names.find(environment)?].switch.as_ref()?;
        Some(self.environment_name(switch.target))
    }

    /// The file's contents, which spans refer to.
    pub fn text(&self) -> &Arc<str> {
        &self.text
    }

    /// `table` is the path of the table that holds ours, and `in_use` are the names of policies that
    /// this binary's attributes use.
    pub(crate) fn parse(
        source: &Arc<str>,
        text: Arc<str>,
        table: &[String],
        variables: &[Variable],
        in_use: &[&str],
    ) -> Result<Self, Error> {
        let file = File { text: &text, table };
        let mut findings = Findings::new(source, file);
        let entries = tree::parse(&mut findings)?;
        if entries.is_empty() && findings.count() == 0 {
            let (what, header) =
                (if table.is_empty() { "file" } else { "table" }, file.header(&["policies"]));
            let message =
                format!("the {what} is empty; if you mean to have no policies, write {header}");
            return Err(Error::unplaced(source, message));
        }
        let outline = Outline::read(entries, &mut findings)?;
        let mut document = tables::read(source, &text, outline, &mut findings);
        overrides::read(&mut document, variables, in_use, &mut findings);
        slips::refuse(&document, in_use, &mut findings);
        doubts::find(&mut document, in_use);
        if !findings.has_bad_syntax() && !findings.is_full() {
            check::every_environment(&document, &mut findings);
        }
        findings.finish().map(|()| document)
    }

    pub(crate) fn source(&self) -> &Arc<str> {
        &self.source
    }

    /// Whether any environment or variable defines the policy.
    pub(crate) fn has_policy(&self, name: &str) -> bool {
        self.policy_names.find(name).is_some()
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

    /// The environment whose policies a process in this one gets.
    pub(crate) fn in_force(&self, chosen: Option<usize>) -> Option<usize> {
        let switch = self.environments[chosen?].switch.as_ref();
        switch.map(|link| link.target).or(chosen)
    }

    /// The policies that a process in this environment gets.
    pub(crate) fn policies(&self, chosen: Option<usize>) -> Policies {
        let layered = layering::stack(self, self.in_force(chosen));
        let mut policies: Policies = layered
            .resolved()
            .map(|(index, _, policy)| (self.policy_names.get(index), policy))
            .collect();
        let except = layered.except.iter().map(|(name, _)| name.as_str());
        policies.set_over_defaults(layered.all.settings, except);
        policies
    }

    /// What the `all` of an environment allows, with those that it inherits.
    fn allowed_in(&self, environment: usize) -> Allowed {
        let mut allowed = Allowed::default();
        let alls = self
            .ancestry(Some(environment))
            .filter_map(|index| self.environments[index].all.as_ref());
        alls.for_each(|all| allowed.extend(all.allowed));
        allowed
    }

    /// An environment, its parent, and so on. A cycle is cut short.
    fn ancestry(&self, environment: Option<usize>) -> impl Iterator<Item = usize> {
        let parent = |&index: &usize| Some(self.environments[index].parent.as_ref()?.target);
        std::iter::successors(environment, parent).take(MAX_ANCESTORS + 1)
    }

    /// Every policy's tables, in every environment.
    fn all_tables(&self) -> impl Iterator<Item = &Layer> {
        self.tables.iter().chain(self.environments.iter().flat_map(|own| &own.tables))
    }
}

#[derive(Debug)]
struct Environment {
    name_span: Span,
    parent: Option<Link>,
    /// Its `extends` names nothing, so what it holds cannot be judged.
    orphaned: bool,
    switch: Option<Link>,
    tables: Vec<Layer>,
    all: Option<Layer>,
    /// The names in the `except` of its `all`, which need not be in the file.
    except: Option<Vec<(String, Span)>>,
}

/// What one table or variable says. A file can have a million, so it holds only what was written.
#[derive(Debug)]
struct Layer {
    kind: LayerKind,
    /// The policy that it is about; `None` for an `all`.
    policy: Option<usize>,
    name_span: Span,
    parent: Option<Link>,
    /// Each with where it was written: in the file, or in the variable's value.
    settings: Box<[(Setting, Span)]>,
    allowed: Allowed,
    /// A mistake in it has been reported, so a setting that seems to be missing may not be.
    flawed: bool,
}

impl Layer {
    fn new(kind: LayerKind, settings: &Settings, spans: Vec<(Key, Span)>) -> Self {
        let mut written = Vec::with_capacity(spans.len());
        written
            .extend(spans.into_iter().filter_map(|(key, span)| Some((settings.get(key)?, span))));
        Self {
            kind,
            policy: None,
            name_span: 0..0,
            parent: None,
            settings: written.into(),
            allowed: Allowed::default(),
            flawed: false,
        }
    }

    fn span_of(&self, key: Key) -> Span {
        let written = self.settings.iter().find(|(setting, _)| setting.key() == key);
        written.map_or(0..0, |(_, span)| span.clone())
    }
}

/// An `extends` or a `switch_to`.
#[derive(Debug)]
struct Link {
    target: usize,
    span: Span,
}
