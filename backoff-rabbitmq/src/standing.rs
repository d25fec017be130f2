//! Finding a message that kills its consumer, before a quorum queue's delivery limit drops it and
//! its neighbours.
//!
//! The broker counts a lost consumer against every message that it held. So a high count alone
//! proves nothing: the message is replaced by a marked copy, whose count starts again, and which
//! is handled with no other.

use lapin::message::Delivery;

use crate::envelope;

const LOSSES_TO_ACCUSE: i64 = 3;
/// A suspect that waits for its turn can share another message's losses, until that one is accused.
const LOSSES_TO_CONDEMN: i64 = LOSSES_TO_ACCUSE + 1;

/// What a delivery's lost consumers say of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    Clear,
    /// It is to be replaced by a suspect.
    Accused,
    /// It runs alone.
    Suspect,
    /// It is to be a dead letter.
    Condemned,
}

impl Standing {
    pub(crate) fn of(delivery: &Delivery) -> Self {
        let Delivery { redelivered, properties, .. } = delivery;
        // On a first delivery, a count is one that the producer copied from another queue.
        let losses = if *redelivered { envelope::deliveries(properties) } else { 0 };
        match envelope::is_suspect(properties) {
            true if losses >= LOSSES_TO_CONDEMN => Self::Condemned,
            true => Self::Suspect,
            false if losses >= LOSSES_TO_ACCUSE => Self::Accused,
            false => Self::Clear,
        }
    }
}
