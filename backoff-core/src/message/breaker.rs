//! The breaker of one destination of messages: when it opens, how often it is probed, and when it
//! closes. It does no I/O. Its consumer keeps it, and lets no attempt but a probe go while it is open.

use std::convert::identity;
use std::fmt::Write;
use std::time::Duration;

use crate::guards::Change;
use crate::guards::circuit::{LEASE, gap};
use crate::machine::Randomness;
use crate::policy::Breaker;
use crate::table;

/// The most failed messages that are told apart, and so the most that `after` can ask for.
const MOST_FAILED: usize = 1000;
/// Probes slow to a tenth of the time that it has been open, and to no slower than this.
const SLOWEST_PROBES: Duration = Duration::from_secs(60);

/// How an attempt was let through.
#[derive(Clone, Copy, Debug, Default)]
pub struct Admitted<'a> {
    /// The destination.
    pub key: Option<&'a str>,
    /// On the clock that the breaker is told.
    pub at: Duration,
    /// Whether its breaker was open.
    pub is_probe: bool,
}

/// What one attempt showed of its destination.
#[derive(Clone, Copy, Debug)]
pub struct Evidence {
    began: Duration,
    is_probe: bool,
    sign: Sign,
    /// The policy's settings as the attempt ended.
    breaker: Option<Breaker>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Sign {
    Up,
    /// With a hash of the message's id.
    Down(u32),
}

impl Sign {
    pub(super) fn down(id: &str) -> Self {
        Self::Down((table::hash(id.as_bytes(), identity) >> 32) as u32)
    }
}

impl Evidence {
    /// `None` if no breaker has a use for it.
    pub(super) fn new(
        admitted: Admitted<'_>,
        breaker: Option<Breaker>,
        sign: Sign,
    ) -> Option<Self> {
        let Admitted { at: began, is_probe, .. } = admitted;
        (is_probe || breaker.is_some()).then_some(Self { began, is_probe, sign, breaker })
    }
}

/// The state of one breaker. The default is that of a destination that has never failed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Circuit {
    /// When it last opened or closed, in whole milliseconds.
    changed: Duration,
    phase: Phase,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Phase {
    /// With the messages that have failed since the last success.
    Closed(Vec<u32>),
    Open,
}

impl Default for Phase {
    fn default() -> Self {
        Self::Closed(Vec::new())
    }
}

/// When the next probe of an open breaker may go, counted from the last one or from the opening.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Probing {
    /// If the last probe has ended.
    pub gap: Duration,
    /// If it is still running, and so is taken to hang.
    pub patience: Duration,
}

impl Circuit {
    /// Takes in one attempt. The same evidence, given again, opens nothing and closes nothing.
    pub fn witness(&mut self, evidence: &Evidence, now: Duration) -> Option<Change> {
        if evidence.began < self.changed {
            return None;
        }
        match (&mut self.phase, evidence.breaker, evidence.sign) {
            (Phase::Open, ..) if !evidence.is_probe => None,
            (Phase::Open, Some(_), Sign::Down(_)) => None,
            (Phase::Open, ..) => {
                let open_for = now.saturating_sub(self.changed);
                Some(self.change(Phase::default(), now, Change::Closed { open_for }))
            }
            (Phase::Closed(_), ..) if evidence.is_probe => None,
            (Phase::Closed(failed), Some(breaker), Sign::Down(message)) => {
                if !failed.contains(&message) {
                    failed.push(message);
                }
                let failures = failed.len() as u32;
                (failures >= breaker.after().min(MOST_FAILED as u32))
                    .then(|| self.change(Phase::Open, now, Change::Opened { failures }))
            }
            (Phase::Closed(failed), ..) => {
                failed.clear();
                None
            }
        }
    }

    fn change(&mut self, phase: Phase, now: Duration, change: Change) -> Change {
        *self = Self { changed: Duration::from_millis(now.as_millis() as u64), phase };
        change
    }

    /// When it last opened or closed.
    pub fn changed_at(&self) -> Duration {
        self.changed
    }

    /// How many messages have failed since the last success, or `None` while it is open.
    pub(super) fn failures(&self) -> Option<usize> {
        match &self.phase {
            Phase::Closed(failed) => Some(failed.len()),
            Phase::Open => None,
        }
    }

    /// `None` while it is closed. It follows the settings that `latest` was taken under.
    pub fn probing(
        &self,
        latest: &Evidence,
        now: Duration,
        randomness: &mut Randomness,
    ) -> Option<Probing> {
        if self.phase != Phase::Open {
            return None;
        }
        let slowed = (now.saturating_sub(self.changed) / 10).min(SLOWEST_PROBES);
        let usual = latest.breaker.map_or(Duration::ZERO, |breaker| breaker.probe()).max(slowed);
        let jittered = Duration::try_from_secs_f64(usual.as_secs_f64() * gap(randomness));
        Some(Probing { gap: jittered.unwrap_or(usual), patience: usual.saturating_mul(LEASE) })
    }

    /// `open;SINCE`, or `closed;SINCE` and `;HASH` for each failed message. The default is empty.
    pub fn to_stored(&self) -> String {
        let since = self.changed.as_millis();
        match &self.phase {
            Phase::Open => format!("open;{since}"),
            Phase::Closed(_) if *self == Self::default() => String::new(),
            Phase::Closed(failed) => {
                failed.iter().fold(format!("closed;{since}"), |mut text, message| {
                    let _ = write!(text, ";{message:x}");
                    text
                })
            }
        }
    }

