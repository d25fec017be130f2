//! An `all` or a `switch_to` that makes a policy retry more, or sooner, than it did.

use std::time::Duration;

use backoff_config::__private::WarningName;
use backoff_core::__private::cli::{Key, irregular_retries, without};
use backoff_core::{Policy, Throttle};

use super::risk::Risk;
use crate::outlook::{self, Outlook};
use crate::output::retries;
use crate::output::time::Time;

/// Waits are compared for this many retries, or to the end of a longer schedule.
const COMPARED: u32 = 64;

/// What changed, and the keys that can have changed it.
type Change = (String, &'static [Key]);

pub(super) fn by_all(before: &Policy, after: &Policy) -> Option<Risk> {
    let (change, causes) = change(before, after)?;
    Some(Risk {
        name: WarningName::LooserAll,
        claim: format!("is loosened by `all`: {change}"),
        reason: "`all` replaces each policy's own setting, so it adds load where that was stricter",
        advice: "list the policy in `except`, or set this on single policies; `hold` only lengthens waits"
            .into(),
        causes,
    })
}

pub(super) fn by_switch(before: &Policy, after: &Policy) -> Option<Risk> {
    // This hold ends with the switch, and until then such a call makes no retry.
    let is_held = before.hold() <= after.hold() && after.hold().is_some() && after.max().is_some();
    let (change, causes) = change(before, after).filter(|_| !is_held)?;
    Some(Risk {
        name: WarningName::LooserSwitch,
        claim: format!("is loosened by `switch_to`: {change}"),
        reason: "a process gets the target's policies whole, and none of its own environment's limits",
        advice: "have the target extend this environment".into(),
        causes,
    })
}

fn change(before: &Policy, after: &Policy) -> Option<Change> {
    if before == after {
        return None;
    }
    shorter_hold(before, after).or_else(|| {
        // A hold is meant to be lifted, so the rest is judged as it will be then.
        let [before, after] = [before, after].map(|policy| without(policy, &[Key::Hold]));
        let checks = [more_retries, shorter_waits, larger_budget, sooner_reset, fewer_guards];
        let may_loosen = after.max() != Some(0) && before != after;
        let of_retries =
            checks.into_iter().filter(|_| may_loosen).find_map(|check| check(&before, &after));
        of_retries.or_else(|| wider_throttle(&before, &after))
    })
}

fn shorter_hold(before: &Policy, after: &Policy) -> Option<Change> {
    let held = Time::from(before.hold()?);
    (after.hold() < before.hold())
        .then(|| (format!("its hold of {held} is shortened or lifted"), &[Key::Hold][..]))
}

fn more_retries(before: &Policy, after: &Policy) -> Option<Change> {
    let most = |policy| Outlook::of(policy).retries_max;
    let (was, is) = (most(before), most(after));
    let words = |most: Option<u64>| most.map_or("unlimited retries".into(), retries);
    let [was_most, is_most] = [was, is].map(|most| most.unwrap_or(u64::MAX));
    if is_most > was_most {
        let change = format!("it has {} where it had {}", words(is), words(was));
        return Some((change, &[Key::Max, Key::Deadline, Key::Strategy, Key::Cap, Key::Jitter]));
    }
    // With slow attempts, it is the deadline that decides how many there are.
    let deadline = before.deadline().filter(|&was| after.deadline().is_none_or(|is| is > was))?;
    (is_most == was_most).then(|| {
        let change = format!("it retries past its deadline of {}", Time::from(deadline));
        (change, &[Key::Deadline][..])
    })
}

fn shorter_waits(before: &Policy, after: &Policy) -> Option<Change> {
    let compared = COMPARED.max(irregular_retries(before)).max(irregular_retries(after)) as usize;
    let first_shorter = |ignored: Key, count: usize| {
        let means = |policy| {
            let policy = without(policy, &[ignored, Key::Deadline]);
            let means = outlook::waits(&policy).map(|wait| Time((wait.min.0 + wait.max.0) / 2));
            means.take(count).collect::<Vec<_>>()
        };
        (1..).zip(means(before).into_iter().zip(means(after))).find(|(_, (was, is))| is < was)
    };
    // At the cap any jitter lowers the mean, which surprises nobody. So jitter is judged apart.
    let (retry, (was, is)) = first_shorter(Key::Jitter, compared)
        .or_else(|| first_shorter(Key::Cap, 1).filter(|_| before.jitter() != after.jitter()))?;
    let change = format!("retry {retry} comes after about {is} where it came after {was}");
    Some((change, &[Key::Strategy, Key::Cap, Key::Jitter]))
}

fn larger_budget(before: &Policy, after: &Policy) -> Option<Change> {
    let was = before.budget()?;
    let is_larger = after.budget().is_none_or(|is| {
        is.ratio_percent() > was.ratio_percent()
            || is.per_second() > was.per_second()
            || is.burst() > was.burst()
    });
    is_larger.then(|| ("its budget is enlarged or removed".into(), &[Key::Budget][..]))
}

fn fewer_guards(before: &Policy, after: &Policy) -> Option<Change> {
    if before.breaker().is_some() && after.breaker().is_none() {
        return Some(("its breaker is removed".into(), &[Key::Breaker]));
    }
    (after.inner_retries() && !before.inner_retries())
        .then(|| ("the calls inside its retries may retry".into(), &[Key::InnerRetries][..]))
}

/// A throttle holds first attempts too, so this counts even where there are no retries.
fn wider_throttle(before: &Policy, after: &Policy) -> Option<Change> {
    let limits = |throttle: Throttle| {
        let rate = throttle.rate().map(|(count, period)| f64::from(count) / period.as_secs_f64());
        let burst = rate.map(|_| throttle.burst().into());
        [rate, burst, throttle.concurrency().map(f64::from)].map(|it| it.unwrap_or(f64::INFINITY))
    };
    let was = limits(before.throttle()?);
    let is_wider =
        after.throttle().is_none_or(|is| limits(is).iter().zip(was).any(|(&is, was)| is > was));
    is_wider.then(|| ("its throttle is widened or removed".into(), &[Key::Throttle][..]))
}

fn sooner_reset(before: &Policy, after: &Policy) -> Option<Change> {
    let reset =
        after.reset_after().filter(|&is| is < before.reset_after().unwrap_or(Duration::MAX))?;
    let change = format!("an attempt of {} now starts its retries afresh", Time::from(reset));
    Some((change, &[Key::ResetAfter]))
}
