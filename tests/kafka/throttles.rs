//! A destination that says "slow down".

use std::future::ready;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::harness::*;

pub(crate) async fn all_partitions_together_keep_to_a_written_rate(site: &mut Site) {
    site.fill(&["a b c d e f g h i j"; 3]).await;
    let starts = Notes::new();
    let note = starts.writer();
    let handler = move |record| {
        note(Instant::now());
        succeed(record)
    };
    let (running, attempts) = site.start(policy(r#"throttle(rate = "10/s")"#), handler);
    for partition in 0..3 {
        site.commits(partition, 10).await;
        assert_eq!(attempts.story(partition), "a b c d e f g h i j");
    }
    running.stop().await;
    // The first may have begun late.
    assert!(starts.all()[29] - starts.all()[0] >= ms(2500));
}

pub(crate) async fn a_pause_stops_every_partition_and_costs_no_place_in_the_group(site: &mut Site) {
    const PAUSE: Duration = Duration::from_secs(8);
    site.keep_statistics();
    site.config.set("max.poll.interval.ms", "6000");
    site.fill(&[""; 2]).await;
    let is_first = AtomicBool::new(true);
    let handler =
        move |_| ready(if is_first.swap(false, Relaxed) { Err("busy".into()) } else { Ok(()) });
    let (consumer, attempts) = site.consumer(policy("max = 1, throttle"), handler);
    let running = Running::start(consumer.retry_after(|_| Some(PAUSE)));
    eventually("the group", async || site.fetched().await.rebalances > 0).await;
    site.append(0, "a").await;
    let (refused, before) = (attempts.see("a").await, site.fetched().await);
    site.commits_retry(0, 0).await;
    site.append(1, "x").await;
    assert!(attempts.see("x").await - refused >= PAUSE - ms(50));
    site.commits(0, 1).await;
    assert_eq!(site.fetched().await.rebalances, before.rebalances);
    running.stop().await;
}

pub(crate) async fn a_line_holds_up_neither_a_rebalance_nor_shutdown(site: &mut Site) {
    site.cooperate();
    site.fill(&["a b", "a b"]).await;
    let (consumer, at_first) = site.consumer(policy(r#"throttle(rate = "1/h")"#), succeed);
    let first = Running::start(consumer.grace(HOUR));
    at_first.reach(1).await;
    let (second, at_second) = site.start(retries(0), succeed);
    at_second.see("b").await;
    first.stop().await;
    site.commits(0, 2).await;
    site.commits(1, 2).await;
    second.stop().await;
    assert_eq!(at_first.all().len(), 1);
}
