//! A worker's metrics, as Prometheus would be given them.

use std::future::ready;
use std::sync::LazyLock;

use backoff_queue::{Job, NewJob};
use backoff_tests::eventually;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};

use crate::harness::*;
use crate::site::Site;

static RECORDER: LazyLock<PrometheusHandle> =
    LazyLock::new(|| PrometheusBuilder::new().install_recorder().unwrap());

/// The value of one series of the site's queue. `labels` follow that of the queue.
fn value(site: &Site, name: &str, labels: &str) -> Option<f64> {
    let series = format!(r#"backoff_queue_{name}{{queue="{}"{labels}}} "#, site.name);
    RECORDER.render().lines().find_map(|line| line.strip_prefix(&series)?.parse().ok())
}

pub(crate) async fn attempts_lateness_and_lost_leases_are_counted(site: &Site) {
    LazyLock::force(&RECORDER);
    let (queue, latch) = (site.open().await, Latch::default());
    let outcomes = || {
        ["succeeded", "retried", "dead", "cancelled"].map(|outcome| {
            value(site, "attempts_total", &format!(r#",outcome="{outcome}""#)).unwrap()
        })
    };
    for (round, key) in [(1.0, None), (2.0, Some("secret-key"))] {
        let job = |id: &str| key.into_iter().fold(job(format!("{id}{round}")), NewJob::key);
        queue.push_job(job("lost")).await.unwrap();
        let stalled = Running::start(latch.worker(&queue).concurrency(1).grace(ms(0)));
        latch.holds(1).await;
        site.expire_lease(&format!("lost{round}"));
        queue.push_job(job("bad")).await.unwrap();

        let handler = |job: Job<String>| async move {
            tokio::time::sleep(ms(20)).await;
            if job.id().starts_with("bad") { fail(job) } else { ready(Ok(())) }.await
        };
        drain(queue.worker(retries(2), handler)).await;
        stalled.stop().await;
        assert_eq!(outcomes(), [round, 2.0 * round, round, round]);
        assert_eq!(value(site, "lost_leases_total", ""), Some(round));
        assert_eq!(value(site, "handler_seconds_count", ""), Some(5.0 * round));
        assert!(value(site, "handler_seconds_sum", "") >= Some(0.08 * round));
        // The lease that was made to end did so in 1970. The others were claimed in moments.
        let since_1970 = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
        assert_eq!(value(site, "lateness_seconds_count", ""), Some(5.0 * round));
        assert!(
            (value(site, "lateness_seconds_sum", "").unwrap() - round * since_1970).abs() < 600.0
        );
    }
    assert!(!RECORDER.render().contains("secret-key"));
}

pub(crate) async fn the_gauges_follow_the_store_while_every_handler_hangs(site: &Site) {
    LazyLock::force(&RECORDER);
    let (queue, latch) = (site.open().await, Latch::default());
    push(&queue, ["hangs"]).await;
    let worker = Running::start(latch.worker(&queue).concurrency(1));
    latch.holds(1).await;
    queue.push_many([job("a"), job("b"), job("later").delay(HOUR)]).await.unwrap();
    let jobs = || {
        ["due", "delayed", "running", "dead", "done"]
            .map(|state| value(site, "jobs", &format!(r#",state="{state}""#)))
    };
    let has_aged = || {
        value(site, "oldest_due_seconds", "") > Some(0.0)
            && value(site, "paused_keys", "").is_some()
    };
    eventually("the next count", async || {
        jobs() == [2.0, 1.0, 1.0, 0.0, 0.0].map(Some) && has_aged()
    })
    .await;
    assert_eq!(["breakers_open", "paused"].map(|name| value(site, name, "")), [Some(0.0); 2]);
    assert_eq!(value(site, "readable", ""), Some(1.0));
    latch.release(Ok(()));
    worker.stop().await;
}
