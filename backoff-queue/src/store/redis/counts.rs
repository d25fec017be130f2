//! Counting jobs and keys.

use std::cmp::Reverse;

use super::Redis;
use crate::limits::BATCH;
use crate::store::{Allowance, duration};
use crate::{Error, KeyStats, Stats};

/// How many keys one call visits, in a search for those with the most jobs.
const WALK: usize = 500;
/// It visits this many one by one, and then at most as many again, spread evenly over the jobs left.
const MOST_VISITS: usize = 10_000;

/// In the order in which `stats` names them.
type Counts = (u64, u64, u64, u64, u64, u64, Option<i64>, bool, u64, u64, u64, bool);
/// In the order in which `key_stats` names them.
type KeyCounts = ([u64; 4], bool, Vec<u8>, Option<i64>, Option<String>, i64, i64, Option<u32>);

pub(super) fn stats(redis: &mut Redis, queue: &str) -> Result<Stats, Error> {
    let (
        waiting,
        due,
        running,
        dead,
        done,
        held_up,
        oldest_due,
        is_paused,
        paused_keys,
        open_breakers,
        slowed_keys,
        exists,
    ): Counts = redis.run(queue, &mut query!("stats"))?;
    let oldest_due = oldest_due.map(duration);
    Ok(Stats {
        waiting,
        due,
        held_up,
        running,
        dead,
        done,
        oldest_due,
        is_paused,
        paused_keys,
        open_breakers,
        slowed_keys,
        exists,
    })
}

pub(super) fn notable_keys(
    redis: &mut Redis,
    queue: &str,
    limit: usize,
) -> Result<Vec<String>, Error> {
    let (mut longest, mut after, mut stride) = (Vec::new(), Vec::new(), 1);
    for call in (1..=2 * MOST_VISITS / WALK).take_while(|_| limit > 0) {
        let mut script = query!("walk_keys");
        let (visited, left): (Vec<(Vec<u8>, u64)>, u64) =
            redis.run(queue, script.arg(&after).arg(WALK).arg(stride))?;
        after = visited.last().map(|(key, _)| key.clone()).unwrap_or_default();
        longest.extend(visited);
        longest.sort_by_key(|&(_, waiting)| Reverse(waiting));
        longest.truncate(limit);
        if left == 0 {
            break;
        } else if call == MOST_VISITS / WALK {
            stride = left.div_ceil(MOST_VISITS as u64);
        }
    }
    let held: Vec<Vec<Vec<u8>>> =
        redis.run(queue, query!("padding", "lines", "held_keys").arg(BATCH).arg(limit))?;
    let keys = longest.into_iter().map(|(key, _)| key).chain(held.concat());
    Ok(keys.map(|key| String::from_utf8_lossy(&key).into()).collect())
}

pub(super) fn lines(
    redis: &mut Redis,
    queue: &str,
    after: &str,
) -> Result<Vec<(String, u64)>, Error> {
    let (visited, _left): (Vec<(Vec<u8>, u64)>, u64) =
        redis.run(queue, query!("walk_keys").arg(after).arg(WALK).arg(1))?;
    Ok(visited.iter().map(|(key, jobs)| (String::from_utf8_lossy(key).into(), *jobs)).collect())
}

pub(super) fn key_stats(
    redis: &mut Redis,
    queue: &str,
    keys: &[String],
) -> Result<Vec<KeyStats>, Error> {
    let counts: Vec<KeyCounts> =
        redis.run(queue, query!("padding", "lines", "key_stats").arg(keys))?;
    let read = |(key, counts): (&String, KeyCounts)| {
        let (jobs, is_paused, state, next_probe, probe, not_before, spacing, at_once) = counts;
        let allowance = Allowance { not_before, spacing, at_once, probing: None };
        KeyStats::new(key, jobs, is_paused, next_probe.map(|at| (&*state, at)), probe, allowance)
    };
    Ok(keys.iter().zip(counts).map(read).collect())
}
