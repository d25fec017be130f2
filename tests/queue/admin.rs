//! Counts, cancelling and dead letters.

use std::time::SystemTime;

use backoff_queue::{Cursor, MAX_PAYLOAD_BYTES, NewJob, Queue, Reason};

use crate::harness::*;
use crate::site::Site;

async fn bury(queue: &Queue<String>, ids: impl IntoIterator<Item: ToString>) {
    push(queue, ids).await;
    drain(queue.worker(retries(0), fail).concurrency(500)).await;
}

async fn dead_ids(queue: &Queue<String>, after: Option<Cursor>) -> Vec<String> {
    queue.dead_letters(after, 10).await.unwrap().iter().map(|it| it.id().into()).collect()
}

pub(crate) async fn each_call_touches_only_jobs_in_its_own_state(site: &Site) {
    let (queue, latch) = (site.open().await, Latch::default());
    assert_eq!(counts(&queue).await, (0, 0, 0));
    bury(&queue, ["dead"]).await;
    queue.push_many([job("running"), job("waiting").delay(HOUR)]).await.unwrap();
    let worker = Running::start(latch.worker(&queue));
    latch.holds(1).await;
    assert_eq!(counts(&queue).await, (1, 1, 1));

    let alive = ["waiting", "running", "unknown", ""];
    assert_eq!(queue.redrive(alive).await.unwrap() + queue.purge(alive).await.unwrap(), 0);
    for id in alive {
        assert_eq!(queue.dead_letter(id).await.unwrap(), None);
    }
    assert_eq!(
        queue.cancel(["waiting", "waiting", "running", "dead", "unknown"]).await.unwrap(),
        1
    );
    assert_eq!(counts(&queue).await, (0, 1, 1));
    latch.release(Ok(()));
    worker.stop().await;
    assert_eq!(queue.purge(["dead", "dead"]).await.unwrap(), 1);
    assert_eq!(site.contents(), [""; 0]);
}

pub(crate) async fn a_dead_letter_keeps_the_whole_story(site: &Site) {
    let (queue, before) = (site.open().await, SystemTime::now() - ms(1000));
    push(&queue, ["a"]).await;
    drain(queue.worker(retries(1), |_| async { Err("é".repeat(5000)) })).await;
    let letter = queue.dead_letter("a").await.unwrap().unwrap();
    assert_eq!((letter.id(), letter.payload()), ("a", &br#""a""#[..]));
    assert_eq!(fate(&queue, "a").await, (Reason::RetriesExhausted, 2, "é".repeat(1000)));
    assert!((before..SystemTime::now() + ms(1000)).contains(&letter.died_at()));
    assert_eq!(queue.dead_letters(None, 10).await.unwrap(), [letter]);
}

pub(crate) async fn pages_give_each_dead_letter_once_even_while_purging(site: &Site) {
    let queue = site.open().await;
    bury(&queue, 0..2300).await;
    assert_eq!(queue.dead_letters(None, usize::MAX).await.unwrap().len(), 1000);
    assert_eq!(queue.dead_letters(None, 0).await.unwrap(), []);
    assert_eq!(queue.dead_letters(Some(u64::MAX.into()), 1).await.unwrap(), []);

    let (mut seen, mut after) = (Vec::<u32>::new(), None);
    while let page @ [.., last] = &queue.dead_letters(after, 333).await.unwrap()[..] {
        seen.extend(page.iter().map(|letter| letter.id().parse::<u32>().unwrap()));
        after = Some(u64::from(last.cursor()).into());
        queue.purge([last.id()]).await.unwrap();
    }
    seen.sort();
    assert!(seen.into_iter().eq(0..2300));
    assert_eq!(queue.redrive_oldest(1100).await.unwrap(), 1100);
    assert_eq!(queue.purge_all().await.unwrap(), 2300 - 7 - 1100);
    assert_eq!(counts(&queue).await, (1100, 0, 0));
}

pub(crate) async fn a_cursor_stays_valid_after_a_burst_of_letters_is_purged(site: &Site) {
    let queue = site.open().await;
    bury(&queue, 0..3000).await;
    queue.purge_oldest(2999).await.unwrap();
    let cursor = queue.dead_letters(None, 1).await.unwrap()[0].cursor();
    queue.purge_oldest(1).await.unwrap();
    bury(&queue, ["later"]).await;
    assert_eq!(dead_ids(&queue, Some(cursor)).await, ["later"]);
}

pub(crate) async fn a_page_of_large_letters_ends_early(site: &Site) {
    let queue = site.open().await;
    // The quotes take two bytes.
    let large = "x".repeat(MAX_PAYLOAD_BYTES - 2);
    queue.push_many((0..6).map(|_| NewJob::new(&large))).await.unwrap();
    drain(queue.worker(retries(0), fail)).await;
    let (mut lengths, mut after) = (Vec::new(), None);
    while let page @ [.., last] = &queue.dead_letters(after, 10).await.unwrap()[..] {
        lengths.push(page.len());
        after = Some(last.cursor());
    }
    assert_eq!(lengths, [4, 2]);
}

pub(crate) async fn a_damaged_letter_is_listed_and_hides_no_other(site: &Site) {
    let queue = site.open().await;
    for id in ["a", "b", "c"] {
        bury(&queue, [id]).await;
    }
    site.damage_letter("b");
    assert_eq!(dead_ids(&queue, None).await, ["a", "b", "c"]);
    let letter = queue.dead_letter("b").await.unwrap().unwrap();
    assert_eq!((letter.reason(), letter.payload()), (Reason::Undecodable, &br#""b""#[..]));
    assert!(letter.error().contains("damaged"), "{letter:?}");
    assert_eq!(queue.redrive(["b"]).await.unwrap(), 1);
    assert_eq!(finish(&queue).await, [attempt("b", 1)]);
}

pub(crate) async fn the_oldest_dead_letters_come_first(site: &Site) {
    let queue = site.open().await;
    for id in ["z", "m", "a", "q"] {
        bury(&queue, [id]).await;
    }
    assert_eq!(dead_ids(&queue, None).await, ["z", "m", "a", "q"]);
    assert_eq!(queue.purge_oldest(1).await.unwrap(), 1);
    assert_eq!(queue.redrive_oldest(1).await.unwrap(), 1);
    assert_eq!(dead_ids(&queue, None).await, ["a", "q"]);
    assert_eq!(finish(&queue).await, [attempt("m", 1)]);
}

pub(crate) async fn a_redriven_job_starts_afresh(site: &Site) {
    let queue = site.open().await;
    push(&queue, ["a"]).await;
    drain(queue.worker(retries(2), fail)).await;
    assert_eq!(queue.redrive(["a", "a"]).await.unwrap(), 1);
    assert_eq!(queue.dead_letter("a").await.unwrap(), None);
    assert_eq!(finish(&queue).await, [attempt("a", 1)]);
    assert_eq!(site.contents(), [""; 0]);
}
