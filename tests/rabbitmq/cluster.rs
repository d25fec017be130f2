//! Three nodes, of which one at a time is killed.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use backoff_rabbitmq::lapin::Connection;
use backoff_rabbitmq::{Broker, DeadLetters};

use crate::harness::*;
use crate::node::Node;

/// A quorum queue is first led from the node that declared it. That is the first node for all of
/// these, and the consumer's too. Each of the others is killed later, so some new leaders are as well.
pub(crate) async fn three_nodes_lose_no_message_when_leaders_are_killed_under_load() {
    const ROUND: usize = 600;
    let (mut nodes, done) = (Node::start(3).await, Seen::default());
    let site = Site::at(&nodes[0].url(), "unused").await;
    site.declare("orders", table([("x-queue-type", text("quorum"))])).await;
    let (urls, turn): (Vec<_>, _) = (nodes.iter().map(Node::url).collect(), AtomicUsize::new(0));
    let broker = Broker::from_fn(move || {
        let url = urls[turn.fetch_add(1, Relaxed) % 3].clone();
        async move { Connection::connect(&url, Default::default()).await }
    });
    let succeed = std::sync::Arc::new(done.failing(0));
    let handler = move |message: Message| {
        let succeed = succeed.clone();
        async move {
            tokio::time::sleep(ms(100)).await;
            match (message.id().parse::<usize>().unwrap() % 5, message.attempt()) {
                (0, _) | (1, 1) => Err("as told"),
                _ => succeed(message).await,
            }
        }
    };
    let running = start(
        Consumer::new(broker.clone(), "orders", retries(2), handler).dead_letter_queue("dead"),
    );

    for (round, node) in nodes.iter_mut().enumerate() {
        let site = Site::at(&node.url(), &unique()).await;
        for id in (ROUND * round..).take(ROUND).map(|id| id.to_string()) {
            site.publish("", "orders", &id, with_id(&id)).await;
        }
        // By then the queues for waits and dead letters have been made.
        let good = ROUND / 5 * 4;
        eventually("some messages", async || done.distinct() >= good * round + good / 3).await;
        eventually("a dead letter", async || site.count("dead").await > Some(0)).await;
        assert!(done.distinct() < good * (round + 1), "the load was over too soon");
        node.kill();
        eventually("the rest", async || done.distinct() == good * (round + 1)).await;
        node.revive().await;
    }
    let bad: BTreeSet<_> = (0..3 * ROUND).step_by(5).map(|id| id.to_string()).collect();
    eventually("every dead letter", async || {
        let (mut letters, mut buried) =
            (DeadLetters::new(broker.clone(), "dead").list().await.unwrap(), BTreeSet::new());
        while let Some(letter) = letters.next().await.unwrap() {
            buried.extend(letter.id().map(String::from));
        }
        buried == bad
    })
    .await;
    running.stop().await;
    println!("{} successes for {} messages", done.all().len(), done.distinct());
}
