//! The two ways that a renewal can take, and which to use.

use std::time::Instant;

use super::Sent;
use super::timing::Timing;

/// The connection that a renewal takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Route {
    /// One that no large or unanswered turn can hold up.
    Own,
    /// For when that one is refused or silent. The store may be out of connections, or the
    /// password may have changed since the worker began.
    WithTurns,
}

/// A renewal on its way, with the numbers of its claims.
type Renewing = Sent<Vec<u64>>;

pub(super) struct Routes([Way; 2]);

struct Way {
    sent: Option<Renewing>,
    /// The end of the wait after a failure.
    ready_at: Instant,
}

impl Routes {
    pub(super) fn new(now: Instant) -> Self {
        Self([(); 2].map(|()| Way { sent: None, ready_at: now }))
    }

    pub(super) fn is_calling(&self) -> bool {
        self.0.iter().any(|way| way.sent.is_some())
    }

    /// The route for a renewal now, if there is one.
    pub(super) fn choose(&self, timing: &Timing, now: Instant) -> Option<Route> {
        let [own, with_turns] = &self.0;
        let is_ready = |way: &Way| way.sent.is_none() && now >= way.ready_at;
        match &own.sent {
            None if is_ready(own) => Some(Route::Own),
            Some(sent) if !timing.is_overdue(now - sent.at) => None,
            _ => is_ready(with_turns).then_some(Route::WithTurns),
        }
    }

    pub(super) fn send(&mut self, route: Route, renewal: Renewing) {
        self.0[route as usize].sent = Some(renewal);
    }

    pub(super) fn answered(&mut self, route: Route) -> Option<Renewing> {
        self.0[route as usize].sent.take()
    }

    pub(super) fn rest(&mut self, route: Route, until: Instant) {
        self.0[route as usize].ready_at = until;
    }
}
