//! The headers of a Kafka dead letter, and of a record that has been redriven.
//!
//! The lines of an input are a record's key, its value, a consumer group, and then `NAME=VALUE` for each
//! header. The code is private, so its files are compiled here under the names that they expect.

#![no_main]
#![allow(dead_code, reason = "a letter has more to tell than its headers")]

#[path = "../../backoff-kafka/src/dead_letter.rs"]
mod dead_letter;
#[path = "../../backoff-kafka/src/headers.rs"]
mod headers;

use backoff_core::__private::consumers::GiveUp;
use backoff_core::{HandlerError, Reason};
use dead_letter::DeadLetter;
use headers::Redrive;
use rdkafka::message::{Header, Headers, OwnedHeaders, OwnedMessage};
use rdkafka::{Message, Timestamp};

const TOPIC: &str = "orders";

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut lines = input.split(|&byte| byte == b'\n');
    let [key, value, group] = [(); 3].map(|()| lines.next().map(<[u8]>::to_vec));
    let headers = lines.fold(OwnedHeaders::new(), |all, line| {
        let mut parts = line.splitn(2, |&byte| byte == b'=');
        let name = String::from_utf8_lossy(parts.next().unwrap_or_default());
        all.insert(Header { key: &name, value: parts.next() })
    });
    let record =
        OwnedMessage::new(value, key, TOPIC.into(), Timestamp::NotAvailable, 2, 7, Some(headers));
    let group = String::from_utf8_lossy(&group.unwrap_or_default()).into_owned();

    // As another program's letter, whatever that has written.
    let foreign = DeadLetter(record.clone());
    _ = (foreign.attempts(), foreign.reason(), foreign.error(), foreign.group());
    // A redrive writes no mark for an id with a space.
    if let Some(id) = foreign.id().filter(|id| !id.contains(' ')) {
        check_redrive(&record, &id, &group);
    }

    // A record keeps its id, and gains no headers, however often it dies and is redriven.
    let id = Redrive::of(&record).map_or("orders/2/7".into(), |redrive| redrive.id.to_owned());
    let once = check_redrive(&check_death(&record, &id, &group), &id, &group);
    let twice = check_redrive(&check_death(&once, &id, &group), &id, &group);
    let count = |record: &OwnedMessage| record.headers().unwrap().count();
    assert!(count(&twice) <= count(&once) + 1);
});

/// Gives the record's letter, which tells of this death and of no earlier one.
fn check_death(record: &OwnedMessage, id: &str, group: &str) -> OwnedMessage {
    let why = GiveUp::new(3, Reason::RetriesExhausted, HandlerError::Returned("refused"));
    let [headers, ..] = headers::for_letter(record, group, &why);
    let letter = DeadLetter(copy(record, "orders-dlt", headers));
    assert_eq!(letter.id().as_deref(), Some(id));
    assert_eq!((letter.topic(), letter.partition()), (Some(TOPIC), Some(2)));
    assert_eq!((letter.group(), letter.error()), (Some(group), Some("refused")));
    assert_eq!((letter.attempts(), letter.reason()), (Some(3), Some(why.reason)));
    letter.0
}

/// Gives the redriven record. Its mark reads back, but not from a copy in another topic.
fn check_redrive(letter: &OwnedMessage, id: &str, group: &str) -> OwnedMessage {
    let [_, record] = [None, Some(group)].map(|group| {
        let [headers, ..] = headers::for_redrive(letter, Some(Redrive { topic: TOPIC, id, group }));
        assert!(Redrive::of(&copy(letter, "other", headers.clone())).is_none());
        let record = copy(letter, TOPIC, headers);
        let read = Redrive::of(&record).unwrap();
        assert_eq!((read.topic, read.id, read.group), (TOPIC, id, group));
        record
    });
    record
}

fn copy(record: &OwnedMessage, topic: &str, headers: OwnedHeaders) -> OwnedMessage {
    let [value, key] = [record.payload(), record.key()].map(|it| it.map(<[u8]>::to_vec));
    OwnedMessage::new(value, key, topic.into(), record.timestamp(), 2, 99, Some(headers))
}
