//! Records that are given up.

use backoff_kafka::rdkafka::message::{Header, Headers, OwnedHeaders, OwnedMessage};
use backoff_kafka::rdkafka::producer::FutureRecord;

use crate::harness::*;

/// A consumer that gives `bad` records up at once, and the id of each that `on_give_up` is told of.
fn burying(site: &Site) -> (Running, Attempts, Notes<String>) {
    let ((consumer, attempts), told) = (site.consumer(retries(0), fail_bad(ALWAYS)), Notes::new());
    let tell = told.writer();
    let consumer = consumer.on_give_up(move |_, it| tell(it.message_id().unwrap().to_owned()));
    (Running::start(consumer.dead_letter_topic(site.dead_letter_topic())), attempts, told)
}

fn headers(letter: &OwnedMessage) -> Vec<(&str, Option<&[u8]>)> {
    letter.headers().unwrap().iter().map(|it| (it.key, it.value)).collect()
}

pub(crate) async fn a_letter_keeps_the_record_and_has_springs_headers_once(site: &mut Site) {
    let (name, dead) = (site.name.as_bytes(), site.dead_letter_topic());
    site.fill(&["", "a b"]).await;
    site.create(&dead, 1, &[]).await;
    let theirs: [(_, Option<&[u8]>); 4] =
        [("trace", Some(b"\0\xff")), ("null", None), ("empty", Some(b"")), ("trace", Some(b"2"))];
    let stale = ["kafka_dlt-original-topic", "kafka_dlt-exception-stacktrace", "backoff-reason"];
    let given = (stale.map(|key| (key, Some(&b"old"[..]))).into_iter().chain(theirs))
        .fold(OwnedHeaders::new(), |all, (key, value)| all.insert(Header { key, value }));
    let time = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64 - 60_000;
    let record = FutureRecord::to(&site.name).partition(1).timestamp(time).headers(given);
    site.send(record.key(&b"\xfe\0"[..]).payload(&b"bad\0\xff"[..])).await;

    let (consumer, _) = site.consumer(retries(2), fail_bad(ALWAYS));
    let running = Running::start(consumer.dead_letter_topic(&dead));
    site.commits(1, 3).await;
    running.stop().await;

    let [letter] = &site.read(&dead).await[..] else { panic!("not one letter") };
    assert_eq!((letter.key(), letter.payload()), (Some(&b"\xfe\0"[..]), Some(&b"bad\0\xff"[..])));
    assert!(letter.timestamp().to_millis() > Some(time));
    let ours: [(_, &[u8]); 8] = [
        ("kafka_dlt-original-topic", name),
        ("kafka_dlt-original-partition", &[0, 0, 0, 1]),
        ("kafka_dlt-original-offset", &[0, 0, 0, 0, 0, 0, 0, 2]),
        ("kafka_dlt-original-timestamp", &time.to_be_bytes()),
        ("kafka_dlt-original-consumer-group", name),
        ("kafka_dlt-exception-message", b"no 3"),
        ("backoff-reason", b"retries_exhausted"),
        ("backoff-attempts", b"3"),
    ];
    assert_eq!(headers(letter), [&theirs[..], &ours.map(|(key, it)| (key, Some(it)))].concat());
}

pub(crate) async fn a_tombstone_stays_null_and_an_empty_record_empty(site: &mut Site) {
    let dead = site.dead_letter_topic();
    site.fill(&[""]).await;
    site.create(&dead, 1, &[]).await;
    let some = |text: &'static str| Some(text.as_bytes());
    let records = [(some("key"), None), (some(""), some("")), (None, some("value"))];
    for (key, payload) in records {
        site.send(FutureRecord { key, payload, ..FutureRecord::to(&site.name) }).await;
    }
    let (consumer, attempts) = site.consumer(retries(0), async |_| Err("long ".repeat(500_000)));
    let running = Running::start(consumer.dead_letter_topic(&dead));
    site.commits(0, 3).await;
    running.stop().await;
    let (attempts, letters) = (attempts.all(), site.read(&dead).await);
    assert!(attempts.iter().map(|(it, _)| (it.key(), it.payload())).eq(records));
    assert!(letters.iter().map(|it| (it.key(), it.payload())).eq(records));
}

