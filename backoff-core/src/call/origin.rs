//! Where a call comes from: which policy it follows, and under what names it is reported.

use std::borrow::Cow;
use std::time::Duration;

use super::{Choice, Chosen, PolicyOrName, caller};
use crate::event::{ErrorText, Event, GiveUpEvent, RetryEvent};
use crate::guards::Guards;
use crate::kind::Kind;
use crate::machine::Decision;
use crate::name::canonical_name;
use crate::policy::Policy;
use crate::registry::{Attribute, Cell, Site};
use crate::settings::suggest::quoted;
use crate::{telemetry, testing};

/// Holds the default policy, and its guards, for the calls that have no attribute.
static NO_SITE: Site = Site::new(Attribute {
    function: "",
    name: None,
    settings: None,
    has_flags: false,
    kind: Kind::Blocking,
});

/// All that is known of a call before it begins. It is made afresh for each step, so that a call
/// in progress stays one pointer.
#[derive(Debug)]
pub struct Origin<'a> {
    pub(super) function: &'static str,
    /// `None` for the site's inline policy.
    pub(super) choice: Option<Choice<'a>>,
    pub(super) site: Option<&'static Site>,
    pub(crate) kind: Kind,
}

impl Site {
    /// This site, as the origin of a call.
    #[inline(never)]
    pub fn origin(&'static self) -> Origin<'static> {
        let Attribute { function, name, kind, .. } = self.attribute;
        Origin { function, choice: name.map(Choice::Name), site: Some(self), kind }
    }

    /// This site, as the origin of a call whose policy comes through `using`.
    #[inline]
    pub fn using<'a>(&'static self, chosen: &'a Chosen) -> Origin<'a> {
        let Attribute { function, kind, .. } = self.attribute;
        Origin { function, choice: Some(chosen.choice()), site: Some(self), kind }
    }
}

impl<'a> Origin<'a> {
    /// The origin of a call that has no attribute.
    #[inline]
    pub(crate) fn new(function: &'static str, policy: &'a impl PolicyOrName, kind: Kind) -> Self {
        Self { function, choice: Some(policy.choice()), site: None, kind }
    }

    /// The policy's name, as the call gave it.
    pub(crate) fn name(&self) -> Option<&'a str> {
        self.choice?.name()
    }

    pub(crate) fn find_cell(&self) -> Option<&'static Cell> {
        let name = self.name()?;
        self.site.and_then(Site::cell).or_else(|| Cell::find(name))
    }

    /// Calls `f` with the policy as it is now, and its guards. A test scope may replace either.
    pub(super) fn with_policy<R>(
        &self,
        cell: Option<&Cell>,
        f: impl FnOnce(&Policy, Option<&Guards>) -> R,
    ) -> R {
        let (site, scope) = (self.site.unwrap_or(&NO_SITE), testing::current());
        let with_guards = |policy: &Policy| match (policy.guards.get(), &scope) {
            (Some(shared), Some(scope)) => f(policy, Some(&scope.guards_for(shared))),
            (shared, _) => f(policy, shared.map(AsRef::as_ref)),
        };
        match self.choice {
            None => with_guards(site.inline_policy()),
            Some(Choice::Policy(policy)) => with_guards(policy),
            Some(Choice::Name(name)) => {
                match scope.as_ref().and_then(|scope| scope.overriding(name)) {
                    Some(policy) => with_guards(&policy),
                    None => site.with_named_policy(cell, with_guards),
                }
            }
        }
    }

    /// The time allowed to an attempt. It warns of a `timeout` that the call cannot honour.
    pub(super) fn timeout(&self, policy: &Policy) -> Option<Duration> {
        if self.kind.can_time_out() {
            return self.site.map_or(policy.timeout(), |site| site.timeout(policy));
        }
        if policy.timeout().is_some() && self.owes_timeout_warning() {
            telemetry::warn_of_timeout(self.function);
        }
        None
    }

    /// Installing warns for an attribute that writes its name, and a `Backoff` runs no attempt.
    #[inline]
    pub(super) fn owes_timeout_warning(&self) -> bool {
        self.kind != Kind::Loop
            && !self.writes_name()
            && !telemetry::warned_of_timeout(self.function)
    }

    /// The time that is left to the `Caller` that this call is inside.
    pub(super) fn callers_time(&self) -> Option<Duration> {
        caller::time_left().filter(|_| self.kind != Kind::Message)
    }

    /// A decision about this attempt, as hooks and telemetry are told it.
    pub(crate) fn event(
        &self,
        attempt: u32,
        message_id: Option<&'a str>,
        decision: Decision,
    ) -> Event<'a> {
        let policy = self.name();
        match decision {
            Decision::Wait(wait) => Event::Retry(RetryEvent { attempt, policy, message_id, wait }),
            Decision::Stop(reason) => {
                Event::GiveUp(GiveUpEvent { attempt, policy, message_id, reason })
            }
        }
    }

    /// Emits the telemetry of an event.
    pub(crate) fn report(&self, cell: Option<&Cell>, event: &Event<'_>, error: ErrorText<'_>) {
        let undefined = self.name().filter(|name| {
            !cell.is_some_and(Cell::is_installed)
                && testing::current().is_none_or(|scope| scope.overriding(name).is_none())
        });
        if let Some(name) = undefined
            && self.site.is_none_or(|site| site.attribute.settings.is_none())
        {
            telemetry::warn_once(format_args!(
                "no policy named {} is installed, so the default policy applies",
                quoted(name),
            ));
        }
        let label = || match self.name() {
            None => Cow::from("(inline)"),
            // Such a name may be anything, and each label value is a time series for ever.
            Some(_) if undefined.is_some() && !self.writes_name() => "(unknown)".into(),
            Some(name) => canonical_name(name),
        };
        telemetry::decided(self.function, label, event, error);
    }

    #[inline]
    fn writes_name(&self) -> bool {
        self.site.is_some_and(|site| site.attribute.name.is_some())
    }
}
