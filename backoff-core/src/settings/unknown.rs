//! Says what to write for an unknown key: a slip, another library's word, or ours at the wrong level.

use super::Settings;
use super::foreign::{self, Meaning, is_respelling};
use super::suggest::{did_you_mean, quoted};
use super::syntax::{Entry, Problem};

/// A key, and the parameters that it takes.
type Word = (&'static str, &'static [&'static str]);

/// A key of a policy, which may have the keys in `words`, and does have those in `written`.
pub(super) fn key(entry: &Entry, words: &[&str], written: &[Word]) -> Problem {
    let inside = |key: &str, parameter: &str| {
        format!("write `{parameter}` inside `{key} = {{ … }}`, which outside TOML is `{key}(…)`")
    };
    let inside_written = |parameter: &str| {
        written.iter().find_map(|(key, names)| Some(inside(key, among(parameter, names)?)))
    };
    let respelt = words.iter().find(|word| is_respelling(&entry.key, word));
    let advice = match (respelt, meaning(&entry.key)) {
        (Some(word), _) => format!("did you mean `{word}`?"),
        (_, Some(Meaning::Key(word) | Meaning::InCode(word))) if words.contains(&word) => {
            format!("did you mean `{word}`?")
        }
        (_, Some(Meaning::Parameter(usual, parameter))) => {
            inside_written(parameter).unwrap_or_else(|| inside(usual, parameter))
        }
        (_, Some(Meaning::FirstWait)) => inside_written("base").unwrap_or_else(|| {
            "write `base` inside `exponential = { … }`, or `delay` inside `fixed = { … }`".into()
        }),
        (_, other) => other.and_then(no_key).unwrap_or_else(|| did_you_mean(&entry.key, words)),
    };
    Problem::new(&entry.key_span, format!("unknown key {}; {advice}", quoted(&entry.key)))
}

/// A parameter of `key`, which takes `names`. The caller reads `siblings` itself, beside `key`.
pub(super) fn parameter(entry: &Entry, key: &str, names: &[&str], siblings: &[&str]) -> Problem {
    let beside = |words: &str| format!("write {words} beside `{key}`, not inside it");
    let sibling = siblings.iter().find(|word| is_respelling(&entry.key, word));
    let meaning = match meaning(&entry.key) {
        Some(Meaning::FirstWait) => Some(Meaning::Parameter("exponential", "base")),
        Some(Meaning::Parameter(_, "factor")) if key == "jitter" => {
            Some(Meaning::Parameter("jitter", "spread"))
        }
        other => other,
    };
    let advice = match meaning {
        _ if sibling.is_some() => beside(&quoted(&entry.key)),
        Some(Meaning::Parameter(owner, parameter)) => match among(parameter, names) {
            Some(name) => format!("did you mean `{name}`?"),
            None => format!(
                "`{parameter}` is a parameter of `{owner}`, and `{key}` takes {}",
                names.iter().map(|name| quoted(name)).collect::<Vec<_>>().join(", "),
            ),
        },
        // Inside a strategy, tenacity's `max` is a time.
        Some(Meaning::Key("max")) if entry.is("max") => {
            beside("`max` for the retries, or `cap` for the longest wait,")
        }
        Some(Meaning::Key(word)) if word != key => beside(&quoted(word)),
        other => other.and_then(no_key).unwrap_or_else(|| did_you_mean(&entry.key, names)),
    };
    let message = format!("unknown `{key}` parameter {}; {advice}", quoted(&entry.key));
    Problem::new(&entry.key_span, message)
}

/// How we say what a key says, where it stands outside any policy.
#[derive(Debug)]
pub enum Translation {
    /// What a policy's table should have: "`max`", or "`exponential = { base = … }`".
    Setting(String),
    /// No setting says it, and this is the advice.
    Advice(String),
}

/// `key` may be our word, or another library's.
pub fn translate(key: &str) -> Option<Translation> {
    let inside = |key, parameter| format!("`{key} = {{ {parameter} = … }}`");
    Some(match meaning(key)? {
        Meaning::Key(word) => Translation::Setting(quoted(word)),
        Meaning::Parameter(key, parameter) => Translation::Setting(inside(key, parameter)),
        Meaning::FirstWait => Translation::Setting(inside("exponential", "base")),
        other => Translation::Advice(no_key(other)?),
    })
}

fn meaning(word: &str) -> Option<Meaning> {
    // The first key that takes a parameter is its plainest home, except that waits usually double.
    let keys = Settings::words().filter(|(key, _)| *key == "exponential").chain(Settings::words());
    let ours = keys.flat_map(|(key, parameters)| {
        let parameters = parameters.iter().map(move |&name| (name, Meaning::Parameter(key, name)));
        parameters.chain([(key, Meaning::Key(key))])
    });
    let ours: Vec<_> = ours.collect();
    foreign::stems(word).iter().find_map(|stem| {
        let ours = ours.iter().find(|(name, _)| is_respelling(stem, name));
        foreign::meaning(stem).or(ours.map(|&(_, meaning)| meaning))
    })
}

/// The one of `names` that does the job of `parameter`. `base` and `delay` are both the first wait.
fn among<'n>(parameter: &str, names: &[&'n str]) -> Option<&'n str> {
    let is_first_wait = |name: &str| name == "base" || name == "delay";
    let same = |name: &&str| *name == parameter || is_first_wait(name) && is_first_wait(parameter);
    names.iter().copied().find(same)
}

/// Advice for a meaning that no one key has.
fn no_key(meaning: Meaning) -> Option<String> {
    Some(match meaning {
        Meaning::Strategy => "each strategy is a key, such as `exponential` or `fixed`".into(),
        Meaning::InCode(option) => format!("say this in the code, with `{option}`"),
        Meaning::Missing(reason) => format!("remove it, since {reason}"),
        Meaning::Key(_) | Meaning::Parameter(..) | Meaning::FirstWait => return None,
    })
}
