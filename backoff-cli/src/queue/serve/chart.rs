//! The small chart of a queue's last minutes.

use std::fmt::Write;
use std::time::{Duration, Instant};

use backoff_queue::Stats;

use super::monitor::{PERIOD, SPAN, Sample};
use super::page::number;
use crate::output::time;

/// The size of the drawing, as in `overview.html`.
const WIDTH: f64 = 200.0;
const HEIGHT: f64 = 40.0;
/// Until there is more to show, the chart covers this.
const SHORTEST_SPAN: Duration = Duration::from_secs(60);

type Count = fn(&Stats) -> u64;

pub(super) struct Chart {
    /// The name of each count, and its SVG path.
    pub(super) lines: [(&'static str, String); 3],
    pub(super) top: String,
    pub(super) span: String,
}

impl Chart {
    /// `samples` are in order, and the last is of now.
    pub(super) fn new(samples: &[Sample]) -> Self {
        let counts: [(_, Count); 3] =
            [("delayed", Stats::delayed), ("dead", Stats::dead), ("due", Stats::due)];
        let all = samples.iter().flat_map(|(_, stats)| counts.map(|(_, count)| count(stats)));
        let (top, now) =
            (all.max().unwrap_or(0), samples.last().map_or_else(Instant::now, |&(at, _)| at));
        let span =
            samples.first().map_or(Duration::ZERO, |&(at, _)| now - at).clamp(SHORTEST_SPAN, SPAN);

        let path = |count: Count| {
            let (mut path, mut last) = (String::new(), None::<Instant>);
            for (at, stats) in samples.iter().filter(|&&(at, _)| now - at <= span) {
                let x = WIDTH * (1.0 - (now - *at).div_duration_f64(span));
                let y = HEIGHT * (1.0 - count(stats) as f64 / top.max(1) as f64);
                // A line starts anew after an outage. Its `h0` shows a lone point as a dot.
                let _ = match last.replace(*at).is_some_and(|last| *at - last < 3 * PERIOD) {
                    true => write!(path, "L{x:.1} {y:.1}"),
                    false => write!(path, "M{x:.1} {y:.1}h0"),
                };
            }
            path
        };
        // The oldest sample is up to a period short of the whole span.
        let span = time::roughly(span + PERIOD);
        Self { lines: counts.map(|(name, count)| (name, path(count))), top: number(top), span }
    }
}
