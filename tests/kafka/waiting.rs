//! A partition that waits: its order, its commits, its memory, and its neighbours.

use crate::harness::*;

pub(crate) async fn short_waits_keep_the_order_and_are_never_early(site: &mut Site) {
    site.fill(&["a bad1 b bad2 c"]).await;
    let (running, attempts) = site.start(waits(ms(150)), fail_bad(2));
    site.commits(0, 5).await;
    running.stop().await;
    assert_eq!(attempts.story(0), "a bad1 bad1#2 bad1#3 b bad2 bad2#2 bad2#3 c");
    for pair in attempts.all().windows(2).filter(|pair| pair[1].0.attempt() > 1) {
        assert!(pair[1].1 - pair[0].1 >= ms(150));
        assert_eq!(pair[0].0.id(), pair[1].0.id());
    }
    assert_eq!(attempts.all()[1].0.id(), format!("{}/0/1", site.name));
}

pub(crate) async fn a_pause_skips_nothing_and_repeats_nothing(site: &mut Site) {
    site.fill(&["bad1 a bad2 b"]).await;
    let (running, attempts) = site.start(waits(ms(1600)), fail_bad(1));
    site.commits_retry(0, 0).await;
    site.append(0, "c").await;
    site.commits(0, 5).await;
    running.stop().await;
    assert_eq!(attempts.story(0), "bad1 bad1#2 a bad2 bad2#2 b c");
    assert!(attempts.see("bad2#2").await - attempts.see("bad2").await >= ms(1600));
}

pub(crate) async fn one_partition_stops_fetching_and_committing_while_others_flow(site: &mut Site) {
    site.keep_statistics();
    site.fill(&["a bad b c", ""]).await;
    let (consumer, attempts) = site.consumer(waits(HOUR), fail_bad(ALWAYS));
    let running = Running::start(consumer.concurrency(1));
    site.commits_retry(0, 1).await;
    site.pauses().await;

    let before = site.fetched().await;
    site.append(0, &"more ".repeat(2000)).await;
    site.append(1, "x y z").await;
    site.commits(1, 3).await;
    let after = site.fetched().await;
    assert_eq!((after.records - before.records, after.bytes_held), (3, 0));

    running.stop().await;
    assert_eq!([attempts.story(0), attempts.story(1)], ["a bad", "x y z"]);
    assert_eq!(site.committed(0).await.0, 1);
}

pub(crate) async fn short_waits_that_add_up_and_slow_handlers_stop_fetching_too(site: &mut Site) {
    site.keep_statistics();
    site.fill(&["bad a b", "slow x y"]).await;
    let gate = Gate::default();
    let (running, attempts) = site.start(waits(ms(200)), gate.handler());
    gate.holds(1).await;
    attempts.see("bad#2").await;
    site.pauses().await;
    gate.open();
    site.commits(0, 3).await;
    site.commits(1, 3).await;
    running.stop().await;
    assert!(attempts.story(0).split_once(" a ").is_some_and(|(_, rest)| rest == "b"));
    assert_eq!(attempts.story(1), "slow x y");
}

pub(crate) async fn neither_a_wait_nor_a_handler_is_bound_by_max_poll_interval(site: &mut Site) {
    site.keep_statistics();
    site.config.set("session.timeout.ms", "5000").set("max.poll.interval.ms", "5000");
    site.fill(&["bad a", "slow x"]).await;
    let gate = Gate::default();
    let (running, attempts) = site.start(waits(ms(7000)), gate.handler());
    gate.holds(1).await;
    attempts.see("bad").await;
    let before = site.fetched().await;
    tokio::time::sleep(ms(6500)).await;
    gate.open();
    site.commits(0, 2).await;
    site.commits(1, 2).await;
    assert_eq!(site.fetched().await.rebalances, before.rebalances);
    running.stop().await;
    assert_eq!(attempts.story(1), "slow x");
}

pub(crate) async fn no_more_handlers_run_than_the_concurrency(site: &mut Site) {
    site.fill(&["slow slow"; 5]).await;
    let gate = Gate::default();
    let (consumer, attempts) = site.consumer(retries(0), gate.handler());
    let running = Running::start(consumer.concurrency(3));
    gate.holds(3).await;
    a_while().await;
    assert_eq!(attempts.all().len(), 3);
    gate.open();
    attempts.reach(10).await;
    running.stop().await;
    for partition in 0..5 {
        assert_eq!(site.committed(partition).await.0, 2);
    }
}
