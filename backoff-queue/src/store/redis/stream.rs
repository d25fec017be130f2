//! One member of a Redis Stream's group.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use redis::{Cmd, FromRedisValue, RedisError, Script, ScriptInvocation, Value, cmd};
use uuid::Uuid;

use super::connections::Connections;
use super::{Servers, failure};
use crate::limits::{BATCH, BATCH_BYTES, LONGEST_LEASE};
use crate::{Error, ErrorKind};

/// The script in `lua/stream_NAME.lua`. Without `allow-oom`, a full server could never be read.
macro_rules! stream_script {
    ($name:literal) => {{
        static SCRIPT: LazyLock<Script> = LazyLock::new(|| {
            Script::new(concat!(
                "#!lua flags=allow-oom\n",
                include_str!(concat!("lua/stream_", $name, ".lua"))
            ))
        });
        &SCRIPT
    }};
}

/// A member holds three batches at most: one that is stored, one that is being stored, and the next.
const MOST_PENDING: usize = 3 * BATCH;

pub(crate) struct Member {
    servers: Arc<Servers>,
    connections: Connections,
    stream: String,
    group: String,
    name: String,
}

pub(crate) struct Entry {
    pub(crate) id: String,
    /// Names and values by turns.
    pub(crate) fields: Vec<Vec<u8>>,
}

/// What the group had been given, and had not acknowledged.
pub(crate) struct Pending {
    /// A page of those that this member now holds, in order, and whether another page follows.
    pub(crate) entries: Vec<Entry>,
    pub(crate) has_more: bool,
    /// How many it does not hold.
    pub(crate) others: u64,
    /// How many that it would hold have been trimmed or deleted.
    pub(crate) trimmed: u64,
}

/// Where the group stands in the stream.
pub(crate) struct Position {
    last_delivered: String,
    pub(crate) has_unread: bool,
    /// How many entries have been trimmed before the group was given them, since any member last asked.
    pub(crate) missed: u64,
}

impl Member {
    pub(crate) fn new(servers: Arc<Servers>, stream: &str, group: &str) -> Self {
        Self {
            connections: Connections::new(servers.clone()),
            servers,
            stream: stream.into(),
            group: group.into(),
            name: format!("backoff-{}", Uuid::new_v4().simple()),
        }
    }

    /// Acknowledges these entries, and makes the group if need be. `None` means that there is no stream.
    pub(crate) fn acknowledge(&mut self, ids: &[String]) -> Result<Option<Position>, Error> {
        let mut script = stream_script!("position").key(&self.stream);
        script.arg((&self.group, &self.name, ids));
        let reply: Option<_> = self.invoke(&script)?;
        Ok(reply.map(|(last_delivered, has_unread, missed)| Position {
            last_delivered,
            has_unread,
            missed,
        }))
    }

    /// Takes up its own pending entries, and those that have been left for a `lease`. If the feed
    /// `is_ordered`, it takes none past one that another member holds. The page begins `after` that id.
    pub(crate) fn take_pending(
        &mut self,
        lease: Duration,
        is_ordered: bool,
        after: Option<&str>,
    ) -> Result<Pending, Error> {
        let mut script = stream_script!("pending").key(&self.stream);
        script.arg((&self.group, &self.name, lease.as_millis() as u64, is_ordered, MOST_PENDING));
        script.arg((after.map_or("-".into(), |id| format!("({id}")), BATCH_BYTES));
        let (others, trimmed, list, has_more) = self.invoke(&script)?;
        Ok(Pending { entries: entries(list)?, has_more, others, trimmed })
    }

    /// Up to `count` entries that the group has not been given.
    pub(crate) fn read(&mut self, count: usize) -> Result<Vec<Entry>, Error> {
        let mut read = cmd("XREADGROUP");
        read.arg(("GROUP", &self.group, &self.name, "COUNT", count, "STREAMS", &self.stream, ">"));
        let stream = items(self.query(&read)?)?.pop().map(items).transpose()?;
        entries(stream.and_then(|mut stream| stream.pop()).unwrap_or(Value::Nil))
    }

    /// Waits up to `wait` for an entry past `position`, and takes none.
    pub(crate) fn await_entry(&mut self, position: &Position, wait: Duration) -> Result<(), Error> {
        let mut read = cmd("XREAD");
        read.arg(("COUNT", 1, "BLOCK", wait.as_millis() as u64));
        self.query(read.arg(("STREAMS", &self.stream, &position.last_delivered)))
    }

    /// How many entries all the members hold.
    pub(crate) fn count_pending(&mut self) -> Result<usize, Error> {
        let summary: (_, Value, Value, Value) =
            self.query(cmd("XPENDING").arg((&self.stream, &self.group)))?;
        Ok(summary.0)
    }

    /// Leaves the group. Any entries that it holds are left for another member to take at once.
    pub(crate) fn leave(&mut self) -> Result<(), Error> {
        let (stream, group, name) = (self.stream.clone(), self.group.clone(), self.name.clone());
        let held: Value =
            self.query(cmd("XPENDING").arg((&stream, &group, "-", "+", MOST_PENDING, &name)))?;
        let id = |pending| bytes(items(pending)?.into_iter().next().unwrap_or(Value::Nil));
        let ids: Vec<_> = items(held)?.into_iter().map(id).collect::<Result<_, _>>()?;
        if ids.is_empty() {
            return self.query(cmd("XGROUP").arg(("DELCONSUMER", &stream, &group, &name)));
        }
        let idle = ("IDLE", LONGEST_LEASE.as_millis() as u64, "JUSTID");
        self.query(cmd("XCLAIM").arg((&stream, &group, &name, 0, &ids)).arg(idle))
    }

    /// "the stream "orders" in Redis at …".
    pub(crate) fn place(&self) -> String {
        format!("the stream {:?} in {:?}", self.stream, self.servers)
    }

    fn invoke<R: FromRedisValue>(&mut self, script: &ScriptInvocation<'_>) -> Result<R, Error> {
        let reply = self.connections.run(&self.stream, |connection| script.invoke(connection));
        reply.map_err(|error| self.explain(&error))
    }

    fn query<R: FromRedisValue>(&mut self, command: &Cmd) -> Result<R, Error> {
        let reply = self.connections.run(&self.stream, |connection| command.query(connection));
        reply.map_err(|error| self.explain(&error))
    }

    fn explain(&self, error: &RedisError) -> Error {
        let error = match error.code() {
            Some("NOGROUP" | "UNBLOCKED") => {
                Error::new(ErrorKind::Unavailable, "it or its group has been deleted, or has moved")
            }
            Some("WRONGTYPE") => Error::new(ErrorKind::Unsupported, "that key holds no stream"),
            _ => failure::explain(error),
        };
        error.at(self.place())
    }
}

fn entries(list: Value) -> Result<Vec<Entry>, Error> {
    let entry = |entry| {
        let [id, fields] = items(entry)?.try_into().map_err(|_| garbled())?;
        let id = String::from_utf8(bytes(id)?).map_err(|_| garbled())?;
        Ok(Entry { id, fields: items(fields)?.into_iter().map(bytes).collect::<Result<_, _>>()? })
    };
    items(list)?.into_iter().map(entry).collect()
}

fn items(list: Value) -> Result<Vec<Value>, Error> {
    list.into_sequence().map_err(|_| garbled())
}

fn bytes(text: Value) -> Result<Vec<u8>, Error> {
    if let Value::BulkString(bytes) = text { Ok(bytes) } else { Err(garbled()) }
}

fn garbled() -> Error {
    Error::new(ErrorKind::Other, "the server's list of entries is garbled")
}
