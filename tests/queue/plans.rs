//! Running jobs now, and changing many at once.

use std::collections::BTreeSet;
use std::future::{pending, ready};
use std::time::{Duration, SystemTime};

use backoff_queue::{Change, ErrorKind, Filter, Job, NewJob, Queue};
use backoff_tests::Loss;
use tokio::runtime::Handle;

use crate::harness::*;
use crate::listing::{ids, waiting};
use crate::site::Site;

/// Each job fails once, with its id as the error.
async fn bury(queue: &Queue<String>, jobs: impl IntoIterator<Item = NewJob<String>>) {
    queue.push_many(jobs).await.unwrap();
    let handler = |job: Job<String>| ready(Err(job.id().to_owned()));
    drain(queue.worker(retries(0), handler).concurrency(500).per_key(500)).await;
}

/// For each waiting job, in how many minutes it is due, to the nearest.
async fn minutes(queue: &Queue<String>) -> Vec<u64> {
    let ahead = |due: SystemTime| due.duration_since(SystemTime::now()).unwrap_or_default();
    waiting(queue)
        .await
        .iter()
        .map(|job| (ahead(job.due_at().unwrap()).as_secs() + 30) / 60)
        .collect()
}

pub(crate) async fn run_now_wakes_a_worker_and_touches_only_waiting_jobs(site: &Site) {
    let (queue, latch) = (site.open().await, Latch::default());
    bury(&queue, [job("dead")]).await;
    queue
        .push_many([job("running"), job("later").delay(HOUR).attempts(2), job("left").delay(HOUR)])
        .await
        .unwrap();
    let held = latch.clone();
    let (handler, attempts) = noting(move |_| held.wait());
    let worker = Running::start(queue.worker(retries(5), handler).lease(HOUR));
    latch.holds(1).await;

    let named = ["later", "later", "running", "dead", "unknown"];
    assert_eq!(queue.plan_ids(Change::RunNow, named).count().await.unwrap(), 1);
    assert_eq!(queue.run_now(named).await.unwrap(), 1);
    latch.holds(2).await;
    assert!(site.lease_left("running") > 1_800_000);
    latch.release(Ok(()));
    worker.stop().await;
    assert_eq!(attempts.all(), [attempt("running", 1), attempt("later", 3)]);
    assert_eq!(minutes(&queue).await, [60]);
}

pub(crate) async fn a_spread_is_even_across_batches(site: &Site) {
    let queue = site.open().await;
    bury(&queue, (0..2400).map(job)).await;
    let redrive = queue.plan(Change::Redrive, Filter::new()).spread(2400 * HOUR);
    assert_eq!(redrive.apply().await.unwrap(), 2400);
    let hours = async || {
        minutes(&queue).await.into_iter().map(|minutes| (minutes + 30) / 60).collect::<Vec<_>>()
    };
    assert!(hours().await.into_iter().eq(0..2400));

    let run_now =
        async |spread| queue.plan(Change::RunNow, Filter::new()).spread(spread).apply().await;
    assert_eq!(run_now(Duration::MAX).await.unwrap_err().kind(), ErrorKind::InvalidInput);
    // The first is due already, and so takes no place in the spread.
    assert_eq!(run_now(2399 * HOUR / 60).await.unwrap(), 2399);
    let has_moved = |(place, minutes): (u64, u64)| minutes + 2 >= place && minutes < place.max(1);
    assert!((0..).zip(minutes(&queue).await).all(has_moved));
    assert_eq!(run_now(Duration::ZERO).await.unwrap(), 2398);
    assert_eq!(finish(&queue).await.len(), 2400);
    assert_eq!(site.contents(), [""; 0]);
}

pub(crate) async fn a_spread_puts_no_job_off_and_has_no_place_for_an_unknown_id(site: &Site) {
    let queue = site.open().await;
    queue.push_many(["a", "b", "c", "d"].map(|id| job(id).delay(HOUR))).await.unwrap();
    let named = queue.plan_ids(Change::RunNow, ["x", "y", "a", "b", "c"]).spread(2 * HOUR);
    assert_eq!((named.apply().await.unwrap(), minutes(&queue).await), (3, vec![0, 40, 60, 60]));
    let all = queue.plan(Change::RunNow, Filter::new()).spread(24 * HOUR);
    assert_eq!((all.apply().await.unwrap(), minutes(&queue).await), (3, vec![0, 0, 20, 40]));
}

