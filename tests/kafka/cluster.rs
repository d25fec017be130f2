//! Three brokers, of which one at a time is killed.

use std::collections::BTreeSet;

use crate::harness::*;

pub(crate) async fn leaders_that_are_killed_under_load_cost_no_record_and_no_order(
    site: &mut Site,
) {
    const ROUND: i64 = 500;
    let dead = site.dead_letter_topic();
    site.fill(&[""; 3]).await;
    site.create(&dead, 1, &[]).await;
    let handler = async |record: Record| {
        tokio::time::sleep(ms(2)).await;
        match (&*word(&record), record.attempt()) {
            ("bad", _) | ("busy", 1) => Err("no".into()),
            _ => Ok(()),
        }
    };
    let (consumer, attempts) = site.consumer(retries(1), handler);
    let running = Running::start(consumer.dead_letter_topic(&dead));

    let topics = [site.name.clone(), dead.clone(), "__consumer_offsets".into()];
    for (round, topic) in (1..).zip(topics) {
        let seen = attempts.all().len();
        for partition in 0..3 {
            site.append(partition, &"a b busy c bad ".repeat(ROUND as usize / 5)).await;
        }
        attempts.reach(seen + 200).await;
        site.leader(&topic).kill();
        for partition in 0..3 {
            site.append(partition, &"a b busy c bad ".repeat(ROUND as usize / 5)).await;
        }
        for partition in 0..3 {
            site.commits(partition, 2 * round * ROUND).await;
        }
        site.bring_up().await;
        site.gets_in_sync().await;
    }
    running.stop().await;

    let mut next = [0; 3];
    for (record, _) in attempts.all() {
        let next = &mut next[record.message().partition() as usize];
        assert!(record.message().offset() <= *next, "{} came before {next}", record.id());
        *next = (record.message().offset() + 1).max(*next);
    }
    assert_eq!(next, [6 * ROUND; 3]);
    let bad = attempts.all().into_iter().filter(|(record, _)| word(record) == "bad");
    let bad: BTreeSet<_> = bad.map(|(record, _)| record.id().to_owned()).collect();
    let mut letters =
        backoff_kafka::DeadLetters::new(site.config.clone(), dead).list().await.unwrap();
    let mut buried = BTreeSet::new();
    while let Some(letter) = letters.next().await.unwrap() {
        buried.extend(letter.id());
    }
    assert_eq!(buried, bad);
    println!("{} attempts for {} records", attempts.all().len(), 18 * ROUND);
}
