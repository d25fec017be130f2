//! What the broker, or lapin, will not do.

use backoff_rabbitmq::DeadLetters;
use backoff_rabbitmq::lapin::Connection;
use backoff_tests::Proxy;

use crate::harness::*;

/// The limit is RabbitMQ 4's default. The loop is a supervisor's, which ends when the broker has
/// taken the unreadable message away.
pub(crate) async fn an_unreadable_message_costs_no_healthy_one_its_life_even_under_restarts() {
    let (site, seen, (proxy, garbling)) = (Site::new().await, Seen::default(), proxy().await);
    site.limit_deliveries(20).await;
    proxy.swap(*b"@@@@", [0xff; 4]);
    let producer = Site::at(&garbling, &unique()).await;
    for id in (0..20).map(|id| id.to_string()) {
        if id == "5" {
            producer
                .publish("", &site.queue, "bad", with_id("bad").with_correlation_id("@@@@".into()))
                .await;
        }
        site.push(&id).await;
    }
    let mut stops = 0;
    while stops <= 20 {
        let all_are_handled = async {
            site.holds(&site.dead, 1).await;
            eventually("every message", async || seen.distinct() == 20).await;
        };
        let consumer = site.consumer(retries(0), seen.failing(0));
        let Err(error) = consumer.run(all_are_handled).await else { break };
        assert_eq!(error.kind(), ErrorKind::Unreadable, "{error}");
        assert!(error.to_string().contains("remove it with another client"), "{error}");
        assert!((0..5).all(|id| !seen.attempts(&id.to_string()).is_empty()));
        stops += 1;
    }
    assert!((1..=10).contains(&stops), "{stops}");
    assert_eq!((seen.distinct(), site.count(&site.dead).await), (20, Some(1)));
    let mut letters = DeadLetters::new(url(), &site.dead).list().await.unwrap();
    assert_eq!(letters.next().await.unwrap_err().kind(), ErrorKind::Unreadable);
}

pub(crate) async fn headers_past_frame_max_are_unreadable_too() {
    let site = Site::new().await;
    site.send("a", with_id("a").with_headers(table([("long", text(&"x".repeat(9000)))]))).await;
    let narrow = url() + "/%2f?frame_max=8192";
    let error =
        failure(Consumer::new(narrow, &site.queue, retries(0), Seen::default().failing(0))).await;
    assert_eq!(error.kind(), ErrorKind::Unreadable, "{error}");
    site.holds(&site.queue, 1).await;
}

async fn tries(proxy: &Proxy, word: &str, count: usize) {
    let so_far = || String::from_utf8_lossy(&proxy.sent()).matches(word).count();
    eventually("more tries", async || so_far() >= count).await;
}

pub(crate) async fn a_limit_of_connections_is_waited_out() {
    for (user, vhost) in [("guest:", "/two-connections"), ("one-connection:", "")] {
        let (site, seen) = (Site::at(&(url() + vhost), &unique()).await, Seen::default());
        let (proxy, url) = proxy().await;
        let url = url.replace("guest:", user) + vhost;
        let hog = Connection::connect(&url, Default::default()).await.unwrap();
        site.push("a").await;
        let running = start(Consumer::new(url, &site.queue, retries(0), seen.failing(0)));
        tries(&proxy, "AMQP\0", 4).await;
        assert!(seen.all().is_empty());
        hog.close(200, "OK".into()).await.unwrap();
        seen.reaches(1).await;
        running.stop().await;
    }
}

pub(crate) async fn a_limit_of_channels_costs_one_delivery_at_most() {
    let (site, seen) = (Site::new().await, Seen::default());
    site.limit_deliveries(1).await;
    for id in 0..30 {
        site.push(&id.to_string()).await;
    }
    let consumer =
        Consumer::new(url_of("two-channels:guest"), &site.queue, retries(1), seen.failing(1));
    let running = start(consumer);
    eventually("every retry", async || {
        (0..30).all(|id| seen.attempts(&id.to_string()).contains(&2))
    })
    .await;
    running.stop().await;
    assert_eq!(site.count(&site.dead).await, Some(0));
}

pub(crate) async fn a_limit_of_queues_is_waited_out() {
    let (site, seen) = (Site::at(&(url() + "/two-queues"), &unique()).await, Seen::default());
    let (hog, (proxy, url)) = (site.declare(&unique(), table([])).await, proxy().await);
    site.push("a").await;
    let running =
        start(Consumer::new(url + "/two-queues", &site.queue, retries(1), seen.failing(1)));
    tries(&proxy, "x-message-ttl", 3).await;
    site.delete(&hog).await;
    seen.reaches(2).await;
    running.stop().await;
    assert_eq!(seen.attempts("a"), [1, 2]);
    site.delete(&site.tier(64)).await;
    site.delete(&site.queue).await;
}

pub(crate) async fn a_stream_is_refused() {
    let (site, seen, stream) = (Site::new().await, Seen::default(), unique());
    site.declare(&stream, table([("x-queue-type", text("stream"))])).await;
    let error = failure(Consumer::new(url(), &stream, retries(0), seen.failing(0))).await;
    assert_eq!(error.kind(), ErrorKind::InvalidInput, "{error}");
    assert!(error.to_string().contains("it is a stream"), "{error}");

    // A message that was forwarded from a stream does not make its queue one.
    site.send("a", with_id("a").with_headers(table([("x-stream-offset", 7.into())]))).await;
    let running = start(site.consumer(retries(0), seen.failing(0)));
    seen.reaches(1).await;
    running.stop().await;
}
