//! Listing and redriving dead letters.

use std::collections::BTreeMap;

use backoff_kafka::rdkafka::message::{Header, OwnedHeaders};
use backoff_kafka::rdkafka::producer::FutureRecord;
use backoff_kafka::{DeadLetter, DeadLetters, Reason};

use crate::harness::*;
use crate::wire::{self, Codec};

fn letters(site: &Site) -> DeadLetters {
    DeadLetters::new(site.config.clone(), site.dead_letter_topic())
}

async fn list(letters: DeadLetters) -> Vec<DeadLetter> {
    let (mut listing, mut all) = (letters.list().await.unwrap(), Vec::new());
    while let Some(letter) = listing.next().await.unwrap() {
        all.push(letter);
    }
    all
}

fn burying(site: &Site) -> (Running, Attempts) {
    let (consumer, attempts) = site.consumer(retries(1), fail_bad(ALWAYS));
    (Running::start(consumer.dead_letter_topic(site.dead_letter_topic())), attempts)
}

pub(crate) async fn a_listing_commits_nothing_and_a_redrive_goes_on_from_the_last(site: &mut Site) {
    site.fill(&["x", "a bad1 bad2 bad3"]).await;
    site.create(&site.dead_letter_topic(), 1, &[]).await;
    assert!(list(letters(site)).await.is_empty());
    let (running, _) = burying(site);
    site.commits(1, 4).await;
    running.stop().await;

    let ids =
        async |letters| list(letters).await.iter().filter_map(DeadLetter::id).collect::<Vec<_>>();
    let all = [1, 2, 3].map(|offset| format!("{}/1/{offset}", site.name));
    let [first] = &list(letters(site).limit(1)).await[..] else { panic!("not one letter") };
    assert_eq!((first.topic(), first.group()), (Some(&*site.name), Some(&*site.name)));
    assert_eq!(
        (first.reason(), first.attempts(), first.error()),
        (Some(Reason::RetriesExhausted), Some(2), Some("no 2"))
    );
    assert!(first.died_at().unwrap().elapsed().unwrap() < HOUR);

    let counts = |count| BTreeMap::from([(site.name.clone(), count)]);
    assert_eq!(letters(site).limit(2).dry_run().await.unwrap(), counts(2));
    assert_eq!(ids(letters(site)).await, all);
    assert_eq!(letters(site).limit(2).redrive().await.unwrap(), counts(2));
    assert_eq!(ids(letters(site)).await, all[2..]);
    assert_eq!(ids(letters(site).group("another")).await, all);
    assert_eq!(letters(site).redrive().await.unwrap(), counts(1));
    assert!(letters(site).redrive().await.unwrap().is_empty());

    let (running, attempts) = site.start(retries(0), succeed);
    site.commits(1, 7).await;
    running.stop().await;
    assert_eq!(attempts.story(1), "bad1 bad2 bad3");
    assert_eq!(attempts.all()[0].0.key(), Some(&b"bad1"[..]));
}

/// The brokers forget a commit that is a week old, and its letters would then be redriven again.
pub(crate) async fn a_redrive_renews_the_commit_of_a_partition_with_nothing_to_send(
    site: &mut Site,
) {
    site.fill(&["a b", ""]).await;
    site.commit(0, 2, "old").await;
    let letters = DeadLetters::new(site.config.clone(), &site.name).group(&site.name);
    assert!(letters.redrive().await.unwrap().is_empty());
    assert_eq!(site.committed(0).await, (2, String::new()));
}

