//! A Redis Cluster that fails over, and that moves a queue's slot.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use backoff_queue::{Job, NewJob, Policy, Queue};
use backoff_tests::{RedisServer, eventually, free_port, in_time};
use tokio::sync::{Notify, mpsc};
use tokio::time::sleep;

use crate::fleet::{Fleet, QUEUE};

/// Three masters, of which the first holds the queue, and then a replica of the first.
struct Cluster {
    nodes: Vec<RedisServer>,
    ids: Vec<String>,
    slot: u16,
}

impl Cluster {
    async fn start() -> Self {
        let mut nodes = Vec::new();
        let buses = [(); 4].map(|()| free_port());
        for bus in buses {
            let config = format!(
                "cluster-enabled yes\ncluster-port {bus}\ncluster-node-timeout 2000\n\
                 cluster-allow-replica-migration no\nrepl-diskless-sync-delay 0\n\
                 repl-ping-replica-period 1"
            );
            nodes.push(RedisServer::start(&config).await);
        }
        let ids: Vec<String> = nodes.iter().map(|node| node.ask("CLUSTER MYID")).collect();
        let slot: u16 = nodes[0].ask(&format!("CLUSTER KEYSLOT {QUEUE}"));
        let ranges = [(slot, slot + 1), (0, slot - 1), (slot + 2, 16383)];
        for (epoch, (node, (first, last))) in (1..).zip(nodes.iter().zip(ranges)) {
            node.ask::<()>(&format!("CLUSTER ADDSLOTSRANGE {first} {last}"));
            node.ask::<()>(&format!("CLUSTER SET-CONFIG-EPOCH {epoch}"));
        }
        for node in &nodes[1..] {
            node.ask::<()>(&format!("CLUSTER MEET 127.0.0.1 {} {}", nodes[0].port(), buses[0]));
        }
        let replicate = format!("CLUSTER REPLICATE {}", ids[0]);
        eventually("the nodes to meet", async || nodes[3].try_ask::<()>(&replicate).is_ok()).await;
        let has_formed = |node: &RedisServer| {
            let (info, known): (String, String) =
                (node.ask("CLUSTER INFO"), node.ask("CLUSTER NODES"));
            let knows_all = ids.iter().all(|id| known.contains(id)) && known.contains("slave");
            knows_all && info.contains("cluster_state:ok")
        };
        eventually("the cluster to form", async || nodes.iter().all(has_formed)).await;
        nodes[3].catches_up_with(&nodes[0]).await;
        Self { nodes, ids, slot }
    }

    fn url(&self) -> String {
        format!(
            "redis+cluster://127.0.0.1:{},127.0.0.1:{}",
            self.nodes[0].port(),
            self.nodes[1].port()
        )
    }

    fn set_slot(&self, node: usize, state: &str, other: usize) {
        let command = format!("CLUSTER SETSLOT {} {state} {}", self.slot, self.ids[other]);
        self.nodes[node].ask::<()>(&command);
    }

    fn begin_move(&self, from: usize, to: usize) {
        self.set_slot(to, "IMPORTING", from);
        self.set_slot(from, "MIGRATING", to);
    }

    /// As `redis-cli --cluster reshard` does, but a key at a time, so that calls fall in between.
    async fn finish_move(&self, from: usize, to: usize) {
        let next_key = || -> Vec<String> {
            self.nodes[from].ask(&format!("CLUSTER GETKEYSINSLOT {} 1", self.slot))
        };
        for key in std::iter::from_fn(|| next_key().pop()).take(1000) {
            let port = self.nodes[to].port();
            self.nodes[from].ask::<()>(&format!("MIGRATE 127.0.0.1 {port} {key} 0 60000"));
            sleep(Duration::from_millis(20)).await;
        }
        for node in [to, from, 3 - to - from] {
            self.set_slot(node, "NODE", to);
        }
    }
}

#[tokio::test]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn a_failover_under_load_loses_no_job_that_was_replicated() {
    let mut cluster = Cluster::start().await;
    let mut fleet = Fleet::new(&cluster.url()).await;
    fleet.push(5000).await;
    cluster.nodes[3].catches_up_with(&cluster.nodes[0]).await;
    cluster.nodes[0].kill();
    // These wait for the failover.
    fleet.push(1000).await;
    assert_eq!(cluster.nodes[3].info("role"), "master");
    fleet.finish_after_failover().await;
}

#[tokio::test]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn resharding_under_load_loses_no_job() {
    let cluster = Cluster::start().await;
    let mut fleet = Fleet::new(&cluster.url()).await;
    for (from, to) in [(0, 1), (1, 2), (2, 0), (0, 2)] {
        let reshard = async {
            sleep(Duration::from_millis(20)).await;
            cluster.begin_move(from, to);
            cluster.finish_move(from, to).await;
        };
        tokio::join!(fleet.push(2000), reshard);
        fleet.kill_one_at_work().await;
    }
    fleet.finish().await;
}

/// Redis lets a script begin in a moving slot if all its keys are there, and fails it half-way if
/// it then empties one of them and uses it again.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs redis-server: tests/with-servers redis"]
async fn no_turn_is_left_half_done_by_a_slot_that_is_moving() {
    let cluster = Cluster::start().await;
    let queue = Queue::<()>::open(&cluster.url(), QUEUE).await.unwrap();
    let job = |id: &str| NewJob::new(()).id(id).attempts(1);
    let later = job("later").delay(Duration::from_secs(3600));
    queue.push_many([job("first"), job("second"), job("third"), later]).await.unwrap();
    cluster.nodes[0].ask::<()>(&format!("HSET backoff:{{{QUEUE}}}:losses later 1"));

    let (release, (report, mut reported)) = (Arc::new(Notify::new()), mpsc::unbounded_channel());
    let released = release.clone();
    let handler = move |job: Job<()>| {
        let released = released.clone();
        async move {
            if job.id() == "second" {
                released.notified().await;
            }
            Err("no")
        }
    };
    let worker = queue.worker("max = 0".parse::<Policy>().unwrap(), handler).concurrency(1);
    let worker =
        worker.on_give_up(move |_, event| drop(report.send(event.message_id().map(String::from))));
    let worker = tokio::spawn(worker.run(pending::<()>()));
    assert_eq!(reported.recv().await.flatten().unwrap(), "first");

    cluster.begin_move(0, 1);
    release.notify_one();
    sleep(Duration::from_millis(300)).await;
    cluster.finish_move(0, 1).await;
    assert_eq!(in_time("the second report", reported.recv()).await.flatten().unwrap(), "second");
    worker.abort();
}
