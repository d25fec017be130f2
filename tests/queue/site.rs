//! A fresh queue in one kind of store, and the ways to reach behind it.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, UNIX_EPOCH};

use backoff_queue::Queue;
use backoff_tests::{PATIENCE, Proxy, eventually, logs};
use redis::FromRedisValue;
use tempfile::TempDir;

pub(crate) struct Site {
    pub(crate) url: String,
    /// Unique, so it also serves as an id or a policy's name that no other test has.
    pub(crate) name: String,
    folder: Option<TempDir>,
}

/// A way to the store that can be blocked.
pub(crate) enum Gate {
    Lock(rusqlite::Connection),
    Proxy(Proxy),
}

impl Site {
    pub(crate) fn sqlite() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self::new(format!("sqlite://{}/jobs.db", folder.path().display()), Some(folder))
    }

    pub(crate) fn redis() -> Self {
        Self::new(std::env::var("REDIS_URL").expect("REDIS_URL"), None)
    }

    pub(crate) fn cluster() -> Self {
        Self::new(std::env::var("REDIS_CLUSTER_URL").expect("REDIS_CLUSTER_URL"), None)
    }

    pub(crate) fn sqlite_in_format_1() -> Self {
        Self::sqlite().in_format_1()
    }

    pub(crate) fn redis_in_format_1() -> Self {
        Self::redis().in_format_1()
    }

    /// Makes a store that has not been opened yet an empty one of format 1.
    fn in_format_1(self) -> Self {
        let schema = include_str!("../../backoff-queue/src/store/sqlite/sql/format-1/schema.sql");
        let sql = format!("{schema} PRAGMA application_id = 0x626b6671; PRAGMA user_version = 1");
        self.tamper(&sql, "SET", "format", &["1"]);
        self
    }

    pub(crate) fn cluster_in_format_1() -> Self {
        Self::cluster().in_format_1()
    }

    fn new(url: String, folder: Option<TempDir>) -> Self {
        static MADE: AtomicU32 = AtomicU32::new(0);
        logs();
        let time = UNIX_EPOCH.elapsed().unwrap().as_micros();
        Self { url, name: format!("q{time:x}_{}_", MADE.fetch_add(1, Relaxed)), folder }
    }

    pub(crate) async fn open(&self) -> Queue<String> {
        self.open_at(&self.url).await
    }

    pub(crate) async fn open_at(&self, url: &str) -> Queue<String> {
        Queue::open(url, &self.name).await.unwrap()
    }

    /// The SQLite file.
    pub(crate) fn path(&self) -> PathBuf {
        self.folder.as_ref().unwrap().path().join("jobs.db")
    }

    /// The queue, by way of a proxy to the Redis node that holds it.
    pub(crate) async fn proxied(&self) -> (Queue<String>, Proxy) {
        let proxy = Proxy::to(self.node().0).await;
        (self.open_at(&format!("redis://127.0.0.1:{}", proxy.port())).await, proxy)
    }

    pub(crate) async fn gated(&self) -> (Queue<String>, Gate) {
        if self.folder.is_some() {
            return (self.open().await, Gate::Lock(self.database()));
        }
        let (queue, proxy) = self.proxied().await;
        (queue, Gate::Proxy(proxy))
    }

    /// Ends a lease now, as if its worker had stalled.
    pub(crate) fn expire_lease(&self, id: &str) {
        let sql = format!("UPDATE jobs SET visible_at = 1 WHERE id = '{id}'");
        let sql = format!("{sql}; {}", self.turn_now(id));
        self.tamper(&sql, "ZADD", self.index_of(id), &["1", id]);
    }

    /// The milliseconds until the store would let another worker claim a job; negative if it would now.
    pub(crate) fn lease_left(&self, id: &str) -> i64 {
        let end: i64 = if self.folder.is_some() {
            let sql = "SELECT visible_at FROM jobs WHERE id = ?";
            self.database().query_row(sql, [id], |row| row.get(0)).unwrap()
        } else {
            self.ask::<f64>("ZSCORE", self.index_of(id), &[id]) as i64
        };
        end - UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
    }

    /// How many claims took the jobs that are now leased.
    pub(crate) fn claims(&self) -> usize {
        if self.folder.is_some() {
            let sql = "SELECT count(DISTINCT token) FROM jobs";
            return self.database().query_row(sql, [], |row| row.get::<_, u32>(0)).unwrap()
                as usize;
        }
        self.ask::<HashSet<String>>("HVALS", "leases", &[]).len()
    }

    /// Gives a job's lease to some other worker, for good.
    pub(crate) fn steal_lease(&self, id: &str) {
        let sql = format!("UPDATE jobs SET token = 7 WHERE id = '{id}'");
        self.tamper(&sql, "HSET", "leases", &[id, "7"]);
        self.set_number(id, "visible_at", "9999999999999");
    }

    pub(crate) fn set_state(&self, id: &str, state: &str) {
        let sql = format!("UPDATE jobs SET state = '{state}' WHERE id = '{id}'");
        self.tamper(&sql, "HSET", "states", &[id, state]);
    }

    /// Writes any text where a job's `lost`, `visible_at` or `position` should be.
    pub(crate) fn set_number(&self, id: &str, column: &str, text: &str) {
        let sql = format!("UPDATE jobs SET {column} = '{text}' WHERE id = '{id}'");
        match column {
            "lost" => self.tamper(&sql, "HSET", "losses", &[id, text]),
            "visible_at" => self.tamper(&sql, "ZADD", "live", &[text, id]),
            _ => self.tamper(&sql, "ZADD", "dead", &[text, id]),
        }
    }

    /// Adds a job that is due, and whose id is the queue's name followed by a byte that is not text.
    pub(crate) fn add_job_with_binary_id(&self) {
        let id = [self.name.as_bytes(), b"\xff"].concat();
        if self.folder.is_some() {
            let sql = "INSERT INTO jobs (queue, id, visible_at, payload) VALUES (?, ?, 1, '')";
            self.database().execute(sql, (&self.name, id)).unwrap();
        } else {
            let mut add = redis::cmd("ZADD");
            add.arg(self.key("live")).arg(1).arg(id).exec(&mut self.node().1).unwrap();
        }
    }

    /// Overwrites the record of why a dead letter was given up.
    pub(crate) fn damage_letter(&self, id: &str) {
        let sql = format!("UPDATE jobs SET attempts = 'some', reason = NULL WHERE id = '{id}'");
        self.tamper(&sql, "HSET", "letters", &[id, "garbage"]);
    }

    /// Changes how long an open breaker waits between two probes that do not overlap.
    pub(crate) fn set_probe_gap(&self, key: &str, millis: u32) {
        if self.folder.is_some() {
            return self.tamper(&format!("UPDATE breakers SET gap = {millis}"), "", "", &[]);
        }
        let (stored, gap) = (self.ask::<String>("HGET", "breakers", &[key]), millis.to_string());
        let mut fields: Vec<_> = stored.split(' ').collect();
        fields[2] = &gap;
        self.ask("HSET", "breakers", &[key, &fields.join(" ")])
    }

    pub(crate) fn set_format(&self, format: &str) {
        self.tamper(&format!("PRAGMA user_version = {format}"), "SET", "format", &[format]);
    }

    pub(crate) fn format(&self) -> u32 {
        match self.folder {
            Some(_) => {
                self.database().query_row("PRAGMA user_version", [], |row| row.get(0)).unwrap()
            }
            None => self.ask("GET", "format", &[]),
        }
    }

    /// The leases that the queue's jobs are on record as having lost.
    pub(crate) fn losses(&self) -> u32 {
        if self.folder.is_some() {
            let sql = "SELECT ifnull(sum(lost), 0) FROM jobs";
            return self.database().query_row(sql, [], |row| row.get(0)).unwrap();
        }
        self.ask::<Vec<u32>>("HVALS", "losses", &[]).iter().sum()
    }

    /// All that is stored of the queue's jobs. It is empty when they have left nothing behind.
    pub(crate) fn contents(&self) -> Vec<String> {
        self.dump("*", "")
    }

    pub(crate) fn contents_but_for_losses(&self) -> Vec<String> {
        let columns = "id, visible_at, token, state, position, attempts, reason, error, payload";
        self.dump(columns, "losses")
    }

    fn dump(&self, columns: &str, left_out: &str) -> Vec<String> {
        if self.folder.is_some() {
            let database = self.database();
            let rows = |sql: &str| -> Vec<String> {
                let mut all = database.prepare(sql).unwrap();
                all.query_map([], |row| Ok(format!("{row:?}")))
                    .unwrap()
                    .map(Result::unwrap)
                    .collect()
            };
            let mut all = rows(&format!("SELECT {columns} FROM jobs"));
            for table in ["keys", "breakers", "pauses"] {
                if database.table_exists(None, table).unwrap() {
                    all.extend(rows(&format!("SELECT * FROM {table}")));
                }
            }
            return all;
        }
        let mut keys: Vec<String> = self.ask("KEYS", "*", &[]);
        keys.sort();
        let names = keys.iter().map(|key| key.split_once("}:").unwrap().1);
        let read = |name| match &*self.ask::<String>("TYPE", name, &[]) {
            "hash" => self.ask("HGETALL", name, &[]),
            "zset" => self.ask("ZRANGE", name, &["0", "-1", "WITHSCORES"]),
            "set" => self.ask("SMEMBERS", name, &[]),
            // The format and the receipts.
            _ => Vec::new(),
        };
        names.filter(|&name| name != left_out).flat_map(read).collect()
    }

    /// The Redis key that has a running job's lease.
    fn index_of(&self, id: &str) -> &'static str {
        if self.folder.is_none() && self.ask("HEXISTS", "keys", &[id]) { "running" } else { "live" }
    }

    /// SQL that gives a job's key a turn, as the end of its lease would have.
    fn turn_now(&self, id: &str) -> String {
        match self.folder.is_some() && self.database().table_exists(None, "keys").unwrap() {
            true => format!(
                "UPDATE keys SET turn_at = 1 WHERE key = (SELECT key FROM jobs WHERE id = '{id}')"
            ),
            false => String::new(),
        }
    }

    fn tamper(&self, sql: &str, command: &str, key: &str, arguments: &[&str]) {
        match self.folder {
            Some(_) => self.database().execute_batch(sql).unwrap(),
            None => self.ask(command, key, arguments),
        }
    }

    fn database(&self) -> rusqlite::Connection {
        let database = rusqlite::Connection::open(self.path()).unwrap();
        database.busy_timeout(PATIENCE).unwrap();
        database
    }

    fn ask<R: FromRedisValue>(&self, command: &str, key: &str, arguments: &[&str]) -> R {
        redis::cmd(command).arg(self.key(key)).arg(arguments).query(&mut self.node().1).unwrap()
    }

    fn key(&self, key: &str) -> String {
        format!("backoff:{{{}}}:{key}", self.name)
    }

    fn node(&self) -> (u16, redis::Connection) {
        let holder = self.url.split_once("://").unwrap().1.split(',').find_map(|node| {
            let client = redis::Client::open(format!("redis://{node}")).unwrap();
            let mut connection = client.get_connection().unwrap();
            redis::cmd("EXISTS").arg(self.key("live")).exec(&mut connection).ok()?;
            Some((node.rsplit_once(':')?.1.parse().ok()?, connection))
        });
        holder.expect("no node holds the queue")
    }
}

impl Gate {
    pub(crate) fn close(&self) {
        match self {
            Self::Lock(database) => database.execute_batch("BEGIN IMMEDIATE").unwrap(),
            Self::Proxy(proxy) => proxy.cut(),
        }
    }

    /// Closes it so that calls get no answer, where they would have been refused.
    pub(crate) fn freeze(&self) {
        match self {
            Self::Lock(_) => self.close(),
            Self::Proxy(proxy) => proxy.silence(),
        }
    }

    /// Waits until a call has failed at the closed gate, and not merely been kept waiting.
    pub(crate) async fn turned_away(&self) {
        match self {
            Self::Lock(database) => {
                let path = database.path().unwrap();
                while !logs().lines().any(|line| line.contains(path) && line.contains("locked")) {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
            Self::Proxy(proxy) => eventually("reconnections", async || proxy.refused() >= 4).await,
        }
    }

    pub(crate) fn open(&self) {
        match self {
            Self::Lock(database) => database.execute_batch("ROLLBACK").unwrap(),
            Self::Proxy(proxy) => proxy.mend(),
        }
    }
}
