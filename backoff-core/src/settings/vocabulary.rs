//! Gives each key its meaning: from the neutral tree to [`Settings`].

use std::cell::LazyCell;
use std::time::Duration;

use super::scalar::Field;
use super::suggest::nearest;
use super::syntax::{Entry, Item, Problem, Span, Value};
use super::{Key, Settings, unknown};
use crate::policy::{Amount, Breaker, Budget, Jitter, Strategy, Throttle};

const DEFAULT_HYBRID_AFTER: u32 = 3;

/// Every key of a policy, the setting that it writes, and the parameters that it takes.
const WORDS: &[(&str, Key, &[&str])] = &[
    ("fixed", Key::Strategy, &["delay"]),
    ("linear", Key::Strategy, &["base", "step"]),
    ("exponential", Key::Strategy, &["base", "factor"]),
    ("hybrid", Key::Strategy, &["base", "step", "after", "factor"]),
    ("fibonacci", Key::Strategy, &["base"]),
    ("decorrelated", Key::Strategy, &["base"]),
    ("schedule", Key::Strategy, &["delays"]),
    ("jitter", Key::Jitter, &["spread", "add"]),
    ("max", Key::Max, &[]),
    ("attempts", Key::Max, &[]),
    ("cap", Key::Cap, &[]),
    ("deadline", Key::Deadline, &[]),
    ("timeout", Key::Timeout, &[]),
    ("reset_after", Key::ResetAfter, &[]),
    ("max_retry_after", Key::MaxRetryAfter, &[]),
    ("budget", Key::Budget, &["ratio", "per_second", "burst"]),
    ("breaker", Key::Breaker, &["after", "probe", "wait"]),
    ("throttle", Key::Throttle, &["rate", "burst", "concurrency"]),
    ("inner_retries", Key::InnerRetries, &[]),
    ("hold", Key::Hold, &[]),
];

