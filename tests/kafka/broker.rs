//! An Apache Kafka broker that one case may kill and restart.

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
    pub(crate) async fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let [address, controller] = [(); 2].map(|()| format!("127.0.0.1:{}", free_port()));
        let properties = format!(
            "{}controller.quorum.voters=1@{controller}\nlog.dirs=data\n\
             listeners=PLAINTEXT://{address},CONTROLLER://{controller}\n",
            include_str!("../servers/kafka.properties"),
        );
        std::fs::write(folder.path().join("properties"), properties).unwrap();
        let format = "kafka.tools.StorageTool format -t backoffTestClusterId0A -c properties";
        java(folder.path(), format).succeeded().await;
        let mut broker = Self { process: java(folder.path(), SERVE), folder, address };
        broker.ready().await;
        broker
    }

    pub(crate) fn kill(&mut self) {
        self.process.kill();
    }

    /// Starts it again on the same ports and folder.
    pub(crate) async fn revive(&mut self) {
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
