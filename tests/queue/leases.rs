//! Workers that are slow, stalled or killed, and a store that is out of reach.

use std::future::{pending, ready};
use std::sync::Arc;
use std::thread;

use backoff_queue::{NewJob, Reason};
use backoff_tests::{Process, eventually};
use tokio::time::sleep;

use crate::harness::*;
use crate::site::Site;

pub(crate) async fn the_job_of_a_killed_worker_comes_back_and_costs_no_retry(site: &Site) {
    let queue = site.open().await;
    queue.push_job(NewJob::new("hang".to_owned()).id("a")).await.unwrap();
    let mut worker = Process::start(&mut client(&["work", &site.url, &site.name]));
    eventually("the job to begin", async || worker.output().contains("began a 1")).await;
    worker.kill();
    assert_eq!(finish(&queue).await, [attempt("a", 1)]);
    assert_eq!(site.contents(), [""; 0]);
}

pub(crate) async fn a_handler_that_blocks_its_only_thread_keeps_its_lease(site: &Site) {
    let queue = site.open().await;
    push(&queue, ["a"]).await;
    let (handler, attempts) = noting(|_| {
        thread::sleep(ms(4500));
        ready(Ok(()))
    });
    let worker = queue.worker(retries(0), handler).lease(ms(3000));
    let blocked = thread::spawn(|| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(drain(worker));
    });
    attempts.reach(1).await;
    assert_eq!(finish(&queue).await, []);
    blocked.join().unwrap();
    assert_eq!(attempts.all(), [attempt("a", 1)]);
}

pub(crate) async fn a_lost_lease_cancels_its_handler(site: &Site) {
    let (queue, latch) = (site.open().await, Latch::default());
    push(&queue, ["a"]).await;
    let worker = latch.worker(&queue).lease(ms(900)).concurrency(1).grace(HOUR);
    // With an hour's grace, only the loss can end this.
    let steal = async {
        latch.holds(1).await;
        site.steal_lease("a");
    };
    worker.run(steal).await.unwrap();
    latch.holds(0).await;
    assert_eq!(counts(&queue).await, (0, 1, 0));
}

pub(crate) async fn a_lost_lease_settles_nothing(site: &Site) {
    let queue = site.open().await;
    let (done, retried, buried) = ((Some(Ok(())), 0), (Some(Err("no")), 1), (Some(Err("no")), 0));
    for (outcome, max) in [done, retried, buried, (None, 0)] {
        let (old, new, given_up) = (Latch::default(), Latch::default(), Notes::new());
        push(&queue, ["a"]).await;
        let (latch, note) = (old.clone(), given_up.writer());
        let stalled = queue.worker(retries(max), move |_| latch.wait()).lease(HOUR).concurrency(1);
        let stalled = stalled.on_give_up(move |_, _| note(()));
        let stalled = Running::start(stalled.grace(if outcome.is_some() { HOUR } else { ms(0) }));
        old.holds(1).await;
        site.expire_lease("a");
        let rival = Running::start(new.worker(&queue));
        new.holds(1).await;

        // The lease was counted as lost, and the count is all that its worker can still change.
        assert_eq!(site.losses(), 1);
        let before = site.contents_but_for_losses();
        if let Some(outcome) = outcome {
            old.release(outcome.map_err(Into::into));
        }
        stalled.stop().await;
        assert_eq!(site.contents_but_for_losses(), before, "{outcome:?}");
        assert_eq!((site.losses(), given_up.all()), (0, vec![]), "{outcome:?}");
        new.release(Ok(()));
        rival.stop().await;
        assert_eq!(site.contents(), [""; 0]);
    }
}

pub(crate) async fn a_worker_that_claims_its_own_job_again_runs_it_once_at_a_time(site: &Site) {
    let (queue, latch, others) = (site.open().await, Latch::default(), Notes::new());
    push(&queue, ["a"]).await;
    let (held, note, runs) = (latch.clone(), others.writer(), Arc::new(()));
    let handler = move |_| {
        note(Arc::strong_count(&runs) - 1);
        let (run, released) = (runs.clone(), held.wait());
        async move {
            let _run = run;
            released.await
        }
    };
    let worker = Running::start(queue.worker(retries(0), handler).lease(HOUR));
    latch.holds(1).await;
    site.expire_lease("a");
    others.reach(2).await;
    assert_eq!(others.all(), [0, 0]);
    latch.release(Ok(()));
    worker.stop().await;
    assert_eq!(site.contents(), [""; 0]);
}

pub(crate) async fn a_job_whose_lease_has_run_out_counts_as_waiting(site: &Site) {
    let (queue, latch) = (site.open().await, Latch::default());
    push(&queue, 0..1200).await;
    let worker = Running::start(latch.worker(&queue).concurrency(1200).grace(ms(0)));
    latch.holds(1200).await;
    assert_eq!(counts(&queue).await, (0, 1200, 0));
    site.expire_lease("7");
    site.expire_lease("1100");
    assert_eq!(counts(&queue).await, (2, 1198, 0));
    worker.stop().await;
}

