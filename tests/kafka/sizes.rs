//! Whatever the source topic took, a dead-letter topic with the same limit takes.

use backoff_kafka::DeadLetters;
use backoff_kafka::rdkafka::ClientConfig;
use backoff_kafka::rdkafka::message::Headers;
use backoff_kafka::rdkafka::producer::{FutureProducer, FutureRecord};
use backoff_tests::PATIENCE;

use crate::harness::*;

const LIMIT: usize = 60_000;

async fn create_both(site: &Site, partitions: i32) {
    let limit = [("max.message.bytes", &*LIMIT.to_string())];
    site.create(&site.name, partitions, &limit).await;
    site.create(&site.dead_letter_topic(), 1, &limit).await;
}

/// Bytes that no codec shrinks.
fn noise(length: usize) -> Vec<u8> {
    let step = |state: &u64| Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
    std::iter::successors(Some(1), step).map(|state| (state >> 56) as u8).take(length).collect()
}

fn bury_all(site: &Site, policy: backoff_kafka::Policy) -> Running {
    let (consumer, _) = site.consumer(policy, async |_| Err("no".into()));
    Running::start(consumer.dead_letter_topic(site.dead_letter_topic()))
}

pub(crate) async fn a_record_that_fits_only_when_compressed_is_buried_and_redriven(
    site: &mut Site,
) {
    create_both(site, 1).await;
    // Each repeats at a distance that the codecs before it do not reach.
    let mut records = vec![
        ("gzip", noise(100).repeat(20_000)),
        ("lz4", noise(40_000).repeat(2)[..64_000].into()),
    ];
    if cfg!(feature = "tls") {
        records.push(("zstd", [noise(50_000), vec![0; 100_000]].concat().repeat(4)));
    }
    for (codec, payload) in &records {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &site.brokers).set("message.max.bytes", "9000000");
        let producer: FutureProducer = config.set("compression.type", *codec).create().unwrap();
        producer
            .send(FutureRecord::<(), _>::to(&site.name).payload(payload), PATIENCE)
            .await
            .unwrap();
    }
    // As users copy it from librdkafka's list of defaults.
    site.config.set("message.max.bytes", "1000000").set("compression.type", "none");
    let running = bury_all(site, retries(0));
    site.commits(0, records.len() as i64).await;
    running.stop().await;

    DeadLetters::new(site.config.clone(), site.dead_letter_topic()).redrive().await.unwrap();
    let back = &site.read(&site.name).await[records.len()..];
    assert!(
        back.iter().map(|copy| copy.payload().unwrap()).eq(records.iter().map(|(_, sent)| sent))
    );
    assert!(back.iter().all(|copy| copy.headers().unwrap().count() == 9));
}

pub(crate) async fn a_record_that_is_larger_than_any_request_is_buried(site: &mut Site) {
    site.fill(&[""]).await;
    site.create(&site.dead_letter_topic(), 1, &[]).await;
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", &site.brokers).set("message.max.bytes", "200000000");
    let producer: FutureProducer = config.set("compression.type", "gzip").create().unwrap();
    let payload = vec![b' '; 101 << 20];
    producer.send(FutureRecord::<(), _>::to(&site.name).payload(&payload), PATIENCE).await.unwrap();
    let running = bury_all(site, retries(0));
    site.commits(0, 1).await;
    running.stop().await;
    assert!(site.read(&site.dead_letter_topic()).await[0].payload() == Some(&payload));
}

pub(crate) async fn a_record_that_fills_its_topic_is_buried_without_our_headers(site: &mut Site) {
    create_both(site, 1).await;
    // A batch of one record with no key takes 72 bytes more than its value.
    let payloads = [noise(LIMIT - 72), noise(LIMIT - 72 - 200)];
    for payload in &payloads {
        site.send(FutureRecord::to(&site.name).payload(payload)).await;
    }
    let running = bury_all(site, retries(0));
    site.commits(0, 2).await;
    running.stop().await;
    let letters = site.read(&site.dead_letter_topic()).await;
    assert!(letters.iter().map(|letter| letter.payload().unwrap()).eq(&payloads));
    assert!(letters.iter().map(|letter| letter.headers().map_or(0, Headers::count)).eq([0, 3]));
}

pub(crate) async fn the_letters_of_many_partitions_are_not_batched_past_the_limit(site: &mut Site) {
    create_both(site, 12).await;
    for partition in (0..12).cycle().take(36) {
        site.send(FutureRecord::to(&site.name).partition(partition).payload(&noise(40_000))).await;
    }
    // Even against settings that ask for batches.
    for (round, batch) in [None, Some("1000")].into_iter().enumerate() {
        site.config.set("linger.ms", "100").set("group.id", format!("{}-{round}", site.name));
        site.config.extend(batch.map(|most| ("batch.num.messages".into(), most.into())));
        let running = bury_all(site, retries(0));
        let wanted = 36 * (round + 1);
        eventually("the letters", async || {
            site.read(&site.dead_letter_topic()).await.len() == wanted
        })
        .await;
        running.stop().await;
    }
}