impl Settings {
    /// Reads one layer, and says where each setting was written.
    ///
    /// `siblings` are the keys that the caller has taken out for itself, to be offered for a
    /// misspelling. Every mistake is added to `problems`.
    pub fn read(
        entries: &[Entry],
        siblings: &[&str],
        problems: &mut Vec<Problem>,
    ) -> (Self, Vec<(Key, Span)>) {
        let mut settings = Self::default();
        let mut written: Vec<(Key, &'static str, &Entry)> = Vec::new();
        let words: Vec<_> =
            Self::words().map(|(word, _)| word).chain(siblings.iter().copied()).collect();
        let present = LazyCell::new(|| -> Vec<_> {
            Self::words().filter(|(word, _)| entries.iter().any(|entry| entry.is(word))).collect()
        });
        for entry in entries {
            let Some(&(word, key, parameters)) = WORDS.iter().find(|(word, ..)| entry.is(word))
            else {
                problems.push(unknown::key(entry, &words, &present));
                continue;
            };
            if let Some(&(_, earlier, _)) = written.iter().find(|(other, ..)| *other == key) {
                problems.push(conflict(entry, key, word, earlier));
                continue;
            }
            written.push((key, word, entry));
            let field = Field { key: word, item: &entry.item };
            let table = Parameters::read(field, parameters, siblings, problems);
            if let Err(problem) = settings.set(key, field, table) {
                problems.extend(problem.0);
            }
        }
        for (key, invalid) in settings.validate() {
            if let Some(&(_, _, entry)) = written.iter().find(|(other, ..)| *other == key) {
                let parameter = match &entry.item.value {
                    Value::Table(table) => table.iter().find(|it| it.is(invalid.name)),
                    _ => None,
                };
                problems.push(Problem::new(&parameter.unwrap_or(entry).item.span, invalid.message));
            }
        }
        let spans = written.into_iter().map(|(key, _, entry)| (key, entry.key_span.clone()));
        (settings, spans.collect())
    }

    /// Reads a policy that has no other layer.
    pub fn read_whole(entries: &[Entry], siblings: &[&str]) -> Result<Self, Vec<Problem>> {
        let mut problems = Vec::new();
        let (settings, spans) = Self::read(entries, siblings, &mut problems);
        if problems.is_empty()
            && let Err(message) = settings.resolve()
        {
            let max = spans.into_iter().find(|(key, _)| *key == Key::Max);
            problems.push(Problem { span: max.map_or(0..0, |(_, span)| span), message });
        }
        if problems.is_empty() { Ok(settings) } else { Err(problems) }
    }

    /// Every key, with the parameters that it takes.
    pub fn words() -> impl Iterator<Item = (&'static str, &'static [&'static str])> {
        WORDS.iter().map(|&(word, _, parameters)| (word, parameters))
    }

    fn set(
        &mut self,
        key: Key,
        field: Field<'_>,
        table: Option<Parameters<'_, '_>>,
    ) -> Result<(), Refused> {
        match key {
            Key::Strategy => self.strategy = Some(strategy(field, table)?),
            Key::Jitter => self.jitter = Some(jitter(field, table)?),
            Key::Budget => self.budget = Some(budget(field, table)?),
            Key::Breaker => self.breaker = Some(breaker(field, table)?),
            Key::Throttle => self.throttle = Some(throttle(field, table)?),
            Key::InnerRetries => {
                self.inner_retries =
                    Some(field.switch().ok_or_else(|| field.expected("true or false"))?);
            }
            Key::Max => self.max = Some(retries(field)?),
            Key::Cap => self.cap = Some(field.limit()?),
            Key::Deadline => self.deadline = Some(field.limit()?),
            Key::Timeout => self.timeout = Some(field.limit()?),
            Key::ResetAfter => self.reset_after = Some(field.limit()?),
            Key::MaxRetryAfter => self.max_retry_after = Some(field.limit()?),
            Key::Hold => self.hold = Some(field.limit()?),
        }
        Ok(())
    }
}

/// A setting could not be read. It holds the problem, unless that has been reported already.
struct Refused(Option<Problem>);

impl From<Problem> for Refused {
    fn from(problem: Problem) -> Self {
        Self(Some(problem))
    }
}

/// The parameters of one key. A bad one is reported and skipped, so that the rest are checked too.
struct Parameters<'a, 'p> {
    fields: Vec<Field<'a>>,
    /// An unknown parameter is probably the missing one, misspelt: that is one mistake, not two.
    any_unknown: bool,
    problems: &'p mut Vec<Problem>,
}

impl<'a, 'p> Parameters<'a, 'p> {
    fn read(
        field: Field<'a>,
        names: &'static [&'static str],
        siblings: &[&str],
        problems: &'p mut Vec<Problem>,
    ) -> Option<Self> {
        let (Value::Table(entries), [_, ..]) = (&field.item.value, names) else { return None };
        let mut this = Self { fields: Vec::new(), any_unknown: false, problems };
        for entry in entries {
            match names.iter().find(|name| entry.is(name)) {
                Some(name) if this.has(name) => this.problems.push(repeated(entry, name)),
                Some(name) => this.fields.push(Field { key: name, item: &entry.item }),
                None => {
                    this.any_unknown = true;
                    this.problems.push(unknown::parameter(entry, field.key, names, siblings));
                }
            }
        }
        Some(this)
    }

    fn has(&self, name: &str) -> bool {
        self.fields.iter().any(|field| field.key == name)
    }

    fn get<T>(&mut self, name: &str, read: impl Fn(Field<'a>) -> Result<T, Problem>) -> Option<T> {
        let field = *self.fields.iter().find(|field| field.key == name)?;
        read(field).map_err(|problem| self.problems.push(problem)).ok()
    }
}

fn strategy(field: Field<'_>, parameters: Option<Parameters<'_, '_>>) -> Result<Strategy, Refused> {
    let (first, example) = match field.key {
        "fixed" => ("delay", r#""1s""#),
        "schedule" => ("delays", r#"["1s", "1m"]"#),
        _ => ("base", r#""50ms""#),
    };
    let missing = || {
        let key = field.key;
        let message = format!(
            "`{key}` needs `{first}`; write `{key}({first} = {example})`, \
             which in TOML is `{key} = {{ {first} = {example} }}`"
        );
        Problem::new(&field.item.span, message)
    };
    let mut parameters = parameters.ok_or_else(missing)?;
    if !parameters.has(first) && !parameters.any_unknown {
        parameters.problems.push(missing());
    }
    if field.key == "schedule" {
        return schedule(parameters);
    }

    let base = parameters.get(first, Field::duration).unwrap_or_default();
    let step = parameters.get("step", Field::duration).unwrap_or(base);
    let factor = parameters.get("factor", Field::number).unwrap_or(Strategy::DEFAULT_FACTOR);
    let after = parameters.get("after", |it| it.count(1, "")).unwrap_or(DEFAULT_HYBRID_AFTER);
    Ok(match field.key {
        "fixed" => Strategy::Fixed { delay: base },
        "linear" => Strategy::Linear { base, step },
        "exponential" => Strategy::Exponential { base, factor },
        "hybrid" => Strategy::Hybrid { base, step, after, factor },
        "fibonacci" => Strategy::Fibonacci { base },
        _ => Strategy::Decorrelated { base },
    })
}

fn schedule(mut parameters: Parameters<'_, '_>) -> Result<Strategy, Refused> {
    let list = parameters.get("delays", |field| match &field.item.value {
        Value::List(items) => Ok(items),
        _ => Err(field.expected(r#"a list such as ["1s", "1m"]"#)),
    });
    let read = |item: &Item| {
        Field { key: "delays", item }.duration().unwrap_or_else(|problem| {
            parameters.problems.push(problem);
            Duration::ZERO
        })
    };
    Ok(Strategy::Schedule { delays: list.ok_or(Refused(None))?.iter().map(read).collect() })
}

fn jitter(field: Field<'_>, parameters: Option<Parameters<'_, '_>>) -> Result<Jitter, Refused> {
    let Some(mut parameters) = parameters else {
        return match field.switch() {
            Some(true) => Ok(Jitter::STANDARD),
            Some(false) => Ok(Jitter::None),
            None if field.is("full") => Ok(Jitter::Full),
            None if field.is("equal") => Ok(Jitter::Equal),
            None => Err(match field.text().and_then(|text| nearest(text, ["full", "equal"])) {
                Some(word) => field.problem(&format!("; did you mean \"{word}\"?")),
                None => field.expected(
                    r#"true, false, "full", "equal", or a parameter such as `spread = "20%"`"#,
                ),
            }
            .into()),
        };
    };
    if parameters.fields.len() != 1 && !parameters.any_unknown {
        let message = r#"`jitter` takes one of `spread` and `add`, such as `spread = "20%"`"#;
        return Err(Problem::new(&field.item.span, message).into());
    }
    let spread = parameters.get("spread", amount).map(Jitter::Spread);
    spread.or_else(|| parameters.get("add", amount).map(Jitter::Add)).ok_or(Refused(None))
}

fn amount(field: Field<'_>) -> Result<Amount, Problem> {
    match field.text() {
        Some(text) if text.ends_with('%') => field.percent().map(Amount::Percent),
        Some(text) if text.ends_with(char::is_alphabetic) => field.duration().map(Amount::Time),
        _ => Err(field.problem(r#", which has no unit; write one such as "20%" or "50ms""#)),
    }
}

fn budget(
    field: Field<'_>,
    parameters: Option<Parameters<'_, '_>>,
) -> Result<Option<Budget>, Problem> {
    let default = Budget::default();
    let Some(mut parameters) = parameters else {
        let expected = r#"true, false, or parameters such as `ratio = "20%"`"#;
        return Ok(field.switch().ok_or_else(|| field.expected(expected))?.then_some(default));
    };
    let ratio = parameters.get("ratio", Field::percent).unwrap_or(default.ratio_percent());
    let per_second = parameters.get("per_second", Field::number).unwrap_or(default.per_second());
    let burst = parameters.get("burst", |it| it.count(1, "")).unwrap_or(default.burst());
    Ok(Some(default.with_ratio_percent(ratio).with_per_second(per_second).with_burst(burst)))
}

fn breaker(
    field: Field<'_>,
    parameters: Option<Parameters<'_, '_>>,
) -> Result<Option<Breaker>, Problem> {
    let default = Breaker::default();
    let Some(mut parameters) = parameters else {
        let expected = r#"true, false, or parameters such as `wait = "30s"`"#;
        return Ok(field.switch().ok_or_else(|| field.expected(expected))?.then_some(default));
    };
    let after = parameters.get("after", |after| after.count(1, "")).unwrap_or(default.after());
    let probe = parameters.get("probe", Field::duration).unwrap_or(default.probe());
    let wait = parameters.get("wait", Field::duration);
    Ok(Some(default.with_after(after).with_probe(probe).with_wait(wait)))
}

fn throttle(
    field: Field<'_>,
    parameters: Option<Parameters<'_, '_>>,
) -> Result<Option<Throttle>, Problem> {
    let default = Throttle::default();
    let Some(mut parameters) = parameters else {
        let expected = r#"true, false, or parameters: `throttle(rate = "50/s")`, which in TOML is `throttle = { rate = "50/s" }`"#;
        return Ok(field.switch().ok_or_else(|| field.expected(expected))?.then_some(default));
    };
    let rate = parameters.get("rate", Field::rate);
    let burst = parameters.get("burst", |it| it.count(1, "")).unwrap_or(default.burst());
    let concurrency = parameters.get("concurrency", |it| it.count(1, ""));
    let throttle = rate.map_or(default, |(attempts, period)| default.with_rate(attempts, period));
    Ok(Some(throttle.with_burst(burst).with_concurrency(concurrency)))
}

fn retries(field: Field<'_>) -> Result<Option<u32>, Problem> {
    if field.is("unlimited") {
        return Ok(None);
    }
    let first_call = u32::from(field.key == "attempts");
    Ok(Some(field.count(first_call, r#", or "unlimited""#)? - first_call))
}

fn repeated(entry: &Entry, word: &str) -> Problem {
    Problem::new(&entry.key_span, format!("`{word}` is written twice; keep one"))
}

fn conflict(entry: &Entry, key: Key, word: &str, earlier: &str) -> Problem {
    let message = match key {
        _ if word == earlier => return repeated(entry, word),
        Key::Strategy => format!("`{earlier}` and `{word}` are both strategies; keep one"),
        _ => "`max` and `attempts` are one setting (`max = 5` is `attempts = 6`); keep one".into(),
    };
    Problem::new(&entry.key_span, message)
}
