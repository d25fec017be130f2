//! Keys: their turns and their limit.

use std::collections::HashMap;
use std::future::{pending, ready};
use std::sync::{Arc, Mutex};

use backoff_queue::{ErrorKind, Job, NewJob};

use crate::harness::*;
use crate::site::Site;

pub(crate) async fn keys_take_turns_and_jobs_with_no_key_are_one_more(site: &Site) {
    let queue = site.open().await;
    push_keyed(&queue, "a", 5).await;
    push_keyed(&queue, "b", 2).await;
    push(&queue, ["-1", "-2", "-3"]).await;
    let order = finish_in_order(&queue).await;
    let keys = |ids: &[String]| {
        let mut keys: Vec<_> = ids.iter().map(|id| &id[..1]).collect();
        keys.sort();
        keys.concat()
    };
    let rounds = [0..3, 3..6, 6..8, 8..10].map(|round| keys(&order[round]));
    assert_eq!(rounds, ["-ab", "-ab", "-a", "aa"], "{order:?}");
    assert_eq!(site.contents(), [""; 0]);
}

pub(crate) async fn a_claim_is_shared_equally_among_the_keys(site: &Site) {
    let (queue, latch) = (site.open().await, Latch::default());
    for key in 0..40 {
        push_keyed(&queue, &format!("{key}-"), 10).await;
    }
    let held = latch.clone();
    let (handler, attempts) = noting(move |_| held.wait());
    let worker = Running::start(queue.worker(retries(0), handler).concurrency(80).lease(HOUR));
    latch.holds(80).await;
    assert!(attempts.all().iter().all(|(id, _)| id.ends_with("-1") || id.ends_with("-2")));
    latch.release(Ok(()));
    counts_become(&queue, (0, 0, 0)).await;
    worker.stop().await;
    assert_eq!(attempts.all().len(), 400);
}

pub(crate) async fn jobs_that_are_due_together_run_in_the_order_of_their_pushes(site: &Site) {
    let queue = site.open().await;
    let ids: Vec<_> = (1..=120).rev().map(|n| n.to_string()).collect();
    for key in [None, Some("a")] {
        let job = |id| key.into_iter().fold(job(id), NewJob::key);
        queue.push_many(ids[..100].iter().map(job)).await.unwrap();
        for id in &ids[100..] {
            queue.push_job(job(id)).await.unwrap();
        }
        assert_eq!(finish_in_order(&queue).await, ids);
    }
}

pub(crate) async fn a_key_at_its_limit_holds_up_no_other_and_the_limit_spans_workers(site: &Site) {
    let (queue, latch) = (site.open().await, Latch::default());
    push_keyed(&queue, "hangs", 2000).await;
    let worker = || {
        let latch = latch.clone();
        let handler = move |job: Job<String>| {
            let held = (job.key() == Some("hangs")).then(|| latch.wait());
            async move { if let Some(held) = held { held.await } else { Ok(()) } }
        };
        queue.worker(retries(0), handler).lease(HOUR)
    };
    let usual = [worker(), worker()].map(Running::start);
    latch.holds(4).await;
    push_keyed(&queue, "b", 50).await;
    push(&queue, 0..50).await;
    counts_become(&queue, (1996, 4, 0)).await;
    let_workers_look().await;
    assert_eq!(counts(&queue).await, (1996, 4, 0));

    let bolder = Running::start(worker().per_key(7));
    counts_become(&queue, (1993, 7, 0)).await;
    latch.release(Ok(()));
    counts_become(&queue, (0, 0, 0)).await;
    for worker in usual.into_iter().chain([bolder]) {
        worker.stop().await;
    }
    assert_eq!(site.contents(), [""; 0]);
}

pub(crate) async fn jobs_with_no_key_have_no_limit(site: &Site) {
    let (queue, latch) = (site.open().await, Latch::default());
    push(&queue, 0..20).await;
    push_keyed(&queue, "a", 20).await;
    let worker = Running::start(latch.worker(&queue).concurrency(30).per_key(1));
    counts_become(&queue, (19, 21, 0)).await;
    latch.release(Ok(()));
    worker.stop().await;
}

