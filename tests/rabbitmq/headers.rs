//! What a message keeps on its way round, and what our own headers may hold.

use crate::harness::*;

pub(crate) async fn properties_are_intact_on_a_retry_and_after_a_dead_letter_is_moved_back() {
    let (site, seen) = (Site::new().await, Seen::default());
    let (copied, blind) =
        (Site::at(&url_of("producer:producer"), &unique()).await, Site::new().await);
    let routes = |site: &Site| AMQPValue::FieldArray(vec![text(&site.queue)].into());
    let mut headers = table([("CC", routes(&copied)), ("n", AMQPValue::LongLongInt(7))]);
    let properties = with_id("a")
        .with_content_type("text/plain".into())
        .with_content_encoding("identity".into())
        .with_delivery_mode(1)
        .with_priority(3)
        .with_correlation_id("c".into())
        .with_reply_to("r".into())
        .with_expiration("600000".into())
        .with_timestamp(5)
        .with_type("t".into())
        .with_user_id("producer".into())
        .with_app_id("app".into())
        .with_cluster_id("cluster".into())
        .with_headers(headers.clone());
    headers.insert("BCC".into(), routes(&blind));
    site.fan_out(&[&site.queue]).await;
    copied.publish(&site.queue, "key", "body", properties.clone().with_headers(headers)).await;

    let running = start(site.consumer(retries(2), seen.failing(3)));
    let letter = site.take(&site.dead).await;
    let restored: Vec<_> = seen.all().iter().map(Message::is_restored).collect();
    assert_eq!(restored, [false, true, true]);
    assert!(seen.all().iter().all(|message| *message.properties() == properties));
    assert_eq!(
        (letter.properties.expiration(), letter.properties.delivery_mode()),
        (&None, &Some(2))
    );
    assert_eq!(letter.data, b"body");
    let epitaph = ["queue", "reason", "attempts", "error"];
    let epitaph = epitaph.map(|name| header(&letter, &format!("backoff-{name}")));
    assert_eq!(epitaph, [&site.queue, "retries_exhausted", "3", "as told"]);

    site.send("body", letter.properties.clone()).await;
    assert_eq!(site.take(&site.dead).await.properties, letter.properties);
    running.stop().await;
    assert_eq!(seen.attempts("body"), [1, 2, 3, 1, 2, 3]);
    for message in seen.all() {
        assert_eq!(
            (message.id(), message.exchange(), message.routing_key()),
            ("a", &*site.queue, "key")
        );
        assert_eq!(*message.properties(), properties);
    }
    // The fanout ignored these routes. The default exchange, which copies go through, would not.
    assert_eq!(site.count(&copied.queue).await, Some(0));
    assert_eq!(site.count(&blind.queue).await, Some(0));
}

pub(crate) async fn a_message_with_no_id_keeps_the_one_it_is_given() {
    let (site, seen) = (Site::new().await, Seen::default());
    site.send("", BasicProperties::default()).await;
    site.send("", BasicProperties::default()).await;
    let running = start(site.consumer(retries(2), seen.failing(3)));
    let twins = [site.take(&site.dead).await, site.take(&site.dead).await];
    running.stop().await;
    let ids = twins.map(|letter| header(&letter, "backoff-id"));
    assert_ne!(ids[0], ids[1]);
    assert_eq!(ids.map(|id| seen.gaps(&id).len()), [2, 2]);
    assert!(seen.all().iter().all(|message| *message.properties() == BasicProperties::default()));
}

pub(crate) async fn a_past_death_in_the_source_queue_is_no_cycle() {
    let (site, seen, queue) = (Site::new().await, Seen::default(), unique());
    let to_site =
        [("x-dead-letter-exchange", text("")), ("x-dead-letter-routing-key", text(&site.queue))];
    site.declare(&queue, table(to_site)).await;
    site.publish("", &queue, "a", with_id("a").with_expiration("1".into())).await;
    let expired = site.take(&site.queue).await.properties;
    assert!(expired.headers().as_ref().unwrap().contains_key("x-death"));
    site.publish("", &queue, "a", expired).await;
    let running = start(Consumer::new(url(), &queue, retries(2), seen.failing(2)));
    seen.reaches(3).await;
    running.stop().await;
    assert_eq!(*seen.all()[2].properties(), with_id("a"));
}

pub(crate) async fn garbage_in_our_headers_loses_nothing() {
    let (site, seen) = (Site::new().await, Seen::default());
    let long = text(&"9".repeat(300));
    let garbage = [
        text(""),
        text("v1;retries=-1"),
        long.clone(),
        AMQPValue::LongString([0xff, 0].into()),
        AMQPValue::LongLongInt(-1),
        AMQPValue::Void,
        AMQPValue::FieldTable(table([
            ("exchange", long.clone()),
            ("user-id", long),
            ("expiration", text("soon")),
            ("delivery-mode", text("256")),
            ("CC", AMQPValue::Boolean(true)),
        ])),
    ];
    let mut bodies = Vec::new();
    for name in ["state", "id", "original", "wait-left", "suspect", "reason"] {
        for value in &garbage {
            let mut headers = table([("backoff-state", text("v1;retries=0"))]);
            headers.insert(format!("backoff-{name}").into(), value.clone());
            bodies.push(format!("{name}: {value:?}"));
            site.send(bodies.last().unwrap(), BasicProperties::default().with_headers(headers))
                .await;
        }
    }
    let running = start(site.consumer(retries(1), seen.failing(2)));
    site.holds(&site.dead, bodies.len() as u32).await;
    running.stop().await;
    for body in bodies {
        assert_eq!(seen.attempts(&body), [1, 2], "{body}");
    }
}

pub(crate) async fn a_newer_format_is_refused_untouched() {
    let (site, seen) = (Site::new().await, Seen::default());
    let properties = with_id("a").with_headers(table([("backoff-state", text("v2;new"))]));
    site.send("a", properties.clone()).await;
    let error = failure(site.consumer(retries(1), seen.failing(0))).await;
    assert_eq!(error.kind(), ErrorKind::NewerFormat);
    assert_eq!(site.take(&site.queue).await.properties, properties);
    assert!(seen.all().is_empty());
}

pub(crate) async fn headers_that_leave_no_room_for_ours_stop_the_consumer() {
    let (site, seen) = (Site::new().await, Seen::default());
    site.send("a", with_id("a").with_headers(table([("big", text(&"x".repeat(131_000)))]))).await;
    let error = failure(site.consumer(retries(1), seen.failing(1))).await;
    assert!(error.kind() == ErrorKind::Other && error.to_string().contains("frame_max"), "{error}");
    site.holds(&site.queue, 1).await;
}

pub(crate) async fn a_consumer_of_dead_letters_sees_where_each_came_from_on_every_attempt() {
    let (site, seen) = (Site::new().await, Seen::default());
    site.declare(&site.dead, table([])).await;
    site.push("a").await;
    let first = start(site.consumer(retries(0), Seen::default().failing(1)));
    let archiver = start(Consumer::new(url(), &site.dead, retries(1), seen.failing(1)));
    seen.reaches(2).await;
    for message in seen.all() {
        let headers = message.properties().headers().as_ref().unwrap().inner();
        assert_eq!(headers.get("backoff-queue"), Some(&text(&site.queue)));
    }
    first.stop().await;
    archiver.stop().await;
}
