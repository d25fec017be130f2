//! Picks out the process's variables that concern us.

use std::ffi::OsString;

pub(crate) const ENVIRONMENT: &str = "BACKOFF_ENV";
pub(crate) const POLICY_PREFIX: &str = "BACKOFF_POLICY_";

/// A snapshot, so that every reload of a watcher sees the same values.
#[derive(Clone, Debug, Default)]
pub(crate) struct Variables {
    pub(crate) environment: Option<String>,
    /// In the order of their names, since a process's own order is arbitrary.
    pub(crate) policies: Vec<Variable>,
}

/// One `BACKOFF_POLICY_<NAME>`.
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
            let prefix = name.get(..POLICY_PREFIX.len());
            if name.eq_ignore_ascii_case(ENVIRONMENT) {
                picked.environment = Some(lossy.trim().into());
            } else if prefix.is_some_and(|prefix| prefix.eq_ignore_ascii_case(POLICY_PREFIX)) {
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
    /// The `<NAME>`.
    pub(crate) fn suffix(&self) -> &str {
        &self.name[POLICY_PREFIX.len()..]
    }
}

/// The `<NAME>` in the variable of this policy.
pub(crate) fn suffix_for(policy: &str) -> String {
    policy.chars().map(|c| if c.is_alphanumeric() { c.to_ascii_uppercase() } else { '_' }).collect()
}
