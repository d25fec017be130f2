//! Tells the counts, the log and the metrics of a call's decisions, and of its destination's changes.

use std::borrow::Cow;

use super::origin::{Origin, is_in_test_scope};
use crate::destination::{BreakerChange, Changes, ThrottleChange};
use crate::error_text::ErrorText;
use crate::event::{Event, GiveUpEvent, RetryEvent};
use crate::machine::Decision;
use crate::name::canonical_name;
use crate::registry::Cell;
use crate::settings::suggest::quoted;
use crate::telemetry;

impl<'a> Origin<'a> {
    /// A decision about this attempt, as hooks and telemetry are told it.
    #[inline]
    pub(crate) fn event(
        &self,
        attempt: u32,
        message_id: Option<&'a str>,
        decision: Decision,
    ) -> Event<'a> {
        let policy = self.name;
        match decision {
            Decision::Wait(wait) => Event::Retry(RetryEvent { attempt, policy, message_id, wait }),
            Decision::Stop(reason) => {
                Event::GiveUp(GiveUpEvent { attempt, policy, message_id, reason })
            }
        }
    }

    /// Emits the telemetry of an event.
    #[inline(always)]
    pub(crate) fn report(&self, cell: Option<&Cell>, event: &Event<'_>, error: ErrorText<'_>) {
        cell.into_iter().for_each(|cell| cell.counts.decided(event));
        let is_undefined = !cell.is_some_and(Cell::is_installed)
            && self.name.is_some_and(|name| self.check_undefined(name));
        let label = || match self.name {
            None => Cow::from("(inline)"),
            // Such a name may be anything, and each label value is a time series for ever.
            Some(_) if is_undefined && !self.writes_name() => "(unknown)".into(),
            Some(name) => canonical_name(name),
        };
        telemetry::decided(self.function, self.self_type, self.key, label, event, error);
    }

    /// Emits the telemetry of a destination's changes, if it has had any.
    #[inline]
    pub(crate) fn report_changes(&self, Changes { breaker, throttle }: Changes) {
        let (function, name, key) = (self.function, self.name, self.key);
        match breaker {
            Some(BreakerChange::Opened { failures }) => {
                telemetry::breaker_opened(function, name, key, failures);
            }
            Some(BreakerChange::Closed { open_for }) => {
                telemetry::breaker_closed(function, name, key, open_for);
            }
            None => {}
        }
        match throttle {
            Some(ThrottleChange::Slowed) => telemetry::throttle_slowed(function, name, key),
            Some(ThrottleChange::Freed { slowed_for }) => {
                telemetry::throttle_freed(function, name, key, slowed_for);
            }
            None => {}
        }
    }

    /// Whether a name that is not installed is missing from the test scope too. If no inline
    /// default stands in for it either, this warns.
    #[cold]
    fn check_undefined(&self, name: &str) -> bool {
        let is_undefined = !is_in_test_scope(name);
        if is_undefined && self.site.is_none_or(|site| site.attribute.settings.is_none()) {
            telemetry::warn_once(format_args!(
                "no policy named {} is installed, so the default policy applies",
                quoted(name),
            ));
        }
        is_undefined
    }
}
