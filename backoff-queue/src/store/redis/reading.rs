//! Jobs, from what Redis holds of them.

use rmp::Marker;
use rmp::decode::ValueReadError;

use crate::store::{Micros, Place, SLACK, StoredJob};
use crate::{JobState, Reason};

/// Parts a value of `jobs` into when it was pushed, if it says, and the payload.
pub(super) fn split_header(stored: &[u8]) -> (Option<Micros>, &[u8]) {
    let split = || {
        let mut parts = stored.strip_prefix(b"@")?.splitn(2, |&byte| byte == b' ');
        Some((Some(from_millis(number(parts.next())?)), parts.next()?))
    };
    split().unwrap_or((None, stored))
}

/// What to multiply the scores by, and ids with their scores.
type Index = (f64, Vec<(Vec<u8>, f64)>);

/// From the reply of `lua/places.lua`.
pub(super) fn places(indexes: Vec<Index>) -> Vec<Place> {
    let places = indexes.into_iter().flat_map(|(scale, entries)| {
        entries.into_iter().map(move |(id, score)| Place { at: score * scale, row: 0, id })
    });
    places.collect()
}

/// From the reply of `lua/jobs.lua` for `count` ids.
pub(super) fn jobs(count: usize, now: Micros, mut packed: &[u8]) -> Option<Vec<Option<StoredJob>>> {
    let lists: Vec<_> = (0..13).map(|_| texts(&mut packed)).collect::<Option<_>>()?;
    let fields = |job| std::array::from_fn(|list| *lists[list].get(job)?);
    Some((0..count).map(|index| job(fields(index), now + SLACK)).collect())
}

fn job(fields: [Option<&[u8]>; 13], horizon: Micros) -> Option<StoredJob> {
    let [
        live,
        running,
        keyed,
        behind,
        dead,
        done,
        key,
        value,
        head,
        retry_state,
        letter,
        failures,
        payload,
    ] = fields;
    let time = |score| number(score).map(from_millis);
    let ending = letter.and_then(ending);
    let (ended_at, attempts) =
        ending.map(|((at, attempts), _)| (from_millis(at as f64), attempts)).unzip();
    let due = time(live).or(number(keyed.or(behind)).map(|due| due as i64));
    let (state, at) = match (time(running), due) {
        (Some(lease_end), _) if lease_end > horizon => (JobState::Running, None),
        (Some(due), _) | (_, Some(due)) => (JobState::Waiting, Some(due)),
        _ if dead.is_some() => (JobState::Dead, ended_at),
        _ if time(done)? > horizon => (JobState::Done, ended_at),
        _ => return None,
    };
    let (pushed_at, payload) = split_header(payload.unwrap_or_default());
    let [key, ordered_by, held_up_by] =
        [key, value, head].map(|it| Some(String::from_utf8_lossy(it?).into()));
    Some(StoredJob {
        state,
        at,
        key,
        payload: payload.to_vec(),
        pushed_at,
        ordered_by,
        held_up_by,
        position: number(dead),
        retry_state: retry_state.map(<[u8]>::to_vec),
        attempts,
        verdict: ending.and_then(|(_, rest)| verdict(rest)),
        failures: failures.map(<[u8]>::to_vec),
    })
}

fn number(text: Option<&[u8]>) -> Option<f64> {
    str::from_utf8(text?).ok()?.parse().ok()
}

fn from_millis(millis: f64) -> Micros {
    (millis * 1000.0).round() as i64
}

/// From a value of `letters`: when the job ended and after how many attempts, and the rest.
fn ending(letter: &[u8]) -> Option<((u64, u32), &str)> {
    let mut fields = str::from_utf8(letter).ok()?.splitn(3, ' ');
    let ending = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
    Some((ending, fields.next().unwrap_or_default()))
}

/// From the rest of a dead letter's.
fn verdict(rest: &str) -> Option<(Reason, String)> {
    let (reason, error) = rest.split_once(' ')?;
    Some((Reason::of_dead_letter(reason)?, error.into()))
}

/// Reads a list in which `false` stands for a missing text. The jobs come as MessagePack, which both
/// sides handle in a fraction of the time of as many replies.
pub(super) fn texts<'a>(packed: &mut &'a [u8]) -> Option<Vec<Option<&'a [u8]>>> {
    let count = rmp::decode::read_array_len(packed).ok()?;
    let text = |_| match rmp::decode::read_str_len(packed) {
        Ok(length) => packed.split_off(..length as usize).map(Some),
        Err(ValueReadError::TypeMismatch(Marker::False)) => Some(None),
        Err(_) => None,
    };
    (0..count).map(text).collect()
}
