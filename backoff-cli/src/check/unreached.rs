//! Settings that never come into play, because another ends the call first.
//!
//! Whoever writes `max` and `deadline` in one table means each as a bound, so most of these need
//! the other setting to be a default, or to come from a lower layer.

use std::slice;

use backoff_config::__private::WarningName;
use backoff_core::__private::cli::{Key, Reach, Settings, reach, without};
use backoff_core::Policy;
use backoff_core::machine::Randomness;

use super::risk::Risk;
use super::subject::Subject;
use crate::outlook::Outlook;
use crate::output::retries;
use crate::output::time::Time;

/// A cap is judged only under a `max` of up to this, since each wait is looked at.
const MOST_WAITS: u32 = 1000;

pub(super) fn of(subject: Subject<'_>, policy: &Policy, outlook: &Outlook) -> Vec<Risk> {
    let judge = Judge { subject, policy, outlook };
    if policy.max() == Some(0) {
        return judge.no_retries().into_iter().collect();
    }
    let risks = [
        judge.deadline(),
        judge.cap().or_else(|| judge.cap_past_deadline()),
        judge.strategy().or_else(|| judge.schedule_past_cap()),
        judge.reset(),
        judge.hint(),
    ];
    risks.into_iter().flatten().collect()
}

struct Judge<'a> {
    subject: Subject<'a>,
    policy: &'a Policy,
    outlook: &'a Outlook,
}

