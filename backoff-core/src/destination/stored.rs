//! The text in which the queue's stores keep a [`Destination`]. It has no white space.
//!
//! It is `open;SINCE` or `closed;SINCE`, in milliseconds, and then `;ID` in hexadecimal for each message that
//! has failed since the last success. `;run=N` follows if those have failed more than once each, and
//! `;usual=N` if the destination often fails. One that has never failed has no text.

use std::fmt::Write;
use std::time::Duration;

use super::Destination;
use super::circuit::{Circuit, MOST_FAILED, USUAL_RUNS};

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
        text
    }

    /// Text that we did not write reads as the default, so damage closes a breaker.
    pub fn from_stored(text: &[u8]) -> Self {
        Self { circuit: read(text).unwrap_or_default(), ..Self::default() }
    }
}

fn read(text: &[u8]) -> Option<Circuit> {
    let mut fields = str::from_utf8(text).ok()?.split(';');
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
