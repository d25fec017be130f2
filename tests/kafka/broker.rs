//! Apache Kafka brokers that one case may kill and restart.

use std::path::Path;
use std::process::Command;

use backoff_tests::{Process, eventually, free_port};
use tempfile::TempDir;

pub(crate) struct Broker {
    process: Process,
    folder: TempDir,
    pub(crate) address: String,
}

impl Broker {
    /// A cluster of this many, whose ids count from 0.
    pub(crate) async fn start(count: usize) -> Vec<Self> {
        let address = || format!("127.0.0.1:{}", free_port());
        let controllers: Vec<_> = (0..count).map(|_| address()).collect();
        let voters: Vec<_> =
            controllers.iter().enumerate().map(|(id, at)| format!("{id}@{at}")).collect();
        let mut brokers = Vec::new();
        for (id, controller) in controllers.iter().enumerate() {
            let (folder, address) = (tempfile::tempdir().unwrap(), address());
            let properties = format!(
                "{}node.id={id}\ncontroller.quorum.voters={}\nlog.dirs=data\n\
                 listeners=PLAINTEXT://{address},CONTROLLER://{controller}\n\
                 offsets.topic.replication.factor={count}\nmin.insync.replicas={}\n",
                include_str!("../servers/kafka.properties"),
                voters.join(","),
                count / 2 + 1,
            );
            std::fs::write(folder.path().join("properties"), properties).unwrap();
            let format = "kafka.tools.StorageTool format -t backoffTestClusterId0A -c properties";
            java(folder.path(), format).succeeded().await;
            brokers.push(Self { process: java(folder.path(), SERVE), folder, address });
        }
        for broker in &mut brokers {
            broker.ready().await;
        }
        brokers
    }

    pub(crate) fn kill(&mut self) {
        self.process.kill();
    }

    /// Starts it again on the same ports and folder, if it was killed.
    pub(crate) async fn revive(&mut self) {
        if self.process.is_running() {
            return;
        }
        self.process = java(self.folder.path(), SERVE);
        self.ready().await;
    }

    async fn ready(&mut self) {
        eventually("Kafka to start", async || {
            assert!(self.process.is_running(), "Kafka has stopped");
            self.process.output().contains("Kafka Server started")
        })
        .await;
    }
}

const SERVE: &str = "kafka.Kafka properties";

fn java(folder: &Path, arguments: &str) -> Process {
    let mut command = Command::new("java");
    command.args(["-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp"]);
    command.arg(crate::site::variable("KAFKA_CLASSPATH"));
    Process::start(command.args(arguments.split(' ')).current_dir(folder))
}
