//! What an attempt holds at its destination. Dropping any of it gives that back.

use std::sync::Arc;
use std::time::Duration;

use super::gate::Gate;
use super::line::Number;

/// What an attempt holds from its admission to its outcome. The default is that of one which found its
/// destination calm.
#[derive(Debug, Default)]
pub struct Permit {
    pub(super) began: Began,
    /// As in [`Load`](crate::destination::Load).
    pub(super) crowd: Option<u32>,
    /// Whether a throttle has counted it, so that to ask again would take a second turn.
    pub(super) has_turn: bool,
    pub(super) probe: Option<Place>,
    pub(crate) slot: Option<Slot>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) enum Began {
    /// Before any trouble that the destination still remembers.
    #[default]
    WhileCalm,
    /// On the line's clock.
    At(Duration),
    /// So long before its outcome, without asking.
    Ago(Duration),
}

/// A place in line, or among the running probes.
#[derive(Debug)]
pub(crate) struct Place {
    pub(super) gate: Arc<Gate>,
    pub(super) number: Number,
    /// On the line's clock.
    pub(super) since: Duration,
}

/// A place among the attempts that a throttle lets run at once.
#[derive(Debug)]
pub(crate) struct Slot(pub(super) Arc<Gate>);

impl Permit {
    pub(crate) const WHILE_CALM: Self =
        Self { began: Began::WhileCalm, crowd: None, has_turn: false, probe: None, slot: None };

    /// Whether it is any different from the default, as the attempt's outcome is told.
    pub(crate) fn says_anything(&self) -> bool {
        !matches!(self.began, Began::WhileCalm) || self.slot.is_some()
    }

    /// That of an attempt which did not ask, and has run for this long.
    pub(crate) fn unasked(ran_for: Duration) -> Self {
        Self::default().past_breaker(ran_for)
    }

    /// The same permit, for an attempt that has run for this long and would not wait at a breaker.
    pub(crate) fn past_breaker(self, ran_for: Duration) -> Self {
        Self { began: Began::Ago(ran_for), ..self }
    }

    /// Whether the attempt is a probe.
    pub fn is_probe(&self) -> bool {
        self.probe.is_some()
    }

    pub(crate) fn has_turn(&self) -> bool {
        self.has_turn
    }

    /// Whether its call asks before each attempt, and so would wait at an open breaker.
    pub(crate) fn was_asked_for(&self) -> bool {
        !matches!(self.began, Began::Ago(_))
    }

    /// The gate whose probe it is.
    pub(crate) fn probed(&self) -> Option<&Arc<Gate>> {
        self.probe.as_ref().map(|place| &place.gate)
    }
}

impl Slot {
    pub(crate) fn gate(&self) -> &Arc<Gate> {
        &self.0
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.gate.with_line(|line| line.release(self.number));
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.free_slot();
    }
}