pub(crate) async fn jobs_that_lost_two_workers_hold_up_no_others(site: &Site) {
    let (queue, latch) = (site.open().await, Latch::default());
    let hanging = (0..200).map(|n| NewJob::new("hang".to_owned()).id(format!("old {n}")));
    queue.push_many(hanging).await.unwrap();
    for _ in 0..2 {
        let mut worker = Process::start(&mut client(&["work", &site.url, &site.name, "200"]));
        eventually("the jobs to begin", async || worker.output().lines().count() > 200).await;
        worker.kill();
    }
    eventually("the leases to end", async || site.lease_left("old 199") < -500).await;
    push(&queue, (0..200).map(|n| format!("new {n}"))).await;

    let held = latch.clone();
    let (handler, attempts) = noting(move |_| held.wait());
    let worker = Running::start(queue.worker(retries(0), handler).concurrency(200).lease(HOUR));
    latch.holds(200).await;
    assert_eq!(attempts.all().iter().filter(|(id, _)| id.starts_with("old")).count(), 1);
    latch.release(Ok(()));
    counts_become(&queue, (0, 0, 0)).await;
    worker.stop().await;
    assert_eq!(attempts.all().len(), 400);
}

pub(crate) async fn a_job_that_lost_three_workers_runs_alone(site: &Site) {
    let (queue, latch) = (site.open().await, Latch::default());
    push(&queue, ["a", "b", "c"]).await;
    site.set_number("a", "lost", "3");
    let worker = Running::start(latch.worker(&queue));
    latch.holds(1).await;
    sleep(ms(300)).await;
    assert_eq!(counts(&queue).await, (2, 1, 0));
    latch.release(Ok(()));
    counts_become(&queue, (0, 0, 0)).await;
    worker.stop().await;
}

pub(crate) async fn a_job_that_aborts_its_process_is_dead_and_its_bystanders_are_not(site: &Site) {
    let (queue, folder) = (site.open().await, tempfile::tempdir().unwrap());
    let jobs = [("a", "linger"), ("b", "abort"), ("c", "linger")];
    queue.push_many(jobs.map(|(id, what)| NewJob::new(what.to_owned()).id(id))).await.unwrap();
    let (mut output, mut deaths) = (String::new(), 0);
    loop {
        // The folder takes any core dump.
        let mut command = client(&["work", &site.url, &site.name]);
        let mut worker = Process::start(command.current_dir(folder.path()));
        let survived = worker.ended().await.success();
        output += &worker.output();
        if survived {
            break;
        }
        deaths += 1;
        assert!(deaths <= 4, "{output}");
    }
    assert!(output.contains("done a 1") && output.contains("done c 1"), "{output}");
    assert_eq!(counts(&queue).await, (0, 0, 1));
    assert_eq!(fate(&queue, "b").await.0, Reason::WorkerLost);

    queue.redrive(["b"]).await.unwrap();
    assert_eq!(site.losses(), 0);
    assert_eq!(finish(&queue).await, [attempt("b", 1)]);
}

pub(crate) async fn while_the_store_is_away_the_settle_is_retried_and_not_the_job(site: &Site) {
    let ((queue, gate), latch, given_up) = (site.gated().await, Latch::default(), Notes::new());
    push(&queue, ["good", "bad"]).await;
    let held = latch.clone();
    let (handler, attempts) = noting(move |job| {
        let released = held.wait();
        async move { released.await.and(if job.id() == "bad" { Err("no".into()) } else { Ok(()) }) }
    });
    let note = given_up.writer();
    let worker = queue.worker(retries(0), handler).lease(HOUR).on_give_up(move |_, _| note(()));
    let worker = Running::start(worker);
    latch.holds(2).await;

    gate.close();
    latch.release(Ok(()));
    gate.turned_away().await;
    assert_eq!(given_up.all(), [], "told before the dead letter was stored");
    gate.open();
    counts_become(&queue, (0, 0, 1)).await;
    worker.stop().await;
    assert_eq!((attempts.all().len(), given_up.all().len()), (2, 1));
}

pub(crate) async fn a_push_waits_for_the_store_to_come_back(site: &Site) {
    let (queue, gate) = site.gated().await;
    gate.close();
    let reopen = async {
        sleep(ms(300)).await;
        gate.open();
    };
    tokio::join!(push(&queue, ["a"]), reopen);
    assert_eq!(finish(&queue).await, [attempt("a", 1)]);
}

pub(crate) async fn until_empty_waits_for_the_jobs_of_other_workers(site: &Site) {
    let (queue, latch) = (site.open().await, Latch::default());
    push(&queue, ["a"]).await;
    let other = Running::start(latch.worker(&queue).grace(ms(0)));
    latch.holds(1).await;
    let leave = async {
        sleep(ms(100)).await;
        other.stop().await;
        pending::<()>().await;
    };
    tokio::select! {
        attempts = finish(&queue) => assert_eq!(attempts, [attempt("a", 1)]),
        () = leave => {}
    }
}
