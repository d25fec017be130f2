//! Stopping, and brokers that stop.

use crate::harness::*;

pub(crate) async fn shutdown_waits_for_handlers_and_takes_no_more(site: &mut Site) {
    site.config.set("auto.commit.interval.ms", "3600000");
    site.fill(&["a slow b", "bad x"]).await;
    let gate = Gate::default();
    let (consumer, attempts) = site.consumer(waits(HOUR), gate.handler());
    let running = Running::start(consumer.grace(HOUR));
    gate.holds(1).await;
    attempts.see("bad").await;
    let stopped = running.shut_down();
    a_while().await;
    assert_eq!(gate.held(), 1);
    gate.open();
    stopped.await.unwrap();
    assert_eq!([attempts.story(0), attempts.story(1)], ["a slow", "bad"]);
    assert_eq!((site.committed(0).await.0, site.committed(1).await.0), (2, 0));
}

pub(crate) async fn a_record_that_outlasts_the_grace_is_handed_back_at_no_cost(site: &mut Site) {
    site.fill(&["a slow b"]).await;
    let gate = Gate::default();
    let running = Running::start(site.consumer(retries(0), gate.handler()).0.grace(ms(100)));
    gate.holds(1).await;
    running.stop().await;
    gate.holds(0).await;
    assert_eq!(site.finish("b").await, "slow b");
}

pub(crate) async fn dropping_the_future_cancels_handlers_and_commits(site: &mut Site) {
    site.config.set("auto.commit.interval.ms", "3600000");
    site.fill(&["a slow b"]).await;
    let gate = Gate::default();
    let running = Running::start(site.consumer(retries(0), gate.handler()).0.grace(HOUR));
    gate.holds(1).await;
    running.drop_the_future().await;
    gate.holds(0).await;
    site.commits(0, 1).await;
}

pub(crate) async fn the_last_commit_outlasts_a_passing_refusal(site: &mut Site) {
    site.config.set("auto.commit.interval.ms", "3600000");
    site.fill(&["a"]).await;
    let (running, attempts) = site.start(retries(0), succeed);
    attempts.see("a").await;
    let refusals =
        [Code::RD_KAFKA_RESP_ERR_REBALANCE_IN_PROGRESS, Code::RD_KAFKA_RESP_ERR_STALE_MEMBER_EPOCH];
    site.as_mock().unwrap().request_errors(Api::OffsetCommit, &refusals);
    running.stop().await;
    assert_eq!(site.committed(0).await.0, 1);
}

pub(crate) async fn shutdown_with_the_broker_down_is_bounded_and_ends_all_work(site: &mut Site) {
    // A commit waits this long for its broker, which is longer than any test.
    site.config.set("session.timeout.ms", "250000");
    site.fill(&["bad", "slow"]).await;
    let gate = Gate::default();
    let (consumer, attempts) = site.consumer(waits(ms(20)), gate.handler());
    let running = Running::start(consumer.grace(ms(100)));
    gate.holds(1).await;
    attempts.see("bad#2").await;
    site.take_down();
    attempts.reach(attempts.all().len() + 20).await;

    assert_eq!(running.shut_down().await.unwrap_err().kind(), ErrorKind::Unavailable);
    let made = attempts.all().len();
    a_while().await;
    assert_eq!((attempts.all().len(), gate.held()), (made, 0));
}

pub(crate) async fn a_broker_restart_skips_nothing(site: &mut Site) {
    let (gate, dead) = (Gate::default(), site.dead_letter_topic());
    site.fill(&["a bad b", "slow x"]).await;
    site.create(&dead, 1, &[]).await;
    let handler = gate.handler();
    let (consumer, attempts) = site.consumer(waits(ms(2000)), move |record| {
        let (fatal, attempt) = (word(&record) == "x", handler(record));
        async move { if fatal { Err("fatal".into()) } else { attempt.await } }
    });
    let running = Running::start(consumer.when(|it| it != "fatal").dead_letter_topic(&dead));
    site.commits_retry(0, 1).await;
    gate.holds(1).await;

    // One partition is paused, and the other's dead letter is due while the broker is away.
    site.take_down();
    gate.open();
    a_while().await;
    site.bring_up().await;
    site.append(0, "c").await;
    site.commits(0, 4).await;
    site.commits(1, 2).await;
    running.stop().await;

    let mut firsts = Vec::new();
    for (record, _) in attempts.all().iter().filter(|(it, _)| it.message().partition() == 0) {
        if !firsts.contains(&word(record)) {
            firsts.push(word(record));
        }
    }
    assert_eq!(firsts, ["a", "bad", "b", "c"]);
    assert_eq!(site.read(&dead).await[0].payload(), Some(&b"x"[..]));
}
