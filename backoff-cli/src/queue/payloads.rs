//! Reads the input of `push`: JSON Lines, checked and in batches.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use backoff_queue::MAX_PAYLOAD_BYTES;
use serde_json::value::RawValue;
use tokio::sync::mpsc;

use super::Payload;
use super::lines::{Lines, bad_line};
use crate::exit::{Outcome, Stop};
use crate::output::progress;

/// The queue's own limit, checked here too so that the error can name the line.
pub(super) const MAX_ID_BYTES: usize = 256;
/// As many as the queue stores in one step.
const BATCH: usize = 1000;

pub(super) struct Entry {
    pub(super) line: u64,
    pub(super) id: Option<String>,
    pub(super) payload: Payload,
}

/// If standard input is a file, checks it all, rewinds it and says how many payloads it has.
pub(super) fn check_file(id_field: Option<&str>) -> Outcome<Option<u64>> {
    let Some((mut file, start)) = input_file() else { return Ok(None) };
    let bar = progress::bar("checking", None);
    let (mut lines, mut payloads) = (Lines::new(&file, MAX_PAYLOAD_BYTES), 0);
    while let Some((number, text)) = lines.next()? {
        payloads += u64::from(parse(number, text, id_field)?.is_some());
        bar.set_position(payloads);
    }
    match file.seek(SeekFrom::Start(start)) {
        Ok(_) => Ok(Some(payloads)),
        Err(error) => Err(Stop::Failure(format!("cannot rewind the input: {error}"))),
    }
}

/// Standard input in batches, none of them empty. The lines before a bad one come before its error.
pub(super) fn batches(id_field: Option<String>) -> Outcome<mpsc::Receiver<Outcome<Vec<Entry>>>> {
    let (sender, receiver) = mpsc::channel(1);
    let read = move || {
        let mut lines = Lines::new(io::stdin().lock(), MAX_PAYLOAD_BYTES);
        loop {
            let mut batch = Vec::new();
            let more = fill(&mut batch, &mut lines, id_field.as_deref());
            if !batch.is_empty() && sender.blocking_send(Ok(batch)).is_err() {
                return;
            }
            match more {
                Ok(true) => {}
                Ok(false) => return,
                Err(stop) => return drop(sender.blocking_send(Err(stop))),
            }
        }
    };
    // A read cannot be cancelled, so it gets a thread that nothing waits for.
    match std::thread::Builder::new().spawn(read) {
        Ok(_) => Ok(receiver),
        Err(error) => Err(Stop::Failure(format!("cannot start a thread: {error}"))),
    }
}

/// Says whether the input goes on. A batch ends with what has already arrived, which bounds its
/// size, and leaves no line waiting on an idle pipe.
fn fill(
    batch: &mut Vec<Entry>,
    lines: &mut Lines<impl Read>,
    id_field: Option<&str>,
) -> Outcome<bool> {
    while let Some((number, text)) = lines.next()? {
        batch.extend(parse(number, text, id_field)?);
        if batch.len() == BATCH || !lines.is_ready() {
            return Ok(true);
        }
    }
    Ok(false)
}

fn parse(line: u64, text: &str, id_field: Option<&str>) -> Outcome<Option<Entry>> {
    if text.trim().is_empty() {
        return Ok(None);
    }
    let payload: Payload =
        serde_json::from_str(text).map_err(|error| bad_line(line, not_json(text, &error)))?;
    let id = id_field.map(|key| id_of(&payload, key)).transpose();
    Ok(Some(Entry { line, id: id.map_err(|fault| bad_line(line, fault))?, payload }))
}

fn not_json(text: &str, error: &serde_json::Error) -> String {
    let cause = error.to_string().replace(" at line 1 column ", " at column ");
    let hint = if text.contains('\r') {
        "; end each line with LF or CRLF, not a bare CR"
    } else if error.is_eof() || cause.starts_with("trailing characters") {
        "; write one whole value a line, as `jq -c` does"
    } else {
        ""
    };
    format!("is not JSON: {cause}{hint}")
}

fn id_of(payload: &RawValue, key: &str) -> Result<String, String> {
    let fields: HashMap<String, &RawValue> = serde_json::from_str(payload.get())
        .map_err(|_| format!("is not an object, so has no field {key:?} for its id"))?;
    let value = fields.get(key).ok_or_else(|| format!("has no field {key:?} for its id"))?.get();
    let id = match value.as_bytes() {
        [b'-' | b'0'..=b'9', ..] => value.to_owned(),
        _ => serde_json::from_str(value)
            .map_err(|_| format!("has an id in {key:?} that is neither a string nor a number"))?,
    };
    if !(1..=MAX_ID_BYTES).contains(&id.len()) {
        return Err(format!("has an id of {} bytes in {key:?}; use 1 to {MAX_ID_BYTES}", id.len()));
    }
    if id.contains(char::is_control) {
        return Err(format!("has a control character in its id, {id:?}"));
    }
    Ok(id)
}

/// Standard input and its position, if it is a regular file. The two handles share that position.
fn input_file() -> Option<(File, u64)> {
    #[cfg(unix)]
    let handle = std::os::fd::AsFd::as_fd(&io::stdin()).try_clone_to_owned();
    #[cfg(windows)]
    let handle = std::os::windows::io::AsHandle::as_handle(&io::stdin()).try_clone_to_owned();
    let mut file = File::from(handle.ok()?);
    let start = file.stream_position().ok()?;
    file.metadata().ok()?.is_file().then_some((file, start))
}
