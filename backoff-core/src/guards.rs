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

    /// Uses other guards from now on, if any are needed. `other` is given the present ones.
    pub(crate) fn replace(&mut self, other: impl FnOnce(&Arc<Guards>) -> Arc<Guards>) {
        self.0 = self.0.as_ref().map(other);
    }
}

impl PartialEq for SharedGuards {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}
