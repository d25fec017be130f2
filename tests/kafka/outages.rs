//! A destination that is down, and the breaker that keeps it from making dead letters.

use std::future::{Ready, ready};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::harness::*;

/// A destination, which fails every record until it is up.
fn destination() -> (Arc<AtomicBool>, impl Fn(Record) -> Ready<Outcome> + Clone) {
    let is_up = Arc::new(AtomicBool::new(false));
    (is_up.clone(), move |_| ready(is_up.load(Relaxed).then_some(()).ok_or("down".into())))
}

/// With no dead-letter topic, a record that is given up would stop the consumer.
pub(crate) async fn an_outage_of_ten_policies_costs_no_record_and_no_place_in_the_group(
    site: &mut Site,
) {
    let words: Vec<_> = (0..50).map(|number| number.to_string()).collect();
    site.keep_statistics();
    site.config.set("max.poll.interval.ms", "6000");
    site.fill(&[""; 4]).await;
    let ((is_up, call), done) = (destination(), Attempts::new());
    let succeed = done.of(succeed);
    let handler = move |record: Record| match call(record.clone()).into_inner() {
        Ok(()) => succeed(record),
        failed => ready(failed),
    };
    let policy = policy(r#"fixed(delay = "400ms"), max = 2, breaker(after = 3, probe = "200ms")"#);
    let (running, attempts) = site.start(policy, handler);
    eventually("the group", async || site.fetched().await.rebalances > 0).await;
    let all = words.join(" ");
    tokio::join!(
        site.append(0, &all),
        site.append(1, &all),
        site.append(2, &all),
        site.append(3, &all)
    );
    attempts.reach(4).await;
    let (began, before) = (std::time::Instant::now(), site.fetched().await);
    tokio::time::sleep(10 * ms(800)).await;
    let (sent, lasted) = (attempts.all().len(), began.elapsed());
    assert!(sent <= 8 + (lasted.as_millis() / 100) as usize, "{sent} attempts in {lasted:?}");

    is_up.store(true, Relaxed);
    for partition in 0..4 {
        site.commits(partition, 50).await;
    }
    assert_eq!(site.fetched().await.rebalances, before.rebalances);
    running.stop().await;
    for partition in 0..4 {
        let story = done.story(partition);
        assert!(
            story.split(' ').map(|label| label.split('#').next().unwrap()).eq(&words),
            "{story}"
        );
    }
}

pub(crate) async fn an_open_breaker_holds_up_neither_a_rebalance_nor_shutdown(site: &mut Site) {
    site.cooperate();
    site.fill(&["a b", "a b"]).await;
    let policy = policy(r#"fixed(delay = "1ms"), max = 1, breaker(after = 1, probe = "1h")"#);
    let (consumer, at_first) = site.consumer(policy, destination().1);
    let first = Running::start(consumer.concurrency(1).grace(HOUR));
    at_first.reach(1).await;
    let (second, at_second) = site.start(retries(0), succeed);
    at_second.see("b").await;
    first.stop().await;
    site.commits(0, 2).await;
    site.commits(1, 2).await;
    second.stop().await;
    assert_eq!((at_first.all().len(), at_second.all().len()), (1, 4));
}

pub(crate) async fn one_bad_record_among_good_ones_is_a_dead_letter_on_time(site: &mut Site) {
    site.fill(&["a bad b", "x y z"]).await;
    site.create(&site.dead_letter_topic(), 1, &[]).await;
    let policy = policy(r#"fixed(delay = "1ms"), max = 3, breaker(after = 2, probe = "1h")"#);
    let (consumer, attempts) = site.consumer(policy, fail_bad(ALWAYS));
    let running = Running::start(consumer.dead_letter_topic(site.dead_letter_topic()));
    site.commits(0, 3).await;
    site.commits(1, 3).await;
    running.stop().await;
    assert_eq!(attempts.story(0), "a bad bad#2 bad#3 bad#4 b");
    assert_eq!(site.read(&site.dead_letter_topic()).await.len(), 1);
}

/// Each partition comes to its bad record while the destination is taking good ones.
pub(crate) async fn bad_records_at_the_front_of_every_partition_are_no_outage(site: &mut Site) {
    site.fill(&[""; 3]).await;
    site.create(&site.dead_letter_topic(), 1, &[]).await;
    let policy = policy(r#"fixed(delay = "1s"), max = 4, breaker(after = 2, probe = "1h")"#);
    let (consumer, attempts) = site.consumer(policy, fail_bad(ALWAYS));
    let running = Running::start(consumer.dead_letter_topic(site.dead_letter_topic()));
    for partition in 0..3 {
        site.append(partition, &format!("good bad{partition}")).await;
        attempts.see(&format!("bad{partition}")).await;
    }
    for partition in 0..3 {
        site.commits(partition, 2).await;
    }
    running.stop().await;
    assert_eq!(attempts.story(2), "good bad2 bad2#2 bad2#3 bad2#4 bad2#5");
}

/// With no dead-letter topic, a record that is given up would stop the consumer.
pub(crate) async fn fewer_partitions_than_after_wait_out_an_outage(site: &mut Site) {
    site.fill(&[""; 2]).await;
    let (is_up, handler) = destination();
    let policy = policy(r#"fixed(delay = "1s"), max = 3, breaker(probe = "100ms")"#);
    let (running, attempts) = site.start(policy, handler);
    tokio::join!(site.append(0, "a b"), site.append(1, "x y"));
    attempts.reach(12).await;
    is_up.store(true, Relaxed);
    site.commits(0, 2).await;
    site.commits(1, 2).await;
    running.stop().await;
}
