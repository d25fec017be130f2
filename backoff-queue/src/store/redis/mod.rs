//! The store for many machines. Each call is one Lua script on keys that share a `{queue}` tag.

/// The script in the files `lua/NAME.lua`, after a first line that says when the server may run it.
macro_rules! script {
    ($shebang:literal, $($name:literal),+) => {{
        static SCRIPT: std::sync::LazyLock<redis::Script> = std::sync::LazyLock::new(|| {
            let body = concat!(include_str!("lua/prelude.lua"), $(include_str!(concat!("lua/", $name, ".lua")),)+);
            redis::Script::new(&[$shebang, "\n", $crate::store::redis::CLOCK, body].concat())
        });
        SCRIPT.prepare_invoke()
    }};
}

/// One that only reads.
macro_rules! query {
    ($($name:literal),+) => { script!("#!lua flags=no-writes", "format", $($name),+) };
}

/// One that moves jobs. Without `allow-oom` a full server could never drain.
macro_rules! update {
    ($($name:literal),+) => { update!(@ "#!lua flags=allow-oom", $($name),+) };
    (@ $shebang:literal, $($name:literal),+) => {
        script!($shebang, "format", "writing", "padding", "lines", "moving", $($name),+)
    };
}

mod census;
mod connection;
mod connections;
mod counts;
mod failure;
mod lookup;
mod reading;
mod servers;
mod settings;
mod stream;
mod subscriber;
mod turn;

use std::sync::{Arc, Weak};
use std::time::Duration;

use connections::Connections;
use redis::{FromRedisValue, RedisError, ScriptInvocation};
pub(super) use servers::Servers;
use settings::Settings;
pub(crate) use stream::{Entry, Member, Pending, Position};
use uuid::Uuid;

use super::{
    Arrival, Backend, CallNumber, Detail, FORMAT, Fate, Lease, Place, RECEIPT_MARGIN, Read,
    Renewal, Row, Search, Switch, Target, Turn, WORKERS_PATIENCE, Wake, Worked, ahead, micros,
};
use crate::limits::{BATCH_BYTES, CALL_TIMEOUT};
use crate::{Change, Error, ErrorKind, KeyStats, Stats};

#[cfg(not(test))]
const CLOCK: &str = include_str!("lua/clock.lua");
/// The tests that hold the scripts to the engine set the time.
#[cfg(test)]
const CLOCK: &str = "local now = tonumber(redis.call('GET', KEYS[1] .. ':clock'))\n";

/// What follows `backoff:{QUEUE}:`, in the order that `lua/prelude.lua` names them.
const KEYS: &str = "format pause jobs states leases losses dead letters failures done live keys keyed lines running \
    slots turns full spaced memories reviews open slowed paused orders sequences behind stuck receipts receipt_ends upgrade breakers";
/// The bytes a second that a worker's link is trusted to carry.
const SLOWEST_LINK: usize = 8 << 10;

pub(super) struct Redis {
    servers: Arc<Servers>,
    connections: Connections,
    /// What this client's receipt is kept under, in each queue.
    name: String,
    /// The last queue that was used, and its keys.
    keys: (String, Vec<String>),
    /// Whether the server has been found fit to push to.
    is_trusted: bool,
}

