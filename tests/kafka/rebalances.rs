//! Partitions that change hands, and what the commit metadata carries between their owners.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::harness::*;

pub(crate) async fn the_count_and_the_rest_of_the_wait_survive_a_restart(site: &mut Site) {
    site.fill(&["a bad b"]).await;
    let (running, before) = site.start(waits(ms(7000)), fail_bad(ALWAYS));
    let failed = before.see("bad").await;
    running.stop().await;
    let (running, after) = site.start(retries(0), succeed);
    after.see("b").await;
    running.stop().await;
    assert_eq!(after.story(0), format!("bad#{} b", before.all().len()));
    assert!(after.all()[0].1 - failed >= ms(7000));
    assert_eq!(site.committed(0).await, (3, String::new()));
}

pub(crate) async fn an_eager_rebalance_in_a_pause_stalls_and_skips_nothing(site: &mut Site) {
    site.config.set("partition.assignment.strategy", "range");
    there_and_back(site).await;
}

pub(crate) async fn a_cooperative_rebalance_in_a_pause_stalls_and_skips_nothing(site: &mut Site) {
    site.cooperate();
    there_and_back(site).await;
}

pub(crate) async fn a_rebalance_by_the_broker_in_a_pause_stalls_and_skips_nothing(site: &mut Site) {
    site.use_the_new_protocol();
    there_and_back(site).await;
}

/// Two partitions pause. One goes to a second member, and comes back when that member leaves.
async fn there_and_back(site: &mut Site) {
    let (gate, wait, all) = (Gate::default(), ms(3000), Attempts::new());
    site.keep_statistics();
    site.fill(&["a bad b c", "a bad b c"]).await;
    let (first, at_first) = site.start(waits(wait), all.of(gate.handler()));
    site.commits_retry(0, 1).await;
    site.commits_retry(1, 1).await;
    site.pauses().await;

    let (second, at_second) = site.start(waits(wait), all.of(gate.handler()));
    at_second.reach(1).await;
    let moved = at_second.all()[0].0.message().partition();
    second.stop().await;
    let so_far = at_first.story(moved);
    eventually("the partition to come back", async || at_first.story(moved) != so_far).await;
    gate.open();
    site.commits(0, 4).await;
    site.commits(1, 4).await;
    first.stop().await;

    for partition in 0..2 {
        let story = all.story(partition);
        let others: Vec<_> = story.split(' ').filter(|it| !it.starts_with("bad#")).collect();
        assert!(others == ["a", "bad", "b", "c"] && story.ends_with(" b c"), "{story}");
        let mut tries = all.all();
        tries.retain(|(it, _)| it.message().partition() == partition && word(it) == "bad");
        for (record, began) in &tries {
            assert!(*began - tries[0].1 >= wait * (record.attempt() - 1), "{story}");
        }
    }
}

pub(crate) async fn members_that_come_and_go_while_records_flow_skip_nothing(site: &mut Site) {
    const END: i64 = 5000;
    site.cooperate();
    site.fill(&[&*"a b c d bad ".repeat(END as usize / 5); 4]).await;
    let (hurry, all) = (Arc::new(AtomicBool::new(false)), Attempts::new());
    let handler = || {
        let hurry = hurry.clone();
        all.of(move |record| {
            let (hurry, outcome) = (hurry.load(Relaxed), fail_bad(1)(record));
            async move {
                if hurry {
                    return Ok(());
                }
                tokio::time::sleep(ms(50)).await;
                outcome.await
            }
        })
    };
    let (first, at_first) = site.start(waits(ms(1)), handler());
    at_first.reach(10).await;
    let (second, at_second) = site.start(waits(ms(1)), handler());
    at_second.reach(10).await;
    first.stop().await;
    hurry.store(true, Relaxed);
    for partition in 0..4 {
        site.commits(partition, END).await;
    }
    second.stop().await;

    let mut next = [0; 4];
    for (record, _) in all.all() {
        let next = &mut next[record.message().partition() as usize];
        assert!(record.message().offset() <= *next, "{} came before {next}", record.id());
        *next = (record.message().offset() + 1).max(*next);
    }
    assert_eq!(next, [END; 4]);
}

