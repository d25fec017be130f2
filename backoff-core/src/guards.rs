//! What the calls to one destination share. Guards do no I/O, and are told the time.

use std::sync::Arc;

use crate::machine::Bucket;

/// The state that belongs to a name, or to a policy and its clones, and so outlives any call.
#[derive(Debug, Default)]
pub struct Guards {
    pub(crate) bucket: Bucket,
}

/// A policy's guards, if its settings need any. They are state, so comparing policies ignores them.
#[derive(Clone, Debug)]
pub(crate) struct SharedGuards(Option<Arc<Guards>>);

impl SharedGuards {
    pub(crate) fn new(needed: bool) -> Self {
        Self(needed.then(Arc::default))
    }

    #[inline]
    pub(crate) fn get(&self) -> Option<&Arc<Guards>> {
        self.0.as_ref()
    }

    /// Uses `owner`'s guards from now on, if any are needed.
    pub(crate) fn share<'a>(&mut self, owner: impl FnOnce() -> &'a Arc<Guards>) {
        if let Some(guards) = &mut self.0 {
            *guards = Arc::clone(owner());
        }
    }
}

impl PartialEq for SharedGuards {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}
