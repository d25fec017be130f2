//! A set of named policies.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::all::All;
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
    pub(super) by_name: HashMap<String, (String, Policy)>,
    pub(super) over_defaults: Option<All>,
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

    #[doc(hidden)]
    pub fn set_over_defaults<'n>(&mut self, all: Settings, except: impl Iterator<Item = &'n str>) {
        self.over_defaults = All::new(all, except);
    }

    #[doc(hidden)]
    pub fn set_defined_elsewhere<'n>(&mut self, names: impl Iterator<Item = &'n str>) {
        self.defined_elsewhere = names.map(|name| canonical_name(name).into_owned()).collect();
    }

    pub(super) fn is_defined_elsewhere(&self, name: &str) -> bool {
        self.defined_elsewhere.contains(&*canonical_name(name))
    }

    pub(super) fn over_default(&self, name: &str) -> Option<&Settings> {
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
