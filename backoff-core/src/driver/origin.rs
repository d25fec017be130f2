//! Finds the policy for a decision, and has the decision made and reported.

use std::sync::Arc;
use std::time::Duration;

use super::{Choice, Clock, ErrorText, Site, Verdict};
use crate::machine::{Bucket, Decision, Failure, Randomness, State};
use crate::settings::{Settings, suggest::quoted};
use crate::{Budget, GiveUpEvent, Policy, RetryEvent, registry, telemetry, testing};

/// Holds the default policy, and its bucket, for names that have no attribute behind them.
static NO_SITE: Site = Site::new("", None, None, false, false, Clock::Blocking);

/// Where a call comes from, and how its policy is chosen.
#[derive(Clone, Copy, Debug)]
pub struct Origin<'a> {
    pub(crate) function: &'a str,
    /// `None` for the site's inline policy.
    pub(crate) choice: Option<Choice<'a>>,
    pub(crate) site: Option<&'static Site>,
    pub(crate) clock: Clock,
    pub(crate) can_time_out: bool,
}

/// The work that a policy needs before the first attempt.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Needs {
    Nothing,
    Deposit,
    Clock,
}

/// A decision that has yet to be reported.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ruling {
    pub(crate) attempt: u32,
    pub(crate) decision: Decision,
    pub(crate) found: Found,
}

/// How a lookup ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Found {
    AsChosen,
    /// The name is not installed.
    Default,
}

impl<'a> Origin<'a> {
    /// Whether a call that chooses its policy at run time is known to need no work up front.
    #[inline]
    pub fn is_idle(self) -> bool {
        let site_is_eager = self.site.is_some_and(|site| site.eager);
        !site_is_eager
            && match self.choice {
                Some(Choice::Policy(policy)) if !policy.eager => true,
                Some(Choice::Policy(policy)) => policy.has_only_a_full_budget(),
                Some(Choice::Name(name)) => {
                    !registry::may_be_eager(name) && !testing::any_scope_exists()
                }
                None => true,
            }
    }

    /// Calls `f` with the policy as it is now.
    pub(crate) fn with_policy<R>(self, f: impl FnOnce(&Policy, Found) -> R) -> R {
        let site = self.site.unwrap_or(&NO_SITE);
        let name = match self.choice {
            None => return f(&site.inline().policy, Found::AsChosen),
            Some(Choice::Policy(policy)) => return f(policy, Found::AsChosen),
            Some(Choice::Name(name)) => name,
        };
        if let Some(policy) = testing::current().and_then(|scope| scope.overriding(name)) {
            return f(&policy, Found::AsChosen);
        }
        let installed = registry::current();
        if let Some(policy) = installed.as_ref().and_then(|set| set.get(name)) {
            return f(policy, Found::AsChosen);
        }
        let Some(all) = installed.as_ref().and_then(|set| set.over_defaults()) else {
            return f(&site.inline().policy, Found::Default);
        };
        f(&site.complete(&site.inline_under(all)), Found::Default)
    }

    pub(crate) fn needs(self, policy: &Policy) -> Needs {
        if policy.deadline.or(policy.reset_after).or(self.timeout(policy)).is_some() {
            Needs::Clock
        } else if policy.budget.is_some() {
            Needs::Deposit
        } else {
            Needs::Nothing
        }
    }

    /// The time allowed to an attempt: the policy's word, or else the attribute's.
    pub(crate) fn timeout(self, policy: &Policy) -> Option<Duration> {
        if !self.can_time_out {
            return None;
        }
        policy.timeout.or_else(|| self.site?.inline().policy.timeout).flatten()
    }

