//! Writes the text form.

use std::{fmt, time::Duration};

use super::rate::format_rate;
use super::{Key, Settings};
use crate::policy::{Amount, Breaker, Budget, Jitter, Policy, Strategy, Throttle};

/// Writes the text form, which parses back to an equal policy.
impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&Settings::of(self).to_string())
    }
}

impl fmt::Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let written: Vec<_> = Key::ALL.iter().filter_map(|&key| self.text_of(key)).collect();
        f.write_str(&written.join(", "))
    }
}

impl Settings {
    /// One setting in the text form, if it is written.
    pub fn text_of(&self, key: Key) -> Option<String> {
        let limit = |limit: Option<Duration>| {
            format!("{} = {}", key.name(), limit.map_or("false".into(), duration))
        };
        match key {
            Key::Strategy => self.strategy.as_ref().map(strategy),
            Key::Max => self.max.map(|max| match max {
                Some(retries) => format!("max = {retries}"),
                None => r#"max = "unlimited""#.into(),
            }),
            Key::Jitter => self.jitter.map(jitter),
            Key::Budget => self.budget.map(|it| it.map_or("budget = false".into(), budget)),
            Key::Breaker => self.breaker.map(|set| set.map_or("breaker = false".into(), breaker)),
            Key::Throttle => self.throttle.map(|it| it.map_or("throttle = false".into(), throttle)),
            Key::InnerRetries => self.inner_retries.map(|on| format!("inner_retries = {on}")),
            Key::Cap => self.cap.map(limit),
            Key::Deadline => self.deadline.map(limit),
            Key::Timeout => self.timeout.map(limit),
            Key::ResetAfter => self.reset_after.map(limit),
            Key::MaxRetryAfter => self.max_retry_after.map(limit),
            Key::Hold => self.hold.map(limit),
        }
    }
}

fn strategy(strategy: &Strategy) -> String {
    let step_of = |base, step| match step == base {
        true => String::new(),
        false => format!(", step = {}", duration(step)),
    };
    let factor_of = |factor| match factor == Strategy::DEFAULT_FACTOR {
        true => String::new(),
        false => format!(", factor = {factor}"),
    };
    match *strategy {
        Strategy::Fixed { delay } => format!("fixed(delay = {})", duration(delay)),
        Strategy::Linear { base, step } => {
            format!("linear(base = {}{})", duration(base), step_of(base, step))
        }
        Strategy::Exponential { base, factor } => {
            format!("exponential(base = {}{})", duration(base), factor_of(factor))
        }
        Strategy::Hybrid { base, step, after, factor } => {
            let (step, factor) = (step_of(base, step), factor_of(factor));
            format!("hybrid(base = {}{step}, after = {after}{factor})", duration(base))
        }
        Strategy::Fibonacci { base } => format!("fibonacci(base = {})", duration(base)),
        Strategy::Decorrelated { base } => format!("decorrelated(base = {})", duration(base)),
        Strategy::Schedule { ref delays } => {
            let delays: Vec<_> = delays.iter().copied().map(duration).collect();
            format!("schedule(delays = [{}])", delays.join(", "))
        }
    }
}

fn jitter(jitter: Jitter) -> String {
    let amount = |amount| match amount {
        Amount::Percent(percent) => format!("\"{percent}%\""),
        Amount::Time(time) => duration(time),
    };
    match jitter {
        _ if jitter == Jitter::STANDARD => "jitter".into(),
        Jitter::None => "jitter = false".into(),
        Jitter::Full => r#"jitter = "full""#.into(),
        Jitter::Equal => r#"jitter = "equal""#.into(),
        Jitter::Spread(spread) => format!("jitter(spread = {})", amount(spread)),
        Jitter::Add(add) => format!("jitter(add = {})", amount(add)),
    }
}

fn budget(budget: Budget) -> String {
    let (ratio, per_second, burst) = (budget.ratio_percent(), budget.per_second(), budget.burst());
    format!("budget(ratio = \"{ratio}%\", per_second = {per_second}, burst = {burst})")
}

fn breaker(breaker: Breaker) -> String {
    let wait = breaker.wait().map_or(String::new(), |wait| format!(", wait = {}", duration(wait)));
    format!("breaker(after = {}, probe = {}{wait})", breaker.after(), duration(breaker.probe()))
}

fn throttle(throttle: Throttle) -> String {
    let written = [
        throttle.rate().map(|rate| format!("rate = \"{}\"", format_rate(rate))),
        (throttle.burst() != 1).then(|| format!("burst = {}", throttle.burst())),
        throttle.concurrency().map(|most| format!("concurrency = {most}")),
    ];
    let written: Vec<_> = written.into_iter().flatten().collect();
    if written.is_empty() { "throttle".into() } else { format!("throttle({})", written.join(", ")) }
}

fn duration(duration: Duration) -> String {
    format!("\"{}\"", humantime::format_duration(duration))
}
