//! Says what to write for an unknown key: a slip, another library's word, or ours at the wrong level.

use super::Settings;
use super::foreign::{self, Meaning, is_respelling};
use super::suggest::{did_you_mean, quoted};
use super::syntax::{Entry, Problem};

/// A key of a policy. `entries` are all of that policy's, and `words` the keys that it may have.
pub(super) fn key(entry: &Entry, entries: &[Entry], words: &[&str]) -> Problem {
    let respelt = words.iter().find(|word| is_respelling(&entry.key, word));
    let advice = match (respelt, meaning(&entry.key)) {
        (Some(word), _) => format!("did you mean `{word}`?"),
        (_, Some(Meaning::Key(word) | Meaning::InCode(word))) if words.contains(&word) => {
            format!("did you mean `{word}`?")
        }
        (_, Some(Meaning::Parameter(usual, parameter))) => {
            let mut written =
                Settings::words().filter(|(key, _)| entries.iter().any(|e| e.is(key)));
            let taken = written.find_map(|(key, names)| Some((key, among(parameter, names)?)));
            let (key, parameter) = taken.unwrap_or((usual, parameter));
            format!(
                "write `{parameter}` inside `{key} = {{ … }}`, which outside TOML is `{key}(…)`"
            )
        }
        (_, other) => other.and_then(no_key).unwrap_or_else(|| did_you_mean(&entry.key, words)),
    };
    Problem::new(&entry.key_span, format!("unknown key {}; {advice}", quoted(&entry.key)))
}

/// A parameter of `key`, which takes `names`.
pub(super) fn parameter(entry: &Entry, key: &str, names: &[&str]) -> Problem {
    let beside = |words: &str| format!("write {words} beside `{key}`, not inside it");
    let advice = match meaning(&entry.key) {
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

/// What a policy's table should have for a setting that stands outside one, in our words or another
/// library's: "`max`", or "`exponential = { base = … }`".
pub fn our_setting(key: &str) -> Option<String> {
    match meaning(key)? {
        Meaning::Key(word) => Some(quoted(word)),
        Meaning::Parameter(key, parameter) => Some(format!("`{key} = {{ {parameter} = … }}`")),
        _ => None,
    }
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
        ours.map(|&(_, meaning)| meaning).or_else(|| foreign::meaning(stem))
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
        Meaning::Key(_) | Meaning::Parameter(..) => return None,
    })
}
