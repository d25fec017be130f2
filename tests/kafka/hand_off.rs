//! Failed records that go on in the queue.

use std::future::pending;
use std::time::UNIX_EPOCH;

use backoff_kafka::rdkafka::message::{Header, Headers, OwnedHeaders};
use backoff_kafka::rdkafka::producer::FutureRecord;
use backoff_kafka::{QueuedRecord, Reason};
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

pub(crate) async fn a_records_deadline_goes_on_in_the_queue(site: &mut Site) {
    let (queue, _folder) = queue().await;
    let within =
        |hours| policy(&format!(r#"fixed(delay = "1ms"), max = 3, deadline = "{hours}h""#));
    site.fill(&["bad-old", "bad-new"]).await;
    let since = (UNIX_EPOCH.elapsed().unwrap() - 2 * HOUR).as_millis();
    site.commit(0, 0, &format!("backoff v1;retries=1;since={since} 0")).await;
    let running = Running::start(site.consumer(within(3), fail_bad(ALWAYS)).0.retry_in(&queue));
    site.commits(0, 1).await;
    site.commits(1, 1).await;
    running.stop().await;

    // The worker's shorter deadline stands for the passing of time.
    let worker = queue.worker(within(1), async |_| Err("no"));
    in_time("the queue", worker.until_empty().run(pending::<()>())).await.unwrap();
    for (partition, end) in [(0, (Reason::DeadlineExceeded, 3)), (1, (Reason::RetriesExhausted, 4))]
    {
        let letter =
            queue.dead_letter(&format!("{}/{partition}/0", site.name)).await.unwrap().unwrap();
        assert_eq!((letter.reason(), letter.attempts()), end);
    }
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

pub(crate) async fn a_record_whose_id_is_dead_in_the_queue_is_queued_under_another(
    site: &mut Site,
) {
    let (queue, _folder) = queue().await;
    site.fill(&["bad"]).await;
    let id = format!("{}/0/0", site.name);
    let earlier = r#"{"topic":"t","partition":0,"offset":0,"headers":[]}"#;
    let earlier: QueuedRecord = serde_json::from_str(earlier).unwrap();
    queue.push_job(backoff_queue::NewJob::new(earlier).id(&id)).await.unwrap();
    let worker = queue.worker(retries(0), async |_| Err("no"));
    in_time("the queue", worker.until_empty().run(pending::<()>())).await.unwrap();

    let (consumer, attempts) = site.consumer(retries(1), fail_bad(1));
    let running = Running::start(consumer.retry_in(&queue));
    site.commits(0, 1).await;
    running.stop().await;
    assert_eq!(attempts.story(0), "bad");
    assert!(queue.dead_letter(&id).await.unwrap().is_some());
    assert!(queue.job(&format!("{id}#2")).await.unwrap().is_some());
}

pub(crate) async fn a_record_of_a_recreated_topic_is_queued_beside_the_old_one(site: &mut Site) {
    let (queue, _folder) = queue().await;
    let hand_off_all = async |site: &Site| {
        let fail_once = async |it: Record| (it.attempt() > 1).then_some(()).ok_or("no".into());
        let (consumer, _) = site.consumer(waits(ms(1)), fail_once);
        let running = Running::start(consumer.retry_in(&queue));
        site.commits(0, 2).await;
        running.stop().await;
    };
    // The second record has the key of the old one at its offset, and the first has another.
    site.fill(&["old same"]).await;
    hand_off_all(site).await;
    site.recreate("new").await;
    site.send(FutureRecord::to(&site.name).key(&b"same"[..]).payload(&b"newer"[..])).await;
    hand_off_all(site).await;
    // Records that are delivered twice are still queued once.
    site.commit(0, 0, "").await;
    hand_off_all(site).await;

    let attempts = Attempts::new();
    let handler = attempts.of(succeed);
    let worker = queue.worker(retries(1), move |job| handler(job.into()));
    in_time("the queue", worker.until_empty().run(pending::<()>())).await.unwrap();
    let mut words: Vec<_> = attempts.all().iter().map(|(record, _)| word(record)).collect();
    words.sort();
    assert_eq!(words, ["new", "newer", "old", "same"]);
}