pub(crate) async fn a_revoke_waits_for_no_other_partition_and_frees_the_prefetch(site: &mut Site) {
    let (gate, other) = (Gate::default(), format!("{}-other", site.name));
    site.keep_statistics();
    site.cooperate();
    site.config.set("max.poll.interval.ms", "3600000");
    site.fill(&[""]).await;
    site.create(&other, 1, &[]).await;
    let slow = backoff_kafka::rdkafka::producer::FutureRecord::to(&other).payload(&b"slow"[..]);
    site.send(slow).await;
    let both = Consumer::new(site.config.clone(), [&site.name, &other], retries(0), gate.handler());
    let first = Running::start(both.concurrency(1).grace(HOUR));
    gate.holds(1).await;
    site.append(0, "a b c").await;
    eventually("a record to wait its turn", async || site.fetched().await.records >= 4).await;

    site.config.remove("statistics.interval.ms");
    let (second, attempts) = site.start(retries(0), succeed);
    site.commits(0, 3).await;
    assert_eq!(attempts.story(0), "a b c");
    site.pauses().await;
    gate.open();
    first.stop().await;
    second.stop().await;
}

pub(crate) async fn a_flood_of_client_events_does_not_hold_up_a_rebalance(site: &mut Site) {
    site.config.set("debug", "all").set("statistics.interval.ms", "20");
    site.config.set_log_level(backoff_kafka::rdkafka::config::RDKafkaLogLevel::Debug);
    site.fill(&["a"]).await;
    let (running, _) = site.start(retries(0), succeed);
    site.commits(0, 1).await;
    running.stop().await;
}

pub(crate) async fn a_process_killed_in_a_handler_skips_nothing(site: &mut Site) {
    site.fill(&["a stuck b"]).await;
    let mut process = site.client();
    eventually("the handler", async || process.output().contains("in the handler")).await;
    site.commits_retry(0, 1).await;
    process.kill();
    assert_eq!(site.finish("b").await, "stuck#2 b");
}

pub(crate) async fn from_the_end_a_process_killed_in_its_first_record_skips_nothing(
    site: &mut Site,
) {
    site.config.set("auto.offset.reset", "latest").set("auto.commit.interval.ms", "3600000");
    site.fill(&["old"]).await;
    let mut process = site.client();
    site.commits(0, 1).await;
    eventually("the handler", async || {
        site.append(0, "hang").await;
        process.output().contains("in the handler")
    })
    .await;
    process.kill();
    site.append(0, "last").await;
    let story = site.finish("last").await;
    assert!(story.starts_with("hang ") && story.ends_with(" last"), "{story}");
}

pub(crate) async fn from_the_end_what_arrives_while_an_idle_consumer_is_away_is_handled(
    site: &mut Site,
) {
    site.config.set("auto.offset.reset", "latest");
    site.fill(&["old"]).await;
    let (running, _) = site.start(retries(0), succeed);
    site.commits(0, 1).await;
    running.stop().await;
    site.append(0, "a b").await;
    assert_eq!(site.finish("b").await, "a b");
}

pub(crate) async fn newer_commit_metadata_is_refused_untouched(site: &mut Site) {
    site.fill(&["a b"]).await;
    site.commit(0, 1, "backoff v2;later 5").await;
    let (running, attempts) = site.start(retries(0), succeed);
    let error = running.fails(ErrorKind::NewerFormat).await;
    assert!(error.contains(&format!("{}/0", site.name)), "{error}");
    assert_eq!(attempts.story(0), "");
    assert_eq!(site.committed(0).await, (1, "backoff v2;later 5".into()));
}

pub(crate) async fn foreign_or_malformed_commit_metadata_is_ignored(site: &mut Site) {
    site.fill(&["a b", "x y"]).await;
    site.commit(0, 1, "AgAAAYs=").await;
    site.commit(1, 1, "backoff v1;retries=many 5").await;
    let (running, attempts) = site.start(retries(0), succeed);
    site.commits(0, 2).await;
    site.commits(1, 2).await;
    running.stop().await;
    assert_eq!([attempts.story(0), attempts.story(1)], ["b", "y"]);
}
