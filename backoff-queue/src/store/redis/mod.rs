//! The store for many machines. Each call is one Lua script on keys that share a `{queue}` tag.

mod connections;
mod failure;
mod lookup;
mod servers;
mod subscriber;

use std::sync::{Arc, LazyLock, Weak};
use std::time::Duration;

use backoff_core::__private::consumers::warn;
use connections::Connections;
use redis::{FromRedisValue, RedisError, Script, ScriptInvocation};
pub(super) use servers::Servers;
use uuid::Uuid;

use super::{
    Action, Arrival, Backend, CallNumber, Change, Claimed, Lease, Letters, Quota, Renewal, Row,
    Settlement, Standing, Turn, Wake, Worked, from_millis, millis_ahead, pass_over,
};
use crate::limits::{BATCH_BYTES, CALL_TIMEOUT, CLAIM_BYTES};
use crate::{DeadLetter, Error, ErrorKind, Reason, Stats};

/// The bytes a second that a worker's link is trusted to carry.
const SLOWEST_LINK: usize = 8 << 10;

/// The script in the files `lua/NAME.lua`, after a first line that says when the server may run it.
macro_rules! script {
    ($shebang:literal, $($name:literal),+) => {{
        static SCRIPT: LazyLock<Script> = LazyLock::new(|| {
            Script::new(concat!(
                $shebang,
                "\n",
                include_str!("lua/prelude.lua"),
                $(include_str!(concat!("lua/", $name, ".lua")),)+
            ))
        });
        SCRIPT.prepare_invoke()
    }};
}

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
        // In the order that `lua/prelude.lua` names them.
        let shared = ["format", "live", "jobs", "states", "leases", "losses", "dead", "letters"];
        let names = shared.into_iter().chain([&*self.receipt, "receipt:none"]);
        let keys: Vec<_> = names.map(|name| key(queue, name)).collect();
        script.key(&keys);
        let reply = self.connections.run(&keys[0], |connection| {
            connection.set_read_timeout(Some(patience))?;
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
        let mut script = script!("#!lua", "push");
        script.arg(call.0);
        for Row { id, payload, delay, state } in rows {
            script
                .arg(id)
                .arg(payload)
                .arg(millis_ahead(*delay))
                .arg(state.as_deref().unwrap_or(""));
        }
        let arrival = |digit| match digit {
            b'1' => Arrival::Added,
            b'2' => Arrival::AlreadyDead,
            _ => Arrival::AlreadyLive,
        };
        Ok(self.run::<String>(queue, &mut script)?.bytes().map(arrival).collect())
    }

    fn work(&mut self, queue: &str, turn: &Turn) -> Result<Worked, Error> {
        self.turns.0 += 1;
        // Without `allow-oom` a full server could never drain.
        let mut script = script!("#!lua flags=allow-oom", "tokens", "settle", "claim", "work");
        let Quota { jobs, suspects, idle } = turn.quota;
        script.arg(self.turns).arg(turn.token).arg(millis_ahead(turn.span));
        script.arg((jobs, suspects, idle, CLAIM_BYTES, turn.counts_losses)).arg(&Standing::LOSSES);
        let alike =
            |a: &Settlement, b: &Settlement| a.lease.token == b.lease.token && a.action == b.action;
        for run in turn.settlements.chunk_by(alike) {
            script.arg(run[0].lease.token);
            match &run[0].action {
                Action::Done => script.arg("d"),
                Action::HandBack => script.arg("h"),
                Action::Retry { wait, state } => {
                    script.arg(format!("r{} {state}", millis_ahead(*wait)))
                }
                Action::Bury { attempts, reason, error } => {
                    script.arg(format!("b{attempts} {reason} {error}"))
                }
            };
            script.arg(run.len());
            for settlement in run {
                script.arg(&*settlement.lease.id);
            }
        }

        type Reply = (i64, Option<i64>, bool, Vec<usize>, Texts, Texts, Texts, Vec<(usize, u32)>);
        let bytes = turn.settlements.iter().map(Settlement::bytes).sum();
        let (now, next, blocked, stale, ids, payloads, states, lost): Reply =
            self.run_patiently(queue, &mut script, bytes)?;
        self.turns.1 = self.turns.0;
        let mut states = states.into_iter();
        let claim = |(id, payload): (Vec<u8>, Option<Vec<u8>>)| {
            let (payload, state) = (payload.unwrap_or_default(), states.next().flatten());
            let id = str::from_utf8(&id).map_err(|_| pass_over(&id)).ok()?;
            Some(Claimed { id: id.into(), payload, state, standing: Standing::Trusted })
        };
        let mut claimed: Vec<_> = ids.into_iter().flatten().zip(payloads).map(claim).collect();
        for (index, losses) in lost {
            claimed[index].iter_mut().for_each(|job| job.standing = Standing::after(losses));
        }
        let claimed = claimed.into_iter().flatten().collect();
        let next_in = next.map(|next| from_millis(next.saturating_sub(now)));
        Ok(Worked { stale, claimed, blocked, now: from_millis(now), next_in })
    }

    fn renew(&mut self, queue: &str, renewal: &Renewal) -> Result<Vec<usize>, Error> {
        let mut script = script!("#!lua flags=allow-oom", "tokens", "renew");
        script.arg(millis_ahead(renewal.span));
        for Lease { id, token } in &renewal.leases {
            script.arg(&**id).arg(token);
        }
        self.run_patiently(queue, &mut script, renewal.leases.iter().map(Lease::bytes).sum())
    }

    fn listen(&self, queue: &str, wake: Weak<Wake>) {
        subscriber::spawn(self.servers.clone(), key(queue, "live"), wake);
    }

    fn stats(&mut self, queue: &str) -> Result<Stats, Error> {
        let (live, running, dead): (u64, u64, u64) =
            self.run(queue, &mut script!("#!lua flags=no-writes", "stats"))?;
        Ok(Stats { waiting: live.saturating_sub(running), running, dead })
    }

    fn change(
        &mut self,
        queue: &str,
        call: CallNumber,
        change: Change,
        ids: &[String],
    ) -> Result<u64, Error> {
        let change = match change {
            Change::Cancel => "cancel",
            Change::Redrive => "redrive",
            Change::Purge => "purge",
        };
        self.run(queue, script!("#!lua flags=allow-oom", "change").arg(call.0).arg(change).arg(ids))
    }

    fn dead_letters(&mut self, queue: &str, which: &Letters) -> Result<Vec<DeadLetter>, Error> {
        let mut script = script!("#!lua flags=no-writes", "dead");
        match which {
            Letters::Page { after, limit } => script.arg(after).arg(limit).arg(BATCH_BYTES),
            Letters::One(id) => script.arg(id),
        };
        let (ids, positions, payloads, letters): (Vec<String>, Vec<f64>, Texts, Texts) =
            self.run(queue, &mut script)?;
        let parts = ids.iter().zip(positions).zip(payloads.into_iter().zip(letters));
        let read = parts.map(|((id, position), (payload, letter))| {
            dead_letter(id, position, payload.unwrap_or_default(), letter)
                .ok_or_else(|| DeadLetter::damaged(id))
        });
        read.collect()
    }

    fn oldest_dead(&mut self, queue: &str, limit: usize) -> Result<Vec<String>, Error> {
        self.run(queue, script!("#!lua flags=no-writes", "oldest_dead").arg(limit))
    }
}

/// The reply to `HMGET`.
type Texts = Vec<Option<Vec<u8>>>;

fn dead_letter(
    id: &str,
    score: f64,
    payload: Vec<u8>,
    letter: Option<Vec<u8>>,
) -> Option<DeadLetter> {
    // A cursor that fell short of its letter would give the same page for ever.
    let position = Some(score as u64).filter(|&whole| whole as f64 == score)?;
    let story = || {
        let mut fields = str::from_utf8(letter.as_deref()?).ok()?.splitn(4, ' ');
        let (died_at_ms, attempts) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
        Some((died_at_ms, attempts, Reason::of_dead_letter(fields.next()?)?, fields.next()?.into()))
    };
    let mut letter = DeadLetter::bare(id.into(), payload, position);
    if let Some(story) = story() {
        (letter.died_at_ms, letter.attempts, letter.reason, letter.error) = story;
    }
    Some(letter)
}
