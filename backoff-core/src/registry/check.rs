//! Compares a set of policies with the names that this binary's attributes use.

use std::fmt;

use super::{Attribute, InstallOptions, Policies, held, installed, linked};
use crate::name::canonical_name;
use crate::settings::suggest::{nearest, quoted};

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

/// A set of policies lacks names that `#[retry]` uses. Its text has a line for each function.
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

/// The names that the next set of policies must have, each once, in order.
pub fn needs() -> Vec<Need> {
    let attributes = linked::all().iter().map(|site| &site.attribute);
    let written =
        attributes.filter(|attribute| attribute.settings.is_none()).filter_map(|attribute| {
            Some(Need { name: attribute.name?.into(), function: attribute.function })
        });
    let held = held::all().into_iter().filter(|held| installed(&held.name).is_some());
    let held = held.map(|held| Need { name: held.name.clone(), function: held.function });
    let mut needs: Vec<_> = written.chain(held).collect();
    needs.sort_by_cached_key(|need| (canonical_name(&need.name).into_owned(), need.function));
    needs.dedup_by_key(|need| canonical_name(&need.name).into_owned());
    needs
}

pub(super) fn names(
    policies: &Policies,
    options: InstallOptions,
) -> Result<Vec<Warning>, InstallError> {
    let mut sites = linked::all().to_vec();
    sites.sort_by_key(|site| (site.attribute.function, site.attribute.name));

    let (mut warnings, mut missing) = (Vec::new(), Vec::new());
    for site in sites {
        let Attribute { function, name: Some(name), settings, kind, can_be_refused, .. } =
            site.attribute
        else {
            continue;
        };
        let uses = format!("`{function}` uses the policy {}", quoted(name));
        let policy = policies.get(name);
        if policy.is_none() {
            let names = policies.by_name.values().map(|(name, _)| name.as_str());
            let advice = nearest(name, names)
                .map_or(String::new(), |near| format!("; did you mean {}?", quoted(near)));
            let undefined = format!("{uses}, which is not defined");
            match settings {
                Some(_) => {
                    warnings.push(format!("{undefined}, so its inline default applies{advice}"))
                }
                None if options.allow_missing_names => {
                    warnings.push(format!("{undefined}, so the default policy applies{advice}"));
                }
                None => missing.push(format!("{undefined} and has no inline default{advice}")),
            }
            // Loading a file cannot find this, since the default is in the binary.
            let layered = policies.over_default(name).map(|all| site.inline_under(all).resolve());
            if let Some(Err(problem)) = layered {
                warnings.push(format!("{uses}, with `all` over its default: {problem}"));
            }
        }
        let timeout = match policy {
            Some(policy) => policy.timeout,
            None => policies.over_default(name).and_then(|all| all.timeout),
        };
        if timeout.flatten().is_some() && !kind.can_time_out() {
            warnings.push(format!(
                "{uses}, whose `timeout` it cannot honour: that needs an async function with \
                 `timeout` or `on_timeout` in its attribute"
            ));
        }
        let breaker = match policy {
            Some(policy) => policy.breaker,
            None => policies.over_default(name).and_then(|all| all.breaker?),
        };
        if breaker.is_some() && !can_be_refused {
            warnings.push(format!(
                "{uses}, whose breaker cannot refuse it, so a call that can wait no longer makes \
                 one last attempt; add `on_open` to its attribute"
            ));
        }
    }
    for held in held::all() {
        if policies.get(&held.name).is_none() && installed(&held.name).is_some() {
            let (function, name) = (held.function, quoted(&held.name));
            let found = if options.allow_missing_names { &mut warnings } else { &mut missing };
            found.push(format!("`{function}` uses the policy {name}, which is no longer defined"));
        }
    }
    if !missing.is_empty() {
        return Err(InstallError(missing));
    }
    Ok(warnings.into_iter().map(Warning).collect())
}
