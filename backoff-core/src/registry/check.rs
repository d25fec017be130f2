//! Compares a set of policies with the names that this process uses.

use std::collections::BTreeMap;
use std::fmt;

use super::{Attribute, Cell, Policies, cell, held, installed, linked};
use crate::name::canonical_name;
use crate::settings::suggest::{nearest, quoted};

/// Finding the nearest name takes a look at every other, so only this many findings get that advice.
const MOST_ADVISED: usize = 100;

/// How strict an install is.
#[derive(Clone, Copy, Debug, Default)]
pub struct InstallOptions {
    /// Whether it is only a warning that a name in use has no policy.
    pub allow_missing_names: bool,
}

/// Something in an installed set that works, but perhaps not as its author meant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning(String);

impl Warning {
    #[doc(hidden)]
    pub fn new(message: String) -> Self {
        Self(message)
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A set of policies lacks names that are in use. Its text has a line for each user.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InstallError(Vec<String>);

impl fmt::Display for InstallError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("\n"))
    }
}

impl std::error::Error for InstallError {}

/// A name without which an install is refused, and a function that uses it.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Need {
    pub name: String,
    pub function: &'static str,
}

/// The names that every environment must have, each once, in order.
pub fn needs() -> Vec<Need> {
    let attributes = linked::all().iter().map(|site| &site.attribute);
    let written =
        attributes.filter(|attribute| attribute.settings.is_none()).filter_map(|attribute| {
            Some(Need { name: attribute.name?.into(), function: attribute.function })
        });
    let mut needs: Vec<_> = written.chain(running().into_iter().map(|(need, _)| need)).collect();
    needs.sort_by_cached_key(|need| (canonical_name(&need.name).into_owned(), need.function));
    needs.dedup_by_key(|need| canonical_name(&need.name).into_owned());
    needs
}

/// How a name came into use while the process ran.
#[derive(Clone, Copy)]
enum Use {
    /// A call has chosen it, and there may be no more of them.
    Called,
    /// A consumer or an HTTP client has it now, and could not go on without it.
    Held,
}

/// The installed names that have come into use while the process ran, each once, in order.
fn running() -> Vec<(Need, Use)> {
    let called = cell::all().into_iter().filter_map(|cell| {
        Some((Need { name: cell.written().into(), function: cell.caller()? }, Use::Called))
    });
    let held = held::all()
        .into_iter()
        .map(|held| (Need { name: held.name.clone(), function: held.function }, Use::Held));
    let by_name: BTreeMap<_, _> = called
        .chain(held)
        .filter(|(need, _)| is_installed(&need.name))
        .map(|used| (canonical_name(&used.0.name).into_owned(), used))
        .collect();
    by_name.into_values().collect()
}

fn is_installed(name: &str) -> bool {
    Cell::find(name).is_some_and(Cell::is_installed)
}

/// Where missing names are allowed, this adds to `policies` those that are held.
pub(super) fn names(
    policies: &mut Policies,
    options: InstallOptions,
) -> Result<Vec<Warning>, InstallError> {
    let mut findings = Findings { options, warnings: Vec::new(), errors: Vec::new() };
    for (Need { name, function }, how) in running() {
        if policies.get(&name).is_some() {
            continue;
        }
        let found = format!("{}, which is no longer defined", uses(function, &name));
        match how {
            Use::Called => findings.missing(policies, &name, found, "the default policy applies"),
            Use::Held => {
                findings.missing(policies, &name, found, "it keeps its last settings");
                if let Some(last) = installed(&name).filter(|_| options.allow_missing_names) {
                    policies.insert(name, last);
                }
            }
        }
    }
    let mut sites = linked::all().to_vec();
    sites.sort_by_key(|site| (site.attribute.function, site.attribute.name));
    for site in sites {
        let Attribute { function, name: Some(name), settings, kind, .. } = site.attribute else {
            continue;
        };
        let (uses, policy) = (uses(function, name), policies.get(name));
        if policy.is_none() {
            let inline_applies = "its inline default applies";
            if settings.is_none() {
                let lacks =
                    if options.allow_missing_names { "" } else { " and has no inline default" };
                let found = format!("{uses}, which is not defined{lacks}");
                findings.missing(policies, name, found, "the default policy applies");
            } else if is_installed(name) && !policies.is_defined_elsewhere(name) {
                let found = format!("{uses}, which is no longer defined");
                findings.missing(policies, name, found, inline_applies);
            } else {
                let advice = findings.advice(policies, name);
                let found = format!("{uses}, which is not defined, so {inline_applies}{advice}");
                findings.warnings.push(found);
            }
            // Loading a file cannot find this, since the default is in the binary.
            let layered = policies.over_default(name).map(|all| site.inline_under(all).resolve());
            if let Some(Err(problem)) = layered {
                findings.warnings.push(format!("{uses}, with `all` over its default: {problem}"));
            }
        }
        let timeout = match policy {
            Some(policy) => policy.timeout,
            None => policies.over_default(name).and_then(|all| all.timeout),
        };
        if timeout.flatten().is_some() && !kind.can_time_out() {
            findings.warnings.push(format!(
                "{uses}, whose `timeout` cannot interrupt a blocking function; set a timeout on the \
                 call inside it"
            ));
        }
    }
    if !findings.errors.is_empty() {
        return Err(InstallError(findings.errors));
    }
    Ok(findings.warnings.into_iter().map(Warning).collect())
}

fn uses(function: &str, name: &str) -> String {
    format!("`{function}` uses the policy {}", quoted(name))
}

struct Findings {
    options: InstallOptions,
    warnings: Vec<String>,
    errors: Vec<String>,
}

impl Findings {
    /// An error or, where missing names are allowed, a warning that says what happens `instead`.
    fn missing(&mut self, policies: &Policies, name: &str, found: String, instead: &str) {
        let advice = self.advice(policies, name);
        match self.options.allow_missing_names {
            true => self.warnings.push(format!("{found}, so {instead}{advice}")),
            false => self.errors.push(format!("{found}{advice}")),
        }
    }

    fn advice(&self, policies: &Policies, name: &str) -> String {
        let names = policies.by_name.values().map(|(name, _)| name.as_str());
        let is_advised = self.warnings.len() + self.errors.len() < MOST_ADVISED;
        let nearest = is_advised.then(|| nearest(name, names)).flatten();
        nearest.map_or(String::new(), |nearest| format!("; did you mean {}?", quoted(nearest)))
    }
}