pub(crate) async fn under_load_no_key_passes_its_limit_and_no_job_is_lost(site: &Site) {
    let (queue, running) = (site.open().await, Arc::new(Mutex::new(HashMap::<String, u32>::new())));
    let keyed = |n: u32| job(n).key(format!("k{}", n % 7 * (n % 13)));
    queue.push_many((0..3000).map(keyed)).await.unwrap();
    let (peaks, done) = (Notes::new(), Notes::new());
    let worker = || {
        let (running, peak, done) = (running.clone(), peaks.writer(), done.writer());
        let handler = move |job: Job<String>| {
            let (running, key, done) =
                (running.clone(), job.key().unwrap().to_owned(), done.clone());
            peak(*running.lock().unwrap().entry(key.clone()).and_modify(|n| *n += 1).or_insert(1));
            async move {
                tokio::task::yield_now().await;
                *running.lock().unwrap().get_mut(&key).unwrap() -= 1;
                if job.id().ends_with('3') && job.attempt() == 1 {
                    return Err("no".to_owned());
                }
                done(job.id().parse::<u32>().unwrap());
                Ok(())
            }
        };
        drain(queue.worker(retries(1), handler).concurrency(200).per_key(3).lease(HOUR))
    };
    tokio::join!(worker(), worker(), worker());
    assert!(peaks.all().into_iter().all(|peak| peak <= 3));
    let mut done = done.all();
    done.sort();
    assert!(done.into_iter().eq(0..3000));
    assert_eq!(site.contents(), [""; 0]);
}

pub(crate) async fn a_lost_workers_slots_come_back_with_its_leases(site: &Site) {
    let (queue, lost, next) = (site.open().await, Latch::default(), Latch::default());
    push_keyed(&queue, "a", 3).await;
    let first = Running::start(lost.worker(&queue).per_key(2).concurrency(2));
    lost.holds(2).await;
    let second = Running::start(next.worker(&queue).per_key(2));
    let_workers_look().await;
    assert_eq!(counts(&queue).await, (1, 2, 0));

    site.expire_lease("a1");
    next.holds(1).await;
    site.expire_lease("a2");
    next.holds(2).await;
    next.release(Ok(()));
    counts_become(&queue, (0, 0, 0)).await;
    lost.release(Ok(()));
    tokio::join!(first.stop(), second.stop());
    assert_eq!(site.contents(), [""; 0]);
}

pub(crate) async fn a_job_whose_lease_has_ended_has_been_due_since_then(site: &Site) {
    let (queue, lost) = (site.open().await, Latch::default());
    push_keyed(&queue, "a", 1).await;
    let worker = Running::start(lost.worker(&queue).concurrency(1));
    lost.holds(1).await;
    site.expire_lease("a1");
    queue.push_job(job("later").key("a")).await.unwrap();
    assert_eq!(finish_in_order(&queue).await, ["a1", "later"]);
    lost.release(Ok(()));
    worker.stop().await;
}

pub(crate) async fn a_lease_that_ran_out_unclaimed_is_still_renewed_and_settled(site: &Site) {
    let (queue, key) = (site.open().await, "a");
    for is_renewed in [false, true] {
        let (latch, lease) = (Latch::default(), if is_renewed { ms(9000) } else { HOUR });
        push_keyed(&queue, key, 1).await;
        let worker = Running::start(latch.worker(&queue).lease(lease));
        latch.holds(1).await;
        queue.pause_key(key).await.unwrap();
        site.expire_lease("a1");
        let_workers_look().await;
        if is_renewed {
            counts_become(&queue, (0, 1, 0)).await;
        }
        latch.release(Ok(()));
        counts_become(&queue, (0, 0, 0)).await;
        worker.stop().await;
        queue.resume_key(key).await.unwrap();
        assert_eq!(site.contents(), [""; 0]);
    }
}

pub(crate) async fn suspects_hold_up_neither_their_own_key_nor_another(site: &Site) {
    let (queue, latch) = (site.open().await, Latch::default());
    for (key, count) in [("a", 40), ("b", 30), ("c", 1)] {
        push_keyed(&queue, key, count).await;
    }
    for id in (1..=30).flat_map(|n| [format!("a{n}"), format!("b{n}")]) {
        site.set_number(&id, "lost", "2");
    }
    let held = latch.clone();
    let (handler, attempts) = noting(move |_| held.wait());
    let worker = Running::start(queue.worker(retries(0), handler).per_key(5).lease(HOUR));
    latch.holds(6).await;
    let mut ids: Vec<_> = attempts.all().into_iter().map(|(id, _)| id).collect();
    ids.sort();
    assert_eq!(ids, ["a1", "a31", "a32", "a33", "a34", "c1"]);
    latch.release(Ok(()));
    counts_become(&queue, (0, 0, 0)).await;
    worker.stop().await;
    assert_eq!(site.contents(), [""; 0]);
}

