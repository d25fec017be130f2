//! What can go wrong only between a client and a server.

use std::future::ready;
use std::time::UNIX_EPOCH;

use backoff_queue::ErrorKind;
use backoff_tests::{Loss, logs};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::harness::*;
use crate::site::Site;

/// What is in a reply once its call has taken effect. On Redis that is `text`.
fn once_done(site: &Site, text: &'static str) -> &'static str {
    if site.postgres.is_some() { "COMMIT" } else { text }
}

/// How Redis says that three jobs were added, or changed.
const THREE_DONE: &str = "$3\r\n000\r\n";

pub(crate) async fn a_push_whose_reply_is_lost_is_one_job_and_no_duplicate(site: &Site) {
    let (queue, proxy) = site.proxied().await;
    for loss in [Loss::Closed, Loss::Truncated, Loss::Silent] {
        proxy.lose_reply(once_done(site, THREE_DONE), loss);
        let mend = async {
            proxy.lost().await;
            proxy.mend();
        };
        tokio::join!(push(&queue, 0..3), mend);
        assert_eq!(finish(&queue).await.len(), 3, "{loss:?}");
    }
}

pub(crate) async fn a_push_sent_again_after_its_job_was_done_adds_nothing(site: &Site) {
    let (queue, proxy) = site.proxied().await;
    proxy.lose_reply(once_done(site, THREE_DONE), Loss::Closed);
    let work = async {
        proxy.lost().await;
        assert_eq!(finish(&site.open().await).await.len(), 3);
        proxy.mend();
    };
    tokio::join!(push(&queue, 0..3), work);
    assert_eq!(site.contents(), [""; 0]);
}

pub(crate) async fn a_cancel_whose_reply_is_lost_still_counts_its_jobs(site: &Site) {
    let (queue, proxy) = site.proxied().await;
    push(&queue, 0..3).await;
    proxy.lose_reply(once_done(site, THREE_DONE), Loss::Closed);
    let mend = async {
        proxy.lost().await;
        proxy.mend();
    };
    assert_eq!(tokio::join!(queue.cancel(["0", "1", "2"]), mend).0.unwrap(), 3);
}

pub(crate) async fn a_claim_whose_reply_is_lost_costs_no_lease(site: &Site) {
    let (queue, proxy) = site.proxied().await;
    for loss in [Loss::Closed, Loss::Truncated] {
        let latch = Latch::default();
        push(&queue, ["claimed"]).await;
        proxy.lose_reply(once_done(site, "claimed"), loss);
        let worker = Running::start(latch.worker(&queue));
        proxy.lost().await;
        proxy.mend();
        latch.holds(1).await;
        assert_eq!(site.losses(), 0);
        latch.release(Ok(()));
        worker.stop().await;
    }
}

pub(crate) async fn a_claim_that_arrives_after_a_later_one_takes_nothing(site: &Site) {
    let (queue, proxy) = site.proxied().await;
    // The empty lists of a turn that finds nothing.
    proxy.lose_reply("*0\r\n*0\r\n", Loss::Closed);
    let overhear = async {
        proxy.lost().await;
        let sent = String::from_utf8(proxy.sent()).unwrap();
        proxy.mend();
        let start = sent[..sent.rfind("EVALSHA").unwrap()].rfind('*').unwrap();
        sent[start..].to_owned()
    };
    let (_, unanswered) = tokio::join!(finish(&queue), overhear);

    push(&queue, ["a"]).await;
    let mut late = TcpStream::connect(("127.0.0.1", proxy.port())).await.unwrap();
    late.write_all(unanswered.as_bytes()).await.unwrap();
    late.read_u8().await.unwrap();
    assert_eq!(counts(&queue).await, (1, 0, 0));
}

pub(crate) async fn a_burial_whose_reply_is_lost_is_reported_once(site: &Site) {
    let ((queue, proxy), given_up) = (site.proxied().await, Notes::new());
    push(&queue, ["first", "second"]).await;
    // The turn that buries the first job claims the second.
    proxy.lose_reply("second", Loss::Closed);
    let (note, (handler, attempts)) = (given_up.writer(), noting(fail));
    let worker = queue.worker(retries(0), handler).concurrency(1).lease(HOUR);
    let worker = worker.on_give_up(move |_, event| note(event.message_id().unwrap().to_owned()));
    let mend = async {
        proxy.lost().await;
        proxy.mend();
    };
    tokio::join!(drain(worker), mend);
    assert_eq!(given_up.all(), ["first", "second"]);
    assert_eq!(attempts.all().len(), 2);
}

pub(crate) async fn a_settle_whose_reply_is_lost_is_not_logged_as_a_lost_lease(site: &Site) {
    let (queue, proxy) = site.proxied().await;
    push(&queue, [site.name.as_str(), "second"]).await;
    proxy.lose_reply("second", Loss::Closed);
    let (handler, attempts) = noting(|_| ready(Ok(())));
    let mend = async {
        proxy.lost().await;
        proxy.mend();
    };
    tokio::join!(drain(queue.worker(retries(0), handler).concurrency(1).lease(HOUR)), mend);
    assert_eq!(attempts.all(), [attempt(&site.name, 1), attempt("second", 1)]);
    assert_eq!(logs().lines().find(|line| line.contains(&site.name)), None);
}

pub(crate) async fn a_worker_that_is_cut_off_past_its_lease_cancels_its_handlers(site: &Site) {
    let ((queue, proxy), latch) = (site.proxied().await, Latch::default());
    push(&queue, ["a"]).await;
    let worker = Running::start(latch.worker(&queue).lease(ms(500)));
    latch.holds(1).await;
    proxy.cut();
    latch.holds(0).await;
    proxy.mend();
    latch.holds(1).await;
    latch.release(Ok(()));
    counts_become(&queue, (0, 0, 0)).await;
    worker.stop().await;
}

pub(crate) async fn a_store_that_is_down_at_the_end_of_the_grace_is_an_error(site: &Site) {
    let ((queue, proxy), latch) = (site.proxied().await, Latch::default());
    push(&queue, ["a"]).await;
    let cut = async {
        latch.holds(1).await;
        proxy.cut();
    };
    let error = latch.worker(&queue).grace(ms(50)).run(cut).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    assert_eq!(counts(&site.open().await).await, (0, 1, 0));
}

/// So a clock that is off can have no effect.
pub(crate) async fn no_time_of_a_client_reaches_the_store(site: &Site) {
    let (queue, proxy) = site.proxied().await;
    queue.push_many([job("now"), job("soon").delay(ms(20))]).await.unwrap();
    drain(queue.worker(retries(1), fail)).await;
    assert_eq!(queue.redrive(["now", "soon"]).await.unwrap(), 2);

    let (sent, now) = (proxy.sent(), UNIX_EPOCH.elapsed().unwrap().as_secs_f64());
    let sent = String::from_utf8(sent).unwrap();
    let words = sent.split(|it: char| !it.is_ascii_hexdigit() && it != '.');
    for number in words.filter_map(|word| word.parse::<f64>().ok()) {
        assert!([1.0, 1e3, 1e6].iter().all(|unit| (number / unit - now).abs() > 600.0), "{number}");
    }
}
