//! A PostgreSQL URL, as libpq reads one. No error quotes it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{SslMode, TargetSessionAttrs};

use super::tls::{Check, Tls};
use crate::Error;
use crate::limits::CALL_TIMEOUT;

/// The options that are taken, and the variable that gives each if the URL does not.
const OPTIONS: [(&str, &str); 15] = [
    ("host", "PGHOST"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
];
const DEFAULT_HOSTS: &str = if cfg!(unix) { "/var/run/postgresql,/tmp" } else { "localhost" };

pub(crate) struct Servers {
    /// One for each host.
    pub(super) configs: Vec<Config>,
    /// The index of the one that last took a connection, which is tried first.
    pub(super) guide: AtomicUsize,
    /// Whether a pooler has passed for the server, until a prepared statement showed otherwise.
    pub(super) is_pooled: AtomicBool,
    pub(super) tls: Tls,
    /// For each address of a host.
    pub(super) patience: Duration,
    name: String,
}

type Options = BTreeMap<&'static str, String>;

fn bad(what: impl fmt::Display) -> Error {
    Error::invalid(format!("the PostgreSQL URL {what}"))
}

impl Servers {
    /// `rest` follows `postgres://`.
    pub(crate) fn parse(
        rest: &str,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, Error> {
        let mut options = split(rest)?;
        for (name, from) in OPTIONS {
            if options.get(name).is_none_or(String::is_empty) {
                options.remove(name);
                options.extend(
                    variable(from).filter(|value| !value.is_empty()).map(|value| (name, value)),
                );
            }
        }
        let (mode, tls) = read_tls(&mut options)?;
        let mut take = |name| options.remove(name);
        // A queue can only be on a server that takes writes.
        if !matches!(
            take("target_session_attrs").as_deref(),
            None | Some("any" | "read-write" | "primary")
        ) {
            return Err(bad("needs a `target_session_attrs` of `read-write`, `primary` or `any`"));
        }
        let seconds = take("connect_timeout").map(|text| text.parse()).transpose();
        let seconds = seconds.map_err(|_| bad("needs a `connect_timeout` in whole seconds"))?;
        let patience = seconds
            .filter(|&seconds: &u32| seconds > 0)
            .map_or(CALL_TIMEOUT, |it| Duration::from_secs(it.into()));
        let (hosts, ports) =
            (take("host").unwrap_or(DEFAULT_HOSTS.into()), take("port").unwrap_or_default());

        let mut common = Config::new();
        for name in ["channel_binding", "sslnegotiation"] {
            let value = take(name)
                .map(|value| format!("{name}='{}'", value.escape_default()).parse::<Config>());
            match (
                name,
                value.transpose().map_err(|_| bad(format_args!("has an unknown `{name}`")))?,
            ) {
                ("channel_binding", Some(own)) => common.channel_binding(own.get_channel_binding()),
                (_, Some(own)) => common.ssl_negotiation(own.get_ssl_negotiation()),
                (_, None) => continue,
            };
        }
        common.application_name(take("application_name").unwrap_or("backoff".into()));
        common
            .target_session_attrs(TargetSessionAttrs::ReadWrite)
            .keepalives_idle(Duration::from_secs(30));
        take("user").map(|user| common.user(user));
        take("password").map(|password| common.password(password));
        take("dbname").map(|database| common.dbname(database));
        take("options").map(|options| common.options(options));

        let (hosts, ports) = (Vec::from_iter(hosts.split(',')), Vec::from_iter(ports.split(',')));
        if ports.len() > 1 && ports.len() != hosts.len() {
            return Err(bad("needs one port, or one for each host"));
        }
        let (mut configs, mut names) = (Vec::new(), Vec::new());
        for (host, port) in hosts.into_iter().zip(ports.into_iter().cycle()) {
            let port = if port.is_empty() { Ok(5432) } else { port.parse() };
            let port =
                port.map_err(|_| bad("has a malformed port; write `/` in a password as `%2F`"))?;
            let (host, mut config) =
                (if host.is_empty() { "localhost" } else { host }, common.clone());
            config.host(host).port(port).ssl_mode(if host.starts_with('/') {
                SslMode::Disable
            } else {
                mode
            });
            configs.push(config);
            names.push(format!("{host}:{port}"));
        }
        let database =
            common.get_dbname().map(|name| format!("database {name:?} ")).unwrap_or_default();
        let name = format!("PostgreSQL {database}at {}", names.join(",").escape_debug());
        Ok(Self { configs, guide: 0.into(), is_pooled: false.into(), tls, patience, name })
    }
}

/// `[USER[:PASSWORD]@][HOST[:PORT],…][/DATABASE][?OPTION=VALUE&…]`
fn split(rest: &str) -> Result<Options, Error> {
    let decode = |text: &str| match percent_decode_str(text).decode_utf8() {
        Ok(decoded) if !decoded.contains('\0') => Ok(decoded.into_owned()),
        _ => Err(bad("has a `%` escape that is not text")),
    };
    let (login, rest) =
        rest.split_once('@').filter(|(login, _)| !login.contains('/')).unwrap_or(("", rest));
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    // Any of these would make part of the options a name, which errors show.
    let has_option = |text: &str| {
        OPTIONS
            .iter()
            .any(|(name, _)| ['?', '&'].iter().any(|mark| text.contains(&format!("{mark}{name}="))))
    };
    if has_option(login) || has_option(rest) || rest.contains("password=") {
        return Err(bad("needs `/DATABASE?` before its options"));
    }
    if rest.contains('@') {
        return Err(bad("has a stray `@`; write `@` and `/` in a password as `%40` and `%2F`"));
    }
    let (nodes, database) = rest.split_once('/').unwrap_or((rest, ""));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (hosts, ports): (Vec<_>, Vec<_>) = nodes.split(',').map(host_and_port).unzip();
    let (hosts, ports) = (hosts.join(","), ports.join(","));
    let parts = [
        ("user", user),
        ("password", password),
        ("host", &hosts),
        ("port", &ports),
        ("dbname", database),
    ];

    let option = |text: &'_ str| -> Result<_, Error> {
        let known = text
            .split_once('=')
            .and_then(|(name, value)| Some((OPTIONS.iter().find(|it| it.0 == name)?.0, value)));
        let names = || OPTIONS.map(|(name, _)| name).join(", ");
        let (name, value) =
            known.ok_or_else(|| bad(format_args!("takes no options but {}", names())))?;
        match name != "password" && value.contains("password=") {
            true => Err(bad("needs `&` between its options")),
            false => Ok((name, decode(value)?)),
        }
    };
    let parts = parts.into_iter().map(|(name, value)| Ok((name, decode(value)?)));
    parts.chain(query.split('&').filter(|text| !text.is_empty()).map(option)).collect()
}

fn host_and_port(node: &str) -> (&str, &str) {
    match node.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((address, rest)) => (address, rest.strip_prefix(':').unwrap_or(rest)),
        None => node.split_once(':').unwrap_or((node, "")),
    }
}