pub(crate) async fn new_letters_never_take_the_place_of_those_that_were_counted(site: &Site) {
    let queue = site.open().await;
    bury(&queue, ["a", "b"].map(job)).await;
    let mut plan = queue.plan(Change::Purge, Filter::new());
    assert_eq!(plan.count().await.unwrap(), 2);
    queue.redrive(["a"]).await.unwrap();
    bury(&queue, [job("c")]).await;
    assert_eq!((plan.apply().await.unwrap(), counts(&queue).await), (1, (0, 0, 2)));
}

pub(crate) async fn a_cancel_takes_only_what_it_counted_and_says_why_it_missed_the_rest(
    site: &Site,
) {
    let (queue, latch) = (site.open().await, Latch::default());
    let later = |id| job(id).delay(HOUR);
    queue.push_many(["stays", "goes", "dies", "runs", "is replaced"].map(later)).await.unwrap();
    let ids = ["stays", "goes", "dies", "runs", "is replaced", "new"];
    let mut plans =
        [queue.plan(Change::Cancel, Filter::new()), queue.plan_ids(Change::Cancel, ids)];
    for plan in &mut plans {
        assert_eq!(plan.count().await.unwrap(), 5);
    }

    queue.cancel(["goes", "is replaced"]).await.unwrap();
    queue.push_many(["is replaced", "new"].map(later)).await.unwrap();
    queue.run_now(["dies"]).await.unwrap();
    let (handler, attempts) = noting(fail);
    queue.worker(retries(0), handler).run(attempts.reach(1)).await.unwrap();
    queue.run_now(["runs"]).await.unwrap();
    let worker = Running::start(latch.worker(&queue));
    latch.holds(1).await;

    for (plan, changed) in plans.into_iter().zip([1, 0]) {
        let progress = plan.apply_until(pending::<()>()).await.unwrap();
        let missed = progress.missed();
        assert_eq!(
            (progress.changed(), progress.left(), missed.total()),
            (changed, 0, 5 - changed)
        );
        assert_eq!(
            [missed.gone(), missed.moved(), missed.running(), missed.replaced()],
            [2 - changed, 1, 1, 1]
        );
    }
    assert_eq!(counts(&queue).await, (2, 1, 1));
    latch.release(Ok(()));
    worker.stop().await;
}

