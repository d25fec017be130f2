//! Support for testing code that retries.
//!
//! Inside a [`Scope`] no call waits. The waits are recorded instead, and count toward a
//! `deadline`, or a `Caller`'s, as if they had passed. The scope can stand in for named policies,
//! and it has budgets, breakers and throttles of its own, so tests that run in parallel do not disturb each other.
//!
//! ```
//! use backoff_core::{retry, testing::Scope};
//! use std::time::Duration;
//!
//! let scope = Scope::new().policy("db", r#"linear(base = "1h"), max = 2"#.parse()?);
//! let result = scope.run(|| retry("db", || Err::<(), _>("locked")).run());
//!
//! assert_eq!(result, Err("locked"));
//! assert_eq!(scope.waits(), [Duration::from_secs(3600), Duration::from_secs(7200)]);
//! # Ok::<(), backoff_core::PolicyError>(())
//! ```

use std::cell::RefCell;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::guards::Guards;
use crate::machine::Randomness;
use crate::policy::Policy;
use crate::registry::{Override, Policies};

/// Skips and records waits, and overrides named policies, for the code that it runs.
///
/// A scope does not follow its code into a thread or task that it spawns. Clones of a scope share
/// its record, so give that thread or task a clone. Where scopes nest, the inner one alone applies.
#[derive(Clone, Debug)]
pub struct Scope(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    contents: Mutex<Contents>,
    _override: Override,
}

#[derive(Debug, Default)]
struct Contents {
    policies: Policies,
    next_seed: Option<u64>,
    waits: Vec<Duration>,
    /// How far the clock of its throttles is ahead of the real one.
    lead: Duration,
    /// The process's guards that have been asked for, each with those that stand in for them.
    guards: Vec<(Arc<Guards>, Arc<Guards>)>,
}

impl Scope {
    /// A scope that overrides no policy.
    pub fn new() -> Self {
        Self(Arc::new(Shared { contents: Mutex::default(), _override: Override::new() }))
    }

    /// Uses `policy` for `name`, whatever is installed.
    #[must_use]
    pub fn policy(self, name: impl Into<String>, policy: Policy) -> Self {
        self.contents().policies.insert(name, policy);
        self
    }

    /// Makes jitter repeatable: the same calls, in the same order, get the same waits.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        self.contents().next_seed = Some(seed);
        self
    }

    /// Runs a closure inside the scope.
    pub fn run<R>(&self, f: impl FnOnce() -> R) -> R {
        /// Puts the outer scope back, even if `f` panics.
        struct Restore(Option<Scope>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0.take());
            }
        }
        let _restore = Restore(CURRENT.replace(Some(self.clone())));
        f()
    }

    /// Runs a future inside the scope, on whichever thread polls it.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// use backoff_core::{Policy, retry_async, testing::Scope};
    ///
    /// let scope = Scope::new();
    /// let call = retry_async(Policy::default(), || async { Err::<(), _>("busy") });
    /// assert_eq!(scope.run_async(call).await, Err("busy"));
    /// assert_eq!(scope.waits().len(), 3);
    /// # }
    /// ```
    pub fn run_async<F: IntoFuture>(&self, future: F) -> impl Future<Output = F::Output> + use<F> {
        let (scope, mut future) = (self.clone(), Box::pin(future.into_future()));
        std::future::poll_fn(move |cx| scope.run(|| future.as_mut().poll(cx)))
    }

    /// The waits that have been skipped, in order.
    pub fn waits(&self) -> Vec<Duration> {
        self.contents().waits.clone()
    }

    pub(crate) fn record(&self, wait: Duration) {
        self.contents().waits.push(wait);
    }

    /// Moves the clock of its throttles on to `lead`, unless it is past that, and gives where it stands.
    pub(crate) fn share_lead(&self, lead: Duration) -> Duration {
        let shared = &mut self.contents().lead;
        *shared = lead.max(*shared);
        *shared
    }

    pub(crate) fn overriding(&self, name: &str) -> Option<Policy> {
        self.contents().policies.get(name).cloned()
    }

    pub(crate) fn randomness(&self) -> Option<Randomness> {
        let mut contents = self.contents();
        let seed = contents.next_seed.as_mut()?;
        Some(Randomness::seeded(std::mem::replace(seed, seed.wrapping_add(1))))
    }

    pub(crate) fn guards_for(&self, shared: &Arc<Guards>) -> Arc<Guards> {
        let guards = &mut self.contents().guards;
        if let Some((_, own)) = guards.iter().find(|(known, _)| Arc::ptr_eq(known, shared)) {
            return Arc::clone(own);
        }
        let own = Arc::<Guards>::default();
        guards.push((Arc::clone(shared), Arc::clone(&own)));
        own
    }

    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.0.contents.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Default for Scope {
    fn default() -> Self {
        Self::new()
    }
}

thread_local! {
    static CURRENT: RefCell<Option<Scope>> = const { RefCell::new(None) };
}

/// The scope that this thread is in.
#[inline]
pub(crate) fn current() -> Option<Scope> {
    if !Override::exists() {
        return None;
    }
    // A destructor may retry while the thread's locals are being torn down.
    CURRENT.try_with(|current| current.borrow().clone()).ok().flatten()
}
