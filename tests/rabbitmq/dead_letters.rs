//! What becomes of a message that is given up.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use crate::harness::*;

pub(crate) async fn a_refusal_a_panic_and_a_timeout_are_recorded() {
    let site = Site::new().await;
    let policy = policy(r#"fixed(delay = "10ms"), max = 1, timeout = "50ms""#);
    let handler = async |message: Message| match message.id() {
        "panic" => panic!("as told"),
        "hang" => pending().await,
        _ => Err("fatal"),
    };
    let running = start(site.consumer(policy, handler).when(|error| *error != "fatal"));
    for (id, expected) in [
        ("refuse", ["not_retryable", "1", "fatal"]),
        ("panic", ["retries_exhausted", "2", "the handler panicked: as told"]),
        ("hang", ["retries_exhausted", "2", "the attempt timed out"]),
    ] {
        site.push(id).await;
        let letter = site.take(&site.dead).await;
        let names = ["backoff-reason", "backoff-attempts", "backoff-error"];
        assert_eq!(names.map(|name| header(&letter, name)), expected);
    }
    running.stop().await;
}

pub(crate) async fn with_nowhere_to_put_a_dead_letter_the_message_stays() {
    let (site, seen, told) = (Site::new().await, Seen::default(), Arc::new(AtomicUsize::new(0)));
    site.push("a").await;
    let tell = told.clone();
    let consumer = Consumer::new(url(), &site.queue, retries(1), seen.failing(2));
    let error = failure(consumer.on_give_up(move |_, _| _ = tell.fetch_add(1, SeqCst))).await;
    assert_eq!(error.kind(), ErrorKind::NoDeadLetter);
    assert_eq!(
        error.to_string(),
        format!(
            "the message \"a\" was given up ({}); set `dead_letter_queue` or `drop_dead_letters`",
            backoff_rabbitmq::Reason::RetriesExhausted
        )
    );
    assert_eq!(header(&site.take(&site.queue).await, "backoff-state"), "v1;retries=1");
    assert_eq!(told.load(SeqCst), 0);
}

pub(crate) async fn dropping_dead_letters_is_opt_in() {
    let (site, seen) = (Site::new().await, Seen::default());
    site.push("a").await;
    let running = start(site.consumer(retries(0), seen.failing(1)).drop_dead_letters());
    seen.reaches(1).await;
    running.stop().await;
    assert_eq!((site.count(&site.queue).await, site.count(&site.dead).await), (Some(0), None));
}

pub(crate) async fn a_full_dead_letter_queue_is_waited_for() {
    let (site, seen, told) = (Site::new().await, Seen::default(), Arc::new(AtomicUsize::new(0)));
    let limit = [("x-max-length", AMQPValue::LongInt(1)), ("x-overflow", text("reject-publish"))];
    site.declare(&site.dead, table(limit)).await;
    site.publish("", &site.dead, "earlier", with_id("earlier")).await;
    site.push("a").await;
    let ((proxy, url), tell) = (proxy().await, told.clone());
    let consumer = Consumer::new(url, &site.queue, retries(0), seen.failing(1))
        .dead_letter_queue(&site.dead)
        .on_give_up(move |_, _| _ = tell.fetch_add(1, SeqCst));
    let running = start(consumer);
    let tries = || String::from_utf8_lossy(&proxy.sent()).matches("backoff-reason").count();
    eventually("a third try", async || tries() >= 3).await;
    assert_eq!(told.load(SeqCst), 0);
    assert_eq!(site.take(&site.dead).await.data, b"earlier");
    assert_eq!(site.take(&site.dead).await.data, b"a");
    running.stop().await;
    assert_eq!((told.load(SeqCst), seen.attempts("a")), (1, vec![1]));
}
