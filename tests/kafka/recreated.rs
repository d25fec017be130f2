//! Topics that are deleted and made again, whose new offsets have nothing to do with the old.

use std::time::Duration;

use backoff_kafka::DeadLetters;
use backoff_kafka::rdkafka::producer::FutureRecord;

use crate::harness::*;

/// More records than the old topic had, so that its offsets are all valid in the new one.
const NEW: &str = "n0 n1 n2 n3 n4 n5";

/// A client that sees its topic gone gives the partition up, and by default looks again after five minutes.
fn look_for_topics(site: &mut Site) {
    site.config.set("topic.metadata.refresh.interval.ms", "5000");
}

/// A record may come twice, if the consumer has read on in the new topic before it knew.
async fn handles_the_new_topic(site: &Site, running: Running, attempts: &Attempts) {
    eventually("the new records", async || attempts.story(0).ends_with(NEW)).await;
    site.commits(0, 6).await;
    running.stop().await;
    let all = attempts.all();
    assert!(all.iter().all(|(it, _)| !word(it).starts_with('n') || it.attempt() == 1));
}

async fn recreate_while_waiting(site: &mut Site, wait: Duration) {
    look_for_topics(site);
    site.fill(&["a b bad"]).await;
    let (running, attempts) = site.start(waits(wait), fail_bad(ALWAYS));
    site.commits_retry(0, 2).await;
    site.recreate(NEW).await;
    handles_the_new_topic(site, running, &attempts).await;
}

pub(crate) async fn a_topic_recreated_under_retries_is_read_from_its_start(site: &mut Site) {
    recreate_while_waiting(site, ms(300)).await;
}

pub(crate) async fn a_topic_recreated_under_a_long_wait_is_read_from_its_start(site: &mut Site) {
    recreate_while_waiting(site, HOUR).await;
}

pub(crate) async fn a_topic_recreated_under_an_idle_consumer_is_read_from_its_start(
    site: &mut Site,
) {
    look_for_topics(site);
    site.fill(&["a b c"]).await;
    let (running, attempts) = site.start(retries(0), succeed);
    site.commits(0, 3).await;
    site.recreate(NEW).await;
    handles_the_new_topic(site, running, &attempts).await;
}

pub(crate) async fn the_last_commit_does_not_reach_a_recreated_topic(site: &mut Site) {
    site.config.set("auto.commit.interval.ms", "3600000");
    site.fill(&["a b slow"]).await;
    let gate = Gate::default();
    let running = Running::start(site.consumer(retries(0), gate.handler()).0.grace(HOUR));
    gate.holds(1).await;
    let stopped = running.shut_down();
    site.recreate(NEW).await;
    gate.open();
    stopped.await.unwrap();
    assert_eq!(site.finish("n5").await, NEW);
}

pub(crate) async fn a_deleted_topic_does_not_hold_up_the_others(site: &mut Site) {
    let other = format!("{}-other", site.name);
    site.fill(&[""]).await;
    site.create(&other, 1, &[]).await;
    site.send(FutureRecord::to(&other).payload(&b"bad"[..])).await;
    let attempts = Attempts::new();
    let handler = attempts.of(fail_bad(ALWAYS));
    let both = Consumer::new(site.config.clone(), [&site.name, &other], waits(ms(50)), handler);
    let running = Running::start(both);
    attempts.see("bad#2").await;
    site.delete(&other).await;
    a_while().await;
    site.append(0, "a b").await;
    site.commits(0, 2).await;
    running.stop().await;
}

pub(crate) async fn a_redrive_commits_nothing_to_a_recreated_dead_letter_topic(site: &mut Site) {
    let target = format!("{}-target", site.name);
    site.create(&target, 1, &[]).await;
    site.fill(&["a b c"]).await;
    let letters = DeadLetters::new(site.config.clone(), &site.name).group(&site.name).to(&target);
    // A redrive goes no further than it is polled, so this one is left before its commit.
    let mut redrive = Box::pin(letters.redrive());
    eventually("the first copy", async || {
        tokio::select! {
            biased;
            _ = &mut redrive => panic!("the redrive has ended"),
            () = std::future::ready(()) => !site.read(&target).await.is_empty(),
        }
    })
    .await;
    site.recreate(NEW).await;
    let error = redrive.await.unwrap_err().to_string();
    assert!(error.contains("was deleted"), "{error}");
    assert_eq!(letters.dry_run().await.unwrap()[&target], 6);
}