impl Judge<'_> {
    fn no_retries(&self) -> Option<Risk> {
        const OF_RETRIES: &[Key] = &[
            Key::Strategy,
            Key::Cap,
            Key::Deadline,
            Key::ResetAfter,
            Key::MaxRetryAfter,
            Key::Budget,
        ];
        let settings = Settings::of(self.policy);
        let is_set = |key| settings.text_of(key).is_some_and(|text| !text.ends_with("false"));
        let key = OF_RETRIES.iter().find(|&&key| self.subject.is_own(key) && is_set(key))?;
        self.subject.is_unseen(Key::Max).then(|| {
            let claim =
                format!("never uses its {}, since {} allows no retry", key.name(), self.max(0));
            risk(slice::from_ref(key), claim, "write a higher `max` beside it")
        })
    }

    fn deadline(&self) -> Option<Risk> {
        let (max, deadline) = (self.policy.max()?, Time::from(self.policy.deadline()?));
        let attempts =
            self.policy.timeout().map_or(0, |time| time.as_nanos() * (u128::from(max) + 1));
        let total = Time(self.outlook.total_max?.0.saturating_add(attempts));
        let is_cut_by_it = self.outlook.retries_min != Some(max.into());
        (self.subject.is_own(Key::Deadline) && self.max_is_unseen() && !is_cut_by_it && total < deadline)
            .then(|| {
                let claim = format!(
                    "has a deadline of {deadline}, but {} stops it after {total}{}",
                    self.max(max),
                    if attempts == 0 { " of waiting at most" } else { " at most" },
                );
                let advice = r#"write `max = "unlimited"` to retry until the deadline, or a `max` of its own"#;
                risk(&[Key::Deadline], claim, advice)
            })
    }

    fn cap(&self) -> Option<Risk> {
        let (max, cap) = (self.policy.max().filter(|&max| max <= MOST_WAITS)?, self.policy.cap()?);
        // An environment often adds a cap to a policy of its own as a safeguard, whatever its `max`.
        let is_foreign =
            self.subject.origin(Key::Max).is_none_or(|max| max.inherited_from.is_some());
        let grows = matches!(reach(self.policy), Reach::Growing | Reach::Hybrid(_));
        if !(self.subject.is_own(Key::Cap) && self.max_is_unseen() && is_foreign && grows) {
            return None;
        }
        let longest =
            without(self.policy, &[Key::Deadline]).delays_with(Randomness::longest()).max()?;
        (longest < cap).then(|| {
            let (cap, longest) = (Time::from(cap), Time::from(longest));
            let claim = format!(
                "has a cap of {cap}, but {} stops it at a wait of {longest}",
                self.max(max)
            );
            risk(&[Key::Cap], claim, "write a `max` beside it, or remove the `cap`")
        })
    }

    fn cap_past_deadline(&self) -> Option<Risk> {
        let (cap, deadline) = (Time::from(self.policy.cap()?), Time::from(self.policy.deadline()?));
        (self.subject.is_own(Key::Cap) && self.subject.is_unseen(Key::Deadline) && cap > deadline)
            .then(|| {
                let claim = format!("has a cap of {cap}, but inherits a deadline of {deadline}");
                risk(&[Key::Cap], claim, "write a longer `deadline` beside it")
            })
    }

    fn strategy(&self) -> Option<Risk> {
        let (needed, part) = match reach(self.policy) {
            Reach::Schedule(needed) => (needed, "the last wait of its schedule"),
            Reach::Hybrid(needed) => (needed, "the exponential part of its waits"),
            Reach::Growing | Reach::Level => return None,
        };
        // A deadline that leaves no room for `max`, or for any retry, has a warning of its own.
        let (key, most, limit) = match self.policy.max() {
            Some(max) => (Key::Max, max.into(), self.max(max)),
            None => {
                let most = self.outlook.retries_max.filter(|&most| most > 0)?;
                (
                    Key::Deadline,
                    most,
                    format!("a deadline of {}", Time::from(self.policy.deadline()?)),
                )
            }
        };
        (self.subject.is_own(Key::Strategy)
            && !self.subject.is_from_all(key)
            && most < needed.into())
        .then(|| {
            let needed = retries(needed.into());
            let claim = format!("needs {needed} to reach {part}, but {limit} stops it sooner");
            risk(
                &[Key::Strategy],
                claim,
                &format!("write a higher `{}` beside it, or use fewer waits", key.name()),
            )
        })
    }

    fn schedule_past_cap(&self) -> Option<Risk> {
        let (Reach::Schedule(length), Some(cap)) = (reach(self.policy), self.policy.cap()) else {
            return None;
        };
        let listed = without(self.policy, &[Key::Max, Key::Cap, Key::Jitter, Key::Deadline]);
        let longest = listed.delays_with(Randomness::longest()).take(length as usize).max()?;
        (self.subject.is_own(Key::Strategy) && self.subject.is_unseen(Key::Cap) && longest > cap)
            .then(|| {
                let (longest, cap) = (Time::from(longest), Time::from(cap));
                let claim = format!("lists a wait of {longest}, but inherits a cap of {cap}");
                risk(&[Key::Strategy], claim, "write `cap = false` beside it")
            })
    }

    fn reset(&self) -> Option<Risk> {
        let (reset, timeout) = (self.policy.reset_after()?, self.policy.timeout()?);
        (reset >= timeout).then(|| {
            let (reset, timeout) = (Time::from(reset), Time::from(timeout));
            let claim =
                format!("resets after {reset}, but its timeout ends each attempt at {timeout}");
            let advice = "lower `reset_after` below the `timeout`, or write `timeout = false`";
            risk(&[Key::ResetAfter, Key::Timeout], claim, advice)
        })
    }

    fn hint(&self) -> Option<Risk> {
        let (longest, deadline) = (self.policy.max_retry_after()?, self.policy.deadline()?);
        let is_surprise =
            self.subject.is_own(Key::MaxRetryAfter) && self.subject.is_unseen(Key::Deadline);
        (is_surprise && longest > deadline).then(|| {
            let (longest, deadline) = (Time::from(longest), Time::from(deadline));
            let claim =
                format!("honours hints of up to {longest}, but inherits a deadline of {deadline}");
            risk(&[Key::MaxRetryAfter], claim, "write a longer `deadline` beside it")
        })
    }

    /// With no `max`, a schedule's length stands for it.
    fn max_is_unseen(&self) -> bool {
        let is_length = self.subject.origin(Key::Max).is_none()
            && matches!(reach(self.policy), Reach::Schedule(_));
        self.subject.is_unseen(if is_length { Key::Strategy } else { Key::Max })
    }

    /// The policy's `max`, in words that say where it is from.
    fn max(&self, max: u32) -> String {
        let whose = match self.subject.origin(Key::Max) {
            None => "the default",
            Some(_) if self.subject.is_own(Key::Max) => "its",
            Some(_) => "the inherited",
        };
        format!("{whose} `max = {max}`")
    }
}

fn risk(causes: &'static [Key], claim: String, advice: &str) -> Risk {
    Risk {
        name: WarningName::UnreachableSetting,
        claim,
        reason: "another setting ends the call first, so this one does not do what it seems to",
        advice: advice.into(),
        causes,
    }
}
