//! Where and for how long a failed message waits.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use backoff_core::Policies;

use crate::harness::*;

pub(crate) async fn a_failed_message_waits_in_the_broker_and_is_never_early() {
    let (site, seen) = (Site::new().await, Seen::default());
    site.push("a").await;
    let policy = policy(r#"schedule(delays = ["100ms", "128ms", "1h"])"#);
    let running = start(site.consumer(policy, seen.failing(3)));
    site.holds(&site.tier(1 << 22), 1).await;
    running.stop().await;
    assert_eq!(seen.attempts("a"), [1, 2, 3]);
    assert!(seen.gaps("a")[0] >= ms(100) && seen.gaps("a")[1] >= ms(128));
    assert_eq!(site.count(&site.queue).await, Some(0));
    let waiting = site.take(&site.tier(1 << 22)).await;
    assert_eq!(header(&waiting, "backoff-state"), "v1;retries=3");
}

pub(crate) async fn a_snooze_spends_no_attempt() {
    let (site, seen) = (Site::new().await, Seen::default());
    site.push("a").await;
    let running =
        start(site.consumer(policy("max = 0"), seen.failing(1)).snooze(|_| Some(ms(100))));
    seen.reaches(3).await;
    running.stop().await;
    assert_eq!(seen.attempts("a")[..3], [1, 1, 1]);
    assert!(seen.gaps("a").iter().all(|&gap| gap >= ms(100)));
}

pub(crate) async fn jitter_uses_few_queues_and_no_message_is_early() {
    let (site, seen, waits) =
        (Site::new().await, Seen::default(), Arc::new(Mutex::new(HashMap::new())));
    for id in 0..200 {
        site.push(&id.to_string()).await;
    }
    let told = waits.clone();
    let consumer = site.consumer(policy(r#"fixed(delay = "300ms"), jitter"#), seen.failing(1));
    let running = start(consumer.on_retry(move |_, it| {
        told.lock().unwrap().insert(it.message_id().unwrap().to_owned(), it.wait());
    }));
    seen.reaches(400).await;
    running.stop().await;
    for (id, wait) in &*waits.lock().unwrap() {
        assert_eq!(seen.attempts(id), [1, 2]);
        assert!(seen.gaps(id)[0] >= *wait, "{id} was early");
    }
    for ttl in (0..32).map(|power| 1 << power) {
        assert_eq!(site.count(&site.tier(ttl)).await.is_some(), matches!(ttl, 256 | 512), "{ttl}");
    }
}

pub(crate) async fn a_short_wait_is_not_stuck_behind_a_long_one() {
    let (site, seen) = (Site::new().await, Seen::default());
    let state = table([("backoff-state", text("v1;retries=1"))]);
    site.send("long", with_id("long").with_headers(state)).await;
    let policy = policy(r#"schedule(delays = ["50ms", "1h"])"#);
    let running = start(site.consumer(policy, seen.failing(2)).concurrency(1));
    site.holds(&site.tier(1 << 22), 1).await;
    site.push("short").await;
    seen.reaches(3).await;
    running.stop().await;
    assert_eq!((seen.attempts("long"), seen.attempts("short")), (vec![2], vec![1, 2]));
}

pub(crate) async fn a_message_leaves_its_tier_at_its_own_expiration() {
    let (site, seen) = (Site::new().await, Seen::default());
    site.push("a").await;
    let running = start(site.consumer(policy(r#"fixed(delay = "1h")"#), seen.failing(1)));
    site.holds(&site.tier(1 << 22), 1).await;
    let copy = site.take(&site.tier(1 << 22)).await.properties;
    assert_eq!(copy.expiration().as_ref().unwrap().as_str(), "3600001");
    // The tier's own TTL is over an hour, so only the message's can bring it back.
    site.publish("", &site.tier(1 << 22), "a", copy.with_expiration("50".into())).await;
    seen.reaches(2).await;
    running.stop().await;
    assert_eq!(seen.attempts("a"), [1, 2]);
}

pub(crate) async fn a_wait_of_zero_goes_through_the_broker() {
    let (site, seen) = (Site::new().await, Seen::default());
    site.push("a").await;
    let running =
        start(site.consumer(policy(r#"fixed(delay = "0s"), max = 30"#), seen.failing(30)));
    seen.reaches(31).await;
    running.stop().await;
    assert_eq!(seen.attempts("a"), (1..=31).collect::<Vec<_>>());
    assert!(site.count(&site.tier(64)).await.is_some());
}

pub(crate) async fn a_wait_past_the_longest_tier_is_served_in_parts() {
    const LONGEST: u64 = 1 << 31;
    let (site, seen) = (Site::new().await, Seen::default());
    site.push("a").await;
    let policy = policy(&format!(r#"fixed(delay = "{}ms")"#, 2 * LONGEST + 300));
    let running = start(site.consumer(policy, seen.failing(1)));
    let mut returned = Instant::now();
    // The test stands in for the passing of 25 days, twice.
    for left in [LONGEST + 301, 302] {
        let copy = site.take(&site.tier(LONGEST)).await;
        assert_eq!(header(&copy, "backoff-wait-left"), left.to_string());
        assert_eq!(seen.attempts("a"), [1]);
        returned = Instant::now();
        site.send("a", copy.properties).await;
    }
    seen.reaches(2).await;
    assert!(returned.elapsed() >= ms(300));
    running.stop().await;
    assert_eq!(seen.attempts("a"), [1, 2]);
}

pub(crate) async fn other_subscribers_never_see_a_retry() {
    let (site, other, seen) = (Site::new().await, Site::new().await, Seen::default());
    site.fan_out(&[&site.queue, &other.queue]).await;
    site.publish(&site.queue, "", "a", with_id("a")).await;
    let running = start(site.consumer(retries(2), seen.failing(3)));
    site.holds(&site.dead, 1).await;
    running.stop().await;
    assert_eq!(seen.attempts("a"), [1, 2, 3]);
    assert_eq!(site.count(&other.queue).await, Some(1));
}

pub(crate) async fn long_and_reserved_names_get_delay_queues_of_their_own() {
    let stem = format!("{:x<54}{}", unique(), "é".repeat(100));
    for name in [format!("{stem}a"), format!("{stem}b"), String::new()] {
        let (site, seen) = (Site::at(&url(), &name).await, Seen::default());
        assert!(site.queue.len() == 255 || site.queue.starts_with("amq."));
        site.push("a").await;
        let running = start(site.consumer(retries(1), seen.failing(1)));
        seen.reaches(2).await;
        running.stop().await;
    }
}

pub(crate) async fn a_swap_and_a_hold_reach_a_message_that_is_being_retried() {
    let install = |text| {
        let mut policies = Policies::new();
        policies.insert("shipping", policy(text));
        policies.install().unwrap();
    };
    let (site, seen) = (Site::new().await, Seen::default());
    install(r#"max = 0, hold = "50ms""#);
    site.push("a").await;
    let running = start(site.consumer("shipping", seen.failing(u32::MAX)));
    seen.reaches(4).await;
    assert!(seen.attempts("a").iter().all(|&attempt| attempt == 1));
    install(r#"fixed(delay = "10ms"), max = 2"#);
    assert_eq!(header(&site.take(&site.dead).await, "backoff-attempts"), "3");
    running.stop().await;
    assert!(seen.attempts("a").ends_with(&[1, 2, 3]));
}

pub(crate) async fn a_high_priority_overtakes_no_wait_and_is_kept() {
    let (site, seen) = (Site::new().await, Seen::default());
    let fail = seen.failing(1);
    let handler = move |message: Message| {
        let error = if message.id() == "high" { "long" } else { "short" };
        std::future::ready(fail(message).into_inner().map_err(|_| error))
    };
    // Both are in the tier of 8,192 ms.
    let wait = |error: &&str| Some(ms(if *error == "long" { 8000 } else { 4100 }));
    let running = start(site.consumer(retries(1), handler).retry_after(wait));
    site.send("plain", with_id("plain").with_priority(4)).await;
    site.holds(&site.tier(8192), 1).await;
    site.send("high", with_id("high").with_priority(5)).await;
    seen.reaches(4).await;
    running.stop().await;
    let all = seen.all();
    let order: Vec<_> =
        all.iter().map(|seen| (seen.id(), seen.properties().priority().unwrap())).collect();
    assert_eq!(order, [("plain", 4), ("high", 5), ("plain", 4), ("high", 5)]);
}
