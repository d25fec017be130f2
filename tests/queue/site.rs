//! A fresh queue in one kind of store, and the ways to reach behind it.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, UNIX_EPOCH};

use backoff_queue::Queue;
use backoff_tests::{Database, PATIENCE, Proxy, eventually, logs};
use redis::FromRedisValue;
use tempfile::TempDir;

use crate::harness::finish;

pub(crate) struct Site {
    pub(crate) url: String,
    /// Unique, so it also serves as an id or a policy's name that no other test has.
    pub(crate) name: String,
    folder: Option<TempDir>,
    pub(crate) postgres: Option<Database>,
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

    pub(crate) fn postgres() -> Self {
        let database = Database::create();
        Self { url: database.url(), postgres: Some(database), ..Self::new(String::new(), None) }
    }

    pub(crate) fn pgbouncer() -> Self {
        let (site, pooler) =
            (Self::postgres(), std::env::var("PGBOUNCER_URL").expect("PGBOUNCER_URL"));
        Self {
            url: format!(
                "{}/{}",
                pooler.rsplit_once('/').unwrap().0,
                site.postgres.as_ref().unwrap().name()
            ),
            ..site
        }
    }

    fn new(url: String, folder: Option<TempDir>) -> Self {
        static MADE: AtomicU32 = AtomicU32::new(0);
        logs();
        let time = UNIX_EPOCH.elapsed().unwrap().as_micros();
        Self {
            url,
            name: format!("q{time:x}_{}_", MADE.fetch_add(1, Relaxed)),
            folder,
            postgres: None,
        }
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

    /// The queue, by way of a proxy to the server that holds it.
    pub(crate) async fn proxied(&self) -> (Queue<String>, Proxy) {
        let port = || self.url.rsplit([':', '/']).nth(1).unwrap().parse().unwrap();
        let proxy = Proxy::to(if self.postgres.is_some() { port() } else { self.node().0 }).await;
        (self.open_at(&self.url_through(&proxy)).await, proxy)
    }

    pub(crate) fn url_through(&self, proxy: &Proxy) -> String {
        let redis = || format!("redis://127.0.0.1:{}", proxy.port());
        self.postgres.as_ref().map_or_else(redis, |database| database.url_at(proxy.port()))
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
        self.tamper(&self.lease_update(id, 1000, "token"), "ZADD", "running", &["XX", "1", id]);
    }

    /// The SQL that changes a job's lease, if it has one.
    fn lease_update(&self, id: &str, end: i64, token: &str) -> String {
        if self.postgres.is_none() {
            return format!(
                "UPDATE jobs SET lease_end = {end}, token = {token} WHERE id = '{id}' AND lease_end IS NOT NULL"
            );
        }
        format!(
            "WITH old AS (DELETE FROM leases WHERE '{id}' = ANY (ids) RETURNING *)
             INSERT INTO leases SELECT random() * 1e18, pg_current_xact_id(), CASE id WHEN '{id}' THEN {end} ELSE lease_end END,
                 queue, ARRAY[id], ARRAY[key], ARRAY[CASE id WHEN '{id}' THEN {token} ELSE token END], ARRAY[due]
             FROM old, unnest(ids, keys, tokens, dues) AS job (id, key, token, due)"
        )
    }

    /// A table with the `id`, `token` and `lease_end` of each leased job.
    fn leases(&self) -> &str {
        match self.postgres {
            Some(_) => "leases, unnest(ids, tokens) AS job (id, token)",
            None => "jobs",
        }
    }

    /// The milliseconds until the store would let another worker claim a job; negative if it would now.
    pub(crate) fn lease_left(&self, id: &str) -> i64 {
        let sql = format!("SELECT max(lease_end) / 1000 FROM {} WHERE id = '{id}'", self.leases());
        let in_redis = || self.ask::<Option<f64>>("ZSCORE", "running", &[id]).unwrap_or(0.0) as i64;
        let end = self.number(&sql).unwrap_or_else(in_redis);
        end - UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
    }

    /// How many claims took the jobs that are now leased.
    pub(crate) fn claims(&self) -> usize {
        let in_redis = || self.ask::<HashSet<String>>("HVALS", "leases", &[]).len();
        self.number(&format!("SELECT count(DISTINCT token) FROM {}", self.leases()))
            .map_or_else(in_redis, |claims| claims as usize)
    }

    /// Gives a job's lease to some other worker, for good.
    pub(crate) fn steal_lease(&self, id: &str) {
        const END: i64 = 4_000_000_000_000_000;
        self.tamper(&self.lease_update(id, END, "7"), "HSET", "leases", &[id, "7"]);
        if !self.has_tables() {
            self.set_number(id, "lease_end", &END.to_string());
        }
    }

    pub(crate) fn set_state(&self, id: &str, state: &str) {
        let sql = format!("UPDATE jobs SET state = '{state}' WHERE id = '{id}'");
        self.tamper(&sql, "HSET", "states", &[id, state]);
    }

    /// Writes any text where a job's `lost`, `due_at`, `lease_end` or `position` should be.
    pub(crate) fn set_number(&self, id: &str, column: &str, text: &str) {
        let sql = format!("UPDATE jobs SET {column} = '{text}' WHERE id = '{id}'");
        match column {
            "lost" => self.tamper(&sql, "HSET", "losses", &[id, text]),
            "due_at" => self.tamper(&sql, "ZADD", "live", &[text, id]),
            "lease_end" => self.tamper(&sql, "ZADD", "running", &[text, id]),
            _ => self.tamper(&sql, "ZADD", "dead", &[text, id]),
        }
    }

    /// Adds a job that is due, and whose id is the queue's name followed by a byte that is not text.
    pub(crate) fn add_job_with_binary_id(&self) {
        let id = [self.name.as_bytes(), b"\xff"].concat();
        if self.folder.is_some() {
            let sql = "INSERT INTO jobs (queue, id, due_at, payload) VALUES (?, ?, 1, '')";
            self.database().execute(sql, (&self.name, id)).unwrap();
        } else {
            let mut add = redis::cmd("ZADD");
            add.arg(self.key("live")).arg(1).arg(id).exec(&mut self.node().1).unwrap();
        }
    }

    /// Overwrites the record of why a dead letter was given up.
    pub(crate) fn damage_letter(&self, id: &str) {
        let sql = format!("UPDATE jobs SET attempts = -1, reason = NULL WHERE id = '{id}'");
        self.tamper(&sql, "HSET", "letters", &[id, "garbage"]);
    }

    /// Changes how long an open breaker waits between two probes that do not overlap.
    pub(crate) fn set_probe_gap(&self, key: &str, millis: u32) {
        if self.has_tables() {
            let now = UNIX_EPOCH.elapsed().unwrap().as_micros();
            let sql = format!(
                "UPDATE keys SET gap = {millis}000, slowed_gap = {millis}000, turn_at = {now} WHERE gap IS NOT NULL"
            );
            return self.tamper(&sql, "", "", &[]);
        }
        let script = "local memory = cmsgpack.unpack(redis.call('HGET', KEYS[1], ARGV[1]))
            memory.gap, memory.slowed_gap = ARGV[2] * 1000, ARGV[2] * 1000
            redis.call('HSET', KEYS[1], ARGV[1], cmsgpack.pack(memory))
            redis.call('ZADD', KEYS[2], 1, ARGV[1])";
        let keys = ["memories", "turns"].map(|name| self.key(name));
        redis::cmd("EVAL")
            .arg(script)
            .arg(2)
            .arg(&keys)
            .arg((key, millis))
            .exec(&mut self.node().1)
            .unwrap();
    }

    /// The [contents](Self::contents) of a queue with no jobs, once its keys have been idle for long enough to be forgotten.
    pub(crate) async fn contents_in_an_hour(&self) -> Vec<String> {
        let (sql, reviews) =
            ("UPDATE keys SET review_at = 1 WHERE review_at IS NOT NULL", self.key("reviews"));
        self.tamper(sql, "ZUNIONSTORE", "reviews", &["1", &reviews, "WEIGHTS", "0"]);
        finish(&self.open().await).await;
        self.contents()
    }

    pub(crate) fn set_format(&self, format: &str) {
        let sql = if self.postgres.is_some() {
            "UPDATE format SET format"
        } else {
            "PRAGMA user_version"
        };
        self.tamper(&format!("{sql} = {format}"), "SET", "format", &[format]);
    }

    pub(crate) fn format(&self) -> u32 {
        let sql = if self.postgres.is_some() { "TABLE format" } else { "PRAGMA user_version" };
        self.number(sql).unwrap_or_else(|| self.ask("GET", "format", &[])) as u32
    }

    /// The leases that the queue's jobs are on record as having lost.
    pub(crate) fn losses(&self) -> u32 {
        let in_redis = || self.ask::<Vec<i64>>("HVALS", "losses", &[]).iter().sum();
        self.number("SELECT sum(lost) FROM jobs").unwrap_or_else(in_redis) as u32
    }

    /// All that is stored of the queue's jobs. It is empty when they have left nothing behind.
    pub(crate) fn contents(&self) -> Vec<String> {
        self.dump("*", "")
    }

    pub(crate) fn contents_but_for_losses(&self) -> Vec<String> {
        let lease = match self.postgres {
            Some(_) => {
                "coalesce((SELECT tokens[array_position(ids, id)] FROM leases WHERE id = ANY (ids)), token)"
            }
            None => "lease_end, token",
        };
        self.dump(
            &format!("id, due_at, {lease}, state, position, attempts, reason, error, payload"),
            "losses",
        )
    }

    fn dump(&self, columns: &str, left_out: &str) -> Vec<String> {
        if let Some(database) = &self.postgres {
            let all = format!(
                "SELECT {columns} FROM jobs ORDER BY id; SELECT ids, lease_end FROM leases; TABLE keys; TABLE inbox"
            );
            return database
                .ask(&format!("SET search_path = backoff; SET bytea_output = escape; {all}"));
        }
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
            all.extend(rows("SELECT * FROM keys"));
            return all;
        }
        let mut keys: Vec<String> = self.ask("KEYS", "*", &[]);
        keys.sort();
        let names = keys.iter().map(|key| key.split_once("}:").unwrap().1);
        let read = |name| -> Vec<Vec<u8>> {
            match &*self.ask::<String>("TYPE", name, &[]) {
                "hash" => self.ask("HGETALL", name, &[]),
                "zset" => self.ask("ZRANGE", name, &["0", "-1", "WITHSCORES"]),
                "set" => self.ask("SMEMBERS", name, &[]),
                // The format and the queue's pauses.
                _ => Vec::new(),
            }
        };
        let names = names.filter(|&name| name != left_out && !name.starts_with("receipt"));
        names.flat_map(read).map(|bytes| String::from_utf8_lossy(&bytes).into()).collect()
    }

    fn has_tables(&self) -> bool {
        self.folder.is_some() || self.postgres.is_some()
    }

    /// The answer to a query, with 0 for NULL, if the store has tables.
    fn number(&self, sql: &str) -> Option<i64> {
        match (&self.postgres, &self.folder) {
            (Some(database), _) => Some(
                database.ask(&format!("SET search_path = backoff; {sql}"))[0].parse().unwrap_or(0),
            ),
            (_, Some(_)) => Some(
                self.database()
                    .query_row(sql, [], |row| row.get::<_, Option<_>>(0))
                    .unwrap()
                    .unwrap_or(0),
            ),
            _ => None,
        }
    }

    fn tamper(&self, sql: &str, command: &str, key: &str, arguments: &[&str]) {
        let lock = format!("SELECT pg_advisory_xact_lock(1651205745, hashtext('{}'))", self.name);
        match (&self.postgres, &self.folder) {
            (Some(database), _) => {
                drop(database.ask(&format!("SET search_path = backoff; {lock}; {sql}")))
            }
            (_, Some(_)) => self.database().execute_batch(sql).unwrap(),
            _ => self.ask(command, key, arguments),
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
