//! Where a call comes from: its function, its key, and the policy that it follows.

use std::sync::Arc;
use std::time::Duration;

use super::{Choice, Chosen, PolicyOrName, caller};
use crate::guards::Guarded;
use crate::key::KeyText;
use crate::kind::Kind;
use crate::policy::{Flags, Policy};
use crate::registry::held::{Held, hold};
use crate::registry::{Attribute, Cell, Follower, Override, Site, UnknownPolicy};
use crate::{telemetry, testing};

/// Holds the default policy, and its guards, for the calls that have no attribute.
static NO_SITE: Site = Site::new(Attribute {
    function: "",
    name: None,
    settings: None,
    has_flags: false,
    kind: Kind::Blocking,
});

/// All that is known of a call before it begins. Each step is given it, so that a call in progress
/// stays two words.
#[derive(Clone, Copy, Debug)]
pub struct Origin<'a> {
    pub(super) function: &'static str,
    /// Gives the name of a method's type.
    pub(super) self_type: Option<fn() -> &'static str>,
    /// The policy's name, as the call gave it.
    pub(super) name: Option<&'a str>,
    /// With neither this nor a name, the site's inline policy applies.
    pub(super) policy: Option<&'a Policy>,
    pub(super) site: Option<&'static Site>,
    pub(super) key: Option<&'a KeyText>,
    pub(crate) kind: Kind,
    /// Whether the call can make an error of a breaker's or a throttle's refusal.
    pub(super) can_be_refused: bool,
    /// Whether it has kept its last error, to return if `cancel` ends a wait.
    pub(super) keeps_error: bool,
    /// Whether an attempt that failed could be made again, if the policy allowed.
    pub(super) is_repeatable: bool,
}

impl Site {
    /// This site, as the origin of a call.
    pub const fn origin(&'static self) -> Origin<'static> {
        let Attribute { function, name, kind, .. } = self.attribute;
        Origin { name, site: Some(self), ..Origin::of_function(function, kind) }
    }

    /// This site, as the origin of a call whose policy comes through `using`.
    #[inline]
    pub fn using<'a>(&'static self, chosen: &'a Chosen) -> Origin<'a> {
        let Attribute { function, kind, .. } = self.attribute;
        Origin { site: Some(self), ..Origin::new(function, chosen, kind) }
    }
}

impl<'a> Origin<'a> {
    /// The origin of a call that has no attribute.
    #[inline]
    pub(crate) fn new(function: &'static str, policy: &'a impl PolicyOrName, kind: Kind) -> Self {
        let (name, policy) = match policy.choice() {
            Choice::Name(name) => (Some(name), None),
            Choice::Policy(policy) => (None, Some(policy)),
        };
        Self { name, policy, ..Self::of_function(function, kind) }
    }

    /// An origin that has the default policy and no key.
    #[inline]
    const fn of_function(function: &'static str, kind: Kind) -> Self {
        Self {
            function,
            self_type: None,
            name: None,
            policy: None,
            site: None,
            key: None,
            kind,
            can_be_refused: false,
            keeps_error: false,
            is_repeatable: true,
        }
    }

    /// The same origin, whose function is a method of `T`.
    #[inline]
    pub fn method_of<T: ?Sized>(&self) -> Self {
        Self { self_type: Some(std::any::type_name::<T>), ..*self }
    }

    /// The same origin, for the destination with this key.
    #[inline]
    pub fn keyed(&self, key: Option<&'a KeyText>) -> Self {
        Self { key, ..*self }
    }

    /// The same origin, for a call that has these ways to end between two attempts.
    #[inline]
    pub fn ending_by(&self, can_be_refused: bool, keeps_error: bool) -> Self {
        Self { can_be_refused, keeps_error, ..*self }
    }

    /// The origin of an HTTP request, which can make an error of a timeout and of a refusal.
    #[inline]
    pub fn of_request(function: &'static str, policy: &'a Chosen) -> Self {
        Self::new(function, policy, Kind::Async).ending_by(true, false)
    }

    /// The same origin, for a request that may or may not be sent twice.
    pub fn repeatable(&self, is_repeatable: bool) -> Self {
        Self { is_repeatable, ..*self }
    }

    #[cfg(feature = "tokio")]
    pub(crate) fn name(&self) -> Option<&'a str> {
        self.name
    }

