//! Picks out the process's variables that concern us.

use std::ffi::OsString;

use backoff_core::__private::config::nearest;

pub(crate) const ENVIRONMENT: &str = "BACKOFF_ENV";
pub(crate) const POLICY_PREFIX: &str = "BACKOFF_POLICY_";

/// A snapshot, so that every reload of a watcher sees the same values.
#[derive(Clone, Debug, Default)]
pub(crate) struct Variables {
    pub(crate) environment: Option<String>,
    /// In the order of their names, since a process's own order is arbitrary.
    pub(crate) policies: Vec<Variable>,
}

/// One `BACKOFF_POLICY_<NAME>`, or a variable whose prefix may be a slip for that.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Variable {
    pub(crate) name: String,
    /// `None` if it is not Unicode.
    pub(crate) text: Option<String>,
}

impl Variables {
    pub(crate) fn pick(all: impl Iterator<Item = (OsString, OsString)>) -> Self {
        let mut picked = Self::default();
        for (name, value) in all {
            let (name, lossy) = (name.to_string_lossy(), value.to_string_lossy());
            // Templates write an empty value where they mean none.
            if lossy.trim().is_empty() {
                continue;
            }
            if name.eq_ignore_ascii_case(ENVIRONMENT) {
                picked.environment = Some(lossy.trim().into());
            } else if is_like_our_prefix(split(&name).0) {
                picked
                    .policies
                    .push(Variable { name: name.into(), text: value.into_string().ok() });
            }
        }
        picked.policies.sort();
        picked
    }
}

impl Variable {
    pub(crate) fn has_our_prefix(&self) -> bool {
        split(&self.name).0.eq_ignore_ascii_case(POLICY_PREFIX)
    }

    /// The `<NAME>`.
    pub(crate) fn suffix(&self) -> &str {
        split(&self.name).1
    }
}

/// A variable's name up to its second `_`, and the rest.
fn split(name: &str) -> (&str, &str) {
    name.split_at(name.match_indices('_').nth(1).map_or(0, |(at, _)| at + 1))
}

fn is_like_our_prefix(prefix: &str) -> bool {
    let mut words = prefix.split('_');
    let mut next_is_like = |ours: &[&str]| {
        words.next().is_some_and(|word| nearest(word, ours.iter().copied()).is_some())
    };
    next_is_like(&["backoff"]) && next_is_like(&["policy", "policies"])
}

/// The `<NAME>` in the variable of this policy.
pub(crate) fn suffix_for(policy: &str) -> String {
    policy.chars().map(|c| if c.is_alphanumeric() { c.to_ascii_uppercase() } else { '_' }).collect()
}
