//! Logs that hold more, or less, than plain records in a row.

use backoff_kafka::rdkafka::ClientConfig;
use backoff_kafka::rdkafka::message::Headers;
use backoff_kafka::rdkafka::producer::{FutureProducer, FutureRecord, Producer};
use backoff_tests::PATIENCE;

use crate::harness::*;
use crate::wire::{self, Codec};

pub(crate) async fn a_header_name_that_is_not_utf8_reaches_the_dead_letter(site: &mut Site) {
    let dead = site.dead_letter_topic();
    site.fill(&[""]).await;
    site.create(&dead, 1, &[]).await;
    wire::append(site, Codec::None, b"bad", b"\xff\xfe").await;
    let running =
        Running::start(site.consumer(retries(0), fail_bad(ALWAYS)).0.dead_letter_topic(&dead));
    site.commits(0, 1).await;
    running.stop().await;
    let letters = site.read(&dead).await;
    let headers = letters[0].headers().unwrap();
    assert_eq!((headers.count(), headers.get(1).key), (9, "kafka_dlt-original-topic"));
}

pub(crate) async fn a_batch_that_cannot_be_decompressed_is_not_skipped(site: &mut Site) {
    site.fill(&["a"]).await;
    wire::append(site, Codec::Zstd, b"packed", b"name").await;
    site.append(0, "b").await;
    let (running, attempts) = site.start(retries(0), succeed);
    if cfg!(feature = "tls") {
        // That build has zstd.
        site.commits(0, 3).await;
        running.stop().await;
        return assert_eq!(attempts.story(0), "a packed b");
    }
    let error = running.fails(ErrorKind::Other).await;
    assert!(error.contains("`zstd` feature"), "{error}");
    assert_eq!((attempts.story(0), site.committed(0).await.0), ("a".into(), 1));
}

pub(crate) async fn the_gaps_of_a_compacted_topic_are_crossed(site: &mut Site) {
    let compact =
        [("cleanup.policy", "compact"), ("segment.ms", "100"), ("min.cleanable.dirty.ratio", "0")];
    site.create(&site.name, 1, &compact).await;
    site.append(0, "a a bad bad b b b c").await;
    // Only a segment that a later record has closed is compacted.
    eventually("compaction", async || {
        site.append(0, "filler").await;
        site.read(&site.name).await[0].offset() == 1
    })
    .await;
    site.append(0, "end").await;
    // The record of this retry is gone, so its count and its wait belong to no other.
    site.commit(0, 0, "backoff v1;retries=7 99999999999999").await;

    let (running, attempts) = site.start(waits(ms(1600)), fail_bad(1));
    attempts.see("end").await;
    running.stop().await;
    assert!(attempts.story(0).starts_with("a bad bad#2 b c filler "), "{}", attempts.story(0));
    let offsets: Vec<_> = attempts.all().iter().map(|(it, _)| it.message().offset()).collect();
    assert_eq!(offsets[..5], [1, 3, 3, 6, 7]);
    assert_eq!(site.committed(0).await.0, offsets.last().unwrap() + 1);
}

pub(crate) async fn transaction_markers_and_aborted_records_are_crossed_and_leave_no_lag(
    site: &mut Site,
) {
    site.fill(&[""]).await;
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", &site.brokers).set("transactional.id", &site.name);
    let producer: FutureProducer = config.create().unwrap();
    producer.init_transactions(PATIENCE).unwrap();
    let write = async |word: &str| {
        producer.begin_transaction().unwrap();
        producer.send(FutureRecord::to(&site.name).key("").payload(word), PATIENCE).await.unwrap();
        match word {
            "aborted" => producer.abort_transaction(PATIENCE).unwrap(),
            _ => producer.commit_transaction(PATIENCE).unwrap(),
        }
    };
    for word in ["bad1", "aborted", "bad2", "a"] {
        write(word).await;
    }
    let (running, attempts) = site.start(waits(ms(1600)), fail_bad(1));
    site.commits(0, 8).await;
    write("aborted").await;
    site.commits(0, 10).await;
    running.stop().await;
    assert_eq!(attempts.story(0), "bad1 bad1#2 bad2 bad2#2 a");

    // No record at all comes before these.
    write("aborted").await;
    let (running, attempts) = site.start(waits(HOUR), fail_bad(1));
    site.commits(0, 12).await;
    write("bad").await;
    site.commits_retry(0, 12).await;
    a_while().await;
    running.stop().await;
    assert_eq!((attempts.story(0), site.committed(0).await.0), ("bad".into(), 12));
}
