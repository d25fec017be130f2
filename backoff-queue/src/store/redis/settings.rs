//! Whether a server is fit for a queue, by what it says of itself.

use super::Servers;
use crate::{Error, ErrorKind};

/// The text of `INFO`. It is empty if the user may not ask, and the server is then trusted.
pub(super) struct Settings(pub(super) String);

impl Settings {
    pub(super) fn check_version(&self, servers: &Servers) -> Result<(), Error> {
        let is_old = |version: &&str| {
            version.split('.').next().and_then(|major| major.parse().ok()) < Some(7u32)
        };
        match self.field("redis_version").filter(is_old) {
            Some(version) => Err(unfit(format!(
                "{servers:?} is version {version}, and the queue needs 7 or later"
            ))),
            None => Ok(()),
        }
    }

    pub(super) fn check_durability(&self, servers: &Servers) -> Result<(), Error> {
        let has_limit = self.field("maxmemory") != Some("0");
        let (fault, mend) = match self
            .field("maxmemory_policy")
            .filter(|it| has_limit && it.starts_with("allkeys"))
        {
            Some(policy) => (
                format!("has `maxmemory-policy {policy}`, so it deletes jobs when it is full"),
                "maxmemory-policy noeviction",
            ),
            None if self.field("aof_enabled") == Some("0")
                && self.field("connected_slaves") == Some("0") =>
            {
                (
                    "has neither an append-only file nor a replica, so a crash loses its jobs"
                        .into(),
                    "appendonly yes",
                )
            }
            None => return Ok(()),
        };
        Err(unfit(format!(
            "{servers:?} {fault}; run `redis-cli CONFIG SET {mend}` and put that in its redis.conf, \
             or accept the risk with `?durable=false` in the URL"
        )))
    }

    fn field(&self, name: &str) -> Option<&str> {
        self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
    }
}

fn unfit(message: String) -> Error {
    Error::new(ErrorKind::Unsupported, message)
}
