//! The process's named policies.

mod all;
mod cell;
mod check;
pub(crate) mod generation;
pub(crate) mod held;
pub(crate) mod linked;
mod site;
mod stats;
mod unknown;

use std::collections::{BTreeMap, HashMap, HashSet};

pub(crate) use cell::{Cell, Follower, defaults_have_flags};
pub use check::{InstallError, Need, Warning, needs};
pub(crate) use generation::Override;
pub use site::{Attribute, Site};
pub use stats::{PolicyStats, Stats, stats};
pub use unknown::UnknownPolicy;

use self::all::All;
use crate::name::canonical_name;
use crate::policy::Policy;
use crate::settings::Settings;

/// A set of named policies, which [`install`](Self::install) makes the process's own.
///
/// `backoff-config` loads one from TOML. Names ignore ASCII case, and treat `-` as `_`.
///
/// ```
/// use backoff_core::{Policies, Policy, installed};
///
/// let db: Policy = r#"linear(base = "50ms"), max = 5"#.parse()?;
/// let mut policies = Policies::new();
/// policies.insert("orders-db", db.clone());
/// policies.install()?;
///
/// assert_eq!(installed("ORDERS_DB"), Some(db));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Policies {
    /// By canonical name, each with its name as written.
    by_name: HashMap<String, (String, Policy)>,
    over_defaults: Option<All>,
    /// Canonical names that other environments of the same file define. To go without one is this
    /// environment's choice, and no slip.
    defined_elsewhere: HashSet<String>,
}

impl Policies {
    /// An empty set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a policy, and returns the one that had its name.
    pub fn insert(&mut self, name: impl Into<String>, policy: Policy) -> Option<Policy> {
        let name = name.into();
        let replaced = self.by_name.insert(canonical_name(&name).into_owned(), (name, policy));
        replaced.map(|(_, policy)| policy)
    }

    /// The policy of this name.
    pub fn get(&self, name: &str) -> Option<&Policy> {
        self.by_name.get(&*canonical_name(name)).map(|(_, policy)| policy)
    }

    /// Each name and its policy, in the order of the names.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Policy)> {
        let sorted: BTreeMap<_, _> = self.by_name.iter().collect();
        sorted.into_values().map(|(name, policy)| (name.as_str(), policy))
    }

    /// The number of policies.
    pub fn len(&self) -> usize {
        self.by_name.len()
    }

    /// Whether there are no policies.
    pub fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }

    /// Replaces the process's named policies with these, in one step.
    ///
    /// A loop that is already running follows them from its next failure, and its count carries
    /// on. A budget and a breaker belong to their name, and keep their state. The warnings are also logged.
    ///
    /// # Errors
    ///
    /// If a `#[retry]` in this binary uses a name that is not in the set and has no inline
    /// default, or the set drops a name that is in use. Nothing is installed then.
    ///
    /// A name is in use if an attribute writes it, a consumer or an HTTP client has it, or any call
    /// has been made under it.
    pub fn install(self) -> Result<Vec<Warning>, InstallError> {
        self.install_with(InstallOptions::default())
    }

    /// Like [`install`](Self::install), but a missing name is a warning. Its calls run on their inline
    /// default, or the default policy. One that a consumer or an HTTP client has keeps its last settings.
    pub fn install_allowing_missing_names(self) -> Vec<Warning> {
        self.install_with(InstallOptions { allow_missing_names: true }).unwrap_or_default()
    }

    #[doc(hidden)]
    pub fn install_with(mut self, options: InstallOptions) -> Result<Vec<Warning>, InstallError> {
        let no_new_holds = held::exclude_new_holds();
        let warnings = check::names(&mut self, options)?;
        cell::swap(self.by_name, self.over_defaults);
        drop(no_new_holds);
        generation::advance();
        linked::all().iter().for_each(|site| _ = site.refresh());
        warnings.iter().for_each(|warning| crate::telemetry::warn(warning));
        Ok(warnings)
    }

    #[doc(hidden)]
    pub fn set_over_defaults<'n>(&mut self, all: Settings, except: impl Iterator<Item = &'n str>) {
        self.over_defaults = All::new(all, except);
    }

    #[doc(hidden)]
    pub fn set_defined_elsewhere<'n>(&mut self, names: impl Iterator<Item = &'n str>) {
        self.defined_elsewhere = names.map(|name| canonical_name(name).into_owned()).collect();
    }

    fn is_defined_elsewhere(&self, name: &str) -> bool {
        self.defined_elsewhere.contains(&*canonical_name(name))
    }

    fn over_default(&self, name: &str) -> Option<&Settings> {
        self.over_defaults.as_ref()?.over(name)
    }
}

impl<N: Into<String>> FromIterator<(N, Policy)> for Policies {
    fn from_iter<I: IntoIterator<Item = (N, Policy)>>(named: I) -> Self {
        let mut policies = Self::new();
        for (name, policy) in named {
            policies.insert(name, policy);
        }
        policies
    }
}

/// A copy of the policy that is installed under this name. It shares the name's budget.
pub fn installed(name: &str) -> Option<Policy> {
    Cell::find(name)?.policy().as_deref().cloned()
}

/// How strict an install is.
#[derive(Clone, Copy, Debug, Default)]
pub struct InstallOptions {
    /// Whether it is only a warning that a name in use has no policy.
    pub allow_missing_names: bool,
}
