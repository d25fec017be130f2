//! Names what is in force by a hash, which is the same wherever the same policies are.

use std::collections::BTreeSet;
use std::fmt::Write;

use backoff_core::__private::config::{Settings, canonical_name};
use twox_hash::XxHash64;

use super::{Document, layering};
use crate::{Error, Policies};

impl Document {
    /// The revision that a process in this environment installs.
    pub fn revision(&self, chosen: Option<&str>) -> Result<String, Error> {
        let chosen = self.find_environment(chosen, None)?;
        Ok(self.revision_of(&self.policies(chosen), chosen))
    }

    /// `policies` are those of the `chosen` environment.
    pub(crate) fn revision_of(&self, policies: &Policies, chosen: Option<usize>) -> String {
        // The text form is canonical, and parses back to an equal policy. A name may hold any
        // character, so its length goes first. Writing to a string cannot fail.
        let mut text = String::new();
        for (name, policy) in policies.iter() {
            let _ = writeln!(text, "policy {}:{} {policy}", name.len(), canonical_name(name));
        }
        // The installed policies show what `all` does to them, but it also covers inline defaults.
        let (all, except) = layering::all(self, self.in_force(chosen));
        if all.settings != Settings::default() {
            let _ = writeln!(text, "all {}", all.settings);
            let spared = except.iter().filter(|(name, _)| policies.get(name).is_none());
            for name in spared.map(|(name, _)| canonical_name(name)).collect::<BTreeSet<_>>() {
                let _ = writeln!(text, "except {}:{name}", name.len());
            }
        }
        format!("{:012x}", XxHash64::oneshot(0, text.as_bytes()) >> 16)
    }
}