    pub(crate) fn find_cell(&self) -> Option<&'static Cell> {
        let name = self.name?;
        self.site.and_then(Site::cell).or_else(|| Cell::find(name))
    }

    /// The name's cell, which from now on no swap may empty. The linker lists the attributes that write a
    /// name, and a consumer [holds](Self::hold) its own, so those need no note.
    pub(crate) fn used_cell(&self) -> Option<&'static Cell> {
        let cell = self.find_cell()?;
        if !self.writes_name() && self.kind != Kind::Message && cell.flags().has(Flags::NO_CALLER) {
            cell.note_caller(telemetry::without_closures(self.function));
        }
        Some(cell)
    }

    /// Keeps any swap from dropping the name, for as long as the result exists.
    pub fn hold(&self) -> Option<Arc<Held>> {
        Some(hold(self.function, self.name?))
    }

    /// Refuses a name that is neither installed nor in the test scope. No handler of messages runs in one.
    #[inline]
    pub fn check_name(&self) -> Result<(), UnknownPolicy> {
        let Some(name) = self.name else { return Ok(()) };
        let is_known = self.find_cell().is_some_and(Cell::is_installed)
            || self.kind != Kind::Message && is_in_test_scope(name);
        if is_known { Ok(()) } else { Err(UnknownPolicy::new(name)) }
    }

    /// Makes the follower through which a call that has failed sees swaps. A first attempt has none,
    /// since all threads would contend for its count of references.
    #[inline]
    pub(super) fn follow(&self, follower: &mut Option<Follower>) {
        if follower.is_none() {
            *follower = self.used_cell().map(Follower::new);
        }
    }

    /// Like [`read`](Self::read), and quicker if there is a follower.
    #[inline]
    pub(super) fn read_through<R>(
        &self,
        follower: &mut Option<Follower>,
        f: impl FnOnce(&Policy, Option<Guarded<'_>>) -> R,
    ) -> R {
        let loaded;
        let installed = match follower {
            Some(follower) => follower.policy(),
            None => {
                loaded = self.used_cell().map(Cell::policy);
                loaded.as_ref().and_then(|policy| policy.as_deref())
            }
        };
        self.with_policy(installed, f)
    }

    /// Calls `f` with the policy as it is now, and its guards.
    pub(crate) fn read<R>(&self, f: impl FnOnce(&Policy, Option<Guarded<'_>>) -> R) -> R {
        self.read_through(&mut None, f)
    }

    /// `installed` is what the name's cell holds. A test scope may replace both the policy and the guards.
    #[inline]
    fn with_policy<R>(
        &self,
        installed: Option<&Policy>,
        f: impl FnOnce(&Policy, Option<Guarded<'_>>) -> R,
    ) -> R {
        let stand_in;
        let policy = if Override::exists() || installed.is_none() && self.name.is_some() {
            stand_in = self.stand_in(installed);
            &stand_in
        } else {
            self.policy(installed)
        };
        f(policy, policy.guards.get().map(|guards| guards.of(self.key)))
    }

    #[inline]
    fn policy<'p>(&'p self, installed: Option<&'p Policy>) -> &'p Policy {
        installed.or(self.policy).unwrap_or_else(|| self.site.unwrap_or(&NO_SITE).inline_policy())
    }

    /// The policy of a call that may be in a test scope, or whose name is not installed.
    #[cold]
    fn stand_in(&self, installed: Option<&Policy>) -> Policy {
        let scope = testing::current();
        let overriding =
            self.name.zip(scope.as_ref()).and_then(|(name, scope)| scope.overriding(name));
        let is_undefined = self.name.is_some() && installed.is_none() && overriding.is_none();
        let under_all =
            || self.site.unwrap_or(&NO_SITE).default_under_all(self.name.filter(|_| is_undefined)?);
        let named = overriding.or_else(under_all);
        let mut policy = named.unwrap_or_else(|| self.policy(installed).clone());
        // Such names share their guards, and one that is down must not stop the others.
        if is_undefined && !self.writes_name() {
            policy.breaker = None;
        }
        if let Some(scope) = scope {
            policy.guards.replace(|shared| scope.guards_for(shared));
        }
        policy
    }

    /// The time allowed to an attempt. It warns of a `timeout` that the call cannot honour.
    #[inline(always)]
    pub(super) fn timeout(&self, policy: &Policy) -> Option<Duration> {
        if self.kind.can_time_out() {
            return self.site.map_or(policy.timeout(), |site| site.timeout(policy));
        }
        if policy.flags.has(Flags::TIMEOUT) {
            self.warn_of_timeout();
        }
        None
    }

    #[cold]
    fn warn_of_timeout(&self) {
        if self.owes_timeout_warning() {
            telemetry::warn_of_timeout(self.function);
        }
    }

    /// Whether a `timeout` that the call cannot honour still has to be warned of. An attribute that
    /// writes its name was warned of at install, and a `Backoff` has no attempt to time.
    #[inline(always)]
    pub(super) fn owes_timeout_warning(&self) -> bool {
        self.kind != Kind::Loop
            && !self.writes_name()
            && !telemetry::warned_of_timeout(self.function)
    }

    /// The time that is left to the `Caller` that this call is inside.
    #[inline]
    pub(super) fn callers_time(&self) -> Option<Duration> {
        if self.kind == Kind::Message { None } else { caller::time_left() }
    }

    #[inline]
    pub(super) fn writes_name(&self) -> bool {
        self.site.is_some_and(|site| site.attribute.name.is_some())
    }
}

pub(super) fn is_in_test_scope(name: &str) -> bool {
    testing::current().is_some_and(|scope| scope.overriding(name).is_some())
}
