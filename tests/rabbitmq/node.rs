//! RabbitMQ nodes that one case may kill and restart.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use backoff_tests::{Process, eventually, free_port};
use tempfile::TempDir;

pub(crate) struct Node {
    process: Process,
    command: Command,
    port: u16,
    _folder: TempDir,
}

impl Node {
    /// A cluster of this many.
    pub(crate) async fn start(count: usize) -> Vec<Self> {
        let ports: Vec<_> = (0..count).map(|_| free_port()).collect();
        let peer = |port| {
            format!("cluster_formation.classic_config.nodes.{port} = rabbit-{port}@localhost")
        };
        let mut nodes = Vec::new();
        for (started, &port) in ports.iter().enumerate() {
            let folder = tempfile::tempdir().unwrap();
            let cookie = folder.path().join(".erlang.cookie");
            std::fs::write(&cookie, format!("cluster-of-{}", ports[0])).unwrap();
            std::fs::set_permissions(cookie, PermissionsExt::from_mode(0o400)).unwrap();
            let mut command =
                Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("servers/rabbitmq-node"));
            command.arg(folder.path()).args([port, free_port()].map(|port| port.to_string()));
            if started > 0 {
                command.args(ports[..=started].iter().map(peer));
            }
            let mut node =
                Self { process: Process::start(&mut command), command, port, _folder: folder };
            node.ready().await;
            nodes.push(node);
        }
        nodes
    }

    pub(crate) fn url(&self) -> String {
        format!("amqp://127.0.0.1:{}", self.port)
    }

    pub(crate) fn kill(&mut self) {
        self.process.kill();
    }

    /// Starts it again on the same ports and folder.
    pub(crate) async fn revive(&mut self) {
        self.process = Process::start(&mut self.command);
        self.ready().await;
    }

    async fn ready(&mut self) {
        eventually("RabbitMQ to start", async || {
            assert!(self.process.is_running(), "RabbitMQ has stopped");
            self.process.output().contains("Server startup complete")
        })
        .await;
    }
}