impl Redis {
    pub(super) fn new(servers: &Arc<Servers>) -> Self {
        Self {
            servers: servers.clone(),
            connections: Connections::new(servers.clone()),
            name: Uuid::new_v4().simple().to_string(),
            keys: Default::default(),
            is_trusted: !servers.must_be_durable,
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
        if self.keys.0 != queue {
            self.keys = (queue.into(), KEYS.split(' ').map(|name| key(queue, name)).collect());
        }
        script.key(&self.keys.1);
        let reply = self.connections.run(&self.keys.1[0], |connection| {
            connection.limit_reads(patience)?;
            script.invoke(connection)
        });
        reply.map_err(|error| self.explain(&error))
    }

    /// The first arguments of a script that writes.
    fn envelope(&self, CallNumber { number, patience }: CallNumber) -> (&str, u64, i64) {
        (&self.name, number, micros(patience.saturating_add(RECEIPT_MARGIN)))
    }

    /// The queue's format, if it has one, and the server's settings.
    fn inspect(&mut self, queue: &str) -> Result<(Option<String>, Settings), Error> {
        // With no flags this runs on an old server too, which can then be told what it lacks.
        let (format, info) = self.run(queue, &mut script!("", "check"))?;
        Ok((format, Settings(info)))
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

/// Reads a digit for each job, which is its index in `variants`.
fn from_digits<T: Copy>(digits: &str, variants: &[T]) -> Result<Vec<T>, Error> {
    let read = |digit: char| variants.get(digit.to_digit(10)? as usize).copied();
    digits
        .chars()
        .map(read)
        .collect::<Option<Vec<T>>>()
        .filter(|all| !all.is_empty())
        .ok_or_else(garbled)
}

impl Backend for Redis {
    fn reach(&mut self) -> Result<(), Error> {
        self.connections.reach().map_err(|error| self.explain(&error))
    }

    fn exists(&mut self) -> Result<bool, Error> {
        self.reach().map(|()| true)
    }

    fn create(&mut self, queue: &str) -> Result<(), Error> {
        self.run(queue, &mut script!("#!lua flags=allow-oom", "create"))
    }

    fn check(&mut self, queue: &str) -> Result<(), Error> {
        let (format, settings) = self.inspect(queue)?;
        settings.check_version(&self.servers)?;
        // An upgrade stops the old producers. If the new ones would be refused, it is left to the first call that needs it.
        let would_refuse = !self.is_trusted && settings.check_durability(&self.servers).is_err();
        match format.filter(|format| *format != FORMAT.to_string()) {
            Some(older) if would_refuse && ["1", "2"].contains(&&*older) => Ok(()),
            Some(other) => {
                Err(failure::other_format(&other).at(format_args!("{:?}", self.servers)))
            }
            None => Ok(()),
        }
    }

    fn push(&mut self, queue: &str, call: CallNumber, rows: &[Row]) -> Result<Vec<Arrival>, Error> {
        if !self.is_trusted {
            self.inspect(queue)?.1.check_durability(&self.servers)?;
            self.is_trusted = true;
        }
        let mut script = update!(@ "#!lua", "order", "push");
        script.arg(self.envelope(call));
        let alike = |a: &Row, b: &Row| {
            (a.delay, &a.state, &a.key, &a.ordered_by) == (b.delay, &b.state, &b.key, &b.ordered_by)
        };
        for run in rows.chunk_by(alike) {
            let Row { delay, state, key, ordered_by, .. } = &run[0];
            script
                .arg(ahead(*delay))
                .arg(&[state, key, ordered_by].map(|text| text.as_deref().unwrap_or("")))
                .arg(run.len());
            for row in run {
                script.arg(&row.id).arg(&row.payload);
            }
        }
        let digits: String = self.run(queue, &mut script)?;
        from_digits(
            &digits,
            &[Arrival::Added, Arrival::Duplicate, Arrival::Revived, Arrival::Clash],
        )
    }

    fn work(&mut self, queue: &str, turn: &Turn) -> Result<Worked, Error> {
        let mut script = update!("order", "losses", "settle", "admit", "claim", "turn");
        script.arg(self.envelope(CallNumber { number: turn.number, patience: WORKERS_PATIENCE }));
        let bytes = turn::encode(turn, &mut script);
        turn::decode(self.run_patiently(queue, &mut script, bytes)?).ok_or_else(garbled)
    }

    fn renew(&mut self, queue: &str, renewal: &Renewal) -> Result<Vec<usize>, Error> {
        let mut script = update!("losses", "renew");
        script.arg(("", 0, 0)).arg(ahead(renewal.span));
        for Lease { id, token } in &renewal.leases {
            script.arg(&**id).arg(token);
        }
        self.run_patiently(queue, &mut script, renewal.leases.iter().map(Lease::bytes).sum())
    }

    fn listen(&mut self, queue: &str, wake: Weak<Wake>) {
        subscriber::spawn(self.servers.clone(), key(queue, "live"), wake);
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

    fn lines(&mut self, queue: &str, after: &str) -> Result<Vec<(String, u64)>, Error> {
        counts::lines(self, queue, after)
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
    ) -> Result<Vec<Fate>, Error> {
        let change = match change {
            Change::RunNow => "run-now",
            Change::Cancel => "cancel",
            Change::Redrive => "redrive",
            Change::Purge => "purge",
        };
        let mut script = update!("order", "change");
        script.arg(self.envelope(call)).arg(change).arg(BATCH_BYTES);
        for Target { id, wait, seen_at } in targets {
            script
                .arg(id)
                .arg(ahead(*wait))
                .arg(seen_at.map(|at| at.to_string()).unwrap_or_default());
        }
        let digits: String = self.run(queue, &mut script)?;
        from_digits(
            &digits,
            &[Fate::Changed, Fate::Gone, Fate::Running, Fate::Moved, Fate::Replaced],
        )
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
        let mut script = update!("pause");
        script.arg(self.envelope(call)).arg(switch).arg(key.unwrap_or(""));
        self.run(queue, &mut script)
    }

    fn upgrade(&mut self, queue: Option<&str>) -> Result<bool, Error> {
        let (queues, mut was_older) =
            (queue.map_or_else(|| self.queues(), |queue| Ok(vec![queue.into()]))?, false);
        for queue in queues {
            let step = || {
                let mut script = script!(
                    "#!lua flags=allow-oom",
                    "writing",
                    "padding",
                    "lines",
                    "moving",
                    "upgrade"
                );
                script.arg(("", 0, 0));
                script
            };
            while self.run(&queue, &mut step())? {
                was_older = true;
            }
        }
        Ok(was_older)
    }

    fn places(&mut self, queue: &str, search: &Search) -> Result<Vec<Place>, Error> {
        let Search { state, key, after, size } = search;
        let mut script = query!("places");
        script.arg(state.as_str()).arg(key.as_deref().unwrap_or(""));
        self.run(queue, script.arg(after.at).arg(&after.id).arg(size)).map(reading::places)
    }

    fn jobs(&mut self, queue: &str, ids: &[String], detail: Detail) -> Result<Read, Error> {
        let room = if detail == Detail::Whole { BATCH_BYTES.to_string() } else { String::new() };
        let (now, count, lists): (i64, usize, Vec<u8>) =
            self.run(queue, query!("padding", "lines", "jobs").arg(room).arg(ids))?;
        Ok(Read { jobs: reading::jobs(count, now, &lists).ok_or_else(garbled)?, now })
    }
}
