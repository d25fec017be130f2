//! Records the names of `tracing` fields. A subscriber set for one thread can miss events while other
//! threads run, because interest is cached for the process, so this sets a global one.

use std::cell::RefCell;
use std::sync::Once;

use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

thread_local! {
    static NAMES: RefCell<Vec<&'static str>> = const { RefCell::new(Vec::new()) };
}

/// The fields of the events that `f` emits.
pub(crate) fn field_names<R>(f: impl FnOnce() -> R) -> Vec<&'static str> {
    static SUBSCRIBE: Once = Once::new();
    SUBSCRIBE.call_once(|| tracing::subscriber::set_global_default(Names).unwrap());
    NAMES.set(Vec::new());
    drop(f());
    NAMES.take()
}

struct Names;

impl Subscriber for Names {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }
    fn event(&self, event: &Event<'_>) {
        NAMES.with_borrow_mut(|names| names.extend(event.fields().map(|field| field.name())));
    }
    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }
    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}
