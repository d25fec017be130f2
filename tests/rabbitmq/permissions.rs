//! A user with only the permissions that the manual asks for.

use std::sync::atomic::Ordering::Relaxed;

use backoff_rabbitmq::DeadLetters;
use backoff_rabbitmq::lapin::Connection;
use backoff_rabbitmq::lapin::options::QueueDeclareOptions;

use crate::harness::*;
use crate::outages::Destination;
use crate::redrive::ids;

/// RabbitMQ 4.2.6 and 4.3.0 check a passive declaration as they do any other. The proxy has every
/// release do so, by clearing that flag after the queue's name.
pub(crate) async fn a_user_who_may_not_count_a_queue_can_probe_list_and_redrive() {
    let (site, destination) = (Site::at(&url(), "@q").await, Destination::default());
    site.channel.queue_purge("@q".into(), Default::default()).await.unwrap();
    let (proxy, url) = proxy().await;
    let url = url.replace("guest:", "least:");
    proxy.swap(*b"\x02@q\x01", *b"\x02@q\x00");
    let connection = Connection::connect(&url, Default::default()).await.unwrap();
    let (channel, passive) = (connection.create_channel().await.unwrap(), true);
    let passive = QueueDeclareOptions { passive, ..Default::default() };
    let refusal = channel.queue_declare("@q".into(), passive, table([])).await.unwrap_err();
    assert!(refusal.to_string().contains("ACCESS_REFUSED"), "{refusal}");

    for id in ["a", "b", "c"] {
        site.push(id).await;
    }
    let letters = DeadLetters::new(&url, "@q");
    assert_eq!(ids(letters.clone()).await, "a b c");
    site.holds("@q", 3).await;
    site.declare(&site.dead, table([])).await;
    assert_eq!(letters.to(&site.dead).redrive().await.unwrap()[&site.dead], 3);
    assert_eq!(DeadLetters::new(&url, &site.dead).to("@q").redrive().await.unwrap()["@q"], 3);

    let policy = policy(r#"fixed(delay = "1ms"), max = 99, breaker(after = 2, probe = "50ms")"#);
    let running = start(Consumer::new(url, "@q", policy, destination.handler()));
    destination.sent.reaches(8).await;
    destination.is_up.store(true, Relaxed);
    eventually("every message", async || destination.done.distinct() == 3).await;
    running.stop().await;
}
