//! The process's named policies.

mod check;
mod eager;
pub(crate) mod held;
pub(crate) mod sites;

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use arc_swap::{ArcSwapOption, Guard};
pub use check::{InstallError, Warning};
pub(crate) use eager::may_be_eager;

use crate::Policy;
use crate::machine::Bucket;
use crate::name::canonical_name;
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
    /// An environment's `all`, for the names that are not in this set. Those in it have it already.
    over_defaults: Option<Settings>,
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
    /// on. A budget belongs to its name, and keeps its tokens. The warnings are also logged.
    ///
    /// # Errors
    ///
    /// If a `#[retry]` in this binary uses a name that is not in the set and has no inline
    /// default, or the set drops a name that a message consumer is using. Nothing is installed then.
    pub fn install(self) -> Result<Vec<Warning>, InstallError> {
        self.install_with(InstallOptions::default())
    }

    /// Like [`install`](Self::install), but a missing name is a warning, and runs on the default policy.
    pub fn install_allowing_missing_names(self) -> Vec<Warning> {
        self.install_with(InstallOptions { allow_missing_names: true }).unwrap_or_default()
    }

    #[doc(hidden)]
    pub fn install_with(mut self, options: InstallOptions) -> Result<Vec<Warning>, InstallError> {
        let warnings = check::names(&self, options)?;
        for (name, (_, policy)) in &mut self.by_name {
            if let Some(bucket) = &mut policy.bucket.0 {
                *bucket = bucket_of(name);
            }
        }
        eager::flag_and_store(self, |policies| INSTALLED.store(Some(Arc::new(policies))));
        invalidate();
        sites::all().iter().for_each(|site| site.prepare());
        warnings.iter().for_each(|warning| crate::telemetry::warn(warning));
        Ok(warnings)
    }

    #[doc(hidden)]
    pub fn set_over_defaults(&mut self, all: Settings) {
        self.over_defaults = Some(all).filter(|all| *all != Settings::default());
    }

    pub(crate) fn over_defaults(&self) -> Option<&Settings> {
        self.over_defaults.as_ref()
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
    current().as_ref()?.get(name).cloned()
}

/// How strict an install is.
#[derive(Clone, Copy, Debug, Default)]
pub struct InstallOptions {
    /// Whether a name with no policy and no inline default is only a warning.
    pub allow_missing_names: bool,
}

static INSTALLED: ArcSwapOption<Policies> = ArcSwapOption::const_empty();
static GENERATION: AtomicUsize = AtomicUsize::new(0);

/// The installed set. The guard must not be held across an await.
pub(crate) fn current() -> Guard<Option<Arc<Policies>>> {
    INSTALLED.load()
}

/// A number that changes after anything that can change a name's policy. It starts at zero.
#[inline]
pub(crate) fn generation() -> usize {
    GENERATION.load(Ordering::Acquire)
}

/// Makes every call site look at its policy again.
pub(crate) fn invalidate() {
    GENERATION.fetch_add(1, Ordering::AcqRel);
}

/// The bucket of a name, which outlives any set of policies.
pub(crate) fn bucket_of(name: &str) -> Arc<Bucket> {
    static BUCKETS: Mutex<BTreeMap<String, Arc<Bucket>>> = Mutex::new(BTreeMap::new());
    let mut buckets = BUCKETS.lock().unwrap_or_else(PoisonError::into_inner);
    Arc::clone(buckets.entry(canonical_name(name).into_owned()).or_default())
}
