//! The small chart of one count over a queue's last minutes. Each has a scale of its own.

use std::fmt::Write;
use std::time::{Duration, Instant};

use super::monitor::{PERIOD, SPAN, Sample};
use super::page::number;
use super::trend::noise;
use crate::output::time;

/// The size of the drawing, as in `overview.html`.
const WIDTH: f64 = 200.0;
const HEIGHT: f64 = 40.0;
/// Until there is more to show, the chart covers this.
const SHORTEST_SPAN: Duration = Duration::from_secs(60);

pub(super) struct Chart {
    /// In SVG's notation.
    pub(super) path: String,
    /// "Between 12 and 4,321 over the last 10m".
    pub(super) caption: String,
}

impl Chart {
    /// `samples` are in order, and the last is `now`.
    pub(super) fn new(samples: &[Sample], now: &Sample, count: fn(&Sample) -> u64) -> Self {
        let first = samples.first().unwrap_or(now);
        let span = (now.at - first.at).clamp(SHORTEST_SPAN, SPAN);
        let shown = || samples.iter().filter(|sample| now.at - sample.at <= span);
        let low = shown().map(count).min().unwrap_or_default();
        let high = shown().map(count).max().unwrap_or_default();
        // The scale is never so fine that chance fills it.
        let scale = (high - low).max(2 * noise(low));

        let (mut path, mut last) = (String::new(), None::<Instant>);
        for sample in shown() {
            let x = WIDTH * (1.0 - (now.at - sample.at).div_duration_f64(span));
            let y = HEIGHT * (1.0 - (count(sample) - low) as f64 / scale as f64);
            // A line starts anew after an outage. Its `h0` shows a lone point as a dot.
            let _ = match last.replace(sample.at).is_some_and(|last| sample.at - last < 3 * PERIOD)
            {
                true => write!(path, "L{x:.1} {y:.1}"),
                false => write!(path, "M{x:.1} {y:.1}h0"),
            };
        }
        // The oldest sample is up to a period short of the whole span.
        let (low, high, span) = (number(low), number(high), time::roughly(span + PERIOD));
        Self { path, caption: format!("Between {low} and {high} over the last {span}") }
    }
}
