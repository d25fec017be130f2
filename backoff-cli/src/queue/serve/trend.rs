//! Whether a queue is in trouble, and which way it is going.

use std::time::Duration;

use super::monitor::Sample;

/// A queue is late once a job has been due for this long.
const LATE: Duration = Duration::from_secs(60);
/// How far back a trend looks.
const RECENT: Duration = Duration::from_secs(60);

#[derive(Debug, PartialEq)]
pub(super) struct Trend {
    /// The time that it covers.
    pub(super) over: Duration,
    /// How many more jobs are due than at its start.
    pub(super) due: i64,
    /// How many have died, whether or not others were redriven or purged meanwhile.
    pub(super) died: u64,
    pub(super) is_late: bool,
    pub(super) course: Course,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Course {
    Better,
    Steady,
    Worse,
}

impl Trend {
    /// `samples` are in order, and the last is `now`.
    pub(super) fn new(samples: &[Sample], now: &Sample) -> Self {
        let recent = &samples[samples.partition_point(|sample| now.at - sample.at > RECENT)..];
        let first = recent.first().unwrap_or(now);
        let due = now.due.cast_signed() - first.due.cast_signed();
        let died = recent.windows(2).map(|pair| pair[1].dead.saturating_sub(pair[0].dead)).sum();
        let is_late = now.oldest_due >= LATE;
        let course = match due.unsigned_abs() > noise(first.due) {
            _ if died > 0 => Course::Worse,
            true if due > 0 => Course::Worse,
            true => Course::Better,
            // No fewer are due, and they are later all the time.
            false if is_late && due >= 0 && now.oldest_due > first.oldest_due => Course::Worse,
            false => Course::Steady,
        };
        Self { over: now.at - first.at, due, died, is_late, course }
    }
}

/// By how much a backlog of this size varies by chance.
pub(super) fn noise(count: u64) -> u64 {
    (2 * count.isqrt()).max(4)
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;

    /// Of due jobs, dead letters and seconds late, 30 seconds apart.
    fn trend(counts: &[(u64, u64, u64)]) -> Trend {
        let (start, seconds) = (Instant::now(), Duration::from_secs);
        let sample = |(&(due, dead, late), step): (&(u64, u64, u64), u64)| Sample {
            at: start + seconds(30 * step),
            due,
            dead,
            oldest_due: seconds(late),
        };
        let samples = Vec::from_iter(counts.iter().zip(0..).map(sample));
        Trend::new(&samples, samples.last().unwrap())
    }

    #[test]
    fn a_backlog_has_a_course_once_it_moves_by_more_than_chance() {
        let course = |from, to| trend(&[(from, 0, 0), (to, 0, 0)]).course;
        assert_eq!([course(0, 3), course(100, 110)], [Course::Steady; 2]);
        assert_eq!([course(2, 8), course(100, 400)], [Course::Worse; 2]);
        assert_eq!([course(50, 0), course(1_000_000, 990_000)], [Course::Better; 2]);
    }

    #[test]
    fn a_purge_hides_no_death_and_old_deaths_are_forgotten() {
        let purged = trend(&[(90, 500, 0), (50, 0, 0), (0, 7, 0)]);
        assert_eq!((purged.died, purged.due, purged.course), (7, -90, Course::Worse));
        let old = trend(&[(0, 0, 0), (0, 9, 0), (0, 9, 0), (0, 9, 0)]);
        assert_eq!((old.died, old.over, old.course), (0, RECENT, Course::Steady));
    }

    #[test]
    fn a_queue_that_nobody_works_is_late_and_getting_worse() {
        let stuck = trend(&[(3, 0, 40), (3, 0, 70)]);
        assert_eq!((stuck.is_late, stuck.course), (true, Course::Worse));
        let draining = trend(&[(900, 0, 400), (300, 0, 420)]);
        assert_eq!((draining.is_late, draining.course), (true, Course::Better));
    }
}
