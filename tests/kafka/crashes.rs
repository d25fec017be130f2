//! Records that kill their process.

use backoff_kafka::{DeadLetters, Reason};

use crate::harness::*;

/// The neighbour is in its handler at each death, until one of the two runs alone.
pub(crate) async fn a_record_that_kills_its_process_is_a_dead_letter_and_its_neighbour_is_not(
    site: &mut Site,
) {
    // A static member takes its place back without waiting for its session to end.
    site.config.set("group.instance.id", "only");
    site.fill(&[&("a ".repeat(260) + "fatal b"), "linger x"]).await;
    site.create(&site.dead_letter_topic(), 1, &[]).await;
    let (mut process, mut deaths) = (site.client(), 0);
    eventually("the last records", async || {
        if !process.is_running() {
            assert!(process.output().contains("dying") && deaths < 10, "death {deaths}");
            (process, deaths) = (site.client(), deaths + 1);
        }
        (site.committed(0).await.0, site.committed(1).await.0) == (262, 2)
    })
    .await;
    assert!(deaths >= 4, "{deaths}");

    let letters = DeadLetters::new(site.config.clone(), site.dead_letter_topic());
    let mut letters = letters.list().await.unwrap();
    let letter = letters.next().await.unwrap().unwrap();
    assert_eq!(letter.id(), Some(format!("{}/0/260", site.name)));
    assert_eq!((letter.reason(), letter.attempts()), (Some(Reason::WorkerLost), Some(0)));
    assert!(letters.next().await.unwrap().is_none());
}

pub(crate) async fn an_accused_record_runs_alone_and_is_cleared_if_it_returns(site: &mut Site) {
    site.fill(&["slow a", ""]).await;
    site.commit(0, 0, "backoff v1;retries=0 0 lost=3").await;
    let gate = Gate::default();
    let (running, attempts) = site.start(retries(0), gate.handler());
    gate.holds(1).await;
    assert_eq!(site.committed(0).await, (0, "backoff v1;retries=0 0 lost=4".into()));
    site.append(1, "x").await;
    a_while().await;
    assert_eq!(attempts.story(1), "");
    gate.open();
    attempts.see("a").await;
    attempts.see("x").await;
    running.stop().await;
    assert_eq!(attempts.story(0), "slow a");
}

pub(crate) async fn the_accused_records_of_two_consumers_take_turns(site: &mut Site) {
    let (sites, gate) = ([&*site, &Site::shared().await], Gate::default());
    for site in sites {
        site.fill(&["slow"]).await;
        site.commit(0, 0, "backoff v1;retries=0 0 lost=3").await;
    }
    let running = sites.map(|site| site.start(retries(0), gate.handler()).0);
    gate.holds(1).await;
    a_while().await;
    let mut counts = [sites[0].committed(0).await.1, sites[1].committed(0).await.1];
    counts.sort();
    assert_eq!(counts, [3, 4].map(|lost| format!("backoff v1;retries=0 0 lost={lost}")));
    assert_eq!(gate.held(), 1);
    gate.open();
    for (site, running) in sites.into_iter().zip(running) {
        site.commits(0, 1).await;
        running.stop().await;
    }
}

pub(crate) async fn a_stop_in_good_order_is_no_death(site: &mut Site) {
    site.fill(&["slow"]).await;
    site.commit(0, 0, "backoff v1;retries=0 0 lost=3").await;
    let gate = Gate::default();
    let running = Running::start(site.consumer(retries(0), gate.handler()).0.grace(ms(1)));
    gate.holds(1).await;
    running.stop().await;
    assert_eq!(site.committed(0).await, (0, "backoff v1;retries=0 0 lost=3".into()));
}
