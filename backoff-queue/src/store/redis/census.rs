//! Finding the queues of a server, or of every master of a cluster.

use std::collections::BTreeSet;

use redis::{RedisResult, Value, from_redis_value_ref};

use super::connection::Connection;
use super::{Servers, lookup};
use crate::limits::{BATCH, check_name};

/// Their names, in order. It scans the keys in batches, so the server is never held up.
pub(super) fn queues(servers: &Servers) -> RedisResult<Vec<String>> {
    let (address, mut connection) = lookup::connect(servers, None)?;
    let mut names = BTreeSet::new();
    match redis::cmd("CLUSTER").arg("SLOTS").query::<Vec<Vec<Value>>>(&mut connection) {
        Ok(ranges) => {
            let master = |range: &Vec<Value>| {
                let [host, port, ..] = range.get(2)?.as_sequence()? else { return None };
                let host: Option<String> = from_redis_value_ref(host).ok()?;
                let port = from_redis_value_ref(port).ok()?;
                Some(lookup::named_by(&address, &host.unwrap_or_default(), port))
            };
            for master in ranges.iter().filter_map(master).collect::<BTreeSet<_>>() {
                scan(&mut lookup::dial_master(servers, &master)?, &mut names)?;
            }
        }
        // It is no cluster. A user that may not ask is refused only where that could hide queues.
        Err(error) if error.code() == Some("ERR") => scan(&mut connection, &mut names)?,
        Err(error) if error.code() == Some("NOPERM") && !servers.is_cluster => {
            scan(&mut connection, &mut names)?;
        }
        Err(error) => return Err(error),
    }
    Ok(names.into_iter().collect())
}

fn scan(connection: &mut Connection, names: &mut BTreeSet<String>) -> RedisResult<()> {
    let mut cursor = 0;
    loop {
        let mut scan = redis::cmd("SCAN");
        scan.arg(cursor).arg("MATCH").arg(super::key("*", "format")).arg("COUNT").arg(BATCH);
        let (next, keys): (u64, Vec<Vec<u8>>) = scan.query(connection)?;
        let name = |key: &Vec<u8>| {
            let name =
                str::from_utf8(key).ok()?.strip_prefix("backoff:{")?.strip_suffix("}:format")?;
            check_name(name).ok().map(|()| name.to_owned())
        };
        names.extend(keys.iter().filter_map(name));
        match next {
            0 => return Ok(()),
            next => cursor = next,
        }
    }
}
