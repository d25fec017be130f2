//! The way from the nodes of a URL to the master that holds a queue.
//!
//! A queue's keys share one slot, so even in a cluster a plain connection serves. The redis
//! crate's blocking Sentinel client has no timeouts, and a hung sentinel would hang a worker.
//! The steps are those of <https://redis.io/docs/latest/develop/reference/sentinel-clients/>.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use redis::{Connection, ErrorKind, RedisError, RedisResult, Value};

use super::servers::{Servers, limit_waits};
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
    let guide = servers.guide.load(Relaxed);
    let first_patience = match (&servers.nodes[..], &servers.sentinel) {
        ([_], None) => CALL_TIMEOUT,
        _ => QUICK_ANSWER,
    };
    let mut tries: Vec<_> = (0..servers.nodes.len()).map(|index| (index, first_patience)).collect();
    tries[..=guide].rotate_right(1);

    // The addresses that nodes have named and that proved to be no use, and the errors so far.
    let (mut dead_ends, mut errors, mut next) = (Vec::new(), Vec::new(), 0);
    while let Some(&(index, patience)) = tries.get(next) {
        // If the master is known and down, a second try at a silent node only delays the next lookup.
        if next >= servers.nodes.len() && !dead_ends.is_empty() {
            break;
        }
        next += 1;
        let node = &servers.nodes[index];
        let found = match ask(servers, node, key, patience) {
            Ok(Master::Here(connection)) => Ok((node.clone(), *connection)),
            Ok(Master::At(address)) if dead_ends.contains(&address) => continue,
            Ok(Master::At(address)) => {
                dead_ends.push(address.clone());
                dial_master(servers, &address).map(|connection| (address, connection))
            }
            Err(error) => {
                if error.is_timeout() && patience < CALL_TIMEOUT {
                    tries.push((index, CALL_TIMEOUT));
                }
                Err(error)
            }
        };
        match found {
            Ok(found) => {
                servers.guide.store(index, Relaxed);
                return Ok(found);
            }
            Err(error) => errors.push((index, error)),
        }
    }
    // Whichever node was asked first, the same fault gives the same error.
    let last = errors.into_iter().max_by_key(|(index, _)| *index);
    Err(last.map_or_else(|| (ErrorKind::Io, "the URL has no host").into(), |(_, error)| error))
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
        Ok(()) => limit_waits(&connection, CALL_TIMEOUT).map(|()| Master::Here(connection.into())),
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
    match to.rsplit_once(':')? {
        // A cluster behind one address names only the port.
        ("", port) => {
            Some(join(node.rsplit_once(':').map_or(node, |(host, _)| host), port.parse().ok()?))
        }
        (host, port) => Some(join(host, port.parse().ok()?)),
    }
}

fn join(host: &str, port: u16) -> String {
    match host.parse::<std::net::Ipv6Addr>() {
        Ok(_) => format!("[{host}]:{port}"),
        Err(_) => format!("{host}:{port}"),
    }
}