fn read_tls(options: &mut Options) -> Result<(SslMode, Tls), Error> {
    let own_file = |name| {
        Some(std::env::home_dir()?.join(".postgresql").join(name)).filter(|path| path.exists())
    };
    let is_system = options.get("sslrootcert").is_some_and(|root| root == "system");
    let mut file = |option, name| options.remove(option).map(Into::into).or_else(|| own_file(name));
    let authorities = file("sslrootcert", "root.crt").filter(|_| !is_system);
    let identity = file("sslcert", "postgresql.crt").zip(file("sslkey", "postgresql.key"));
    let lax = if authorities.is_some() { Check::Authority } else { Check::Nothing };
    let (mode, check) = match (options.remove("sslmode").as_deref(), is_system) {
        (Some("verify-full"), _) | (None, true) => (SslMode::Require, Check::AuthorityAndName),
        (Some(_), true) => {
            return Err(bad("needs `sslmode=verify-full` with `sslrootcert=system`"));
        }
        (Some("verify-ca"), _) if authorities.is_none() => {
            return Err(bad("needs an `sslrootcert` for `verify-ca`"));
        }
        (Some("require" | "verify-ca"), _) => (SslMode::Require, lax),
        (None | Some("prefer" | "allow"), _) => (SslMode::Prefer, Check::Nothing),
        (Some("disable"), _) => (SslMode::Disable, Check::Nothing),
        _ => {
            return Err(bad(
                "needs an `sslmode` of disable, allow, prefer, require, verify-ca or verify-full",
            ));
        }
    };
    Ok((mode, Tls { check, authorities, identity }))
}

impl fmt::Debug for Servers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hosts_are_read_as_libpq_reads_them() {
        for (url, name) in [
            ("me@db/shop", r#"database "shop" at db:5432"#),
            ("a:1,[::1]:2,c", "at a:1,::1:2,c:5432"),
            ("%2Frun%2Fpg:7/a%20b", r#"database "a b" at /run/pg:7"#),
            ("/shop?host=/run/pg&port=7&user=me@corp", r#"database "shop" at /run/pg:7"#),
            ("?host=a,b&port=7", "at a:7,b:7"),
        ] {
            assert_eq!(Servers::parse(url, |_| None).unwrap().name, format!("PostgreSQL {name}"));
        }
    }

    #[test]
    fn variables_give_what_the_url_does_not() {
        let variable = |name: &str| {
            ["PGHOST", "PGUSER", "PGPASSWORD"].contains(&name).then(|| name.to_lowercase())
        };
        let servers = Servers::parse("me@/shop", variable).unwrap();
        let config = &servers.configs[0];
        assert_eq!(
            (config.get_user(), config.get_password()),
            (Some("me"), Some(&b"pgpassword"[..]))
        );
        assert!(servers.name.ends_with("at pghost:5432"));

        let servers = Servers::parse("me:p?s:%40%2F@db", variable).unwrap();
        assert_eq!(servers.configs[0].get_password(), Some(&b"p?s:@/"[..]));
    }
}
