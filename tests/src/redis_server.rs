//! A Redis server that one test may reconfigure, kill and restart.

use std::path::Path;
use std::process::Command;

use redis::FromRedisValue;
use tempfile::TempDir;

use crate::{PATIENCE, Process, eventually, free_port};

/// A `redis-server` on loopback with a folder of its own, killed when this is dropped.
#[derive(Debug)]
pub struct RedisServer {
    process: Process,
    folder: TempDir,
    port: u16,
    password: Option<String>,
    arguments: &'static [&'static str],
}

impl RedisServer {
    /// Starts a server with these lines of configuration.
    pub async fn start(config: &str) -> Self {
        Self::launch(&format!("appendonly yes\n{config}"), &[]).await
    }

    /// Starts a sentinel with these lines of configuration.
    pub async fn sentinel(config: &str) -> Self {
        Self::launch(config, &["--sentinel"]).await
    }

    /// Its port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Its URL, with no password.
    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// Where it saves its data.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// A connection that has given the `requirepass` of the configuration, if there is one.
    pub fn connect(&self) -> redis::RedisResult<redis::Connection> {
        let mut connection = redis::Client::open(self.url())?.get_connection()?;
        connection.set_read_timeout(Some(PATIENCE))?;
        if let Some(password) = &self.password {
            redis::cmd("AUTH").arg(password).exec(&mut connection)?;
        }
        Ok(connection)
    }

    /// Runs a command, whose words are apart by spaces.
    pub fn ask<R: FromRedisValue>(&self, command: &str) -> R {
        self.try_ask(command).unwrap()
    }

    /// Like [`ask`](Self::ask), for a server that may refuse or close the connection.
    pub fn try_ask<R: FromRedisValue>(&self, command: &str) -> redis::RedisResult<R> {
        let words: Vec<_> = command.split(' ').collect();
        redis::Cmd::new().arg(words).query(&mut self.connect()?)
    }

    /// The value of one field of `INFO`, or nothing.
    pub fn info(&self, field: &str) -> String {
        let info: String = self.ask("INFO everything");
        let value = info.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        value.unwrap_or_default().into()
    }

    /// Waits until this replica has all that `master` has now.
    pub async fn catches_up_with(&self, master: &Self) {
        let offset = |server: &Self| server.info("master_repl_offset").parse::<u64>().unwrap();
        let written = offset(master);
        eventually("a replica to catch up", async || {
            self.info("master_link_status") == "up" && offset(self) >= written
        })
        .await;
    }

    /// Waits until this replica has become a master.
    pub async fn is_promoted(&self) {
        // A promotion closes the connections of clients, and one may be ours.
        let role = || self.try_ask::<String>("INFO replication").unwrap_or_default();
        eventually("a failover", async || role().contains("role:master")).await;
    }

    /// Sends SIGKILL.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Kills it if need be, and starts it again on the same port and folder.
    pub async fn restart(&mut self) {
        self.kill();
        self.process = spawn(self.folder.path(), self.arguments);
        self.ready().await;
    }

    async fn launch(config: &str, arguments: &'static [&'static str]) -> Self {
        let (folder, port) = (tempfile::tempdir().unwrap(), free_port());
        let text = format!("bind 127.0.0.1\nport {port}\n{config}\n");
        std::fs::write(folder.path().join("redis.conf"), text).unwrap();
        let password =
            config.lines().find_map(|it| it.strip_prefix("requirepass ")).map(Into::into);
        let process = spawn(folder.path(), arguments);
        let mut server = Self { process, folder, port, password, arguments };
        server.ready().await;
        server
    }

    async fn ready(&mut self) {
        eventually("Redis to start", async || {
            assert!(self.process.is_running(), "Redis has stopped");
            self.try_ask::<()>("PING").is_ok()
        })
        .await;
    }
}

fn spawn(folder: &Path, arguments: &[&str]) -> Process {
    let mut command = Command::new("redis-server");
    Process::start(command.arg(folder.join("redis.conf")).args(arguments).current_dir(folder))
}
