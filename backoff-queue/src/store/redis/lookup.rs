//! The way from the nodes of a URL to the master that holds a queue.
//!
//! A queue's keys share one slot, so even in a cluster a plain connection serves. The redis
//! crate's blocking Sentinel client has no timeouts, and a hung sentinel would hang a worker.
//! The steps are those of <https://redis.io/docs/latest/develop/reference/sentinel-clients/>.

use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, Builder, ScopedJoinHandle};
use std::time::Duration;

use redis::{ErrorKind, RedisError, RedisResult, Value};

use super::connection::Connection;
use super::servers::Servers;
use crate::limits::CALL_TIMEOUT;

/// How long each node has to say where the master is. Those that are too slow for this get the
/// whole of `CALL_TIMEOUT`, if no other names a master.
const QUICK_ANSWER: Duration = Duration::from_millis(500);

/// Where a node says that the master is.
enum Master {
    Here(Box<Connection>),
    At(String),
}

/// Connects to the master that holds `key`, or to any if there is none. Gives its address too.
pub(super) fn connect(servers: &Servers, key: Option<&str>) -> RedisResult<(String, Connection)> {
    let first_patience = match (&servers.nodes[..], &servers.sentinel) {
        ([_], None) => CALL_TIMEOUT,
        _ => QUICK_ANSWER,
    };
    let mut order: Vec<_> = (0..servers.nodes.len()).collect();
    order[..=servers.guide.load(Relaxed)].rotate_right(1);
    let ask = |index: usize, patience| ask(servers, &servers.nodes[index], key, patience);

    let (mut search, mut slow) =
        (Search { servers, dead_ends: Vec::new(), error: None }, Vec::new());
    for index in order {
        let answer = ask(index, first_patience);
        if first_patience < CALL_TIMEOUT && answer.as_ref().is_err_and(RedisError::is_timeout) {
            slow.push(index);
        }
        if let Some(found) = search.follow(index, answer) {
            return Ok(found);
        }
    }
    // If the master is known and down, a second try at a silent node only delays the next lookup.
    if search.dead_ends.is_empty() {
        // They are asked all at once, so that a lookup takes no longer for each one that hangs.
        let answers: Vec<_> = thread::scope(|scope| {
            let spawn = |&index| {
                Builder::new().spawn_scoped(scope, move || (index, ask(index, CALL_TIMEOUT)))
            };
            let askers: Vec<_> = slow.iter().flat_map(spawn).collect();
            askers.into_iter().flat_map(ScopedJoinHandle::join).collect()
        });
        if let Some(found) =
            answers.into_iter().find_map(|(index, answer)| search.follow(index, answer))
        {
            return Ok(found);
        }
    }
    Err(search
        .error
        .map_or_else(|| (ErrorKind::Io, "the URL has no host").into(), |(_, error)| error))
}

struct Search<'a> {
    servers: &'a Servers,
    /// The addresses that nodes have named, and that proved to be no use.
    dead_ends: Vec<String>,
    /// That of the last node in the URL to fail, so that the same fault gives the same error
    /// whichever was asked first.
    error: Option<(usize, RedisError)>,
}

impl Search<'_> {
    /// Goes where the node at `index` has said that the master is.
    fn follow(
        &mut self,
        index: usize,
        answer: RedisResult<Master>,
    ) -> Option<(String, Connection)> {
        let found = match answer {
            Ok(Master::Here(connection)) => Ok((self.servers.nodes[index].clone(), *connection)),
            Ok(Master::At(address)) if self.dead_ends.contains(&address) => return None,
            Ok(Master::At(address)) => {
                self.dead_ends.push(address.clone());
                dial_master(self.servers, &address).map(|connection| (address, connection))
            }
            Err(error) => Err(error),
        };
        match found {
            Ok(found) => {
                self.servers.guide.store(index, Relaxed);
                return Some(found);
            }
            Err(_) if self.error.as_ref().is_some_and(|(last, _)| *last > index) => {}
            Err(error) => self.error = Some((index, error)),
        }
        None
    }
}

fn ask(
    servers: &Servers,
    node: &str,
    key: Option<&str>,
    patience: Duration,
) -> RedisResult<Master> {
    if let Some((name, login)) = &servers.sentinel {
        let ask = redis::cmd("SENTINEL").arg("get-master-addr-by-name").arg(name).clone();
        let found: Option<(String, u16)> = ask.query(&mut servers.dial(node, login, patience)?)?;
        let (host, port) =
            found.ok_or((ErrorKind::MasterNameNotFoundBySentinel, "no such master"))?;
        return Ok(Master::At(join(&host, port)));
    }
    let mut connection = servers.dial(node, &servers.login, patience)?;
    let reply = match key {
        Some(key) => redis::cmd("EXISTS").arg(key).exec(&mut connection),
        // A user that may do no more than its queue needs has still been answered.
        None => match redis::cmd("PING").exec(&mut connection) {
            Err(error) if error.code() == Some("NOPERM") => Ok(()),
            reply => reply,
        },
    };
    match reply {
        Ok(()) => connection.limit_waits(CALL_TIMEOUT).map(|()| Master::Here(connection.into())),
        Err(error) => moved_to(&error, node).map(Master::At).ok_or(error),
    }
}

/// Connects to a server that a node or a sentinel has named.
pub(super) fn dial_master(servers: &Servers, address: &str) -> RedisResult<Connection> {
    let mut connection = servers.dial(address, &servers.login, CALL_TIMEOUT)?;
    if servers.sentinel.is_none() {
        return Ok(connection);
    }
    // A sentinel that missed a failover names what is now a replica.
    match redis::cmd("ROLE").query::<Vec<Value>>(&mut connection) {
        Ok(role) if role.first() == Some(&Value::BulkString("master".into())) => Ok(connection),
        Ok(_) => Err((ErrorKind::Io, "the server that the sentinel names is a replica").into()),
        // An ACL may forbid the question. A replica still refuses every write.
        Err(error) if error.code().is_some() => Ok(connection),
        Err(error) => Err(error),
    }
}

/// The address to which a cluster's `node` has sent us, if that is what the error says.
pub(super) fn moved_to(error: &RedisError, node: &str) -> Option<String> {
    let (to, _) = error.redirect_node().filter(|_| error.code() == Some("MOVED"))?;
    let (host, port) = to.rsplit_once(':')?;
    Some(named_by(node, host, port.parse().ok()?))
}

/// The address that a cluster's `node` means. A cluster behind one address names only the port.
pub(super) fn named_by(node: &str, host: &str, port: u16) -> String {
    match host {
        "" => join(node.rsplit_once(':').map_or(node, |(host, _)| host), port),
        _ => join(host, port),
    }
}

fn join(host: &str, port: u16) -> String {
    match host.parse::<std::net::Ipv6Addr>() {
        Ok(_) => format!("[{host}]:{port}"),
        Err(_) => format!("{host}:{port}"),
    }
}
