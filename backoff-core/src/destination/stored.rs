//! The text in which the queue's stores keep a [`Destination`]. It has no white space.
//!
//! It is `open;SINCE` or `closed;SINCE`, in milliseconds, and then `;ID` in hexadecimal for each message that
//! has failed since the last success. `;run=N` follows if those have failed more than once each, and
//! `;usual=N` if the destination often fails. `;limit=` and some numbers follow if it is slowed. One that has never failed has no text.

use std::fmt::Write;
use std::time::Duration;

use super::circuit::{Circuit, MOST_FAILED, USUAL_RUNS};
use super::limit::{LARGEST, Limit, Number};
use super::{Changes, Destination, Evidence, Slowed};

const LIMIT: &str = ";limit=";

impl Destination {
    /// Its text.
    pub fn to_stored(&self) -> String {
        let Circuit { is_open, changed, failed, run, usual_run } = &self.circuit;
        if self.has_nothing_to_remember(Duration::ZERO) {
            return String::new();
        }
        let mut text =
            format!("{};{}", if *is_open { "open" } else { "closed" }, changed.as_millis());
        // No stored message blocks others, so an open breaker needs no ids.
        let ids = if *is_open { &[][..] } else { failed };
        for id in ids {
            let _ = write!(text, ";{id:x}");
        }
        if *run as usize > ids.len() {
            let _ = write!(text, ";run={run}");
        }
        if *usual_run > 0.0 {
            let _ = write!(text, ";usual={usual_run:.3}");
        }
        if let (Some(mut limit), Some(mut slowed)) = (self.limit.clone(), self.slowed) {
            for (index, number) in numbers(&mut limit, &mut slowed).enumerate() {
                let _ = write!(text, "{}{}", if index == 0 { LIMIT } else { "," }, number.get());
            }
        }
        text
    }

    /// Text that we did not write reads as the default, so damage closes a breaker or frees a throttle.
    pub fn from_stored(text: &[u8]) -> Self {
        let text = str::from_utf8(text).unwrap_or_default();
        let (circuit, limit) = text.split_once(LIMIT).unwrap_or((text, ""));
        let (limit, slowed) = read_limit(limit).unzip();
        Self { circuit: read_circuit(circuit).unwrap_or_default(), limit, slowed }
    }

    /// Like [`witness`](Self::witness). Nothing asks a stored destination, so this is also when it forgets its limit.
    pub fn witness_stored(&mut self, evidence: &Evidence, now: Duration) -> Changes {
        let changes = self.witness(evidence, now).changes;
        let is_free = evidence.rules.throttle.is_none() || self.has_outlived_limit(now);
        Changes {
            throttle: is_free.then(|| self.forget_limit(now)).flatten().or(changes.throttle),
            ..changes
        }
    }
}

fn numbers<'a>(
    limit: &'a mut Limit,
    slowed: &'a mut Slowed,
) -> impl Iterator<Item = &'a mut dyn Number> {
    let times: [&mut dyn Number; 2] = [&mut slowed.since, &mut slowed.paused_until];
    times.into_iter().chain(limit.numbers())
}

fn read_limit(text: &str) -> Option<(Box<Limit>, Slowed)> {
    let (mut limit, mut slowed) = (Limit::new(Duration::ZERO), Slowed::default());
    let mut stored =
        text.split(',').map(|text| text.parse().ok().filter(|it| (-1.0..=LARGEST).contains(it)));
    for number in numbers(&mut limit, &mut slowed) {
        number.set(stored.next()??);
    }
    stored.next().is_none().then(|| (Box::new(limit), slowed))
}

fn read_circuit(text: &str) -> Option<Circuit> {
    let mut fields = text.split(';');
    let is_open = match fields.next()? {
        "open" => true,
        "closed" => false,
        _ => return None,
    };
    let changed = Duration::from_millis(fields.next()?.parse().ok()?);
    let mut circuit = Circuit { is_open, changed, ..Circuit::default() };
    for field in fields.take(MOST_FAILED + 2) {
        match field.split_once('=') {
            None => circuit.failed.push(u32::from_str_radix(field, 16).ok()?),
            Some(("run", run)) => circuit.run = run.parse().ok()?,
            Some(("usual", usual)) => {
                let is_usual = |usual: &f32| (USUAL_RUNS.0..=USUAL_RUNS.1).contains(usual);
                circuit.usual_run = usual.parse().ok().filter(is_usual)?;
            }
            Some(_) => return None,
        }
    }
    circuit.failed.truncate(MOST_FAILED);
    circuit.run = circuit.run.max(circuit.failed.len() as u32);
    Some(circuit)
}
