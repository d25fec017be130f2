//! A policy that is being judged, and how its keys stand to one another.

use backoff_config::__private::{Explained, LayerKind, Origin};
use backoff_core::__private::cli::Key;

#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub(super) explained: &'a Explained,
    pub(super) environment: Option<&'a str>,
}

impl<'a> Subject<'a> {
    /// `None` for a default.
    pub(super) fn origin(self, key: Key) -> Option<&'a Origin> {
        self.explained.origins.iter().find(|origin| origin.key == key)
    }

    /// Whether the key is in the policy's own table for this environment.
    pub(super) fn is_own(self, key: Key) -> bool {
        self.origin(key).is_some_and(|origin| match &origin.layer {
            _ if origin.inherited_from.is_some() => false,
            LayerKind::Table => self.environment.is_none(),
            LayerKind::Environment(name) => Some(&**name) == self.environment,
            LayerKind::All(_) | LayerKind::Variable(_) => false,
        })
    }

    pub(super) fn is_from_all(self, key: Key) -> bool {
        self.origin(key).is_some_and(|origin| matches!(origin.layer, LayerKind::All(_)))
    }

    /// Whether the key is a default or comes from a lower layer, where whoever wrote the policy's
    /// own table may not have seen it.
    pub(super) fn is_unseen(self, key: Key) -> bool {
        !self.is_own(key) && !self.is_from_all(key)
    }

    /// How far from this environment a key was written. The nearest is what changed.
    pub(super) fn distance(self, origin: &Origin) -> (u8, bool) {
        let layers = match &origin.layer {
            LayerKind::Environment(name) | LayerKind::All(name) => {
                u8::from(Some(&**name) != self.environment)
            }
            LayerKind::Table | LayerKind::Variable(_) => 2,
        };
        (layers, origin.inherited_from.is_some())
    }
}
