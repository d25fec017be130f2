//! The store for many machines. Each call is one Lua script on keys that share a `{queue}` tag.

/// The script in the files `lua/NAME.lua`, after a first line that says when the server may run it.
macro_rules! script {
    ($shebang:literal, $($name:literal),+) => {{
        static SCRIPT: std::sync::LazyLock<redis::Script> = std::sync::LazyLock::new(|| {
            redis::Script::new(concat!(
                $shebang,
                "\n",
                include_str!("lua/prelude.lua"),
                $(include_str!(concat!("lua/", $name, ".lua")),)+
            ))
        });
        SCRIPT.prepare_invoke()
    }};
}

mod census;
mod connection;
mod connections;
mod counts;
mod failure;
mod lookup;
mod reading;
mod servers;
mod subscriber;
mod turn;

use std::sync::{Arc, Weak};
use std::time::Duration;

use backoff_core::__private::consumers::warn;
use connections::Connections;
use redis::{FromRedisValue, RedisError, ScriptInvocation};
pub(super) use servers::Servers;
use uuid::Uuid;

use super::{
    Arrival, Backend, CallNumber, Detail, End, Found, Lease, Letters, Renewal, Row, Search,
    StoredJob, Switch, Target, Turn, Wake, Worked, millis_ahead,
};
use crate::limits::{BATCH_BYTES, CALL_TIMEOUT};
use crate::{Change, DeadLetter, Error, ErrorKind, KeyStats, Stats};

/// What follows `backoff:{QUEUE}:`, in the order that `lua/prelude.lua` names them.
const KEYS: [&str; 20] = [
    "format", "jobs", "states", "leases", "losses", "dead", "letters", "live", "keys", "keyed",
    "lines", "running", "slots", "turns", "full", "breakers", "open", "paused", "failures", "done",
];
/// The bytes a second that a worker's link is trusted to carry.
const SLOWEST_LINK: usize = 8 << 10;

pub(super) struct Redis {
    servers: Arc<Servers>,
    connections: Connections,
    /// The name of this client's receipt, which it has one of in each queue.
    receipt: String,
    /// The number of the last turn that was sent, and of the last whose reply arrived.
    turns: (u64, u64),
    has_checked_settings: bool,
}

impl Redis {
    pub(super) fn new(servers: &Arc<Servers>) -> Self {
        Self {
            servers: servers.clone(),
            connections: Connections::new(servers.clone()),
            receipt: format!("receipt:{}", Uuid::new_v4().simple()),
            turns: (0, 0),
            has_checked_settings: false,
        }
    }

    fn run<R: FromRedisValue>(
        &mut self,
        queue: &str,
        script: &mut ScriptInvocation<'_>,
    ) -> Result<R, Error> {
        self.run_patiently(queue, script, 0)
    }

    /// Waits longer for the reply, by the time that `bytes` take to send. The system takes those at
    /// once, so on a slow link they are still crossing while the reply is awaited. A worker that
    /// gave up then would send the same again, for ever.
    fn run_patiently<R: FromRedisValue>(
        &mut self,
        queue: &str,
        script: &mut ScriptInvocation<'_>,
        bytes: usize,
    ) -> Result<R, Error> {
        let patience = CALL_TIMEOUT + Duration::from_secs((bytes / SLOWEST_LINK) as u64);
        let names = KEYS.into_iter().chain([&*self.receipt, "receipt:none"]);
        let keys: Vec<_> = names.map(|name| key(queue, name)).collect();
        script.key(&keys);
        let reply = self.connections.run(&keys[0], |connection| {
            connection.limit_reads(patience)?;
            script.invoke(connection)
        });
        reply.map_err(|error| self.explain(&error))
    }

    fn explain(&self, error: &RedisError) -> Error {
        failure::explain(error).at(format_args!("{:?}", self.servers))
    }
}

fn key(queue: &str, name: &str) -> String {
    ["backoff:{", queue, "}:", name].concat()
}