pub(crate) async fn no_letter_overtakes_one_that_is_compressed_or_refused(site: &mut Site) {
    let dead = site.dead_letter_topic();
    site.create(&site.name, 1, &[("max.message.bytes", "9000"), ("cleanup.policy", "compact")])
        .await;
    site.create(&dead, 1, &[]).await;
    let (key, large) = (Some(&b"key"[..]), [b'b'; 50_000]);
    // A compacted topic refuses a record with no key.
    for (key, payload) in [(key, &b"a"[..]), (key, &large), (key, b"c"), (None, b"d"), (key, b"e")]
    {
        site.send(FutureRecord { key, ..FutureRecord::to(&dead).payload(payload) }).await;
    }
    for complaint in ["stopped after 3", "stopped after 0"] {
        let error = letters(site).to(&site.name).redrive().await.unwrap_err().to_string();
        assert!(error.contains(complaint), "{error}");
    }
    let copies = site.read(&site.name).await;
    assert!(copies.iter().map(|copy| copy.payload().unwrap()[0]).eq(*b"abc"));
}

pub(crate) async fn no_letter_overtakes_a_first_batch_that_is_refused(site: &mut Site) {
    site.config.set("batch.num.messages", "1");
    let too_large = Vec::from_iter(0..=u8::MAX);
    // The key `d` chooses the partition 0, and `a` the other.
    for (first, taken) in [("a", 0), ("d", 1)] {
        let [dead, target] = ["dead", "target"].map(|role| format!("{}-{first}-{role}", site.name));
        site.create(&dead, 1, &[]).await;
        site.create(&target, 2, &[("max.message.bytes", "200")]).await;
        for (key, payload) in [(first, &b"1"[..]), ("d", &too_large), ("d", b"3"), ("d", b"4")] {
            site.send(FutureRecord::to(&dead).key(key.as_bytes()).payload(payload)).await;
        }
        let letters = DeadLetters::new(site.config.clone(), dead).to(&target);
        let error = in_time("the redrive", letters.redrive()).await.unwrap_err().to_string();
        assert!(error.contains("stopped after 1:"), "{error}");
        assert_eq!(site.read(&target).await.len(), taken);
    }
}

/// A live consumer makes each of them a dead letter again.
pub(crate) async fn a_redrive_stops_at_the_end_that_it_saw(site: &mut Site) {
    let words: Vec<_> = (0..300).map(|number| format!("bad{number}")).collect();
    site.fill(&[&*words.join(" "); 4]).await;
    site.create(&site.dead_letter_topic(), 2, &[]).await;
    let (running, _) = burying(site);
    for end in [300, 600] {
        for partition in 0..4 {
            site.commits(partition, end).await;
        }
        assert_eq!(list(letters(site)).await.len(), 1200);
        assert_eq!(letters(site).redrive().await.unwrap()[&site.name], 1200);
    }
    running.stop().await;
}

pub(crate) async fn a_letter_with_nowhere_to_go_stops_a_redrive_and_stays(site: &mut Site) {
    let dead = site.dead_letter_topic();
    let error = letters(site).list().await.unwrap_err();
    assert_eq!(
        (error.kind(), error.to_string()),
        (ErrorKind::InvalidInput, format!("there is no topic `{dead}`"))
    );
    site.fill(&["bad"]).await;
    site.create(&dead, 1, &[]).await;
    let (running, _) = burying(site);
    site.commits(0, 1).await;
    running.stop().await;
    site.send(FutureRecord::to(&dead).payload(&b"stranger"[..])).await;

    let small = format!("{}-small", site.name);
    site.create(&small, 1, &[("max.message.bytes", "64")]).await;
    for (letters, complaint) in [
        (letters(site).to(&dead), "to itself"),
        (letters(site).to("misspelt"), "there is no topic `misspelt`"),
        (letters(site).to("a\0b"), "is not a topic's name"),
        (letters(site).to(small), "too large"),
        (letters(site), &format!("stopped after 1: the letter {dead}/0/1 does not say")),
    ] {
        let error = letters.redrive().await.unwrap_err().to_string();
        assert!(error.contains(complaint), "{error}");
    }
    assert!(letters(site).dry_run().await.is_err());
    assert_eq!(letters(site).to(&site.name).redrive().await.unwrap()[&site.name], 1);
    assert_eq!(site.finish("stranger").await, "bad stranger");
}