pub(crate) async fn nothing_is_committed_or_told_until_the_letter_is_confirmed(site: &mut Site) {
    let dead = site.dead_letter_topic();
    site.config.set("message.timeout.ms", "500");
    site.config.set("topic.metadata.propagation.max.ms", "600000");
    site.config.set("topic.metadata.refresh.interval.ms", "500");
    site.fill(&["a bad b", "x"]).await;
    // The mock's topic lacks replicas, and the broker's is yet to be created.
    if let Some(mock) = site.as_mock() {
        site.create(&dead, 1, &[]).await;
        let lacking = Code::RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS;
        mock.request_errors(Api::Produce, &vec![lacking; 10_000]);
    }
    let (running, attempts, told) = burying(site);
    attempts.see("bad").await;
    site.commits(0, 1).await;
    site.commits(1, 1).await;
    a_while().await;
    a_while().await;
    assert_eq!((site.committed(0).await.0, told.all().len()), (1, 0));
    assert_eq!(attempts.story(0), "a bad");

    match site.as_mock() {
        Some(mock) => mock.clear_request_errors(Api::Produce),
        None => site.create(&dead, 1, &[]).await,
    }
    site.commits(0, 3).await;
    running.stop().await;
    assert_eq!(attempts.story(0), "a bad b");
    assert_eq!(told.all(), [format!("{}/0/1", site.name)]);
    assert_eq!(site.read(&dead).await[0].payload(), Some(&b"bad"[..]));
}

pub(crate) async fn a_letter_that_is_refused_for_good_stops_the_consumer(site: &mut Site) {
    site.fill(&["a bad b"]).await;
    site.create(&site.dead_letter_topic(), 1, &[("max.message.bytes", "64")]).await;
    if let Some(mock) = site.as_mock() {
        mock.request_errors(Api::Produce, &[Code::RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE; 100]);
    }
    let (running, attempts, told) = burying(site);
    let error = running.fails(ErrorKind::NoDeadLetter).await;
    assert!(error.contains("/0/1") && error.contains("too large"), "{error}");
    assert_eq!((attempts.story(0), told.all().len()), ("a bad".into(), 0));
    assert_eq!(site.committed(0).await.0, 1);
}

pub(crate) async fn a_dead_letter_topic_that_never_appears_stops_the_consumer(site: &mut Site) {
    site.config.set("topic.metadata.propagation.max.ms", "500");
    site.fill(&["a bad b"]).await;
    let error = burying(site).0.fails(ErrorKind::NoDeadLetter).await;
    assert!(error.contains(&site.dead_letter_topic()), "{error}");
    assert_eq!(site.committed(0).await.0, 1);
}

pub(crate) async fn with_nowhere_for_a_letter_it_stops_unless_told_to_drop_it(site: &mut Site) {
    site.fill(&["a bad b"]).await;
    let error = site.start(retries(0), fail_bad(ALWAYS)).0.fails(ErrorKind::NoDeadLetter).await;
    assert!(error.contains("/0/1") && error.contains("`dead_letter_topic`"), "{error}");
    assert_eq!(site.committed(0).await.0, 1);

    let (consumer, attempts) = site.consumer(retries(0), fail_bad(ALWAYS));
    let running = Running::start(consumer.drop_dead_letters());
    site.commits(0, 3).await;
    running.stop().await;
    assert_eq!(attempts.story(0), "bad b");
}

pub(crate) async fn a_pattern_that_matches_the_dead_letter_topic_is_refused(site: &mut Site) {
    let (dead, pattern) = (site.dead_letter_topic(), format!("^{}.*", site.name));
    site.fill(&["bad"]).await;
    site.create(&dead, 1, &[]).await;
    let consumer = Consumer::new(site.config.clone(), [pattern], retries(0), fail_bad(ALWAYS));
    let running = Running::start(consumer.dead_letter_topic(&dead));
    let error = running.fails(ErrorKind::InvalidInput).await;
    assert!(error.contains("its own dead letters"), "{error}");
}
