//! The URL of a queue in PostgreSQL.
//!
//! An input is what follows `postgres://`. The bytes after a `0xff` choose the parts of another URL. The
//! reader is private, so its file is compiled here under the names that it expects.

#![no_main]
#![allow(dead_code, reason = "nothing connects")]

#[allow(unexpected_cfgs, reason = "it names the features of the queue")]
#[path = "../../backoff-queue/src/error.rs"]
mod error;
#[path = "../../backoff-queue/src/limits.rs"]
mod limits;
#[path = "../../backoff-queue/src/store/postgres/servers.rs"]
mod servers;

mod store {
    pub(crate) const FORMAT: i64 = 3;
}

/// The plain data of the queue's `tls.rs`, whose code needs a TLS library.
mod tls {
    use std::path::PathBuf;

    pub(crate) struct Tls {
        pub(crate) check: Check,
        pub(crate) authorities: Option<PathBuf>,
        pub(crate) identity: Option<(PathBuf, PathBuf)>,
    }

    #[derive(PartialEq)]
    pub(crate) enum Check {
        Nothing,
        Authority,
        AuthorityAndName,
    }
}

use backoff_fuzz::{MARK, marked, split};
use backoff_queue::Pushed;
use error::Error;
use libfuzzer_sys::arbitrary::{Result, Unstructured};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use servers::Servers;
use tokio_postgres::config::{Host, SslMode};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (text, choices) = split(input);
    shown(&String::from_utf8_lossy(text));
    check_escaped(&mut Unstructured::new(choices)).unwrap();
    check_bare_password(&mut Unstructured::new(choices)).unwrap();
});

/// What errors say of the servers, or of the mistake in their URL. It is one line.
fn shown(url: &str) -> String {
    let shown = match Servers::parse(url, |_| None) {
        Ok(servers) => {
            assert!(!servers.configs.is_empty() && !servers.patience.is_zero());
            format!("{servers:?}")
        }
        Err(error) => error.to_string(),
    };
    assert!(!shown.contains(char::is_control), "{shown:?}");
    shown
}

/// Escaped parts read back, from their own places or from options, and each host has the TLS that is asked for.
fn check_escaped(choices: &mut Unstructured<'_>) -> Result<()> {
    let parts: [&str; 3] = choices.arbitrary()?;
    let parts = parts.map(|part| format!("{}x", part.replace('\0', "")));
    let [user, password, database] =
        parts.each_ref().map(|part| utf8_percent_encode(part, NON_ALPHANUMERIC));
    let mut nodes = Vec::new();
    for _ in 0..choices.int_in_range(1..=3)? {
        let host = *choices.choose(&["db", "10.0.0.7", "[::1]"])?;
        nodes.push((host, choices.arbitrary::<Option<u16>>()?));
    }
    let written = nodes.iter().map(|(host, port)| match port {
        Some(port) => format!("{host}:{port}"),
        None => host.to_string(),
    });
    let hosts = Vec::from_iter(written).join(",");
    let url = match choices.arbitrary()? {
        true => format!("{user}:{password}@{hosts}/{database}?sslmode=verify-full"),
        false => {
            format!("{hosts}?user={user}&password={password}&sslmode=verify-full&dbname={database}")
        }
    };

    let servers = Servers::parse(&url, |_| None).unwrap();
    assert!(
        servers.configs.len() == nodes.len() && servers.tls.check == tls::Check::AuthorityAndName
    );
    for (config, (host, port)) in servers.configs.iter().zip(nodes) {
        assert_eq!(config.get_hosts(), [Host::Tcp(host.trim_matches(['[', ']']).into())]);
        assert_eq!(config.get_ports(), [port.unwrap_or(5432)]);
        assert_eq!(config.get_ssl_mode(), SslMode::Require);
        let password = config.get_password().and_then(|it| str::from_utf8(it).ok());
        let read = [config.get_user(), password, config.get_dbname()];
        assert_eq!(read, parts.each_ref().map(|part| Some(&**part)), "{url}");
    }
    Ok(())
}

/// A password that should have been escaped may spoil its URL, but no error shows any of it.
fn check_bare_password(choices: &mut Unstructured<'_>) -> Result<()> {
    let pieces = ["7", "@", "/", "?", "#", ":", ",", "&", "=", "%", "%4", "[", "]", " "];
    let password = marked(choices, &pieces)?;
    for end in ["", "/shop", ":5432/shop?sslmode=require", "?dbname=shop"] {
        let url = format!("me:{password}@db{end}");
        assert!(!shown(&url).contains(&format!("{MARK}{MARK}")), "{url}");
    }
    Ok(())
}
