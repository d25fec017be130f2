//! Starting and stopping.

use std::future::pending;
use std::sync::Arc;

use backoff_rabbitmq::lapin::DefaultConnectionBuilder;
use backoff_tests::in_time;
use tokio::sync::Semaphore;

use crate::harness::*;

pub(crate) async fn shutdown_waits_for_running_handlers_and_takes_no_more() {
    let (site, seen, gate) = (Site::new().await, Seen::default(), Arc::new(Semaphore::new(0)));
    for id in 0..10 {
        site.push(&id.to_string()).await;
    }
    let (noted, held) = (seen.clone(), gate.clone());
    let consumer = site.consumer(policy(r#"fixed(delay = "1h")"#), move |message| {
        noted.note(&message);
        let held = held.clone();
        async move {
            drop(held.acquire().await);
            if message.id() == "0" { Err("as told") } else { Ok(()) }
        }
    });
    let Running { shutdown, task } = start(consumer.concurrency(3).grace(ms(600_000)));
    seen.reaches(3).await;
    assert_eq!(site.count(&site.queue).await, Some(7));
    drop(shutdown);
    gate.close();
    task.await.unwrap().unwrap();
    site.holds(&site.queue, 7).await;
    site.holds(&site.tier(1 << 22), 1).await;
    assert_eq!(seen.all().len(), 3);
}

pub(crate) async fn a_handler_past_its_grace_or_dropped_costs_no_attempt() {
    let (site, seen) = (Site::new().await, Seen::default());
    site.push("a").await;
    for (round, grace) in [Some(ms(50)), Some(ms(0)), None, Some(ms(0))].into_iter().enumerate() {
        let noted = seen.clone();
        let consumer = site.consumer(retries(0), move |message| {
            noted.note(&message);
            pending()
        });
        let running = start(consumer.grace(grace.unwrap_or(ms(600_000))));
        seen.reaches(round + 1).await;
        match grace {
            Some(_) => running.stop().await,
            None => running.task.abort(),
        }
        site.holds(&site.queue, 1).await;
    }
    assert_eq!(seen.attempts("a"), [1; 4]);
}

pub(crate) async fn a_consumer_that_is_dropped_as_it_subscribes_holds_nothing() {
    const CONSUME: &[u8] = b"\0\x3c\0\x14";
    const CLOSE_CONNECTION: &[u8] = b"\0\x0a\0\x32";
    let (site, (proxy, url)) = (Site::new().await, proxy().await);
    site.push("a").await;
    proxy.throttle(1000);
    let has_sent = |method| proxy.sent().windows(4).any(|bytes| bytes == method);
    let consumer = Consumer::new(url, &site.queue, retries(0), |_| pending::<Outcome>());
    tokio::select! {
        ended = consumer.run(pending::<()>()) => panic!("it stopped: {ended:?}"),
        () = eventually("a subscription", async || has_sent(CONSUME)) => {}
    }
    eventually("the close", async || has_sent(CLOSE_CONNECTION)).await;
    site.holds(&site.queue, 1).await;
}

pub(crate) async fn bad_input_is_refused() {
    let (site, seen) = (Site::new().await, Seen::default());
    let consumer = |url: &str, queue: &str| Consumer::new(url, queue, retries(0), seen.failing(0));
    let good = || consumer(&url(), &site.queue);
    for (consumer, complaint) in [
        (consumer("127.0.0.1", "a"), "the URL is malformed"),
        #[cfg(not(feature = "tls"))]
        (consumer(&url().replace("amqp:", "amqps:"), "a"), "TLS"),
        (consumer(&url(), ""), "is not a queue's name"),
        (consumer(&url(), &"x".repeat(256)), "is not a queue's name"),
        (consumer(&url(), "misspelt"), "no queue 'misspelt'"),
        (good().dead_letter_queue("a\nb"), "is not a queue's name"),
        (good().dead_letter_queue(&site.queue), "its own dead letters"),
        (good().concurrency(0), "concurrency is 0"),
    ] {
        let error = failure(consumer).await;
        assert_eq!(error.kind(), ErrorKind::InvalidInput, "{error}");
        assert!(error.to_string().contains(complaint), "{error}");
    }
    site.push("a").await;
    let running = start(good().concurrency(100_000));
    seen.reaches(1).await;
    running.stop().await;
}

#[tokio::test]
async fn a_builder_with_a_malformed_url_or_none_is_refused() {
    let builder = || DefaultConnectionBuilder::new().unwrap();
    let urls = ["127.0.0.1", "amqp://me:open/sesame@127.0.0.1", "sesame://127.0.0.1"];
    for builder in urls.map(|url| builder().with_uri_str(url.into())).into_iter().chain([builder()])
    {
        let consumer = Consumer::new(builder, "a", retries(0), Seen::default().failing(0));
        let error = in_time("the refusal", failure(consumer)).await;
        assert_eq!(error.kind(), ErrorKind::InvalidInput, "{error}");
        assert!(!format!("{error:?}").contains("sesame"), "{error}");
    }
}

pub(crate) async fn a_user_who_may_not_declare_loses_nothing() {
    let (site, seen) = (Site::new().await, Seen::default());
    site.push("a").await;
    for (max, kind) in [(1, ErrorKind::Denied), (0, ErrorKind::NoDeadLetter)] {
        let url = url_of("tenant:open-sesame");
        let consumer = Consumer::new(url, &site.queue, retries(max), seen.failing(1));
        assert_eq!(failure(consumer.dead_letter_queue(&site.dead)).await.kind(), kind);
        site.holds(&site.queue, 1).await;
    }
}

pub(crate) async fn no_password_is_shown() {
    for (url, kind) in [
        (url_of("tenant:wrong-sesame"), "Denied"),
        (url_of("tenant:open-sesame") + "/no-such-vhost", "Denied"),
        (url_of("tenant:open-sesame"), "InvalidInput"),
        (url_of("tenant:open/sesame"), "InvalidInput"),
    ] {
        let output = client(&url, "misspelt").succeeded().await;
        assert!(output.contains(&format!("kind: {kind}")), "{output}");
        let as_numbers = format!("{:?}", b"sesame").replace(['[', ']'], "");
        assert!(!output.contains("sesame") && !output.contains(&as_numbers), "{output}");
    }
}

pub(crate) async fn a_strangers_queue_is_not_used_for_waiting() {
    let (site, seen) = (Site::new().await, Seen::default());
    site.declare(&site.tier(64), table([])).await;
    site.push("a").await;
    let error = failure(site.consumer(retries(1), seen.failing(1))).await;
    assert_eq!(error.kind(), ErrorKind::InvalidInput, "{error}");
    site.holds(&site.queue, 1).await;
}