    /// Text that we did not write reads as the default, so damage closes a breaker.
    pub fn from_stored(text: &[u8]) -> Self {
        let read = || {
            let mut fields = str::from_utf8(text).ok()?.split(';');
            let (phase, changed) =
                (fields.next()?, Duration::from_millis(fields.next()?.parse().ok()?));
            let failed = fields.take(MOST_FAILED).map(|hash| u32::from_str_radix(hash, 16).ok());
            match phase {
                "open" => Some(Self { changed, phase: Phase::Open }),
                "closed" => {
                    Some(Self { changed, phase: Phase::Closed(failed.collect::<Option<_>>()?) })
                }
                _ => None,
            }
        };
        read().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Policy;

    fn secs(seconds: u64) -> Duration {
        Duration::from_secs(seconds)
    }

    fn seen(settings: &str, began: u64, is_probe: bool, sign: Sign) -> Evidence {
        let breaker = settings.parse::<Policy>().unwrap().breaker;
        Evidence::new(Admitted { key: None, at: secs(began), is_probe }, breaker, sign).unwrap()
    }

    const THREE: &str = r#"breaker(after = 3, probe = "2s")"#;

    /// Fails these messages at `now`, and gives what the last changed.
    fn fail(circuit: &mut Circuit, ids: &[&str], now: u64) -> Option<Change> {
        let fail = |id: &&str| circuit.witness(&seen(THREE, now, false, Sign::down(id)), secs(now));
        ids.iter().map(fail).fold(None, |_, change| change)
    }

    fn opened_at(now: u64) -> Circuit {
        let mut circuit = Circuit::default();
        assert_eq!(fail(&mut circuit, &["a", "b", "c"], now), Some(Change::Opened { failures: 3 }));
        circuit
    }

    #[test]
    fn only_an_unbroken_run_of_different_messages_opens_it() {
        let mut circuit = Circuit::default();
        assert_eq!(fail(&mut circuit, &["a", "b", "a", "b", "a"], 1), None);
        circuit.witness(&seen(THREE, 1, false, Sign::Up), secs(1));
        assert_eq!(circuit, Circuit::default());
        assert_eq!(fail(&mut circuit, &["c", "d"], 1), None);
        assert_eq!(fail(&mut circuit, &["a"], 1), Some(Change::Opened { failures: 3 }));
    }

    #[test]
    fn only_a_probe_of_this_opening_closes_it() {
        let mut circuit = opened_at(10);
        for late in [seen(THREE, 10, false, Sign::Up), seen(THREE, 9, true, Sign::Up)] {
            assert_eq!(circuit.witness(&late, secs(11)), None);
        }
        assert_eq!(circuit.witness(&seen(THREE, 11, true, Sign::down("d")), secs(12)), None);
        let closed = circuit.witness(&seen(THREE, 11, true, Sign::Up), secs(500));
        assert_eq!(closed, Some(Change::Closed { open_for: secs(490) }));
    }

    #[test]
    fn attempts_from_before_it_closed_cannot_open_it_again() {
        let mut circuit = opened_at(10);
        circuit.witness(&seen(THREE, 20, true, Sign::Up), secs(20));
        let closed = circuit.clone();
        fail(&mut circuit, &["d", "e", "f"], 19);
        circuit.witness(&seen(THREE, 20, true, Sign::down("g")), secs(21));
        assert_eq!(circuit, closed);
    }

    #[test]
    fn a_probe_under_a_policy_with_no_breaker_closes_it_even_by_failing() {
        let change = opened_at(10).witness(&seen("max = 1", 11, true, Sign::down("d")), secs(11));
        assert_eq!(change, Some(Change::Closed { open_for: secs(1) }));
    }

    #[test]
    fn probes_slow_to_a_tenth_of_the_time_open_and_a_minute_at_most() {
        let (circuit, latest) = (opened_at(0), seen(THREE, 0, true, Sign::Up));
        for (now, usual) in [(0, 2), (20, 2), (100, 10), (600, 60), (86_400, 60)] {
            let probing = |mut ends| circuit.probing(&latest, secs(now), &mut ends).unwrap();
            let patience = secs(10 * usual);
            assert_eq!(probing(Randomness::shortest()), Probing { gap: secs(usual) / 2, patience });
            assert_eq!(probing(Randomness::longest()).gap, secs(3 * usual) / 2);
        }
        assert_eq!(Circuit::default().probing(&latest, secs(0), &mut Randomness::new()), None);
    }

    #[test]
    fn an_after_past_a_thousand_counts_as_a_thousand() {
        let (mut circuit, failed) =
            (Circuit::default(), seen("breaker(after = 5000)", 0, false, Sign::Up));
        let opens = |&n: &u32| {
            let sign = Sign::down(&n.to_string());
            circuit.witness(&Evidence { sign, ..failed }, secs(0)).is_some()
        };
        assert_eq!((1..5000).find(opens), Some(1000));
    }

    #[test]
    fn each_shape_has_one_text_and_damage_reads_as_closed() {
        for text in ["", "open;10000", "closed;7", "closed;0;1f;ffffffff"] {
            assert_eq!(Circuit::from_stored(text.as_bytes()).to_stored(), text);
        }
        assert_eq!(opened_at(10).to_stored(), "open;10000");
        for text in [&b"open"[..], b"open;-1", b"ajar;1", b"closed;1;x", b"\xff"] {
            assert_eq!(Circuit::from_stored(text), Circuit::default());
        }
    }
}