pub(crate) async fn a_listing_passes_over_no_letter_when_it_is_interrupted(site: &mut Site) {
    site.fill(&["a b"]).await;
    wire::append(site, Codec::Zstd, b"packed", b"name").await;
    site.append(0, "c").await;
    let mut listing = DeadLetters::new(site.config.clone(), &site.name).list().await.unwrap();
    let mut next = async || {
        let poll = async {
            loop {
                tokio::select! {
                    biased;
                    next = listing.next() => break next,
                    () = tokio::task::yield_now() => {}
                }
            }
        };
        in_time("a letter", poll).await.map(|letter| letter.map(|letter| letter.message().offset()))
    };
    assert_eq!((next().await.unwrap(), next().await.unwrap()), (Some(0), Some(1)));
    // Only that build has zstd.
    let rest = if cfg!(feature = "tls") { [Some(Some(2)), Some(Some(3))] } else { [None, None] };
    assert_eq!([next().await.ok(), next().await.ok()], rest);
}

pub(crate) async fn a_redrive_is_for_the_group_that_gave_up_and_keeps_the_id(site: &mut Site) {
    site.fill(&["a bad"]).await;
    site.create(&site.dead_letter_topic(), 1, &[]).await;
    let id = format!("{}/0/1", site.name);
    let (running, attempts) = burying(site);
    site.commits(0, 2).await;
    letters(site).redrive().await.unwrap();
    site.commits(0, 3).await;
    assert_eq!(list(letters(site)).await[0].id().as_ref(), Some(&id));
    letters(site).for_all_groups().redrive().await.unwrap();
    site.commits(0, 4).await;
    letters(site).redrive().await.unwrap();
    site.append(0, "last").await;
    site.commits(0, 6).await;
    running.stop().await;
    assert_eq!(attempts.story(0), format!("a {}last", "bad bad#2 ".repeat(4)));
    assert!(attempts.all()[1..9].iter().all(|(record, _)| record.id() == id));

    site.config.set("group.id", format!("{}-other", site.name));
    let (running, attempts) = site.start(retries(0), succeed);
    attempts.see("last").await;
    running.stop().await;
    assert!(attempts.all().iter().map(|(it, _)| it.message().offset()).eq([0, 1, 3, 5]));
}

pub(crate) async fn a_redrives_header_means_nothing_on_another_topic_or_record(site: &mut Site) {
    site.fill(&[""]).await;
    // The hash is that of the value `copy`, with no key.
    for (topic, value) in [("orders", "copy"), (&site.name, "follow-up"), (&site.name, "copy")] {
        let mark = format!("{topic} ae750710 orders/0/7");
        let header = Header { key: "backoff-redrive", value: Some(&mark) };
        let record = FutureRecord::to(&site.name).headers(OwnedHeaders::new().insert(header));
        site.send(record.payload(value.as_bytes())).await;
    }
    site.send(FutureRecord::to(&site.name).payload(&b"last"[..])).await;
    let (running, attempts) = site.start(retries(0), succeed);
    attempts.see("last").await;
    running.stop().await;
    let ids =
        Vec::from_iter(attempts.all().iter().map(|(it, _)| it.id().replace(&site.name, "own")));
    assert_eq!(ids, ["own/0/0", "own/0/1", "orders/0/7", "own/0/3"]);
}

pub(crate) async fn batches_that_are_too_large_cost_no_letter_and_no_order(site: &mut Site) {
    let dead = site.dead_letter_topic();
    site.create(&site.name, 1, &[("max.message.bytes", "3000")]).await;
    site.create(&dead, 1, &[]).await;
    let payloads: Vec<_> = (0..120).map(|number| format!("{number:0200}")).collect();
    for payload in &payloads {
        site.send(FutureRecord::to(&dead).payload(payload.as_bytes())).await;
    }
    assert_eq!(letters(site).to(&site.name).redrive().await.unwrap()[&site.name], 120);
    let copies = site.read(&site.name).await;
    assert!(
        copies.iter().map(|it| it.payload().unwrap()).eq(payloads.iter().map(String::as_bytes))
    );
}
