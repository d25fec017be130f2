//! What others have written: earlier releases, as `tests/stored/kafka` keeps it, and Spring Kafka.

use backoff_kafka::rdkafka::message::{Header, Headers, OwnedHeaders};
use backoff_kafka::rdkafka::producer::FutureRecord;
use backoff_kafka::{DeadLetter, DeadLetters, Reason};
use serde_json::Value;

use crate::harness::*;

/// Each release's own consumer wrote these, and they are never edited.
const RELEASES: [(&str, &str); 2] = [
    ("0.2", include_str!("../stored/kafka/0.2.json")),
    ("0.3", include_str!("../stored/kafka/0.3.json")),
];

async fn bury(site: &Site, headers: &[(&str, &[u8])]) {
    let add = |all: OwnedHeaders, &(key, value)| all.insert(Header { key, value: Some(value) });
    let (dead, headers) = (site.dead_letter_topic(), headers.iter().fold(OwnedHeaders::new(), add));
    site.send(FutureRecord::to(&dead).payload(&b"letter"[..]).headers(headers)).await;
}

fn letters(site: &Site) -> DeadLetters {
    DeadLetters::new(site.config.clone(), site.dead_letter_topic())
}

async fn first_letter(site: &Site) -> DeadLetter {
    letters(site).list().await.unwrap().next().await.unwrap().unwrap()
}

pub(crate) async fn the_commit_metadata_of_each_release_is_resumed(site: &mut Site) {
    site.fill(&["a b"; RELEASES.len()]).await;
    for (partition, (_, stored)) in (0..).zip(RELEASES) {
        let stored: Value = serde_json::from_str(stored).unwrap();
        // The wait may not have ended by this machine's clock.
        let (state, _due) = stored["metadata"].as_str().unwrap().rsplit_once(' ').unwrap();
        site.commit(partition, 1, &format!("{state} 1")).await;
    }
    let (running, attempts) = site.start(retries(0), succeed);
    attempts.reach(RELEASES.len()).await;
    running.stop().await;
    assert_eq!([attempts.story(0), attempts.story(1)], ["b#3", "b#3"]);
}

pub(crate) async fn the_letters_of_each_release_are_listed_and_redriven(site: &mut Site) {
    site.fill(&[""]).await;
    site.create(&site.dead_letter_topic(), 1, &[]).await;
    for (release, stored) in RELEASES {
        let stored: Value = serde_json::from_str(stored).unwrap();
        let bytes = |value: &Value| match value.as_str() {
            Some(text) => text.into(),
            None => serde_json::from_value::<Vec<u8>>(value.clone()).unwrap(),
        };
        let pairs = stored["headers"].as_array().unwrap();
        let values: Vec<_> = pairs.iter().map(|pair| bytes(&pair[1])).collect();
        let names = pairs.iter().map(|pair| pair[0].as_str().unwrap());
        bury(site, &names.zip(values.iter().map(Vec::as_slice)).collect::<Vec<_>>()).await;

        let letter = first_letter(site).await;
        assert_eq!(letter.id(), Some(format!("orders-{release}/1/1")));
        assert_eq!(letter.group(), Some(&*format!("shipping-{release}")));
        assert_eq!(
            (letter.reason(), letter.attempts(), letter.error()),
            (Some(Reason::RetriesExhausted), Some(3), Some("refused ✗"))
        );
        letters(site).to(&site.name).redrive().await.unwrap();
    }
    let (running, attempts) = site.start(retries(0), succeed);
    attempts.reach(RELEASES.len()).await;
    running.stop().await;
    assert!(attempts.all().iter().map(|(it, _)| it.id()).eq(["orders-0.2/1/1", "orders-0.3/1/1"]));
}

pub(crate) async fn a_letter_of_springs_retry_topics_goes_back_to_its_main_topic(site: &mut Site) {
    site.fill(&[""]).await;
    site.create(&site.dead_letter_topic(), 1, &[]).await;
    let headers: [(_, &[u8]); _] = [
        ("trace", b"t1"),
        // An earlier death, under our consumer.
        ("kafka_dlt-original-topic", b"stale"),
        ("kafka_dlt-exception-message", b"stale"),
        ("backoff-reason", b"not_retryable"),
        ("backoff-attempts", b"9"),
        ("kafka_original-topic", site.name.as_bytes()),
        ("kafka_original-partition", &0_i32.to_be_bytes()),
        ("kafka_original-offset", &7_i64.to_be_bytes()),
        ("kafka_dlt-original-consumer-group", site.name.as_bytes()),
        ("kafka_exception-message", b"first error"),
        ("retry_topic-attempts", &2_i32.to_be_bytes()),
        // Spring can be told to add these at each retry topic.
        ("kafka_original-topic", b"invoices-retry-0"),
        ("kafka_original-offset", &99_i64.to_be_bytes()),
        ("kafka_exception-message", b"no such customer"),
        ("retry_topic-attempts", &3_i32.to_be_bytes()),
        ("retry_topic-backoff-timestamp", &[1, 2, 3]),
    ];
    bury(site, &headers).await;
    let (letter, id) = (first_letter(site).await, format!("{}/0/7", site.name));
    assert_eq!((letter.id().as_ref(), letter.group()), (Some(&id), Some(&*site.name)));
    assert_eq!(
        (letter.reason(), letter.attempts(), letter.error()),
        (None, Some(2), Some("no such customer"))
    );

    assert_eq!(letters(site).redrive().await.unwrap()[&site.name], 1);
    let (running, attempts) = site.start(retries(0), succeed);
    attempts.see("letter").await;
    running.stop().await;
    let (record, _) = &attempts.all()[0];
    assert_eq!(record.id(), id);
    // With these, Spring would not start again at its first attempt.
    let mut names = record.message().headers().unwrap().iter().map(|header| header.key);
    assert_eq!(names.next(), Some("trace"));
    assert!(!names.any(|it| it.starts_with("retry_topic-") || it.starts_with("kafka_original-")));
}