pub(crate) async fn a_keyed_job_that_lost_three_workers_runs_alone(site: &Site) {
    let queue = site.open().await;
    for key in ["a", "b", "c"] {
        push_keyed(&queue, key, 20).await;
    }
    site.set_number("b3", "lost", "3");
    let (running, beside) = (Arc::new(()), Notes::new());
    let note = beside.writer();
    let handler = move |job: Job<String>| {
        let (running, note) = (running.clone(), note.clone());
        async move {
            tokio::time::sleep(ms(5)).await;
            // The handler holds one count, and each attempt another.
            if job.id() == "b3" {
                note(Arc::strong_count(&running) - 2);
            }
            Ok(())
        }
    };
    drain(queue.worker(retries(0), handler).lease(HOUR)).await;
    assert_eq!(beside.all(), [0]);
}

pub(crate) async fn a_claim_of_many_keys_ends_once_it_holds_a_mebibyte(site: &Site) {
    let (queue, latch) = (site.open().await, Latch::default());
    let large = |n: u32| NewJob::new("x".repeat(600_000)).key((n % 3).to_string());
    queue.push_many((0..6).map(large)).await.unwrap();
    let worker = Running::start(latch.worker(&queue));
    latch.holds(6).await;
    assert_eq!(site.claims(), 3);
    latch.release(Ok(()));
    worker.stop().await;
    assert_eq!(site.contents(), [""; 0]);
}

pub(crate) async fn a_keyed_job_is_never_early_and_is_not_held_up_by_a_later_one(site: &Site) {
    let (queue, began) = (site.open().await, std::time::Instant::now());
    let (handler, attempts) = noting(|_| ready(Ok(())));
    let worker = Running::start(queue.worker(retries(0), handler));
    queue.push_job(job("late").key("a").delay(HOUR)).await.unwrap();
    queue.push_job(job("soon").key("a").delay(ms(300))).await.unwrap();
    attempts.reach(1).await;
    assert!(began.elapsed() >= ms(300));
    worker.stop().await;
    assert_eq!((attempts.all(), counts(&queue).await), (vec![attempt("soon", 1)], (1, 0, 0)));
    assert_eq!(queue.cancel(["late"]).await.unwrap(), 1);
    assert_eq!(site.contents(), [""; 0]);
}

pub(crate) async fn a_key_stays_text_and_outlives_a_burial_and_a_redrive(site: &Site) {
    let (queue, longest) = (site.open().await, "é".repeat(128));
    let keys = [
        "a",
        "a\u{1}",
        "a b\r\n",
        "'; DROP TABLE keys; --",
        "]] {x} *",
        "(",
        "-",
        "+",
        "007",
        "7",
        &longest,
    ];
    queue.push_many((0..).zip(keys).map(|(n, key)| job(n).key(key))).await.unwrap();
    let echo = |job: Job<String>| ready(Err(job.key().unwrap().to_owned()));
    for _ in 0..2 {
        drain(queue.worker(retries(1), echo)).await;
        for (n, key) in (0..).zip(keys) {
            let letter = queue.dead_letter(&n.to_string()).await.unwrap().unwrap();
            assert_eq!((letter.key(), letter.error()), (Some(key), key));
        }
        assert_eq!(queue.redrive_all().await.unwrap(), 11);
    }
    drain(queue.worker(retries(0), fail)).await;
    assert_eq!(queue.purge_all().await.unwrap(), 11);
    assert_eq!(site.contents(), [""; 0]);
}

pub(crate) async fn a_key_past_its_limits_is_refused(site: &Site) {
    let queue = site.open().await;
    for (key, says) in [("", "1 to 256"), (&*"x".repeat(257), "1 to 256"), ("a\0b", "NUL")] {
        let pushed = queue.push_many([job("fine"), job("bad").key(key)]).await.map(drop);
        for error in [pushed, queue.pause_key(key).await, queue.resume_key(key).await] {
            let error = error.unwrap_err();
            assert!(error.kind() == ErrorKind::InvalidInput && error.to_string().contains(says));
        }
    }
    let no_limit = queue.worker(retries(0), fail).per_key(0).run(pending::<()>()).await;
    assert_eq!(no_limit.unwrap_err().kind(), ErrorKind::InvalidInput);
    push_keyed(&queue, "a", 1).await;
    drain(queue.worker(retries(0), |_| ready(Ok(()))).per_key(usize::MAX)).await;
    assert_eq!(site.contents(), [""; 0]);
}
