//! The one check that a healthy first attempt makes. It takes no lock, reads no clock and allocates nothing,
//! unless its policy has a written limit.
//!
//! It goes by the policy's *flags*. To give no attempt is always safe, and only slower.

use super::attempt::Tracked;
use super::{Attempt, Origin};
use crate::guards::Guards;
use crate::key::KeyText;
use crate::kind::Kind;
use crate::name;
use crate::policy::Flags;
use crate::registry::{Cell, Override, Site, defaults_have_flags};

impl Site {
    /// [`Origin::shortcut`], for an attribute that itself gives its policy.
    #[inline(always)]
    pub fn shortcut(&'static self, key: Option<&KeyText>) -> Option<Attempt> {
        match self.flags() {
            Some(Flags::NONE) => Some(Attempt::FREE),
            Some(flags) => {
                let guards = self.guards_if_used().map(AsRef::as_ref);
                attempt_under(flags, guards, key).or_else(|| attempt_on_pass(flags, guards?, key))
            }
            None => self.shortcut_after_swap(key),
        }
    }

    #[cold]
    fn shortcut_after_swap(&'static self, key: Option<&KeyText>) -> Option<Attempt> {
        attempt_under(self.refresh()?, self.guards_if_used().map(AsRef::as_ref), key)
    }
}

impl Origin<'_> {
    /// The first attempt, if it has no time to note and nothing to ask of its destination.
    #[inline(always)]
    pub fn shortcut(&self) -> Option<Attempt> {
        let (flags, guards) = self.glance()?;
        if flags == Flags::NONE {
            return Some(Attempt::FREE);
        }
        if flags.has(Flags::NO_CALLER) && self.kind != Kind::Message {
            self.used_cell();
        }
        let ignores_timeout =
            flags.has(Flags::TIMEOUT) && !self.kind.can_time_out() && !self.owes_timeout_warning();
        let flags = flags
            .with(Flags::NO_CALLER, false)
            .with(Flags::TIMEOUT, flags.has(Flags::TIMEOUT) && !ignores_timeout);
        self.attempt_under(flags, guards)
    }

    /// A `Backoff` must know that it has had a turn, and a message has had one from its consumer.
    #[inline(always)]
    fn attempt_under(&self, flags: Flags, guards: Option<&Guards>) -> Option<Attempt> {
        let takes_passes = !matches!(self.kind, Kind::Loop | Kind::Message);
        attempt_under(flags, guards, self.key)
            .or_else(|| attempt_on_pass(flags, guards.filter(|_| takes_passes)?, self.key))
    }

    /// The same for requests and messages, whose policies mostly limit their time. It notes that too.
    pub fn timed_shortcut(&self) -> Option<Attempt> {
        let (flags, guards) = self.glance()?;
        let untimed = flags.with(Flags::CLOCK, false).with(Flags::TIMEOUT, false);
        if untimed == flags {
            return self.shortcut();
        }
        self.attempt_under(untimed, guards)?;
        let timeout = self.read(|policy, _| self.timeout(policy));
        let began = flags.has(Flags::CLOCK).then(|| self.kind.clock().instant());
        Some(Attempt::holding(Tracked::timed(self, began, timeout)))
    }

    /// A first attempt under a written `concurrency`, if its destination has room to spare and it has no
    /// time to note.
    #[inline]
    pub(super) fn attempt_in_slot(&self) -> Option<Attempt> {
        if Override::exists() || matches!(self.kind, Kind::Loop | Kind::Message) {
            return None;
        }
        let slot = self.read(|policy, guarded| {
            let is_timed = policy.flags.has(Flags::CLOCK) || self.timeout(policy).is_some();
            let throttle = policy.throttle.filter(|_| !is_timed)?;
            let (most, has_rate) = (throttle.concurrency()?, throttle.rate().is_some());
            guarded?.at_full_budget(|gate| gate.take_slot(most, has_rate))
        })?;
        let mut attempt = Attempt::PLAIN;
        attempt.track().permit.slot = Some(slot);
        Some(attempt)
    }

    /// Whether the policy has a throttle, and so a use for what a reply says of rate limits.
    #[inline]
    pub fn has_throttle(&self) -> bool {
        self.flags().has(Flags::THROTTLE)
    }

    #[inline]
    pub(crate) fn flags(&self) -> Flags {
        self.glance().map_or_else(|| self.read(|policy, _| policy.flags), |(flags, _)| flags)
    }

    /// Whether the policy may have a budget, a breaker or a throttle, and so a use for a key.
    #[inline]
    pub fn has_guards(&self) -> bool {
        self.glance().is_none_or(|(flags, _)| flags.has(Flags::GUARDS))
    }

    /// Whether a destination that the shortcut has found healthy has no use for news of a success.
    #[inline(always)]
    pub(super) fn is_still_calm(&self) -> bool {
        let is_sites_own = self.policy.is_none() && (self.name.is_none() || self.writes_name());
        let guards = match self.site.filter(|_| is_sites_own) {
            Some(site) => Some(site.guards_if_used().map(AsRef::as_ref)),
            None => self.glance().map(|(_, guards)| guards),
        };
        guards.is_some_and(|guards| {
            guards.is_none_or(|guards| guards.of(self.key).is_healthy(Flags::NONE))
        })
    }

    /// The flags and guards of a policy that is chosen at run time, unless finding them takes more.
    #[inline(always)]
    fn glance(&self) -> Option<(Flags, Option<&Guards>)> {
        if Override::exists() || self.site.is_some_and(|site| site.attribute.has_flags) {
            return None;
        }
        let Some(name) = self.name else {
            return self
                .policy
                .map(|policy| (policy.flags, policy.guards.get().map(AsRef::as_ref)));
        };
        // A hash of 64 bits is enough here, which saves comparing the name.
        let mut cells = Cell::candidates(name::hash(name));
        match (cells.next(), cells.next(), defaults_have_flags()) {
            (None, _, false) => Some((Flags::NONE, None)),
            (Some(cell), None, false) => {
                Some((cell.flags(), cell.guards_if_used().map(AsRef::as_ref)))
            }
            _ => None,
        }
    }
}

#[inline(always)]
fn attempt_under(flags: Flags, guards: Option<&Guards>, key: Option<&KeyText>) -> Option<Attempt> {
    // The commonest guards need one look at the gate.
    if flags != Flags::NONE && flags.with(Flags::LINE, false) == Flags::NONE {
        return guards?.of(key).is_healthy(Flags::LINE).then_some(Attempt::PLAIN);
    }
    let can_go = !flags.has(Flags::BEFORE_ATTEMPT)
        && (!flags.has(Flags::GUARDS) || guards?.of(key).is_healthy(flags));
    can_go.then(|| if flags.has(Flags::LINE) { Attempt::PLAIN } else { Attempt::FREE })
}

/// An attempt under a written `rate` that has nothing else to do, if its destination has a pass to spare.
#[inline(never)]
fn attempt_on_pass(flags: Flags, guards: &Guards, key: Option<&KeyText>) -> Option<Attempt> {
    if !flags.has(Flags::RATE) || flags.with(Flags::RATE, false).has(Flags::BEFORE_ATTEMPT) {
        return None;
    }
    guards.of(key).at_full_budget(|gate| gate.take_pass().then_some(Attempt::PLAIN))
}