    /// Credits the budget with one call. Returns the time allowed to its first attempt too.
    pub(crate) fn begin(self) -> (Needs, Option<Duration>) {
        self.with_policy(|policy, _| {
            with_bucket(policy, |bucket| {
                if let Some((budget, bucket)) = bucket {
                    bucket.deposit(budget);
                }
            });
            let checked_at_install = self.site.is_some_and(|site| site.name.is_some());
            if policy.timeout().is_some() && !self.can_time_out && !checked_at_install {
                telemetry::warn_once(format_args!(
                    "`{}` cannot honour its policy's `timeout`: that needs an async call, with \
                     `timeout` in its attribute or `on_timeout` on its closure",
                    self.function,
                ));
            }
            (self.needs(policy), self.timeout(policy))
        })
    }

    /// Decides what follows a failure. `now` is on the clock of the process's budgets. Returns
    /// the time allowed to the next attempt too.
    pub(crate) fn decide(
        self,
        state: &mut State,
        failure: Failure<'_>,
        now: Duration,
        randomness: &mut Randomness,
    ) -> (Ruling, Option<Duration>) {
        let attempt = state.attempt();
        self.with_policy(|policy, found| {
            let decision = with_bucket(policy, |bucket| {
                let failure =
                    bucket.map_or(failure, |(_, bucket)| failure.paying_from(bucket, now));
                state.decide(policy, failure, randomness)
            });
            (Ruling { attempt, decision, found }, self.timeout(policy))
        })
    }

    /// Emits the telemetry of a ruling, and returns it as the hooks are told it.
    pub(crate) fn report(
        self,
        Ruling { attempt, decision, found }: Ruling,
        message_id: Option<&'a str>,
        error: ErrorText<'_>,
    ) -> Verdict<'a> {
        let name = match self.choice {
            Some(Choice::Name(name)) => Some(name),
            _ => None,
        };
        let verdict = match decision {
            Decision::Wait(wait) => {
                Verdict::Retry(RetryEvent { attempt, policy: name, message_id, wait })
            }
            Decision::Stop(reason) => {
                Verdict::GiveUp(GiveUpEvent { attempt, policy: name, message_id, reason })
            }
        };
        let site = self.site.unwrap_or(&NO_SITE);
        if let (Some(name), Found::Default, None) = (name, found, site.settings) {
            telemetry::warn_once(format_args!(
                "no policy named {} is installed, so the default policy applies",
                quoted(name),
            ));
        }
        let label = match name {
            None => "(inline)".into(),
            // Such a name may be anything, and each label value is a time series for ever.
            Some(_) if found == Found::Default && site.name.is_none() => "(unknown)".into(),
            Some(name) => crate::name::canonical_name(name),
        };
        let mut function = self.function;
        while let Some(outer) = function.strip_suffix("::{{closure}}") {
            function = outer;
        }
        telemetry::decided(function, &label, &verdict, error);
        verdict
    }
}

/// Calls `f` with the policy's budget and bucket, which inside a test scope is the scope's own.
fn with_bucket<R>(policy: &Policy, f: impl FnOnce(Option<(Budget, &Bucket)>) -> R) -> R {
    let Some((budget, shared)) = policy.budget.zip(policy.bucket.0.as_ref()) else {
        return f(None);
    };
    let scoped: Option<Arc<Bucket>> = testing::current().map(|scope| scope.bucket_for(shared));
    f(Some((budget, scoped.as_ref().unwrap_or(shared))))
}

impl Policy {
    fn has_only_a_full_budget(&self) -> bool {
        self.deadline.or(self.reset_after).or(self.timeout()).is_none()
            && self.bucket.0.as_ref().is_some_and(|bucket| bucket.is_full())
            && !testing::any_scope_exists()
    }
}

impl Settings {
    /// Whether a call under these settings needs work before its first attempt. A `timeout`
    /// counts even where it cannot be honoured, so that this is warned of.
    pub fn is_eager(&self) -> bool {
        self.has_timeout()
            || self.deadline.flatten().or(self.reset_after.flatten()).is_some()
            || self.budget.flatten().is_some()
    }

    /// Whether these settings limit the time of an attempt.
    pub fn has_timeout(&self) -> bool {
        self.timeout.flatten().is_some()
    }
}
