//! A Redis URL, and dialling one of its servers.

use std::fmt;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use redis::{ConnectionAddr, IntoConnectionInfo, RedisConnectionInfo, RedisResult};

use super::connection::Connection;
use super::failure::is_crowded;
use crate::Error;

pub(crate) struct Servers {
    uses_tls: bool,
    /// Whether the URL says so. One that names a single node of a cluster works too.
    pub(super) is_cluster: bool,
    /// Whether to refuse pushes if the server would lose them.
    pub(super) must_be_durable: bool,
    /// Each `host:port`: the server, some nodes of a cluster, or the sentinels.
    pub(super) nodes: Vec<String>,
    /// The index of the node that last led to a master, which is asked first.
    pub(super) guide: AtomicUsize,
    pub(super) login: RedisConnectionInfo,
    /// The master's name, and the login to the sentinels.
    pub(super) sentinel: Option<(String, RedisConnectionInfo)>,
}

impl Servers {
    /// `rest` follows `scheme+topology://`.
    pub(crate) fn parse(scheme: &str, topology: &str, rest: &str) -> Result<Self, Error> {
        let bad = |what: &str| Error::invalid(format!("the Redis URL {what}"));
        let decode = |text| match percent_decode_str(text).decode_utf8() {
            Ok(decoded) => Ok(decoded.into_owned()),
            Err(_) => Err(bad("has a `%` escape that is not UTF-8")),
        };
        // Passwords are cut off first, so that punctuation in one cannot pass part of it for a host.
        let options =
            ["?sentinel_", "?durable="].into_iter().filter_map(|start| rest.find(start)).min();
        let (rest, query) = options.map_or((rest, ""), |at| rest.split_at(at));
        let (durable, options): (Vec<_>, Vec<_>) = query
            .get(1..)
            .into_iter()
            .flat_map(|options| options.split('&'))
            .partition(|option| option.starts_with("durable="));
        let (credentials, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (nodes, path) = rest.split_once('/').unwrap_or((rest, ""));
        if rest.contains(['?', '#']) || !options.is_empty() && topology != "sentinel" {
            return Err(bad(
                "takes no options but `durable`, `sentinel_username` and `sentinel_password`",
            ));
        }
        let must_be_durable = match durable[..] {
            [] | ["durable=true"] => true,
            ["durable=false"] => false,
            _ => return Err(bad("needs `durable=true` or `durable=false`, once")),
        };

        let mut login = RedisConnectionInfo::default();
        match credentials.split_once(':') {
            Some(("", password)) => login = login.set_password(decode(password)?),
            Some((user, password)) => {
                login = login.set_username(decode(user)?).set_password(decode(password)?);
            }
            None if credentials.is_empty() => {}
            None => {
                return Err(bad("needs `:` before its password, as in `redis://:PASSWORD@HOST`"));
            }
        }

        let (mut database, mut sentinel) = (path.trim_end_matches('/'), None);
        if topology == "sentinel" {
            let master;
            (master, database) = database.split_once('/').unwrap_or((database, ""));
            if master.is_empty() {
                return Err(bad(
                    "needs the master's name, as in `redis+sentinel://HOST:PORT/NAME`",
                ));
            }
            let mut login = RedisConnectionInfo::default();
            for option in options {
                login = match option.split_once('=') {
                    Some(("sentinel_username", user)) => login.set_username(decode(user)?),
                    Some(("sentinel_password", password)) => login.set_password(decode(password)?),
                    _ => {
                        return Err(bad("has an unknown option; write `&` in a password as `%26`"));
                    }
                };
            }
            sentinel = Some((decode(master)?, login));
        }
        if !database.is_empty() {
            let number =
                database.parse::<u32>().map_err(|_| bad("must end in a database's number"))?;
            login = login.set_db(number.into());
        }

        let nodes: Vec<_> = nodes.split(',').map(|node| node.trim().to_owned()).collect();
        if nodes.len() > 1 && topology.is_empty() {
            return Err(bad(
                "has several hosts, so must start `redis+cluster` or `redis+sentinel`",
            ));
        }
        let (uses_tls, is_cluster) = (scheme == "rediss", topology == "cluster");
        let servers =
            Self { uses_tls, is_cluster, must_be_durable, nodes, guide: 0.into(), login, sentinel };
        match servers.nodes.iter().all(|node| host_and_port(node).is_ok()) {
            true => Ok(servers),
            false => Err(bad("has a host or port that is missing or malformed")),
        }
    }

    /// Connects, and lets no read or write wait for longer than `patience`.
    pub(super) fn dial(
        &self,
        node: &str,
        login: &RedisConnectionInfo,
        patience: Duration,
    ) -> RedisResult<Connection> {
        let (host, port) = host_and_port(node)?;
        let mut connection = Connection::open(&host, port, patience)?;
        if self.uses_tls {
            connection.secure(&host)?;
        }
        log_in(&mut connection, login)?;
        Ok(connection)
    }
}

fn host_and_port(node: &str) -> RedisResult<(String, u16)> {
    match format!("redis://{node}").into_connection_info()?.addr() {
        ConnectionAddr::Tcp(host, port) => Ok((host.clone(), *port)),
        _ => Err((redis::ErrorKind::InvalidClientConfig, "not a host and a port").into()),
    }
}

fn log_in(connection: &mut Connection, login: &RedisConnectionInfo) -> RedisResult<()> {
    if let Some(password) = login.password() {
        let reply = redis::cmd("AUTH").arg(login.username()).arg(password).exec(connection);
        // A refusal is never quoted: a server that lacks the command repeats its arguments.
        reply.map_err(|error| match error.code().is_some() && !is_crowded(&error) {
            true => (redis::ErrorKind::AuthenticationFailed, "refused").into(),
            false => error,
        })?;
    }
    match login.db() {
        0 => Ok(()),
        db => redis::cmd("SELECT").arg(db).exec(connection),
    }
}

impl fmt::Debug for Servers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Redis at {}", self.nodes.join(",").escape_debug())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_may_hold_any_punctuation() {
        for (written, meant) in [("p@s/s?#:,", "p@s/s?#:,"), ("a%40b", "a@b"), ("100%", "100%")] {
            let servers = Servers::parse("redis", "", &format!("me:{written}@db:1/2")).unwrap();
            assert_eq!(
                (servers.login.username(), servers.login.password()),
                (Some("me"), Some(meant))
            );
            assert_eq!((format!("{servers:?}").as_str(), servers.login.db()), ("Redis at db:1", 2));
        }
    }

    #[test]
    fn sentinels_have_a_login_of_their_own() {
        let url = ":one@a:1, [::1]:2/main/3?sentinel_password=t@o";
        let servers = Servers::parse("redis", "sentinel", url).unwrap();
        let (master, login) = servers.sentinel.as_ref().unwrap();
        assert_eq!((master.as_str(), login.password()), ("main", Some("t@o")));
        assert_eq!((servers.login.password(), servers.login.db()), (Some("one"), 3));
        assert_eq!(servers.nodes, ["a:1", "[::1]:2"]);
    }
}