fn garbled() -> Error {
    Error::new(ErrorKind::Other, "the server's list of jobs is garbled")
}

impl Backend for Redis {
    fn reach(&mut self) -> Result<(), Error> {
        self.connections.reach().map_err(|error| self.explain(&error))
    }

    fn check(&mut self, queue: &str) -> Result<(), Error> {
        // With no flags this runs on an old server too, which can then be told what it lacks.
        let info: String = self.run(queue, &mut script!("", "check"))?;
        let field = |name| info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        let servers = &self.servers;
        if let Some(version) = field("redis_version")
            && version.split('.').next().and_then(|major| major.parse().ok()) < Some(7u32)
        {
            let message =
                format!("{servers:?} is version {version}, and the queue needs 7 or later");
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        if std::mem::replace(&mut self.has_checked_settings, true) {
            return Ok(());
        }
        if let Some(policy) = field("maxmemory_policy").filter(|it| it.starts_with("allkeys")) {
            warn(&format_args!(
                "{servers:?} has `maxmemory-policy {policy}`, which deletes jobs when it is full; \
                 set `noeviction`"
            ));
        }
        if field("aof_enabled") == Some("0") {
            warn(&format_args!(
                "{servers:?} has `appendonly no`, so a restart loses every job since its last snapshot"
            ));
        }
        Ok(())
    }

    fn push(&mut self, queue: &str, call: CallNumber, rows: &[Row]) -> Result<Vec<Arrival>, Error> {
        let mut script = script!("#!lua", "padding", "lines", "push");
        script.arg(call.0).arg(rows.iter().any(|row| row.key.is_some()));
        for run in rows.chunk_by(|a, b| (a.delay, &a.state, &a.key) == (b.delay, &b.state, &b.key))
        {
            let Row { delay, state, key, .. } = &run[0];
            script.arg(millis_ahead(*delay)).arg(state.as_deref().unwrap_or(""));
            script.arg(key.as_deref().unwrap_or("")).arg(run.len());
            for row in run {
                script.arg(&row.id).arg(&row.payload);
            }
        }
        let arrival = |digit| match digit {
            b'1' => Arrival::Added,
            b'2' => Arrival::AlreadyDead,
            _ => Arrival::Duplicate,
        };
        Ok(self.run::<String>(queue, &mut script)?.bytes().map(arrival).collect())
    }

    fn work(&mut self, queue: &str, turn: &Turn) -> Result<Worked, Error> {
        self.turns.0 += 1;
        // Without `allow-oom` a full server could never drain.
        let mut script = script!(
            "#!lua flags=allow-oom",
            "padding",
            "lines",
            "breakers",
            "settle",
            "choose",
            "claim",
            "work"
        );
        let bytes = turn::encode(turn, script.arg(self.turns));
        let reply = self.run_patiently(queue, &mut script, bytes)?;
        let worked = turn::decode(reply).ok_or_else(garbled)?;
        self.turns.1 = self.turns.0;
        Ok(worked)
    }

    fn renew(&mut self, queue: &str, renewal: &Renewal) -> Result<Vec<usize>, Error> {
        let mut script = script!("#!lua flags=allow-oom", "padding", "lines", "renew");
        script.arg(millis_ahead(renewal.span));
        for Lease { id, token } in &renewal.leases {
            script.arg(&**id).arg(token);
        }
        self.run_patiently(queue, &mut script, renewal.leases.iter().map(Lease::bytes).sum())
    }

    fn listen(&self, queue: &str, wake: Weak<Wake>) {
        subscriber::spawn(
            self.servers.clone(),
            ["live", "format"].map(|name| key(queue, name)),
            wake,
        );
    }

    fn queues(&mut self) -> Result<Vec<String>, Error> {
        census::queues(&self.servers).map_err(|error| self.explain(&error))
    }

    fn stats(&mut self, queue: &str) -> Result<Stats, Error> {
        counts::stats(self, queue)
    }

    fn notable_keys(&mut self, queue: &str, limit: usize) -> Result<Vec<String>, Error> {
        counts::notable_keys(self, queue, limit)
    }

    fn key_stats(&mut self, queue: &str, keys: &[String]) -> Result<Vec<KeyStats>, Error> {
        counts::key_stats(self, queue, keys)
    }

    fn change(
        &mut self,
        queue: &str,
        call: CallNumber,
        change: Change,
        targets: &[Target],
    ) -> Result<u64, Error> {
        let change = match change {
            Change::RunNow => "run-now",
            Change::Cancel => "cancel",
            Change::Redrive => "redrive",
            Change::Purge => "purge",
        };
        let mut script = script!("#!lua flags=allow-oom", "padding", "lines", "change");
        script.arg(call.0).arg(change);
        for Target { id, wait } in targets {
            script.arg(id).arg(millis_ahead(*wait));
        }
        self.run(queue, &mut script)
    }

    fn switch(
        &mut self,
        queue: &str,
        call: CallNumber,
        switch: Switch,
        key: Option<&str>,
    ) -> Result<(), Error> {
        let switch = match switch {
            Switch::Pause => "pause",
            Switch::Resume => "resume",
        };
        let mut script = script!("#!lua flags=allow-oom", "padding", "lines", "pause");
        self.run(queue, script.arg(call.0).arg(switch).arg(key.unwrap_or("")))
    }

    fn upgrade(&mut self, queue: Option<&str>, call: CallNumber) -> Result<bool, Error> {
        let queues = match queue {
            Some(queue) => vec![queue.to_owned()],
            None => self.queues()?,
        };
        queues.iter().try_fold(false, |any, queue| {
            Ok(self.run(queue, script!("#!lua flags=allow-oom", "upgrade").arg(call.0))? || any)
        })
    }

    fn places(&mut self, queue: &str, search: &Search) -> Result<Found, Error> {
        let Search { state, key, after, size } = search;
        let mut script = script!("#!lua flags=no-writes", "padding", "lines", "places");
        script.arg(state.as_str()).arg(key.as_deref().unwrap_or(""));
        self.run(queue, script.arg(after.at).arg(&after.id).arg(size)).map(reading::places)
    }

    fn jobs(
        &mut self,
        queue: &str,
        ids: &[String],
        detail: Detail,
    ) -> Result<Vec<Option<StoredJob>>, Error> {
        let mut script = script!("#!lua flags=no-writes", "jobs");
        let (now, lists): (u64, Vec<u8>) =
            self.run(queue, script.arg(detail == Detail::Whole).arg(ids))?;
        reading::jobs(ids.len(), now, &lists).ok_or_else(garbled)
    }

    fn dead_letters(&mut self, queue: &str, which: &Letters) -> Result<Vec<DeadLetter>, Error> {
        let mut script = script!("#!lua flags=no-writes", "dead");
        match which {
            Letters::Page { after, limit } => script.arg(after).arg(limit).arg(BATCH_BYTES),
            Letters::One(id) => script.arg(id),
        };
        reading::dead_letters(self.run(queue, &mut script)?)
    }

    fn pushed_at(&mut self, queue: &str, ids: &[String]) -> Result<Vec<Option<u64>>, Error> {
        let mut times = Vec::new();
        while times.len() < ids.len() {
            let mut script = script!("#!lua flags=no-writes", "pushed_at");
            times.extend(self.run::<Vec<Option<u64>>>(
                queue,
                script.arg(BATCH_BYTES).arg(&ids[times.len()..]),
            )?);
        }
        Ok(times)
    }

    fn dead_ids(
        &mut self,
        queue: &str,
        from: End,
        limit: usize,
    ) -> Result<Vec<(String, f64)>, Error> {
        let mut script = script!("#!lua flags=no-writes", "dead_ids");
        self.run(queue, script.arg(matches!(from, End::Newest)).arg(limit))
    }
}
