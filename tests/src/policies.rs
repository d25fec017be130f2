//! Named policies, for cases that run side by side.

use std::collections::BTreeMap;
use std::sync::Mutex;

use backoff_core::{Policies, Policy};

/// Installs or swaps one name. Installing replaces the whole set, so those of other cases go in again.
pub fn install(name: &str, text: &str) {
    static ALL: Mutex<BTreeMap<String, Policy>> = Mutex::new(BTreeMap::new());
    let (mut all, mut policies) = (ALL.lock().unwrap(), Policies::new());
    all.insert(name.into(), text.parse().unwrap());
    for (name, policy) in all.iter() {
        policies.insert(name, policy.clone());
    }
    policies.install().unwrap();
}
