//! Reads the input of `push`: JSON Lines, checked and in batches.

use std::collections::HashMap;
use std::io::{self, Read, Seek, SeekFrom};

use backoff_queue::{MAX_ID_BYTES, MAX_KEY_BYTES, MAX_PAYLOAD_BYTES, MAX_PAYLOAD_DEPTH};
use serde_json::value::RawValue;
use tokio::sync::mpsc;

use super::Payload;
use super::lines::{Lines, bad_line};
use crate::exit::{Outcome, Stop};
use crate::output::progress;

/// As many as the queue stores in one step.
const BATCH: usize = 1000;

/// The fields of a payload that hold its job's id, key and order.
pub(super) struct Fields {
    pub(super) id: Option<String>,
    pub(super) key: Option<String>,
    pub(super) order: Option<String>,
}

pub(super) struct Entry {
    pub(super) line: u64,
    pub(super) id: Option<String>,
    pub(super) key: Option<String>,
    pub(super) order: Option<String>,
    pub(super) payload: Payload,
}

/// If standard input is a file, checks it all, rewinds it and says how many payloads it has.
pub(super) fn check_file(fields: &Fields) -> Outcome<Option<u64>> {
    let Some((mut file, start)) = crate::stdin::regular_file() else { return Ok(None) };
    let bar = progress::bar("checking", None);
    let (mut lines, mut payloads) = (Lines::new(&file, MAX_PAYLOAD_BYTES), 0);
    while let Some((number, text)) = lines.next()? {
        payloads += u64::from(parse(number, text, fields)?.is_some());
        bar.set_position(payloads);
    }
    match file.seek(SeekFrom::Start(start)) {
        Ok(_) => Ok(Some(payloads)),
        Err(error) => Err(Stop::Failure(format!("cannot rewind the input: {error}"))),
    }
}

/// Standard input in batches, none of them empty. The lines before a bad one come before its error.
pub(super) fn batches(fields: Fields) -> Outcome<mpsc::Receiver<Outcome<Vec<Entry>>>> {
    let (sender, receiver) = mpsc::channel(1);
    let read = move || {
        let mut lines = Lines::new(io::stdin().lock(), MAX_PAYLOAD_BYTES);
        loop {
            let mut batch = Vec::new();
            let more = fill(&mut batch, &mut lines, &fields);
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
fn fill(batch: &mut Vec<Entry>, lines: &mut Lines<impl Read>, fields: &Fields) -> Outcome<bool> {
    while let Some((number, text)) = lines.next()? {
        batch.extend(parse(number, text, fields)?);
        if batch.len() == BATCH || !lines.is_ready() {
            return Ok(true);
        }
    }
    Ok(false)
}

fn parse(line: u64, text: &str, fields: &Fields) -> Outcome<Option<Entry>> {
    if text.trim().is_empty() {
        return Ok(None);
    }
    let payload: Payload =
        serde_json::from_str(text).map_err(|error| bad_line(line, not_json(text, &error)))?;
    let bad = |fault| bad_line(line, fault);
    let id = fields.id.as_deref().map(|field| id_of(&payload, field)).transpose().map_err(bad)?;
    let label = |field: &Option<String>, what| {
        field.as_deref().map(|field| label_of(&payload, field, what)).transpose().map_err(bad)
    };
    let (key, order) = (label(&fields.key, ("a", "key"))?, label(&fields.order, ("an", "order"))?);
    if is_too_deep(text) {
        return Err(bad(format!(
            "is nested more than {MAX_PAYLOAD_DEPTH} deep, so no worker could read it"
        )));
    }
    Ok(Some(Entry { line, id, key, order, payload }))
}

fn is_too_deep(json: &str) -> bool {
    let read = || serde_json::from_str::<serde_json::Value>(json);
    json.matches(['[', '{']).count() > MAX_PAYLOAD_DEPTH
        && read().is_err_and(|error| error.to_string().starts_with("recursion limit"))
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

fn id_of(payload: &RawValue, field: &str) -> Result<String, String> {
    let id = text_of(payload, field, ("an", "id"), MAX_ID_BYTES)?;
    match id.contains(char::is_control) {
        true => Err(format!("has a control character in its id, {id:?}")),
        false => Ok(id),
    }
}

/// A key, or the value of an order.
fn label_of(payload: &RawValue, field: &str, what: (&str, &str)) -> Result<String, String> {
    let text = text_of(payload, field, what, MAX_KEY_BYTES)?;
    match text.contains('\0') {
        true => Err(format!("has a NUL character in its {}, {text:?}", what.1)),
        false => Ok(text),
    }
}

/// The string, or the number as it is written, in a field that holds `what`.
fn text_of(
    payload: &RawValue,
    field: &str,
    (a, what): (&str, &str),
    most_bytes: usize,
) -> Result<String, String> {
    let fields: HashMap<String, &RawValue> = serde_json::from_str(payload.get())
        .map_err(|_| format!("is not an object, so has no field {field:?} for its {what}"))?;
    let value =
        fields.get(field).ok_or_else(|| format!("has no field {field:?} for its {what}"))?;
    let text = match value.get().as_bytes() {
        [b'-' | b'0'..=b'9', ..] => value.get().to_owned(),
        _ => serde_json::from_str(value.get()).map_err(|_| {
            format!("has {a} {what} in {field:?} that is neither a string nor a number")
        })?,
    };
    match text.len() {
        bytes if (1..=most_bytes).contains(&bytes) => Ok(text),
        bytes => {
            Err(format!("has {a} {what} of {bytes} bytes in {field:?}; use 1 to {most_bytes}"))
        }
    }
}
