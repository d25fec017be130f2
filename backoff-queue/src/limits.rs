//! What a queue accepts, and how much it does at a time.

use std::time::Duration;

use crate::Error;

/// The most that one payload may take, as JSON: 1 MiB.
pub const MAX_PAYLOAD_BYTES: usize = 1 << 20;
/// The most that a job's id may take.
pub const MAX_ID_BYTES: usize = 256;
/// The most that a job's key may take, or the value that it is ordered by.
pub const MAX_KEY_BYTES: usize = 256;

/// The most arrays and objects that a payload may have one inside another. A worker could read no more.
pub const MAX_PAYLOAD_DEPTH: usize = 127;

/// The most jobs in one call to a store. Lua can pass under 8,000 arguments to a command.
pub(crate) const BATCH: usize = 1000;
/// A batch of pushes, or a page of dead letters, ends once it holds this much.
pub(crate) const BATCH_BYTES: usize = 4 << 20;
/// A claim ends once its payloads take this much, so that it crosses a slow link in good time.
pub(crate) const CLAIM_BYTES: usize = 1 << 20;
/// The same for the settlements of one turn, which may carry the texts of errors.
pub(crate) const SETTLEMENT_BYTES: usize = 256 << 10;
/// A hundred years, which keeps every time within what a float holds to the microsecond.
pub(crate) const MAX_DELAY: Duration = Duration::from_secs(100 * 365 * 86_400);
/// How long one call may wait for a reply or a lock.
pub(crate) const CALL_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) const LONGEST_LEASE: Duration = Duration::from_secs(86_400);

const MAX_NAME_BYTES: usize = 100;

pub(crate) fn check_lease(lease: Duration) -> Result<(), Error> {
    match (Duration::from_millis(100)..=LONGEST_LEASE).contains(&lease) {
        true => Ok(()),
        false => Err(Error::invalid(format!("the lease is {lease:?}; use 100ms to 24h"))),
    }
}

/// The message leaves the name out: it may be a URL, with a password, in the wrong place.
pub(crate) fn check_name(name: &str) -> Result<(), Error> {
    let rule = format!("use 1 to {MAX_NAME_BYTES} ASCII letters, digits, `_`, `-`, `.` and `:`");
    match name.chars().find(|&it| !it.is_ascii_alphanumeric() && !"_-.:".contains(it)) {
        Some(bad) => Err(Error::invalid(format!("the queue's name holds {bad:?}; {rule}"))),
        None if (1..=MAX_NAME_BYTES).contains(&name.len()) => Ok(()),
        None => Err(Error::invalid(format!("the queue's name has {} bytes; {rule}", name.len()))),
    }
}

pub(crate) fn check_id(id: &str) -> Result<(), Error> {
    if !(1..=MAX_ID_BYTES).contains(&id.len()) {
        let message = format!("a job's id has {} bytes; use 1 to {MAX_ID_BYTES}", id.len());
        return Err(Error::invalid(message));
    }
    if id.contains(char::is_control) {
        return Err(Error::invalid(format!("the id {id:?} holds a control character")));
    }
    Ok(())
}

pub(crate) fn check_key(key: &str) -> Result<(), Error> {
    check_label(key, ("a", "key"))
}

pub(crate) fn check_order(value: &str) -> Result<(), Error> {
    check_label(value, ("an", "order's value"))
}

/// On Redis a zero byte ends one.
fn check_label(text: &str, (a, what): (&str, &str)) -> Result<(), Error> {
    if !(1..=MAX_KEY_BYTES).contains(&text.len()) {
        let message = format!("{a} {what} has {} bytes; use 1 to {MAX_KEY_BYTES}", text.len());
        return Err(Error::invalid(message));
    }
    if text.contains('\0') {
        return Err(Error::invalid(format!("the {what} {text:?} holds a NUL character")));
    }
    Ok(())
}
