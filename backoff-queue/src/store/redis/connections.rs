//! One connection to each master that a client's queues live on: in a cluster a few, otherwise one.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use redis::RedisResult;

use super::connection::Connection;
use super::{Servers, lookup};

/// Past this many queues, where they live is forgotten and learnt again.
const MOST_HOMES: usize = 10_000;
/// Nodes that disagree about a slot send a client back and forth.
const MOST_REDIRECTS: usize = 2;

pub(super) struct Connections {
    servers: Arc<Servers>,
    /// By address.
    open: BTreeMap<String, Connection>,
    /// The address at which each key was last found.
    homes: HashMap<String, String>,
}

impl Connections {
    pub(super) fn new(servers: Arc<Servers>) -> Self {
        Self { servers, open: BTreeMap::new(), homes: HashMap::new() }
    }

    pub(super) fn reach(&mut self) -> RedisResult<()> {
        let (address, connection) = lookup::connect(&self.servers, None)?;
        self.open.insert(address, connection);
        Ok(())
    }

    /// Makes a call on the master that holds `key`.
    pub(super) fn run<R>(
        &mut self,
        key: &str,
        mut call: impl FnMut(&mut Connection) -> RedisResult<R>,
    ) -> RedisResult<R> {
        let known = match self.homes.get(key) {
            Some(home) => self.open.remove_entry(home),
            None => self.open.pop_first(),
        };
        let (mut address, mut connection) =
            known.map_or_else(|| lookup::connect(&self.servers, Some(key)), Ok)?;
        let mut redirects = 0;
        loop {
            self.note_home(key, &address);
            let error = match call(&mut connection) {
                Ok(reply) => {
                    self.open.insert(address, connection);
                    return Ok(reply);
                }
                Err(error) => error,
            };
            // After any other error the connection is dropped: it may owe a reply, or lead to a
            // replica. The next call then asks the nodes of the URL where to go.
            let moved = lookup::moved_to(&error, &address).filter(|_| redirects < MOST_REDIRECTS);
            let Some(home) = moved else { return Err(error) };
            self.open.insert(address, connection);
            self.note_home(key, &home);
            let known = self.open.remove(&home);
            connection = known.map_or_else(|| lookup::dial_master(&self.servers, &home), Ok)?;
            (address, redirects) = (home, redirects + 1);
        }
    }

    fn note_home(&mut self, key: &str, address: &str) {
        if self.homes.get(key).is_none_or(|home| home != address) {
            if self.homes.len() >= MOST_HOMES {
                self.homes.clear();
            }
            self.homes.insert(key.into(), address.into());
        }
    }
}
