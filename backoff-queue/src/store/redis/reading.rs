//! Jobs and dead letters, from what Redis holds of them.

use crate::store::StoredJob;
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

/// From the reply of `lua/job.lua`.
pub(super) fn job(reply: (String, u64, Text, Text, Text, Text, Text)) -> StoredJob {
    let (state, visible_at, payload, key, retry_state, failures, letter) = reply;
    let (pushed_at_ms, payload) = split_header(payload.as_deref().unwrap_or_default());
    let (state, payload) = (JobState::from_stored(&state), payload.to_vec());
    let (ended_at, attempts) = letter.as_deref().and_then(|letter| Some(ending(letter)?.0)).unzip();
    let at_ms = match state {
        JobState::Waiting | JobState::Running => Some(visible_at),
        JobState::Dead | JobState::Done => ended_at,
    };
    StoredJob {
        state,
        at_ms,
        key: text(key),
        payload,
        pushed_at_ms,
        retry_state,
        attempts,
        failures,
    }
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
            let (reason, error) = rest.split_once(' ')?;
            Some((died_at_ms, attempts, Reason::of_dead_letter(reason)?, error.into()))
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

fn text(bytes: Text) -> Option<String> {
    bytes.map(|bytes| String::from_utf8_lossy(&bytes).into())
}
