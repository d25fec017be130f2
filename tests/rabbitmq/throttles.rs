//! A destination that says "slow down".

use std::time::Instant;

use crate::harness::*;

async fn with_messages(count: u32) -> (Site, Seen) {
    let site = Site::new().await;
    // A message that is handed back even once is then in the dead-letter queue.
    site.limit_deliveries(0).await;
    for id in 0..count {
        site.push(&id.to_string()).await;
    }
    (site, Seen::default())
}

pub(crate) async fn its_handlers_keep_to_a_written_rate() {
    let ((site, seen), began) = (with_messages(40).await, Instant::now());
    let running = start(site.consumer(policy(r#"throttle(rate = "10/s")"#), seen.failing(0)));
    seen.reaches(40).await;
    assert!(began.elapsed() >= ms(3900) && seen.distinct() == 40);
    running.stop().await;
}

pub(crate) async fn messages_wait_for_slow_turns_in_the_broker() {
    let (site, seen) = with_messages(20).await;
    let running = start(site.consumer(policy(r#"throttle(rate = "1/7s")"#), seen.failing(0)));
    seen.reaches(1).await;
    let first = Instant::now();
    for handled in 1..3 {
        // Those that it had been sent are back, and it holds only the next.
        site.holds(&site.queue, 19 - handled).await;
        seen.reaches(handled as usize + 1).await;
    }
    assert!(first.elapsed() >= ms(13_000));
    running.stop().await;
    site.holds(&site.queue, 17).await;
    assert_eq!((seen.distinct(), site.count(&site.dead).await), (3, Some(0)));
}

pub(crate) async fn a_long_pause_spends_no_attempt_and_the_flow_then_resumes() {
    let ((site, seen), began) = (with_messages(300).await, Instant::now());
    let note = seen.clone();
    let handler = move |message: Message| {
        let is_first = note.all().is_empty();
        note.note(&message);
        std::future::ready(if is_first { Err("busy") } else { Ok(()) })
    };
    let consumer = site.consumer(policy("max = 1, throttle"), handler);
    let running = start(consumer.retry_after(|_| Some(ms(8000))).concurrency(4));
    seen.reaches(10).await;
    assert!(began.elapsed() >= ms(8000));
    eventually("every message", async || seen.distinct() == 300 && seen.all().len() > 300).await;
    running.stop().await;
    let retried = seen.all().iter().filter(|message| message.attempt() > 1).count();
    assert_eq!((retried, site.count(&site.dead).await), (1, Some(0)));
}
