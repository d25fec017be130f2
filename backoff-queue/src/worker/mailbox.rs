//! Where events wait for the dispatcher.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use super::ledger::Event;

/// A channel whose reader can choose not to be woken for each task that ends.
pub(super) struct Mailbox<E> {
    inbox: Mutex<Inbox<E>>,
    bell: Condvar,
}

struct Inbox<E> {
    events: Vec<Event<E>>,
    /// How many more wakes and ends of tasks the reader sleeps through.
    patience: usize,
    /// Whether there is an event that the reader must not sleep through.
    rung: bool,
}

impl<E> Mailbox<E> {
    pub(super) fn new() -> Self {
        let inbox = Inbox { events: Vec::new(), patience: 0, rung: false };
        Self { inbox: Mutex::new(inbox), bell: Condvar::new() }
    }

    pub(super) fn send(&self, event: Event<E>) {
        let mut inbox = self.lock();
        let can_wait = inbox.patience > 0 && matches!(event, Event::Ended(..) | Event::Wake);
        inbox.patience = inbox.patience.saturating_sub(1);
        inbox.events.push(event);
        if !can_wait && !std::mem::replace(&mut inbox.rung, true) {
            drop(inbox);
            self.bell.notify_one();
        }
    }

    /// Waits for an event or the deadline, and takes all that have come. It sleeps through the
    /// first `patience` events, if they are wakes or ends of tasks.
    pub(super) fn receive(&self, deadline: Option<Instant>, patience: usize) -> Vec<Event<E>> {
        let mut inbox = self.lock();
        inbox.rung |= inbox.events.len() > patience;
        inbox.patience = patience.saturating_sub(inbox.events.len());
        let is_quiet = |inbox: &mut Inbox<E>| !inbox.rung;
        inbox = match deadline.map(|deadline| deadline - Instant::now()) {
            None => self.bell.wait_while(inbox, is_quiet).unwrap_or_else(PoisonError::into_inner),
            Some(left) => {
                let waited = self.bell.wait_timeout_while(inbox, left, is_quiet);
                waited.unwrap_or_else(PoisonError::into_inner).0
            }
        };
        // The reader is awake, and will see at its next call whatever comes until then.
        (inbox.rung, inbox.patience) = (false, usize::MAX);
        std::mem::take(&mut inbox.events)
    }

    fn lock(&self) -> MutexGuard<'_, Inbox<E>> {
        self.inbox.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
