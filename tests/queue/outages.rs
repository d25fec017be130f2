//! The limits on time that hold while the store is down, or its link is silent.

use std::time::{Duration, Instant};

use backoff_queue::ErrorKind;
use backoff_tests::{Loss, eventually, logs};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::harness::*;
use crate::site::{Gate, Site};

pub(crate) async fn on_a_silent_link_a_handler_is_cancelled_before_its_lease_ends(site: &Site) {
    let ((queue, gate), latch) = (site.gated().await, Latch::default());
    push(&queue, ["a"]).await;
    let worker = Running::start(latch.worker(&queue).lease(ms(5000)).concurrency(1));
    latch.holds(1).await;
    gate.freeze();
    latch.holds(0).await;
    let left = site.lease_left("a");
    assert!(left > 0, "{left} ms");

    gate.open();
    latch.release(Ok(()));
    counts_become(&queue, (0, 0, 0)).await;
    worker.stop().await;
}

pub(crate) async fn on_a_silent_link_a_shutdown_takes_the_grace_and_two_seconds(site: &Site) {
    let ((queue, gate), latch, mut asked) = (site.gated().await, Latch::default(), None);
    push(&queue, ["a"]).await;
    let shutdown = async {
        latch.holds(1).await;
        gate.freeze();
        // By now the worker has asked for more jobs, and is waiting for the answer.
        sleep(ms(300)).await;
        asked = Some(Instant::now());
    };
    let error = latch.worker(&queue).grace(ms(100)).run(shutdown).await.unwrap_err();
    let took = asked.unwrap().elapsed();
    assert!((ms(2100)..ms(4500)).contains(&took), "{took:?}");
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    latch.holds(0).await;
}

pub(crate) async fn calls_that_wait_together_each_end_after_fifteen_seconds(site: &Site) {
    let ((queue, gate), mut calls) = (site.gated().await, JoinSet::new());
    gate.freeze();
    for n in 0..6 {
        let queue = queue.clone();
        calls.spawn(async move {
            let asked = Instant::now();
            let error = match n % 2 {
                0 => queue.push_job(job(n)).await.unwrap_err(),
                _ => queue.cancel(["a"]).await.unwrap_err(),
            };
            (error.kind(), asked.elapsed())
        });
        sleep(ms(200)).await;
    }
    for (kind, took) in calls.join_all().await {
        assert_eq!(kind, ErrorKind::Unavailable);
        assert!((15..18).contains(&took.as_secs()), "{took:?}");
    }
    gate.open();
    push(&queue, ["after"]).await;
}

pub(crate) async fn outages_longer_than_a_lease_are_not_held_against_a_job(site: &Site) {
    let ((queue, gate), latch) = (site.gated().await, Latch::default());
    push(&queue, ["a"]).await;
    let workers = [(); 2].map(|()| Running::start(latch.worker(&queue).lease(ms(1000))));
    // More often than a job may lose its lease.
    for _ in 0..5 {
        latch.holds(1).await;
        gate.freeze();
        latch.holds(0).await;
        eventually("the lease to end", async || site.lease_left("a") < 0).await;
        gate.open();
        latch.holds(1).await;
        eventually("no loss to be on record", async || site.losses() == 0).await;
    }
    latch.release(Ok(()));
    counts_become(&queue, (0, 0, 0)).await;
    for worker in workers {
        worker.stop().await;
    }
}

pub(crate) async fn a_lease_that_ended_in_an_outage_is_no_loss_though_its_worker_stays_away(
    site: &Site,
) {
    let ((queue, gate), latch) = (site.gated().await, Latch::default());
    push(&queue, ["a"]).await;
    site.steal_lease("a");
    site.expire_lease("a");
    gate.close();
    let worker = Running::start(latch.worker(&queue));
    let store = match &gate {
        Gate::Lock(_) => site.path().display().to_string(),
        Gate::Proxy(proxy) => format!(":{}: ", proxy.port()),
    };
    eventually("the outage to be logged", async || logs().contains(&store)).await;
    gate.open();
    latch.holds(1).await;
    assert_eq!(site.losses(), 0);
    latch.release(Ok(()));
    worker.stop().await;
}

pub(crate) async fn an_outage_costs_a_job_nothing_when_another_worker_is_back_first(site: &Site) {
    let (mut sides, latch) = ([site.proxied().await, site.proxied().await], Latch::default());
    let start = |queue| Running::start(latch.worker(queue).lease(ms(1000)));
    push(&sides[0].0, ["a"]).await;
    let first = start(&sides[0].0);
    latch.holds(1).await;
    let second = start(&sides[1].0);
    for _ in 0..5 {
        let [(_, holder), (_, other)] = &sides;
        holder.cut();
        other.cut();
        latch.holds(0).await;
        other.mend();
        latch.holds(1).await;
        holder.mend();
        eventually("no loss to be on record", async || site.losses() == 0).await;
        sides.reverse();
    }
    latch.release(Ok(()));
    counts_become(&sides[0].0, (0, 0, 0)).await;
    tokio::join!(first.stop(), second.stop());
}

pub(crate) async fn a_turn_whose_reply_never_comes_holds_up_no_renewal(site: &Site) {
    let ((queue, proxy), latch) = (site.proxied().await, Latch::default());
    push(&queue, ["long"]).await;
    let held = latch.clone();
    let (handler, attempts) = noting(move |_| held.wait());
    let worker = Running::start(queue.worker(retries(0), handler).lease(Duration::from_secs(4)));
    latch.holds(1).await;

    proxy.lose_reply("second", Loss::Silent);
    push(&site.open().await, ["second"]).await;
    proxy.lost().await;
    proxy.mend();
    eventually("the turn to be taken again", async || {
        assert!(site.lease_left("long") > 0);
        attempts.all().len() > 1
    })
    .await;
    latch.release(Ok(()));
    worker.stop().await;
    assert_eq!(attempts.all(), [attempt("long", 1), attempt("second", 1)]);
}