pub(crate) async fn a_job_that_matches_only_after_the_count_is_spared(site: &Site) {
    let queue = site.open().await;
    let fail_once = async |id: &'static str| {
        queue.run_now([id]).await.unwrap();
        let (handler, attempts) = noting(fail);
        queue
            .worker(policy(r#"fixed(delay = "1h"), cap = "1h""#), handler)
            .run(attempts.reach(1))
            .await
            .unwrap();
    };
    queue.push_many(["counted", "later"].map(|id| job(id).delay(HOUR))).await.unwrap();
    fail_once("counted").await;
    let mut plan = queue.plan(Change::Cancel, Filter::new().error("no"));
    assert_eq!(plan.count().await.unwrap(), 1);
    fail_once("later").await;
    fail_once("counted").await;
    assert_eq!(
        (plan.apply().await.unwrap(), ids(queue.jobs(Filter::new())).await),
        (1, vec!["later".to_owned()])
    );
}

pub(crate) async fn a_plan_that_is_stopped_learns_of_its_last_batch(site: &Site) {
    let (queue, proxy) = site.proxied().await;
    bury(&queue, (0..1243).map(job)).await;
    for (mends, left) in [(true, 243), (false, 0)] {
        proxy.lose_reply(&"0".repeat(243), Loss::Closed);
        let stop = async {
            proxy.lost().await;
            if mends {
                proxy.mend();
            }
        };
        match queue.plan(Change::Purge, Filter::new()).apply_until(stop).await {
            Ok(progress) => {
                assert_eq!((mends, progress.changed(), progress.left()), (true, 1000, 243))
            }
            Err(error) => assert!(!mends && error.is_in_doubt(), "{error}"),
        }
        assert_eq!(counts(&site.open().await).await, (0, 0, left));
    }
}

pub(crate) async fn a_cancel_spares_the_jobs_that_were_pushed_after_its_count(site: &Site) {
    let queue = site.open().await;
    queue.push_job(job("counted").key("a").delay(HOUR)).await.unwrap();
    let mut plan = queue.plan(Change::Cancel, Filter::new());
    assert_eq!(plan.count().await.unwrap(), 1);
    tokio::time::sleep(ms(5)).await;
    // Together they are more than one call may read.
    queue.push_many((0..9).map(|_| NewJob::new("x".repeat(1_000_000)))).await.unwrap();
    assert_eq!((plan.apply().await.unwrap(), counts(&queue).await), (1, (9, 0, 0)));
    assert_eq!(queue.job("counted").await.unwrap(), None);
}

pub(crate) async fn a_count_changes_nothing_and_later_letters_are_spared(site: &Site) {
    let queue = site.open().await;
    for filter in [Filter::new().error("old"), Filter::new()] {
        bury(&queue, (0..1100).map(|n| job(format!("old {n}")))).await;
        let contents = || BTreeSet::from_iter(site.contents());
        let (before, mut plan) = (contents(), queue.plan(Change::Purge, filter));
        assert_eq!((plan.count().await.unwrap(), contents()), (1100, before));
        bury(&queue, [job("bold")]).await;
        assert_eq!(plan.apply().await.unwrap(), 1100);
        assert_eq!(ids(queue.jobs(Filter::new())).await, ["bold"]);
        queue.purge_all().await.unwrap();
    }
}

pub(crate) async fn a_redrive_ends_though_its_jobs_die_again_at_once(site: &Site) {
    let queue = site.open().await;
    push(&queue, 0..3000).await;
    let worker = Running::start(queue.worker(retries(0), fail).concurrency(500));
    counts_become(&queue, (0, 0, 3000)).await;
    let watched = queue.clone();
    let plan = queue.plan(Change::Redrive, Filter::new().error("no"));
    let plan = plan.on_progress(move |_| block_on(counts_become(&watched, (0, 0, 3000))));
    assert_eq!(plan.apply().await.unwrap(), 3000);
    worker.stop().await;
}

pub(crate) async fn a_plan_that_is_dropped_leaves_the_rest_to_the_next(site: &Site) {
    let queue = site.open().await;
    queue.push_many((0..3500).map(|n| job(n).delay(HOUR))).await.unwrap();
    let (has_begun, mut begun) = tokio::sync::watch::channel(false);
    let plan = queue.plan(Change::Cancel, Filter::new());
    let plan = plan.on_progress(move |progress| {
        has_begun.send_modify(|has_begun| *has_begun = progress.changed() > 0)
    });
    tokio::select! {
        biased;
        _ = begun.wait_for(|&has_begun| has_begun) => {}
        _ = plan.apply() => panic!("it was not dropped in time"),
    }
    assert_eq!(queue.plan(Change::Cancel, Filter::new()).apply().await.unwrap(), 2500);
    assert_eq!(site.contents(), [""; 0]);
}

pub(crate) async fn each_change_takes_the_jobs_of_one_key_and_no_other(site: &Site) {
    let queue = site.open().await;
    let jobs = || (0..3000).map(|n| job(n).key(["a", "b", "c"][n % 3]));
    bury(&queue, jobs()).await;
    let change = async |change, key, spread| {
        queue.plan(change, Filter::new().key(key)).spread(spread).apply().await.unwrap()
    };
    assert_eq!(change(Change::Purge, "a", HOUR).await, 1000);
    assert_eq!(change(Change::Redrive, "b", 1000 * HOUR).await, 1000);
    assert_eq!(change(Change::Redrive, "c", 1000 * HOUR).await, 1000);
    assert_eq!(change(Change::RunNow, "b", Duration::ZERO).await, 999);
    assert_eq!(queue.stats().await.unwrap().due(), 1001);
    assert_eq!(change(Change::Cancel, "c", HOUR).await, 1000);
    let ran = finish(&queue).await;
    assert!(ran.len() == 1000 && ran.iter().all(|(id, _)| id.parse::<u32>().unwrap() % 3 == 1));
    assert_eq!(site.contents(), [""; 0]);
}

pub(crate) async fn run_now_gives_each_job_one_attempt_though_it_fails_meanwhile(site: &Site) {
    let queue = site.open().await;
    // A job that fails is due after the first batch, and before the last job of all.
    queue
        .push_many((0..1500).map(|n| job(n).key("a").delay(if n < 1499 { HOUR } else { 3 * HOUR })))
        .await
        .unwrap();
    let (handler, attempts) = noting(fail);
    let worker = queue.worker(policy(r#"fixed(delay = "2h"), cap = "2h""#), handler);
    let (worker, watched) = (Running::start(worker.concurrency(500).per_key(500)), queue.clone());
    let plan = queue.plan(Change::RunNow, Filter::new()).on_progress(move |_| {
        block_on(backoff_tests::eventually("them to fail", async || {
            watched.stats().await.unwrap().delayed() == 1500
        }));
    });
    assert_eq!(plan.apply().await.unwrap(), 1500);
    worker.stop().await;
    assert_eq!(attempts.all().len(), 1500);
}

/// Holds a plan between two batches.
fn block_on(wait: impl Future<Output = ()>) {
    tokio::task::block_in_place(|| Handle::current().block_on(wait));
}
