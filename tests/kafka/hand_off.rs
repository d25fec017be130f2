//! Failed records that go on in the queue.

use std::future::pending;

use backoff_kafka::QueuedRecord;
use backoff_kafka::rdkafka::message::{Header, Headers, OwnedHeaders};
use backoff_kafka::rdkafka::producer::FutureRecord;
use backoff_queue::Queue;
use tempfile::TempDir;

use crate::harness::*;

async fn queue() -> (Queue<QueuedRecord>, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let url = format!("sqlite://{}/jobs.db", folder.path().display());
    (Queue::open(&url, "retries").await.unwrap(), folder)
}

pub(crate) async fn a_failed_record_goes_on_in_the_queue_with_its_count_id_and_key(
    site: &mut Site,
) {
    let ((queue, _folder), policy) = (queue().await, policy(r#"fixed(delay = "300ms"), max = 2"#));
    site.fill(&["a"]).await;
    let headers = OwnedHeaders::new().insert(Header { key: "trace", value: Some(b"\0\xff") });
    let record = FutureRecord::to(&site.name).headers(headers);
    site.send(record.key(&b"shop-7"[..]).payload(&b"bad\xff"[..])).await;
    site.append(0, "b").await;
    let (consumer, attempts) = site.consumer(policy.clone(), fail_bad(ALWAYS));
    let running = Running::start(consumer.retry_in(&queue));
    site.commits(0, 3).await;
    running.stop().await;

    let handler = attempts.of(fail_bad(ALWAYS));
    let worker = queue.worker(policy, move |job| handler(job.into()));
    in_time("the queue", worker.until_empty().run(pending::<()>())).await.unwrap();
    assert_eq!(attempts.story(0), "a bad\u{fffd} b bad\u{fffd}#2 bad\u{fffd}#3");
    let [_, (first, failed), _, (second, retried), _] = &attempts.all()[..] else { unreachable!() };
    assert!(*retried - *failed >= ms(299));
    for record in [first, second] {
        let message = record.message();
        assert_eq!((record.id(), message.timestamp()), (first.id(), first.message().timestamp()));
        assert_eq!((record.key(), record.payload()), (Some(&b"shop-7"[..]), Some(&b"bad\xff"[..])));
        assert!(
            message
                .headers()
                .unwrap()
                .iter()
                .eq([Header { key: "trace", value: Some(&b"\0\xff"[..]) }])
        );
    }
    let letter = queue.dead_letter(first.id()).await.unwrap().unwrap();
    assert_eq!((letter.key(), letter.attempts()), (Some("shop-7"), 3));
}

pub(crate) async fn a_record_that_the_queue_refuses_waits_in_its_partition(site: &mut Site) {
    let (queue, _folder) = queue().await;
    site.fill(&[""]).await;
    site.send(FutureRecord::to(&site.name).payload(&[0; 900_000])).await;
    site.append(0, "b").await;
    let handler = async |record: Record| match (record.message().offset(), record.attempt()) {
        (0, 1) => Err("no".into()),
        _ => Ok(()),
    };
    let (consumer, attempts) = site.consumer(retries(1), handler);
    let running = Running::start(consumer.retry_in(&queue));
    site.commits(0, 2).await;
    running.stop().await;
    assert!(attempts.all().iter().map(|(record, _)| record.attempt()).eq([1, 2, 1]));
    assert_eq!(queue.stats().await.unwrap().waiting(), 0);
}

pub(crate) async fn a_failed_probe_stays_in_its_partition(site: &mut Site) {
    let (queue, _folder) = queue().await;
    site.fill(&["bad1 bad2 bad3"]).await;
    let policy = policy(r#"fixed(delay = "1ms"), max = 2, breaker(after = 2, probe = "10ms")"#);
    let (consumer, attempts) = site.consumer(policy, fail_bad(ALWAYS));
    let running = Running::start(consumer.retry_in(&queue));
    attempts.reach(6).await;
    running.stop().await;
    assert!(attempts.story(0).starts_with("bad1 bad2 bad2#2 bad2#2 bad2#2"));
    assert_eq!(queue.stats().await.unwrap().waiting(), 1);
}

pub(crate) async fn a_record_whose_id_is_dead_in_the_queue_waits_in_its_partition(site: &mut Site) {
    let (queue, _folder) = queue().await;
    site.fill(&["bad"]).await;
    let id = format!("{}/0/0", site.name);
    let earlier = r#"{"topic":"t","partition":0,"offset":0,"headers":[]}"#;
    let earlier: QueuedRecord = serde_json::from_str(earlier).unwrap();
    queue.push_job(backoff_queue::NewJob::new(earlier).id(id)).await.unwrap();
    let worker = queue.worker(retries(0), async |_| Err("no"));
    in_time("the queue", worker.until_empty().run(pending::<()>())).await.unwrap();

    let (consumer, attempts) = site.consumer(retries(1), fail_bad(1));
    let running = Running::start(consumer.retry_in(&queue));
    site.commits(0, 1).await;
    running.stop().await;
    assert_eq!(attempts.story(0), "bad bad#2");
}
