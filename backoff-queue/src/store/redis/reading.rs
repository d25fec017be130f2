//! Jobs and dead letters, from what Redis holds of them.

use rmp::Marker;
use rmp::decode::ValueReadError;

use crate::store::{Found, Place, StoredJob};
use crate::{DeadLetter, Error, JobState, Reason};

type Text = Option<Vec<u8>>;
type Texts = Vec<Text>;

/// Parts a value of `jobs` into when it was pushed, if that was in format 2, and the payload.
pub(super) fn split_header(stored: &[u8]) -> (Option<u64>, &[u8]) {
    let split = || {
        let mut parts = stored.strip_prefix(b"@")?.splitn(2, |&byte| byte == b' ');
        Some((Some(str::from_utf8(parts.next()?).ok()?.parse().ok()?), parts.next()?))
    };
    split().unwrap_or((None, stored))
}

/// What to multiply the scores by, and ids with their scores.
type Index = (f64, Vec<(Vec<u8>, f64)>);

/// From the reply of `lua/places.lua`.
pub(super) fn places((now_ms, is_format_1, indexes): (u64, bool, Vec<Index>)) -> Found {
    let places = indexes.into_iter().flat_map(|(scale, entries)| {
        entries.into_iter().map(move |(id, score)| Place { at: score * scale, row: 0, id })
    });
    Found { places: places.collect(), now_ms, is_format_1 }
}

/// From the reply of `lua/jobs.lua` for `count` ids.
pub(super) fn jobs(count: usize, now: u64, mut packed: &[u8]) -> Option<Vec<Option<StoredJob>>> {
    let lists: Vec<_> = (0..11).map(|_| texts(&mut packed)).collect::<Option<_>>()?;
    let fields = |job| std::array::from_fn(|list| *lists[list].get(job)?);
    Some((0..count).map(|index| job(fields(index), now)).collect())
}

fn job(fields: [Option<&[u8]>; 11], now: u64) -> Option<StoredJob> {
    let [live, running, keyed, dead, done, lease, key, retry_state, letter, failures, payload] =
        fields;
    let number =
        |score: Option<&[u8]>| Some(str::from_utf8(score?).ok()?.parse::<f64>().ok()? as u64);
    let ending = letter.and_then(ending);
    let (ended_at, attempts) = ending.map(|(ending, _)| ending).unzip();
    let (state, at_ms) = match (number(live.or(running)), number(keyed)) {
        (Some(lease_end), _) if lease.is_some() && lease_end > now => (JobState::Running, None),
        (Some(due), _) => (JobState::Waiting, Some(due)),
        (_, Some(due)) => (JobState::Waiting, Some(due / 1000)),
        _ if dead.is_some() => (JobState::Dead, ended_at),
        _ if number(done)? > now => (JobState::Done, ended_at),
        _ => return None,
    };
    let (pushed_at_ms, payload) = split_header(payload.unwrap_or_default());
    Some(StoredJob {
        state,
        at_ms,
        key: text(key.map(<[u8]>::to_vec)),
        payload: payload.to_vec(),
        pushed_at_ms,
        retry_state: retry_state.map(<[u8]>::to_vec),
        attempts,
        verdict: ending.and_then(|(_, rest)| verdict(rest)),
        failures: failures.map(<[u8]>::to_vec),
    })
}

/// From the reply of `lua/dead.lua`.
pub(super) fn dead_letters(
    (ids, scores, payloads, letters, keys): (Vec<String>, Vec<f64>, Texts, Texts, Texts),
) -> Result<Vec<DeadLetter>, Error> {
    let parts = ids.into_iter().zip(scores).zip(payloads).zip(letters).zip(keys);
    let read = parts.map(|((((id, score), payload), stored), key)| {
        // A cursor that fell short of its letter would give the same page for ever.
        let position = Some(score as u64).filter(|&whole| whole as f64 == score);
        let position = position.ok_or_else(|| DeadLetter::damaged(&id))?;
        let (_, payload) = split_header(payload.as_deref().unwrap_or_default());
        let mut letter = DeadLetter::bare(id, text(key), payload.to_vec(), position);
        let story = || {
            let ((died_at_ms, attempts), rest) = ending(stored.as_deref()?)?;
            let (reason, error) = verdict(rest)?;
            Some((died_at_ms, attempts, reason, error))
        };
        if let Some(story) = story() {
            (letter.died_at_ms, letter.attempts, letter.reason, letter.error) = story;
        }
        Ok(letter)
    });
    read.collect()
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

fn text(bytes: Text) -> Option<String> {
    bytes.map(|bytes| String::from_utf8_lossy(&bytes).into())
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
